"""What diff and prepare share: reading manifests and rewriting them with no cluster."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from kubectl_lineage.cluster.arguments import KubectlArguments
from kubectl_lineage.errors import LineageError
from kubectl_lineage.kinds import reference
from kubectl_lineage.manifest.rewrite.injection import Injection
from kubectl_lineage.manifest.rewrite.standalone import labelled_by_content
from kubectl_lineage.manifest.rewrite.workloads import Rewrite, rewrite
from kubectl_lineage.manifest.selectors import matches
from kubectl_lineage.manifest.yaml.load import Manifest, Source, runtime_of, runtimes_in
from kubectl_lineage.model.objects import mapping_at
from kubectl_lineage.recording.submit.sources import read_sources
from kubectl_lineage.views.text import note, warn


def read_input(command: str, arguments: KubectlArguments) -> list[Source]:
    usage = f"Use: kubectl lineage {command} -f FILE"
    if arguments.words and (arguments.values("filename") or arguments.words[0].startswith("-")):
        problem = "unknown flag" if arguments.words[0].startswith("-") else "unexpected argument"
        raise LineageError(f"{problem}: {arguments.words[0].partition('=')[0]}", usage)
    if sources := read_sources(arguments):
        return sources
    raise LineageError("no manifest was given", usage)


def rewrite_offline(manifests: Sequence[Manifest], injection: Injection, selector: str) -> list[Rewrite]:
    """Tells the user of whatever is left as it is."""
    documents = [document for manifest in manifests for document in manifest.documents]
    if not any(document.root or document.declared_kind for document in documents):
        raise LineageError(f"{manifests[0].name} holds no objects", "Check the command that wrote it.")
    rewrites, runtimes = [], runtimes_in(manifests)
    for workload in (workload for manifest in manifests for workload in manifest.workloads):
        if not matches(selector, mapping_at(workload, "metadata.labels")):
            continue
        own = replace(labelled_by_content(injection, workload), runtime=runtime_of(runtimes, workload))
        rewrites.append(result := rewrite(workload, own))
        for notice in result.notices:
            warn(f"{reference(workload)}: {notice}")
        if result.untraceable:
            warn(f"{reference(workload)} is not traced: {result.untraceable}")
        elif not result.changed:
            note(f"{reference(workload)} is instrumented already")
    unsupported = [item for manifest in manifests for item in manifest.unsupported]
    for item in unsupported:
        warn(f"{reference(item)} is not traced: {rewrite(item, injection).untraceable}")
    if not rewrites and not unsupported:
        warn(f"no workload matches {selector}" if selector else "the input holds no workload to trace")
    return rewrites

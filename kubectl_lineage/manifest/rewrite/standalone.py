"""Makes rewritten manifests stand alone, with the shim's ConfigMaps in them, for plain kubectl and GitOps tools."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from hashlib import sha256

from kubectl_lineage.kinds import kind_of, reference
from kubectl_lineage.manifest.rewrite.injection import Injection
from kubectl_lineage.manifest.rewrite.support_objects import shim_config_map, split_for_apply
from kubectl_lineage.manifest.rewrite.workloads import Rewrite, injection_of
from kubectl_lineage.manifest.yaml.load import Manifest, join, newline_of, objects_in, terminated
from kubectl_lineage.manifest.yaml.render import block
from kubectl_lineage.manifest.yaml.splice import Edit, by_manifest, changes, edited
from kubectl_lineage.model.objects import Object, find, name_of


def labelled_by_content(injection: Injection, workload: Object) -> Injection:
    """Only what cannot change on a live workload counts, so that suspending or scaling it still applies."""
    kind = kind_of(workload)
    templates = [pod.get("spec") for pod in kind.pod_templates(workload)] if kind else []
    content = [reference(workload), _namespace(workload), templates or find(workload, "spec.trainer"), injection.config]
    label = sha256(json.dumps([*content, injection.shim], sort_keys=True).encode()).hexdigest()[:12]
    return replace(injection, config=injection.config._replace(label=label))


def shim_in_parts(name: str, files: Mapping[str, bytes]) -> dict[str, dict[str, bytes]]:
    """The files of each ConfigMap, by its name."""
    return {f"{name}-{number}": part for number, part in enumerate(split_for_apply(files), 1)}


def standalone_text(
    manifests: Sequence[Manifest], rewrites: Sequence[Rewrite], shim: Mapping[str, Mapping[str, bytes]]
) -> str:
    """Each namespace gets the shim just before its first workload: by then it exists, and no pod has started."""
    changed = {id(rewrite.original) for rewrite in rewrites if not injection_of(rewrite.original) and rewrite.changed}
    served: set[str] = set()
    texts = []
    for manifest, its_rewrites in by_manifest(manifests, rewrites):
        edits, newline = [], newline_of(manifest.text)
        for before, after, _ in changes(manifest, its_rewrites):
            objects = list(objects_in(before.root.data if before.root else None))
            namespaces = {_namespace(item) for item in objects if id(item) in changed} - served
            served |= namespaces
            made_here = {name_of(item) for item in objects if item.get("kind") == "Namespace"}
            first = _config_maps(shim, namespaces - made_here, newline)
            last = _config_maps(shim, namespaces & made_here, newline)
            # JSON objects may share a line or follow each other, so a neighbour needs a separator of its own.
            if first and before.is_json and before.start:
                first.insert(0, newline)
            if last and before.is_json:
                last.append("")
            own_text = terminated(after.text) if last else after.text
            edits.append(Edit(before.start, f"---{newline}".join([*first, own_text, *last]), len(before.text)))
        texts.append(edited(manifest.text, edits))
    return join(texts)


def _namespace(workload: Object) -> str:
    return str(find(workload, "metadata.namespace") or "")


def _config_maps(shim: Mapping[str, Mapping[str, bytes]], namespaces: set[str], newline: str) -> list[str]:
    # The first one switches tracing on, so it is created last.
    return [
        "".join(line + newline for line in block(shim_config_map(name, files, namespace)))
        for namespace in sorted(namespaces)
        for name, files in reversed(list(shim.items()))
    ]

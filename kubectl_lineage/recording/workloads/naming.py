"""Turns the words of `attach` and `logs` into workloads: by kubectl's names, or by way of a stored run."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import islice

from kubectl_lineage.answers.runs import Scope, find_run, match_runs
from kubectl_lineage.cluster.api import Api
from kubectl_lineage.cluster.arguments import KubectlArguments
from kubectl_lineage.errors import LineageError
from kubectl_lineage.kinds import KINDS, find_kind
from kubectl_lineage.kinds.base import Kind
from kubectl_lineage.model.objects import Object, name_of
from kubectl_lineage.recording.workloads.finding import find_named, find_recorded, kind_from_word, parse_names
from kubectl_lineage.store import Store


@dataclass(frozen=True)
class NamedWorkload:
    kind: Kind | None
    namespace: str
    name: str
    workloads: list[Object]  # Empty if it does not exist, and more than one only across namespaces or kinds.
    run_id: str | None = None  # These two are known of a stored run.
    label: str | None = None

    def __str__(self) -> str:
        return f"{self.kind.word}/{self.name}" if self.kind else self.name


def refuse_local_run(arguments: KubectlArguments, store: Store) -> None:
    """Before any cluster is asked for, since the user of `run` may have none."""
    words, namespace = arguments.words, arguments.last("namespace")
    if words:
        rows = match_runs(store, words[0])
    else:
        rows = list(islice((run for run in store.catalog.all() if namespace in (None, run.workload.namespace)), 1))
    if len(words) < 2 and len(rows) == 1 and rows[0].workload.is_local:
        raise LineageError(
            f"run {rows[0].id} was a local command, whose output went to its terminal and is not stored",
            f"Its record: kubectl lineage show {rows[0].id}",
        )


def workloads_named(api: Api, arguments: KubectlArguments, store: Store, namespace: str | None) -> list[NamedWorkload]:
    """`namespace` is None for all of them."""
    if not arguments.words:
        return [_stored(api, store, find_run(store, None, Scope(arguments.last("namespace"), api.cluster())).id)]
    named = []
    for kind, name in parse_names(arguments.words):
        if kind:
            named.append(NamedWorkload(kind, api.namespace, name, find_named(api, kind, namespace, name)))
        elif any(row.id.startswith(name.lower()) for row in match_runs(store, name)):
            named.append(_stored(api, store, find_run(store, name).id))
        else:
            namesakes = [each for each in find_recorded(api, KINDS, namespace, None) if name_of(each) == name]
            found = namesakes or find_named(api, kind_from_word("pod"), namespace, name)
            named.append(NamedWorkload(None, api.namespace, name, found))
    return named


def _stored(api: Api, store: Store, run_id: str) -> NamedWorkload:
    run = store.load_run(run_id, files=False, children=())
    workload = run.workload
    if not (kind := find_kind(workload.api_version, workload.kind)):
        raise LineageError(f"run {run_id} has no workload in a cluster", "Name one, as in job/train.")
    if run.cluster and not run.cluster.matches(api.cluster(workload.namespace)):
        raise LineageError(
            f"run {run_id} ran on {run.cluster}, not {api.address}", "Choose that cluster with --context."
        )
    namesakes = find_named(api, kind, workload.namespace, workload.name)
    same = [each for each in namesakes if workload.uid in ("", each["metadata"]["uid"])]
    return NamedWorkload(kind, workload.namespace, workload.name, same, run_id, run.label)

"""Finds, by its name, the runs of a workload that only the collector still knows."""

from __future__ import annotations

from kubectl_lineage.cluster.api import Api
from kubectl_lineage.ingest.ingest import wrong_key
from kubectl_lineage.kinds import find_kind
from kubectl_lineage.model import Run
from kubectl_lineage.recording.collector.client import Holding, find_collector
from kubectl_lineage.recording.collector.runs import Collected, await_end
from kubectl_lineage.recording.follow.following import Following
from kubectl_lineage.recording.workloads.naming import NamedWorkload
from kubectl_lineage.settings import Settings
from pod_shim.protocol.layout import WorkloadReference


def collected_runs(api: Api, following: Following, target: NamedWorkload, settings: Settings) -> list[Run]:
    """Those of every workload that had the name, or every firing of a CronJob, oldest first. Raises CollectorError.

    What is sealed to another key is left out, as is that of an earlier namespace of the same name.
    """
    namespace, store = target.namespace, following.store
    if not (collector := find_collector(api, namespace)):
        return []
    holding = Holding(collector, namespace, api.cluster(namespace), following.keys(namespace))
    erased = store.events.current("erase")
    runs: list[Run] = []
    unopened = 0
    for held in collector.runs(namespace, target.name):
        submitted = WorkloadReference.parse(held.workload)
        kind = find_kind(submitted.api_version, submitted.kind)
        starts = kind.starts if kind else None
        is_firing = starts is not None and submitted.name != target.name
        if target.kind not in (None, starts if is_firing else kind) or target.label not in (None, held.label):
            continue
        await_end(holding, held.label, target.name, target.run_id)
        collected = Collected(holding, held.label, target.name if is_firing else "")
        unopened += collected.frames.unopened
        saved = collected.save(store, settings.mount_map, erased)
        # Pods are matched by the start of their names, which other Jobs may share.
        runs = [run for run in saved if not is_firing or run.workload.name == target.name] + runs
    if unopened and not runs and not target.run_id:
        raise wrong_key(unopened)
    return runs

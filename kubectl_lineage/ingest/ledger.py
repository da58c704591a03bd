"""What one ingest leaves for the next, so that a later and poorer one never degrades the record."""

from __future__ import annotations

import json
import os
from collections.abc import Container, Iterator
from dataclasses import dataclass, field, fields, replace
from operator import attrgetter
from typing import Any, TypeVar

from kubectl_lineage.ingest.checks import Checked
from kubectl_lineage.ingest.redaction import sources_without_pod
from kubectl_lineage.ingest.snapshots import records_of_snapshots
from kubectl_lineage.ingest.streams import RESTATED, Stream, frames_of
from kubectl_lineage.ingest.workloads import Coverage
from kubectl_lineage.model import SIDES, FileUse, Gap, Origin, Run, Side, Task, Workload
from kubectl_lineage.model.gaps import LOG_GAPS
from kubectl_lineage.model.shapes import require
from kubectl_lineage.redacting import sources_in
from kubectl_lineage.store import Store, decoding
from kubectl_lineage.store.codec import plain, run_from, task_from
from kubectl_lineage.store.copies import SeenIn
from pod_shim.protocol.frames import Source
from pod_shim.protocol.known import REUSED
from pod_shim.redaction import SecretSources

Described = TypeVar("Described", Run, Task, Workload, Origin)
_OBSERVED_RUN = "skeleton"  # Its key in stores and archives.


@dataclass
class Ledger:
    observed_run: Run  # All that the cluster ever said, and nothing that frames did.
    mount_map: dict[str, str] = field(default_factory=dict)
    vouched: list[str] = field(default_factory=list)  # See `find_gaps`.
    # Streams that came whole. Their stored frames are only outlines, since frames would be most of a second run.
    settled: list[str] = field(default_factory=list)
    coverage: int = Coverage.SOME_PODS
    pods_due: int = 0  # With this many pods in the record, none is missing by the workload's own count.
    overflowed: bool = False
    files_in_frames: bool = False  # Otherwise only the stored run has the files.
    # By "POD_UID/CONTAINER", the SecretSources of those whose spec had any. Their frames may come later, in bundles.
    secret_sources: dict[str, list[Any]] = field(default_factory=dict)
    observed: int = 0  # When it was last added to, so that stores agree on which of two is the later.

    def sources_of(self, stream: Stream, observed: Container[str]) -> SecretSources:
        """The best that is known of its container. `observed` are the UIDs of the pods whose spec was seen."""
        pod_uid, container, _ = stream.task
        if of_pod := self.secret_sources.get(f"{pod_uid}/{container}"):
            return SecretSources(*of_pod)
        of_manifest = sources_in(self.observed_run.origin.manifest, container)
        return of_manifest if pod_uid in observed else sources_without_pod(stream, of_manifest)

    def dump(self) -> dict[str, Any]:
        stored = {**vars(self), "tasks": self.observed_run.tasks}
        stored[_OBSERVED_RUN] = stored.pop("observed_run")
        return dict(json.loads(json.dumps(stored, default=plain)))

    @classmethod
    def load(cls, data: dict[str, Any]) -> Ledger:
        run = run_from(data[_OBSERVED_RUN])
        run.tasks = [task_from(task, run.cluster) for task in data["tasks"]]
        others = {each.name for each in fields(cls)} - {"observed_run"}
        return cls(run, **{name: data[name] for name in others if name in data})

    @classmethod
    def load_foreign(cls, data: dict[str, Any]) -> Ledger:
        """Raises one of MALFORMED."""
        ledger = cls.load(data)
        require(ledger, cls)
        run = ledger.observed_run
        if not run.id.isalnum() or any(task.parent for task in run.tasks):  # Only frames tell of Ray tasks.
            raise ValueError("not a ledger")
        return ledger


def stored_ledger(store: Store, run_id: str) -> Ledger | None:
    if not store.catalog.get(run_id):
        return None
    data = store.ledger(run_id)
    with decoding():
        ledger = Ledger.load(data) if data else Ledger(store.load_run(run_id, files=False, children=()))
    ledger.observed_run.id = run_id  # It may have been renamed.
    return ledger


def merge_ledgers(one: Ledger, other: Ledger) -> Ledger:
    former, latest = sorted((one, other), key=attrgetter("observed"))
    return Ledger(
        observed_run=_merge_observed(former.observed_run, latest.observed_run),
        mount_map=latest.mount_map | former.mount_map,
        vouched=former.vouched + latest.vouched,
        settled=sorted({*former.settled, *latest.settled}),
        coverage=max(former.coverage, latest.coverage),
        pods_due=latest.pods_due or former.pods_due,
        overflowed=former.overflowed or latest.overflowed,
        secret_sources=former.secret_sources | latest.secret_sources,
        observed=latest.observed,
    )


def held_frames(store: Store, ledger: Ledger) -> Iterator[tuple[SeenIn | None, bytes]]:
    """All of a stored run as frames, to be merged with new ones, named anew or exported."""
    yield from store.frames(ledger.observed_run.id)
    yield from files_as_frames(store, ledger)


def files_as_frames(store: Store, ledger: Ledger) -> Iterator[tuple[SeenIn | None, bytes]]:
    """Those that the stored frames no longer have."""
    if not ledger.files_in_frames:
        yield from ((None, frame) for frame in _restated_frames(store, ledger.observed_run.id))


def snapshots_as_frames(store: Store, ledger: Ledger) -> Iterator[tuple[SeenIn | None, bytes]]:
    run = store.load_run(ledger.observed_run.id, files=False, children=())
    if task := next((task for task in run.tasks if task.hardware), None):  # Any that was traced can carry them.
        records = records_of_snapshots(store.snapshots.of_run(run.id))
        yield from ((None, frame) for frame in frames_of(_restating(run, task), records))


def _restating(run: Run, task: Task) -> Source:
    name = RESTATED + os.urandom(8).hex()  # Another store may number the same files otherwise.
    return Source(run.label, task.pod_uid, task.container, None, task.attempt, name)


def _merge_observed(former: Run, latest: Run) -> Run:
    """The latest word wins, but nothing known is forgotten, and what has ended stays as it was seen."""
    run = _filled(latest, former)
    # A workload without a UID is only what frames said of it.
    weaker, stronger = sorted((former.workload, latest.workload), key=lambda workload: bool(workload.uid))
    run.workload, run.origin = _filled(stronger, weaker), _filled(latest.origin, former.origin)
    if former.cluster and former.cluster.id:
        run.cluster = former.cluster
    if former.ended:
        run.status, run.finished = former.status, former.finished or latest.finished
    tasks = {task.key: task for task in former.tasks}
    for task in latest.tasks:
        known = tasks.get(task.key)
        tasks[task.key] = _merge_task(known, task) if known else task
    run.tasks = list(tasks.values())
    has_looked = latest.ended if former.ended else latest.started is not None or bool(latest.tasks or latest.gaps)
    run.gaps = _merge_gaps(former, latest) if has_looked else former.gaps
    return run


def _merge_gaps(former: Run, latest: Run) -> list[Gap]:
    """What a task's log said stays true. What could not be seen is as the latest look found it, if it was ever so."""
    looked_at_now = {None, *(task.id for task in latest.tasks)}  # None stands for the run as a whole.
    kept = [_once_gone(gap) for gap in former.gaps if not _is_passing(gap) or gap.task not in looked_at_now]
    seen_whole = set()
    if former.ended:
        unseen = {gap.task for gap in former.gaps if _is_passing(gap)}
        seen_whole = {None, *(task.id for task in former.tasks)} - unseen
    added = [gap for gap in latest.gaps if not _is_passing(gap) or gap.task not in seen_whole]
    return list(dict.fromkeys(kept + added))


def _once_gone(gap: Gap) -> Gap:
    if gap.reason == "StillRunning":
        return Gap("PodDeleted", "its pod was deleted before its record was whole", gap.task)
    return gap


def _is_passing(gap: Gap) -> bool:
    """Whether another look may find otherwise."""
    return gap.task is None or gap.reason in LOG_GAPS


def _restated_frames(store: Store, run_id: str) -> Iterator[bytes]:
    run, files = store.load_run(run_id, files=False), store.files(run_id)
    families: dict[str, list[Task]] = {}
    for task in run.tasks:
        families.setdefault(task.parent or task.id, []).append(task)
    for worker, *children in families.values():
        uses = ((task, side, use) for task in (worker, *children) for side in SIDES for use in files(task, side))
        records = (
            _record(task.id[len(worker.id) + 1 :], side, version, use) for version, (task, side, use) in enumerate(uses)
        )
        yield from frames_of(_restating(run, worker), records)


def _record(scope: str, side: Side, version: int, use: FileUse) -> Checked:
    record: Checked = {"scope": scope, "side": "in" if side == "inputs" else "out", "at": use.used or 0}
    record |= {"size": use.size, "modified": use.modified, "sha256": use.sha256}
    if use.path:
        state = "superseded" if side == "superseded" else "current"
        record["identity"] = REUSED if use.reused else ""
        return {"t": "file", **record, "version": version, "path": use.path, "unhashed": use.unhashed, "state": state}
    endpoint = str(use.endpoint) if use.endpoint else None
    record |= {"t": "object", "uri": use.uri, "endpoint": endpoint, "etag": use.etag, "version_id": use.version_id}
    return record | {"checksums": use.checksums or {}, "ranges": use.byte_ranges, "widened": use.byte_ranges_widened}


def _merge_task(former: Task, latest: Task) -> Task:
    task = _filled(latest, former)
    # A user who may not read PersistentVolumes sees a claim where another saw the bucket behind it.
    named = {mount.path: mount for mount in former.mounts if not mount.uri.startswith("pvc://")}
    task.mounts = [named.get(mount.path, mount) for mount in task.mounts]
    return task


def _filled(latest: Described, former: Described) -> Described:
    unknown = [each.name for each in fields(latest) if getattr(latest, each.name) in (None, "", [], {})]
    return replace(latest, **{name: getattr(former, name) for name in unknown})

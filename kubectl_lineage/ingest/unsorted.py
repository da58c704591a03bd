"""Ingests frames that come with no word from a cluster: from bundles, saved logs, or a collector."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from kubectl_lineage.errors import LineageError
from kubectl_lineage.ingest.allowance import Allowance
from kubectl_lineage.ingest.checks import checked_records, read_frame, read_source, records_of
from kubectl_lineage.ingest.ingest import Ingest, wrong_key
from kubectl_lineage.ingest.ledger import stored_ledger
from kubectl_lineage.ingest.workloads import Coverage, is_later, workload_of
from kubectl_lineage.keys import unseal
from kubectl_lineage.model import UNKNOWN_KIND, Cluster, Run, Workload, run_id
from kubectl_lineage.store import Store
from kubectl_lineage.store.codec import plain as to_plain
from pod_shim.protocol.frames import Frame

if TYPE_CHECKING:
    from nacl.public import PrivateKey

MAX_PODS = 100_000


class UnsortedFrames:
    """Sorts frames into runs. Frames wait in a scratch database, since the one that names a run may come last."""

    def __init__(self, keys: Iterable[PrivateKey]) -> None:
        self.keys = list(keys)
        self.opened = self.unopened = 0
        self._allowance = Allowance()
        self._db = sqlite3.connect("", check_same_thread=False)  # One thread may fill it for another.
        self._db.executescript("""
            CREATE TABLE frames (label, pod, plain);
            CREATE INDEX frames_by_pod ON frames (label, pod);
            CREATE TABLE pods (label, pod, workload, started, name, coverage, PRIMARY KEY (label, pod));
        """)

    def add(self, sealed: bytes, coverage: Coverage) -> bool:
        """Whether a key opened it."""
        plain = unseal(sealed, self.keys)
        if plain is None:
            self.unopened += 1
        elif source := read_source(plain):
            self.opened += 1
            pod = source.label, source.pod_uid
            self._db.execute("INSERT INTO frames VALUES (?, ?, ?)", (*pod, plain))
            self._db.execute(
                "INSERT INTO pods VALUES (?, ?, NULL, NULL, NULL, ?) "
                "ON CONFLICT (label, pod) DO UPDATE SET coverage = max(coverage, excluded.coverage)",
                (*pod, coverage),
            )
            query = "SELECT 1 FROM pods WHERE label = ? AND pod = ? AND workload IS NULL"
            if self._db.execute(query, pod).fetchone() and (frame := read_frame(plain)):
                self._note_start(frame)
        return plain is not None

    def save(self, store: Store, mount_map: Sequence[tuple[str, str]], cluster: Cluster | None = None) -> list[Run]:
        """Oldest first."""
        if self.unopened and not self.opened:
            raise wrong_key(self.unopened)
        with store.transaction():  # Another command may be sorting other frames of the same pods.
            runs = []
            for run, pods in self.sorted(store, cluster, {}):
                ingest = self.ingest(store, run, () if is_closed(store, run.id) else pods, mount_map)
                runs.append(ingest.finish(run, coverage=max(pods.values())))
            return runs

    def ingest(self, store: Store, run: Run, pods: Iterable[str], mount_map: Sequence[tuple[str, str]]) -> Ingest:
        """One that has the frames of these pods, and is still to be finished."""
        ingest = Ingest(store, run, mount_map=mount_map, allowance=self._allowance)
        for pod in pods:
            for (plain,) in self._db.execute("SELECT plain FROM frames WHERE label = ? AND pod = ?", (run.label, pod)):
                ingest.add_opened(plain)
        return ingest

    def pod_names(self, label: str, pods: Container[str]) -> list[str]:
        """Of those with these UIDs that have told theirs."""
        named = self._db.execute("SELECT pod, name FROM pods WHERE label = ? AND name IS NOT NULL", [label])
        return [name for pod, name in named if pod in pods]

    def _note_start(self, frame: Frame) -> None:
        starts = [record for record in frame.records if type(record) is dict and record.get("t") == "start"]
        for kind, columns in checked_records(frame._replace(records=starts[:1])):
            if kind == "start":
                (start,) = records_of(kind, columns)
                workload = json.dumps(workload_of(start, frame.source.pod_uid), default=to_plain)
                self._db.execute(
                    "UPDATE pods SET workload = ?, started = ?, name = ? WHERE label = ? AND pod = ?",
                    (workload, start["at"], start["pod"], frame.source.label, frame.source.pod_uid),
                )

    def sorted(
        self, store: Store, cluster: Cluster | None, owners: Mapping[tuple[str, str], str]
    ) -> list[tuple[Run, dict[str, Coverage]]]:
        """Each run with its pods, oldest first. `owners` has the runs that are known already, by label and pod."""
        if self._db.execute("SELECT count(*) FROM pods").fetchone()[0] > MAX_PODS:
            raise LineageError(f"these frames are of more than {MAX_PODS:,} pods", "Ingest fewer at a time.")
        runs: dict[str, tuple[Run, dict[str, Coverage]]] = {}
        of_label: dict[str, set[str]] = {}
        stored_pods: dict[str, dict[str, str]] = {}
        for label, pod, told, started, coverage in self._db.execute(
            "SELECT label, pod, workload, started, coverage FROM pods ORDER BY workload IS NULL, started"
        ):
            if label not in of_label:
                known = {its_pod: run for (its_label, its_pod), run in owners.items() if its_label == label}
                of_label[label] = {*known.values(), *(row.id for row in store.catalog.with_label(label))}
                stored_pods[label] = store.catalog.by_pod(label) | known
            workload = Workload(**json.loads(told)) if told else Workload(UNKNOWN_KIND, "", label)
            identity = stored_pods[label].get(pod) or run_id(label, workload.uid)
            if pod not in stored_pods[label] and not workload.uid and len(of_label[label]) == 1:
                (only,) = of_label[label]
                identity = only if _may_have(store, only, started) else identity
            of_label[label].add(identity)
            if identity not in runs:
                row = store.catalog.get(identity)
                if row and (row.workload.kind != UNKNOWN_KIND or not told):
                    workload = Workload("", "", "")  # The stored one stays.
                runs[identity] = Run(identity, label, workload, cluster=cluster), {}
            runs[identity][1][pod] = Coverage(coverage)
        return list(runs.values())


def is_closed(store: Store, run_id: str) -> bool:
    """What the cluster showed to be complete takes no more frames: a log can hold frames that its pod forged."""
    row = store.catalog.get(run_id)
    ledger = stored_ledger(store, run_id) if row and row.complete else None
    return bool(ledger and ledger.observed_run.ended)


def _may_have(store: Store, run_id: str, pod_started: int | None) -> bool:
    if not store.catalog.get(run_id):
        return True
    run = store.load_run(run_id, files=False, children=())
    return is_later(pod_started, run) if pod_started else not run.complete

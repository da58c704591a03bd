"""Stores runs from what the collector has heard of them: their pods' frames, and the observer's accounts."""

from __future__ import annotations

import time
from collections.abc import Container, Sequence
from dataclasses import replace

from kubectl_lineage.ingest.ledger import stored_ledger
from kubectl_lineage.ingest.unsorted import UnsortedFrames, is_closed
from kubectl_lineage.ingest.workloads import Coverage
from kubectl_lineage.model import Run
from kubectl_lineage.model.gaps import CUT_SHORT
from kubectl_lineage.recording.collector.client import Holding, Span
from kubectl_lineage.recording.follow.account import UNOBSERVED, Account, combined, observed_run, open_account
from kubectl_lineage.store import Store

_ALL = Span()
_MOST_UNOPENED = 1000  # Frames. If none opens before that, the submission is sealed to another key.
_ENDING_PATIENCE = 90  # Seconds. The observer waits a minute for the pods of a deleted workload.


class Collected:
    """What the collector has of one submission, or of a span of it. `name` picks one firing of a schedule.

    Making one fetches that, and raises CollectorError.
    """

    def __init__(self, holding: Holding, label: str, name: str = "", span: Span = _ALL) -> None:
        self._holding, self._label = holding, label
        sealed, self._live = holding.collector.accounts(holding.namespace, label, name, span)
        self._accounts: dict[str, Account] = {}
        for account in filter(None, (open_account(each, holding.keys, holding.cluster) for each in sealed)):
            earlier = self._accounts.get(account.run.id)
            self._accounts[account.run.id] = combined(earlier, account) if earlier else account
        self.frames = UnsortedFrames(holding.keys)
        for frame in holding.collector.frames(holding.namespace, label, name, span):
            self.frames.add(frame, Coverage.EVERY_POD)
            if self.frames.unopened > _MOST_UNOPENED and not self.frames.opened:
                break

    def sorted(self, store: Store) -> list[tuple[Run, dict[str, Coverage]]]:
        """Its runs as yet unsaved, each with the pods that sent frames."""
        owners = {(self._label, pod): run for run, account in self._accounts.items() for pod in account.pods}
        from_frames = list(self.frames.sorted(store, self._holding.cluster, owners))
        pods = {run.id: its_pods for run, its_pods in from_frames}
        runs = {run.id: run for run, _ in from_frames}
        runs |= {run_id: account.run for run_id, account in self._accounts.items()}  # The observer knows better.
        return [(run, pods.get(run.id, {})) for run in runs.values() if self._is_ours(store, run)]

    def save(self, store: Store, mount_map: Sequence[tuple[str, str]], unwanted: Container[str] = ()) -> list[Run]:
        """Oldest first."""
        with store.transaction():
            wanted = [(run, pods) for run, pods in self.sorted(store) if run.id not in unwanted]
            runs = [self._save(store, run, pods, mount_map) for run, pods in wanted]
        return sorted(runs, key=lambda run: run.started or 0)

    def _is_ours(self, store: Store, run: Run) -> bool:
        """A pod can claim anything, but a namespace speaks only for itself."""
        stored = store.catalog.get(run.id)
        claimed = {run.workload.namespace, stored.workload.namespace if stored else ""}
        return run.label == self._label and claimed <= {self._holding.namespace, ""}

    def _save(self, store: Store, run: Run, pods: dict[str, Coverage], mount_map: Sequence[tuple[str, str]]) -> Run:
        if is_closed(store, run.id):
            return store.load_run(run.id, files=False)
        ingest = self.frames.ingest(store, run, pods, mount_map)
        ledger, account = stored_ledger(store, run.id), self._accounts.get(run.id)
        known = ledger.observed_run if ledger else run
        run = replace(run, workload=replace(run.workload, namespace=self._holding.namespace))
        if account:
            unseen = pods.keys() - account.pods.keys() - {task.pod_uid for task in known.tasks}
            run = observed_run(account, ingest, unseen, self._holding.keys)
        if account and account.saw_end:  # As a follower does: a RayCluster that is deleted has not failed.
            return ingest.finish(run)
        if known.ended or CUT_SHORT in known.gaps:  # Somebody else saw its end.
            run = replace(run, status=known.status, gaps=known.gaps)
        elif run.id in self._live:
            return ingest.finish(replace(run, status="Running"), coverage=Coverage.EVERY_POD_SO_FAR)
        else:
            run = replace(run, status="Unknown", gaps=[UNOBSERVED])
        return ingest.finish(run, coverage=Coverage.EVERY_POD)


def await_end(holding: Holding, label: str, name: str, run_id: str | None) -> None:
    """The observer may still be waiting for the pods of a workload that has just been deleted."""
    deadline = time.monotonic() + _ENDING_PATIENCE
    while time.monotonic() < deadline:
        live = holding.collector.live(holding.namespace, label)
        if not (run_id in live if run_id else name in live.values()):
            return
        time.sleep(0.25)

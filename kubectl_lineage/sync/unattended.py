"""Stores the runs that a collector has heard of from the cluster, reading only what is new to this store."""

from __future__ import annotations

import json
import math
import time
from collections.abc import Iterator
from functools import cached_property
from hashlib import sha256
from itertools import zip_longest
from typing import TYPE_CHECKING

from kubectl_lineage.model import Run
from kubectl_lineage.model.events import Event
from kubectl_lineage.recording.collector.client import Holding, Span, Submission
from kubectl_lineage.settings import load_settings
from kubectl_lineage.store import Store
from kubectl_lineage.sync.exchange import overlapped
from pod_shim.protocol.layout import WorkloadReference

if TYPE_CHECKING:
    from kubectl_lineage.recording.collector.runs import Collected

_POSITIONS_AT_ONCE = 500
_CLOCK_SLACK = 60  # Seconds by which replicas' clocks may differ, or a commit may be late.
_SETTLING = 120 * 10**9  # Pods that never exit are known to have said all only a minute after their workload's end.


class Unattended:
    """`remote` is the key under which the store notes how far it has read."""

    def __init__(self, holding: Holding, remote: str, since: str | None) -> None:
        self._holding, self._mount_map = holding, load_settings().mount_map
        keys = sha256(b"".join(sorted(bytes(key.public_key) for key in holding.keys))).hexdigest()[:8]
        self._marks = f"{remote}/{keys}"  # With another key, more may open.
        self._cursor = f"{self._marks} since {since or 'ever'}"

    def fetch(self, store: Store, earliest: float | None, dry_run: bool, restores: bool) -> Iterator[str]:
        """With `restores`, runs that were deleted only here are fetched again."""
        since = max(0 if restores else float(store.exchanges.mark(self._cursor) or 0), (earliest or 0) / 10**9)
        now, submissions = self._holding.collector.news(self._holding.namespace, math.floor(since))
        unfinished: list[Submission] = []
        spans: list[tuple[Submission, Span]] = []
        for submission in submissions:
            after = self._position(store, submission, restores)
            if after >= submission.position or _is_whole_here(store, submission):
                continue
            if submission.is_live and not _is_schedule(submission):
                unfinished.append(submission)
            else:
                spans += [(submission, span) for span in _spans(submission, after)]
        unwanted = _unwanted(store, restores) if spans else set()
        for (submission, span), collecting in overlapped(self._collect, spans):
            if dry_run:
                yield from _lacking(store, collecting.result()) - unwanted
            else:
                changed, is_done = self._save(store, collecting.result(), submission, span, unwanted)
                yield from changed
                if not is_done:
                    unfinished.append(submission)
        if submissions and not dry_run:
            cursor = min([now - _CLOCK_SLACK, *(submission.last_heard for submission in unfinished)])
            with store.transaction():
                store.exchanges.set_mark(self._cursor, str(cursor))

    def _position(self, store: Store, submission: Submission, restores: bool) -> int:
        """Positions start again if a submission is heard of after it has expired."""
        mark = store.exchanges.mark(f"{self._marks}/{submission.label}")
        first_heard, position, runs = json.loads(mark) if mark else (0, 0, 0)
        lacks_some = restores and len(store.catalog.with_label(submission.label)) < runs
        return int(position) if first_heard == submission.first_heard and not lacks_some else 0

    def _collect(self, wanted: tuple[Submission, Span]) -> Collected:
        from kubectl_lineage.recording.collector.runs import Collected

        submission, span = wanted
        return Collected(self._holding, submission.label, span=span)

    def _save(
        self, store: Store, collected: Collected, submission: Submission, span: Span, unwanted: set[str]
    ) -> tuple[list[str], bool]:
        """The IDs of the runs that it changed, and whether there is no need to look again."""
        with store.transaction():
            held = {run.id for run, _ in collected.sorted(store)}
            before = {run: store.copies.fingerprint(run) for run in store.catalog.among(held)}
            runs = collected.save(store, self._mount_map, unwanted)
            if is_done := _is_schedule(submission) or not any(map(_may_yet_settle, runs)):
                known = len(store.catalog.with_label(submission.label)) + len(held & unwanted)
                mark = submission.first_heard, span.until or submission.position, known
                store.exchanges.set_mark(f"{self._marks}/{submission.label}", json.dumps(mark))
            return [run.id for run in runs if before.get(run.id) != store.copies.fingerprint(run.id)], is_done

    @cached_property
    def _submissions(self) -> dict[str, Submission]:
        return {each.label: each for each in self._holding.collector.news(self._holding.namespace, 0)[1]}

    def forget(self, erasure: Event) -> None:
        """Only the frames themselves tell which of a submission's runs they are of."""
        if not (submission := self._submissions.get(erasure.details.get("label", ""))):
            return
        label = submission.label
        pods: list[str] = []
        is_whole = False
        for span in _spans(submission, 0):
            collected = self._collect((submission, span))
            runs = collected.sorted(Store.temporary())
            for run, its_pods in runs:
                is_alone = len(runs) == 1 and not _is_schedule(submission)
                if run.id == erasure.subject or (is_alone and not run.workload.uid):
                    pods += collected.frames.pod_names(label, its_pods)
                    is_whole = is_alone
        self._holding.collector.forget(self._holding.namespace, label, erasure.subject, None if is_whole else pods)


def _spans(submission: Submission, after: int) -> list[Span]:
    """A schedule grows without end, so it is read a little at a time. The last span takes in what comes meanwhile."""
    starts = range(after, submission.position, _POSITIONS_AT_ONCE) if _is_schedule(submission) else [0]
    return [Span(start, until) for start, until in zip_longest(starts, starts[1:])]


def _unwanted(store: Store, restores: bool) -> set[str]:
    erased = set(store.events.current("erase"))
    return erased if restores else erased | store.exchanges.deleted()


def _lacking(store: Store, collected: Collected) -> set[str]:
    held = {run.id for run, _ in collected.sorted(store)}
    complete = {run.id for run in store.catalog.among(held).values() if run.complete}
    return held - complete


def _is_schedule(submission: Submission) -> bool:
    return WorkloadReference.parse(submission.workload).is_schedule


def _is_whole_here(store: Store, submission: Submission) -> bool:
    """As when its submitter followed it, and sent it as an entry."""
    if _is_schedule(submission) or not submission.observed_runs:
        return False
    return sum(run.complete for run in store.catalog.with_label(submission.label)) >= submission.observed_runs


def _may_yet_settle(run: Run) -> bool:
    is_recent = time.time_ns() - (run.finished or 0) < _SETTLING
    return is_recent and any(gap.reason == "StillRunning" for gap in run.gaps)

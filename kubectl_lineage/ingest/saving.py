"""Works out a run from its ledger and its staged frames, and stores it. The caller holds a transaction."""

from __future__ import annotations

from collections.abc import Container
from dataclasses import replace

from kubectl_lineage.ingest.allowance import Allowance
from kubectl_lineage.ingest.facts import add_facts, tracker_runs
from kubectl_lineage.ingest.files import Merger
from kubectl_lineage.ingest.gaps import as_merged, find_gaps, pods_missing, with_unseen_connections
from kubectl_lineage.ingest.ledger import Ledger
from kubectl_lineage.ingest.naming import Namer
from kubectl_lineage.ingest.network import Network
from kubectl_lineage.ingest.staging import Staging
from kubectl_lineage.ingest.streams import Stream
from kubectl_lineage.ingest.tasks import gather
from kubectl_lineage.ingest.workloads import infer_outcome
from kubectl_lineage.model import Gap
from kubectl_lineage.model.gaps import CUT_SHORT, WORKLOAD_GONE
from kubectl_lineage.model.runs import TaskKey, final_metrics
from kubectl_lineage.store import Store

_MOST_LINKS = 1000
_TOO_LARGE = Gap("TooLarge", "some of the record was left out, since it is far larger than that of any real run")


class Saving:
    def __init__(self, store: Store, staging: Staging, streams: list[Stream], ledger: Ledger) -> None:
        self._store, self._staging, self._streams, self._ledger = store, staging, streams, ledger
        self._run = replace(ledger.observed_run)
        self._attempts = gather(ledger.observed_run, streams)

    def save(self, allowance: Allowance, missing_pods: int, unopened: Container[TaskKey]) -> None:
        """Brings the ledger up to date too. No key opened the frames of the `unopened` tasks."""
        self._count_pods(missing_pods)
        self._judge(unopened)
        self._save_run(allowance)
        self._save_progress()

    def remember_hashes(self) -> None:
        """Of a run that has been saved, for later runs to take."""
        for attempt in self._attempts:
            namer = Namer(self._run, attempt.task, {})
            lasting = self._staging.lasting_hashes(attempt.streams)
            self._store.known.add(self._run, (known._replace(place=namer.name(known.place)[0]) for known in lasting))

    def _count_pods(self, missing: int) -> None:
        """The pods that the cluster found `missing`, now or earlier, may since have come in bundles or saved logs."""
        run, ledger = self._run, self._ledger
        recorded = len({attempt.task.pod_uid for attempt in self._attempts})
        if missing:
            ledger.pods_due = recorded + missing
        others = [gap for gap in run.gaps if gap.reason != "PodsMissing"]
        if ledger.pods_due and others != run.gaps:
            run.gaps = others + pods_missing(ledger.pods_due - recorded)

    def _judge(self, unopened: Container[TaskKey]) -> None:
        """Gives the run its status and its gaps."""
        run, ledger = self._run, self._ledger
        if run.status == "Unknown" and CUT_SHORT not in run.gaps:  # A program that is told to stop may exit with 0.
            infer_outcome(run, self._attempts, ledger.coverage)
        if run.ended:  # Bundles or saved logs may have told what the cluster no longer could.
            run.gaps = [gap for gap in run.gaps if gap != WORKLOAD_GONE]
        vouched = set(ledger.vouched)
        network = Network(self._attempts)
        run.gaps = find_gaps(run, self._attempts, unopened, vouched)
        network.set_groups(with_unseen_connections(run.gaps))
        ledger.vouched = sorted(vouched.intersection(stream.mark for stream in self._streams))

    def _save_run(self, allowance: Allowance) -> None:
        run, ledger, staging, attempts = self._run, self._ledger, self._staging, self._attempts
        of_tasks = [stream for attempt in attempts for stream in attempt.streams]
        staging.retire_replayed_outputs()
        staging.share_hashes(of_tasks)
        for attempt in attempts:
            add_facts(attempt)
        merger = Merger(staging, run, attempts, ledger.mount_map)
        run.gaps = as_merged(run.gaps, attempts, staging.reasons_for_no_hash())

        refused_before = allowance.refused
        allowance.earn(staging.received)
        allowance.grant_tasks(ledger.observed_run.tasks)
        run.tasks = allowance.tasks(task for each in attempts for task in (each.task, *each.children.values()))
        run.gaps = allowance.gaps(run.gaps)
        run.metrics, run.links = final_metrics(run.tasks), tracker_runs(attempts)[:_MOST_LINKS]
        self._store.save_run(run, lambda task, side: allowance.files(merger.files(task, side)))
        self._store.snapshots.add(run.id, staging.snapshots.whole({stream.key for stream in of_tasks}, staging.known))

        ledger.overflowed |= staging.overflowed or allowance.refused > refused_before
        if ledger.overflowed:
            run.gaps.append(_TOO_LARGE)
            self._store.save_header(run)

    def _save_progress(self) -> None:
        """Until every stream has come whole, its frames are kept to be merged with later ones."""
        ledger = self._ledger
        recorded = [stream for stream in self._streams if not stream.is_supplement]
        ledger.files_in_frames = not all(stream.ends_with("end") and not stream.lost() for stream in recorded)
        if ledger.files_in_frames:
            frames = self._staging.frames(self._streams)
        else:
            ledger.settled = sorted(stream.name for stream in recorded)
            frames = ((stream.seen_in, plain) for stream in recorded for plain in stream.outline())
        self._store.save_progress(self._run.id, ledger.dump(), frames)

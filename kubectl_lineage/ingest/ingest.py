"""Turns the frames of one run, and what the cluster says of it, into the stored run."""

from __future__ import annotations

import os
import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from kubectl_lineage.errors import LineageError
from kubectl_lineage.ingest.allowance import Allowance
from kubectl_lineage.ingest.checks import Checked, read_frame
from kubectl_lineage.ingest.gaps import pods_missing
from kubectl_lineage.ingest.ledger import Ledger, held_frames, merge_ledgers, stored_ledger
from kubectl_lineage.ingest.saving import Saving
from kubectl_lineage.ingest.staging import Staging
from kubectl_lineage.ingest.streams import Stream, stream_name
from kubectl_lineage.ingest.workloads import Coverage, is_later, is_of_workload
from kubectl_lineage.model import Gap, Run, run_id
from kubectl_lineage.model.runs import TaskKey
from kubectl_lineage.redacting import redacted_run
from kubectl_lineage.store import Store
from kubectl_lineage.store.copies import SeenIn
from pod_shim.redaction import Secrets, SecretSources

if TYPE_CHECKING:
    from nacl.public import PrivateKey

# A recorder that has said Idle sends a frame within 2 s of any new activity.
_SILENCE = 3
_LONG_AGO = 60 * 10**9  # More than the clocks of a cluster and a laptop differ by.


def wrong_key(frames: int) -> LineageError:
    return LineageError(
        f"no key at hand opens this record (sealed frames: {frames:,})",
        "Pass the submitter's key with --key-file, or get read access to the namespace's key Secret.",
    )


class Ingest:
    """Frames may be added from any thread, in any order and any number of times."""

    def __init__(
        self,
        store: Store,
        run: Run,
        keys: Iterable[PrivateKey] = (),
        mount_map: Iterable[tuple[str, str]] = (),
        allowance: Allowance | None = None,
    ) -> None:
        """Runs that come from one file share an `allowance`, since a forger can make up any number of them."""
        self._allowance = allowance
        self._store = store
        self._label = run.label
        self._keys = list(keys)
        self._mount_map = dict(mount_map)
        self._lock = threading.Lock()
        self._staging = Staging(_own_secrets(frozenset(os.environ.items())))
        self._secret_sources: dict[str, list[Any]] = {}
        self._is_half_merged = False
        self._unopened: set[TaskKey] = set()
        self._unopened_frames = 0
        self._totals: dict[TaskKey, tuple[int, tuple[int, int]]] = {}
        self._pods_missing = 0
        self._first_asked: dict[int, float] = {}

    def add(self, sealed: bytes, seen_in: SeenIn | None = None) -> None:
        """`seen_in` is the log that the frame came from."""
        from kubectl_lineage.keys import unseal

        if plain := unseal(sealed, self._keys):
            self.add_opened(plain, seen_in)
        else:
            with self._lock:
                self._unopened_frames += 1
                if seen_in:
                    self._unopened.add(seen_in)

    def add_opened(self, plain: bytes, seen_in: SeenIn | None = None) -> None:
        frame = read_frame(plain)
        if frame and frame.source.label == self._label:
            with self._lock:
                self._staging.add(frame, plain, seen_in)

    def note_secret_sources(self, task: TaskKey, sources: SecretSources) -> None:
        """From the spec of the task's live pod."""
        pod_uid, container, _ = task
        if sources.variables:
            with self._lock:
                self._secret_sources[f"{pod_uid}/{container}"] = list(sources)

    def input_paths(self) -> Iterator[str]:
        """Once all frames have been added."""
        return self._staging.input_paths()

    def unsent_snapshots(self) -> list[Checked]:
        told = (record for stream in self._staging.streams.values() for record in stream.records("unsent_snapshot"))
        return list({record["sha256"]: record for record in told}.values())

    def require_key(self) -> None:
        """Raises if there were frames and none could be opened."""
        if self._unopened_frames and not self._staging.streams:
            raise wrong_key(self._unopened_frames)

    def missing_pods(self, run: Run, ran: int, seen: set[str]) -> list[Gap]:
        """A gap if fewer pods than `ran` are `seen` in the cluster or told of by frames or earlier attaches."""
        with self._lock:
            stored = {pod for pod, owner in self._stored_pods(run).items() if owner == run.id}
            told = {stream.pod_uid for stream in self._own_streams(run)}
        self._pods_missing = max(ran - len(seen | stored | told), 0)
        return pods_missing(self._pods_missing)

    def progress(self, task: TaskKey) -> tuple[int, int]:
        """Files and bytes seen so far."""
        with self._lock:
            streams = self._staging.by_task[task]
            frames = sum(len(stream.numbers) for stream in streams)
            frames_then, totals = self._totals.get(task, (0, (0, 0)))
            if frames != frames_then:
                totals = self._staging.totals(streams)
                self._totals[task] = frames, totals
            return totals

    def drained(self, task: TaskKey, since: int | None = None) -> bool:
        """Whether the task's streams have ended or, given `since`, have sent all that happened before it."""
        with self._lock:
            streams = [stream for stream in self._staging.by_task[task] if not stream.replayed_by]
            return bool(streams) and all(
                stream.ends_with("end") or (since is not None and self._is_quiet(stream, since)) for stream in streams
            )

    def finish(
        self,
        run: Run,
        *,
        coverage: Coverage = Coverage.SOME_PODS,
        forget_mount_map: bool = False,
        imported: Ledger | None = None,
        into: Store | None = None,
    ) -> Run:
        """Saves the run atomically, merged with what is stored, and returns it without its files.

        `run` is what the cluster says now. If its status is Unknown, the frames tell what they can, given their
        `coverage`. `imported` came with the frames, from an archive. Call it again only after a failure, to try
        saving `into` another store.
        """
        if self._is_half_merged:
            raise LineageError("the run's earlier record cannot be read from the store", "Attach to it again.")
        self._store = into or self._store
        with self._lock, self._store.transaction():
            self._adopt_namesake(run)
            former = stored_ledger(self._store, run.id)
            now = max(time.time_ns(), former.observed + 1 if former else 0)  # Another machine's clock may be ahead.
            ledger = imported or Ledger(run, coverage=coverage, observed=now)
            ledger.secret_sources |= self._secret_sources
            allowance = self._allowance or Allowance()
            if former:
                self._load_stored_frames(former, ledger.settled)
                ledger = merge_ledgers(former, ledger)
                if not former.files_in_frames:
                    allowance.grant_files(*self._store.name_totals(run.id))
            ledger.mount_map = ({} if forget_mount_map else ledger.mount_map) | self._mount_map
            streams = self._own_streams(ledger.observed_run)
            redact(ledger, self._staging, streams)
            saving = Saving(self._store, self._staging, streams, ledger)
            saving.save(allowance, self._pods_missing, self._unopened)
            if not imported:  # A colleague's archive does not decide what our next run records.
                saving.remember_hashes()
            return self._store.load_run(run.id, files=False)

    def _adopt_namesake(self, run: Run) -> None:
        """A run that was ingested from files before its workload's UID was known becomes this one."""
        namesake = self._store.catalog.get(run_id(run.label, ""))
        if not namesake or self._store.catalog.get(run.id):
            return
        owners = self._store.catalog.by_pod(run.label)
        shares_pod = any(owners.get(task.pod_uid) == namesake.id for task in run.tasks)
        if shares_pod or (namesake.started and run.started and is_later(namesake.started, run)):
            self._store.rename_run(namesake.id, run.id)

    def _load_stored_frames(self, ledger: Ledger, settled_elsewhere: list[str]) -> None:
        """The outline of a settled stream is numbered anew, so it must not mix with that stream's own frames."""
        outdone = set(settled_elsewhere).difference(ledger.settled)
        self._is_half_merged = bool(ledger.settled)
        for name in ledger.settled:
            self._staging.streams.pop(name, None)
        for seen_in, plain in held_frames(self._store, ledger):
            if (frame := read_frame(plain)) and stream_name(frame.source, seen_in) not in outdone:
                self._staging.add(frame, plain, seen_in)
        self._is_half_merged = False

    def _stored_pods(self, run: Run) -> dict[str, str]:
        """A damaged store must not end the following. Saving will tell of it."""
        try:
            return self._store.catalog.by_pod(run.label)
        except sqlite3.Error:
            return {}

    def _own_streams(self, run: Run) -> list[Stream]:
        """A label is shared by a CronJob's firings and by a Job that was made again, and so are collected frames."""
        streams = list(self._staging.streams.values())
        known = {task.pod_uid for task in run.tasks} | {stream.seen_in[0] for stream in streams if stream.seen_in}
        unknown = [stream for stream in streams if stream.pod_uid not in known]
        stored = self._stored_pods(run) if unknown else {}

        def is_foreign(stream: Stream) -> bool:
            owner = stored.get(stream.pod_uid)
            return owner != run.id if owner else not is_of_workload(stream, run)

        foreign = {stream.pod_uid for stream in unknown if is_foreign(stream)}
        return [stream for stream in streams if stream.pod_uid not in foreign]

    def _is_quiet(self, stream: Stream, since: int) -> bool:
        idle = stream.ends_with("idle")
        waited = time.monotonic() - self._first_asked.setdefault(since, time.monotonic())
        return idle is not None and (idle["at"] >= since or waited >= _SILENCE or time.time_ns() - since > _LONG_AGO)


def redact(ledger: Ledger, staging: Staging, streams: Iterable[Stream]) -> None:
    """Masks what `staging` could not as the frames came, and all that the cluster or an archive said."""
    observed = {task.pod_uid for task in ledger.observed_run.tasks}
    for stream in streams:
        staging.redact_opening(stream, ledger.sources_of(stream, observed))
    ledger.observed_run = redacted_run(ledger.observed_run, staging.known)


@lru_cache(maxsize=1)
def _own_secrets(environment: frozenset[tuple[str, str]]) -> Secrets:
    """The user's shell may have put these in a command, where the pod cannot know them for secrets."""
    return Secrets(dict(environment))

"""Keeps notes on every workload that reports to a collector, and stores them sealed. One thread does all the noting."""

from __future__ import annotations

import contextlib
import logging
import queue
import secrets
import threading
import time
from collections.abc import Callable, Iterator
from functools import cache, partial

from prometheus_client import Counter, Gauge

from kubectl_lineage.cluster.api import Api
from kubectl_lineage.cluster.watching import in_background
from kubectl_lineage.kinds import Kind, find_kind, is_child, label_of
from kubectl_lineage.kinds.labels import RUN_LABEL
from kubectl_lineage.manifest.rewrite.workloads import injection_of
from kubectl_lineage.model import run_id
from kubectl_lineage.model.objects import Object, mapping_at
from kubectl_lineage.recording.follow.account import seal_account
from kubectl_lineage.recording.follow.observed import finish_time
from kubectl_lineage.recording.namespace.keys import published_key
from kubectl_lineage.server.collector.database import Database, SealedAccount
from kubectl_lineage.server.observer.notes import Notes
from kubectl_lineage.server.observer.watches import Changed, Gone, Watches
from pod_shim.protocol.layout import WorkloadReference

_TICK = 0.2
_DISCOVERY_INTERVAL = 15  # Seconds between looks for kinds that were installed since.
_WRITING_INTERVAL = 5  # For a workload that goes on. A later observer builds on what was written.
_LONGEST_RETRYING = 3600
_STARTING_PATIENCE = 10
_MOST_WAITING = 1000  # Changes. Past that the watches wait.

_ACCOUNTS = Counter("lineage_observer_runs", "Runs that ended, by whether their facts were stored.", ["outcome"])
_LIVE = Gauge("lineage_observer_live_runs", "Runs that are being observed.")
_TROUBLED = Gauge("lineage_observer_broken_watches", "Watches that are not up to date.")


class Observer:
    """`room` gives the bytes that a namespace may still store."""

    def __init__(
        self,
        api: Api,
        database: Database,
        namespaces: list[str | None],
        retention: float | None,
        room: Callable[[str], int],
    ) -> None:
        self._api, self._database, self._retention, self._room = api, database, retention, room
        self._name = secrets.token_hex(8)  # Each replica, and each start, keeps accounts of its own.
        self._changes: queue.Queue[Changed | Gone | Callable[[], None]] = queue.Queue(_MOST_WAITING)
        self._stop, self._has_listed = threading.Event(), threading.Event()
        self._watches = Watches(api, namespaces, self._changes.put, self._stop)
        self._working = threading.Thread(target=self._work, daemon=True)
        self._is_on = bool(namespaces)
        self._notes: dict[str, Notes] = {}  # By the workload's UID.
        self._done: set[str] = set()  # The UIDs of those that need no more noting, until they are deleted.
        # For one tick. After an upgrade, thousands of finished workloads may all be waiting for one key.
        self._published_key = cache(partial(published_key, api))
        _LIVE.set_function(lambda: len(self._notes))
        _TROUBLED.set_function(lambda: self._watches.troubled)

    def start(self) -> None:
        self._working.start()
        in_background(self._discover)

    def stop(self) -> None:
        """Stores what it knows, for the observer that comes next."""
        self._stop.set()
        self._working.join(_STARTING_PATIENCE)

    def live(self, namespace: str) -> dict[str, dict[str, str]]:
        """The names of the workloads whose end is still to be noted, by label and run."""
        self._has_listed.wait(_STARTING_PATIENCE)
        live: dict[str, dict[str, str]] = {}
        for notes in list(self._notes.values()):
            if notes.run.workload.namespace == namespace and not notes.unstored_since:
                live.setdefault(notes.run.label, {})[notes.run.id] = notes.run.workload.name
        return live

    def _discover(self) -> None:
        if self._watches.extend() and self._is_on:
            self._changes.put(lambda: self._database.close_accounts({each.run.id for each in self._notes.values()}))
        self._changes.put(self._has_listed.set)
        while not self._stop.wait(_DISCOVERY_INTERVAL):
            self._watches.extend()

    def _work(self) -> None:
        while not self._stop.is_set():
            tick_ends = time.monotonic() + _TICK
            while (left := tick_ends - time.monotonic()) > 0:
                with _survived("note a change"), contextlib.suppress(queue.Empty):
                    self._take(self._changes.get(timeout=left))
            self._published_key.cache_clear()
            for uid, notes in list(self._notes.items()):
                with _survived("judge a workload"):
                    self._keep(uid, notes)
        for notes in self._notes.values():
            with _survived("store facts"):
                self._write(notes, notes.is_over)

    def _take(self, change: Changed | Gone | Callable[[], None]) -> None:
        if isinstance(change, Changed):
            self._take_workload(*change)
            if change.kind.is_pod:
                self._take_pod(change.item)
        elif isinstance(change, Gone):
            self._done.discard(change.uid)
            for notes in self._notes.values():
                notes.forget(change.uid)
            if change.uid in self._notes:
                self._notes[change.uid].delete(change.was_seen)
        else:
            change()

    def _take_pod(self, pod: Object) -> None:
        submission = pod["metadata"]["namespace"], mapping_at(pod, "metadata.labels").get(RUN_LABEL)
        for notes in self._notes.values():
            if (notes.run.workload.namespace, notes.run.label) == submission:
                notes.observe(pod)

    def _take_workload(self, kind: Kind, workload: Object) -> None:
        uid = workload["metadata"]["uid"]
        if uid in self._notes:
            self._notes[uid].update(workload)
        elif uid not in self._done and not kind.starts and not is_child(workload):
            injection = injection_of(workload)
            if not (injection and injection.config.collector and _is_a_run(kind, injection.config.workload)):
                return
            if self._is_settled(kind, workload):
                self._done.add(uid)
            else:
                self._notes[uid] = Notes(self._api, kind, workload, injection)
                self._notes[uid].list_pods()

    def _is_settled(self, kind: Kind, workload: Object) -> bool:
        """A workload may stay in the cluster long after its record was stored, or has expired."""
        if not (finished := (finish_time(kind, workload) or 0) / 10**9):
            return False
        if self._retention and finished < time.time() - self._retention:
            return True
        metadata, label = workload["metadata"], str(label_of(workload))
        return self._database.is_settled(metadata["namespace"], label, run_id(label, metadata["uid"]), finished)

    def _keep(self, uid: str, notes: Notes) -> None:
        is_over, now = notes.is_over, time.monotonic()
        has_just_ended = is_over and not notes.unstored_since
        if not (has_just_ended or (notes.is_changed and now >= notes.next_writing)):
            return
        notes.next_writing, notes.is_changed = now + _WRITING_INTERVAL, False
        is_stored = False
        with _survived("store facts"):
            is_stored = self._write(notes, is_over)
        notes.is_changed |= not is_stored
        if not is_over:
            return
        if not is_stored:
            notes.unstored_since = notes.unstored_since or now
            if now - notes.unstored_since < _LONGEST_RETRYING:
                return
        _ACCOUNTS.labels("stored" if is_stored else "lost").inc()
        notes.close()
        del self._notes[uid]
        if not notes.is_deleted:
            self._done.add(uid)

    def _write(self, notes: Notes, is_final: bool) -> bool:
        """Returns False while there is no key to seal to, or no room."""
        run, namespace = notes.run, notes.run.workload.namespace
        if not (key := notes.key(self._published_key)):
            return False
        sealed = seal_account(notes.account(is_final), key)
        if len(sealed) > self._room(namespace):
            return False
        about = namespace, run.label, notes.submitted, run.id, self._name, run.workload.name
        self._database.note(SealedAccount(*about, is_final, sealed))
        return True


def _is_a_run(kind: Kind, submitted: str) -> bool:
    """As opposed to a pod or a Job that its workload has left behind."""
    reference = WorkloadReference.parse(submitted)
    submitted_kind = find_kind(reference.api_version, reference.kind)
    return submitted_kind is not None and kind in (submitted_kind, submitted_kind.starts)


@contextlib.contextmanager
def _survived(task: str) -> Iterator[None]:
    """One odd workload must not end the observing. The message is left out: it may quote a pod's spec."""
    try:
        yield
    except Exception as error:
        logging.error("cannot %s: %s", task, type(error).__name__)

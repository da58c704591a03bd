"""Follows any number of workloads, and stores each one's run as it ends."""

from __future__ import annotations

import contextlib
import resource
import threading
import time
from collections import deque
from dataclasses import replace
from functools import cache

from kubectl_lineage.cluster.api import Api
from kubectl_lineage.errors import LineageError
from kubectl_lineage.ingest import Ingest
from kubectl_lineage.keys import read_key_file
from kubectl_lineage.kinds import reference, supported_kind
from kubectl_lineage.kinds.base import Kind
from kubectl_lineage.model import Origin, Run
from kubectl_lineage.model.gaps import CUT_SHORT
from kubectl_lineage.model.objects import Object
from kubectl_lineage.recording.follow.account import UNOBSERVED
from kubectl_lineage.recording.follow.follower import Follower
from kubectl_lineage.recording.follow.observed import new_run
from kubectl_lineage.recording.follow.pod_count import pods_in_events
from kubectl_lineage.recording.follow.waiting import Explainer
from kubectl_lineage.recording.listener import Listener, SavedRun
from kubectl_lineage.recording.namespace.keys import keys_to_try
from kubectl_lineage.recording.namespace.origins import load_origin
from kubectl_lineage.recording.saving.saver import RunSaver
from kubectl_lineage.settings import Settings
from kubectl_lineage.store import Store

_ENDED_AT_ONCE = 8  # Workloads that have ended can wait their turn. The others are followed at once.


class Following:
    """Workloads may be added from any thread, and more than once."""

    def __init__(self, api: Api, settings: Settings, listener: Listener, own_submission: bool) -> None:
        self._saver = RunSaver(listener, None if own_submission else Store.open())
        given_keys = [read_key_file(path) for path in settings.key_file]
        self.keys = cache(lambda namespace: keys_to_try(api, namespace, given_keys))
        self.origins: dict[str, Origin] = {}  # By UID, for workloads that this command created.
        self._api, self._settings, self._listener, self._own_submission = api, settings, listener, own_submission
        self._explainer = Explainer(api)
        self._lock = threading.Lock()
        self._added: set[str] = set()
        self._queued: deque[tuple[Kind, Object, bool]] = deque()
        self._active: dict[Follower, Ingest] = {}
        self._shown: set[Follower] = set()
        _allow_many_connections()

    @property
    def store(self) -> Store:
        return self._saver.store

    def add(self, workload: Object, wait: bool = True, is_new: bool = False) -> None:
        kind = supported_kind(workload)
        with self._lock:
            if workload["metadata"]["uid"] in self._added:
                return
            if wait and (is_new or not kind.outcome(workload)):
                self._shown.add(self._start(kind, workload, wait, shown=True))
            else:
                self._queued.append((kind, workload, wait))
            self._added.add(workload["metadata"]["uid"])

    def drop(self, workload: Object) -> None:
        """It is not reported or stored."""
        uid = workload["metadata"]["uid"]
        with self._lock:
            self._added.add(uid)
            self._active = {
                each: sink for each, sink in self._active.items() if each.workload["metadata"]["uid"] != uid
            }

    def remember(self, kind: Kind, workload: Object) -> None:
        """Stores a run that nobody follows yet, so that it is listed, and its origin outlives the workload."""
        run = replace(self._new_run(kind, workload), status="Pending")
        self._saver.save(Ingest(self.store, run), replace(run, origin=self.origins[run.workload.uid]))

    def with_silent_pods(self, run: Run) -> Run:
        """A pod of a deleted workload that sent the collector nothing may still be known from events."""
        if UNOBSERVED not in run.gaps:
            return run
        workload, ingest = run.workload, Ingest(self.store, run)
        created = pods_in_events(self._api, workload.namespace, workload.uid) if workload.uid else 0
        gaps = ingest.missing_pods(run, created, set())
        if not gaps:
            return run
        return ingest.finish(replace(run, status="Unknown", finished=None, tasks=[], gaps=[UNOBSERVED, *gaps]))

    def _new_run(self, kind: Kind, workload: Object) -> Run:
        return new_run(kind, workload, self._api.cluster(workload["metadata"]["namespace"]))

    def _start(self, kind: Kind, workload: Object, wait: bool, shown: bool = False) -> Follower:
        run = self._new_run(kind, workload)
        keys = self.keys(run.workload.namespace) if run.label else []
        ingest = Ingest(self.store, run, keys, self._settings.mount_map)
        echo = self._listener.pod_output if shown else None
        follower = Follower(self._api, kind, workload, ingest, wait, echo, self._explainer)
        self._active[follower] = ingest
        return follower

    def is_cut_off(self) -> bool:
        """Whether none of the workloads can be watched at the moment."""
        with self._lock:
            return all(follower.trouble for follower in self._active)

    def finish(self) -> list[Run]:
        """Waits for the workloads, and stores and reports each as it ends. An interrupt stores what there is."""
        runs: list[Run] = []
        errors: list[LineageError] = []
        try:
            drawn = 0.0
            while self._active or self._queued:
                with self._lock:
                    while self._queued and len(self._active.keys() - self._shown) < _ENDED_AT_ONCE:
                        self._start(*self._queued.popleft())
                    followers = list(self._active)
                ended = [follower for follower in followers if follower.done.is_set()]
                shown = [follower for follower in followers if follower in self._shown]
                if shown and (ended or time.monotonic() - drawn > self._listener.update_interval):
                    self._listener.following(shown)
                    drawn = time.monotonic()
                for follower in ended:
                    self._listener.paused()
                    try:
                        saved = self._save(follower)
                        runs.append(saved.run)
                        self._report(follower, saved)
                    except LineageError as error:  # The others are still worth waiting for.
                        errors.append(LineageError(f"{reference(follower.workload)}: {error}", error.hint))
                if not ended:
                    followers[0].done.wait(0.05)
        except KeyboardInterrupt:
            self._listener.paused()
            self.leave()
            raise
        finally:
            self._listener.paused()
        if errors:
            raise LineageError("\n".join(map(str, errors)), errors[0].hint)
        return runs

    def leave(self) -> None:
        """Stores what there is so far. The workloads go on."""
        with self._lock:
            followers = list(self._active)
        for follower in followers:
            if not follower.done.is_set():
                self._listener.left_running(follower.workload)
        for follower in followers:
            with contextlib.suppress(LineageError):
                self._save(follower)

    def _save(self, follower: Follower) -> SavedRun:
        ingest, run = self._active.pop(follower), follower.observed_run()
        if not self._own_submission:  # A submission may well be sealed to another's key.
            ingest.require_key()
        origin = self.origins.get(run.workload.uid)
        if not origin and run.label and follower.done.is_set():
            origin = load_origin(self._api, follower.workload, self.keys(run.workload.namespace))
        run.origin = origin or Origin()
        return self._saver.save(ingest, run)

    def _report(self, follower: Follower, saved: SavedRun) -> None:
        if saved.run.status == "Failed":
            self._listener.failed(follower, was_followed=follower in self._shown)
        elif CUT_SHORT in saved.run.gaps:
            self._listener.note(f"{reference(follower.workload)} was deleted before it finished")
        self._listener.saved(saved)

    def report(self, run: Run) -> None:
        """For one that was stored without being followed."""
        self._listener.saved(self._saver.described(run))


def _allow_many_connections() -> None:
    """Each running container takes a socket, and the usual limit is 256 or 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    for wanted in (65536, 10240):  # macOS refuses more than the second, whatever its hard limit says.
        with contextlib.suppress(ValueError, OSError):
            wanted = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
            return

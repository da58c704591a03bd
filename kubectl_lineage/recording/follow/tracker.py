"""Tracks the pods of one workload, reads the log of each attempt, and passes its frames on."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from dataclasses import dataclass, field, replace
from typing import Protocol

from kubectl_lineage.cluster.api import Api
from kubectl_lineage.cluster.attempts import Attempt, TaskKey, attempts_of, disruption, pod_state
from kubectl_lineage.cluster.resources import ApiError
from kubectl_lineage.cluster.watching import in_background
from kubectl_lineage.kinds.base import Kind
from kubectl_lineage.manifest.rewrite.ending import message_file_of
from kubectl_lineage.model import Gap, Run, Status, Task
from kubectl_lineage.model.objects import Object, container_named, find, moment
from kubectl_lineage.recording.follow import observed
from kubectl_lineage.recording.follow.pod_logs import LogReader, OutputFilter
from kubectl_lineage.recording.follow.volumes import Volumes
from pod_shim.protocol.frames import MARKER, find_notices, find_sealed
from pod_shim.redaction import SecretSources

_CATCH_UP_READERS = 16  # For logs that no longer grow. Each that does has a thread of its own.
_KEPT_OUTPUT = 1 << 13


class Receiver(Protocol):
    """Where frames go."""

    def add(self, sealed: bytes, seen_in: TaskKey | None) -> object: ...
    def note_secret_sources(self, key: TaskKey, sources: SecretSources) -> None: ...
    def drained(self, key: TaskKey, since: int | None) -> bool: ...
    def progress(self, key: TaskKey) -> tuple[int, int]: ...
    def missing_pods(self, run: Run, ran: int, seen: set[str]) -> list[Gap]: ...


@dataclass(slots=True)
class TrackedAttempt:
    task: Task
    purpose: observed.Purpose
    ended: threading.Event = field(default_factory=threading.Event)  # It has exited, or its pod is gone.
    reader: LogReader | None = None  # Until its log has been read.
    unreadable: str = ""
    withholds: bool = False  # Its record reaches its log only if it succeeds.
    secret_sources: SecretSources = field(default_factory=SecretSources)
    notices: set[str] = field(default_factory=set)
    last_output: bytes = b""  # Kept unless it succeeds.

    @property
    def sends_frames(self) -> bool:
        return self.purpose in ("traced", "proxy")

    @property
    def is_task(self) -> bool:
        return self.purpose in ("traced", "untraced")

    @property
    def key(self) -> TaskKey:
        return self.task.pod_uid, self.task.container, self.task.attempt


@dataclass(slots=True)
class TrackedPod:
    name: str
    created: int
    state: str = ""
    explanation: str = ""
    disruption: str = ""
    may_start_more: bool = False  # It is on a node, and some container of it that matters has yet to start.
    is_gone: bool = False
    attempts: dict[tuple[str, int], TrackedAttempt] = field(default_factory=dict)

    def forget(self) -> None:
        self.is_gone, self.may_start_more = True, False
        if self.state in ("Running", "Terminating") or not self.attempts:
            self.state, self.explanation = "Deleted", self.disruption
        for attempt in self.attempts.values():
            attempt.ended.set()


class PodTracker:
    """Knows the attempts of a workload's pods from their states alone."""

    def __init__(self, kind: Kind, workload: Object) -> None:
        self._kind, self._workload = kind, workload
        self._lock = threading.Lock()
        self._pods: dict[str, TrackedPod] = {}

    def pods(self) -> dict[str, TrackedPod]:
        """By UID."""
        with self._lock:
            return dict(self._pods)

    def attempts(self) -> list[TrackedAttempt]:
        with self._lock:
            return [attempt for pod in self._pods.values() for attempt in pod.attempts.values()]

    def observe(self, pod: Object) -> None:
        """A list and a watch may overlap, so an older state can follow a newer one."""
        if not self._kind.owns(self._workload, pod):
            return
        purposes = observed.purposes(pod, self._kind, self._workload)
        attempts = [attempt for attempt in attempts_of(pod) if attempt.container in purposes]
        metadata, created = pod["metadata"], moment(find(pod, "metadata.creationTimestamp")) or 0
        with self._lock:
            tracked = self._pods.setdefault(metadata["uid"], TrackedPod(metadata["name"], created))
            if tracked.is_gone:
                return
            tracked.state, tracked.explanation = pod_state(pod)
            tracked.disruption = disruption(pod)
            is_alive = find(pod, "spec.nodeName") and find(pod, "status.phase") in ("Pending", "Running")
            tracked.may_start_more = bool(is_alive and purposes.keys() - {each.container for each in attempts})
            for attempt in attempts:
                known = tracked.attempts.get((attempt.container, attempt.number))
                if not known:
                    known = TrackedAttempt(observed.new_task(pod, attempt, self._kind), purposes[attempt.container])
                    known.withholds = bool(message_file_of(container_named(pod, attempt.container)))
                    tracked.attempts[attempt.container, attempt.number] = known
                    known.secret_sources = observed.secret_sources_of(pod, attempt.container)
                    self._begin(pod, attempt, known)
                if attempt.ended:
                    known.task.finished = attempt.finished or known.task.finished
                    known.task.exit_code = known.task.exit_code if attempt.exit_code is None else attempt.exit_code
                    known.ended.set()

    def forget(self, uid: str) -> None:
        with self._lock:
            if pod := self._pods.get(uid):
                pod.forget()

    def tasks(self) -> list[Task]:
        return [replace(each.task) for each in self.attempts() if each.is_task]

    def status(self, workload: Object, is_deleted: bool) -> Status:
        """`workload` is its latest state."""
        if outcome := self._kind.outcome(workload):
            return outcome
        if is_deleted:
            return "Unknown"
        return "Running" if any(pod.attempts for pod in self.pods().values()) else "Pending"

    def awaits_late_pods(self, status: Status) -> bool:
        """A workload can succeed before all its containers have started."""
        may_be_late = self._kind.label_of(self._workload) and self._kind.pods_exit and status == "Succeeded"
        return bool(may_be_late) and any(pod.may_start_more for pod in self.pods().values())

    def _begin(self, pod: Object, attempt: Attempt, tracked: TrackedAttempt) -> None:
        """Called once for each attempt, with the lock held."""


class Tracker(PodTracker):
    """Also reads their logs. `echo` is given each pod's name and its output as that is read."""

    def __init__(
        self,
        api: Api,
        kind: Kind,
        workload: Object,
        receiver: Receiver,
        follow: bool,
        echo: Callable[[str, bytes], None] | None,
    ) -> None:
        super().__init__(kind, workload)
        self._api, self._receiver = api, receiver
        self._follow, self._echo = follow, echo
        self._volumes = Volumes(api)
        self._backlog: deque[Callable[[], None]] = deque()
        self._catching_up = 0
        self.failure: Exception | None = None

    def look_again(self) -> None:
        """Reads what running containers have sent by now, since their streams may be behind or broken."""

        def look(tracked: TrackedAttempt) -> None:
            if not (reader := tracked.reader):
                return
            try:
                for block in copy(reader).blocks(follow=False):
                    self._pass_on(block, tracked)
            except ApiError as error:
                tracked.unreadable = str(error)

        senders = [each for each in self.attempts() if each.sends_frames and not each.ended.is_set()]
        with ThreadPoolExecutor(_CATCH_UP_READERS) as pool:
            list(pool.map(look, senders))

    def _pass_on(self, block: bytes, tracked: TrackedAttempt) -> None:
        if MARKER in block:
            tracked.notices.update(find_notices(block))
            for sealed in find_sealed(block):
                self._receiver.add(sealed, tracked.key)

    def _begin(self, pod: Object, attempt: Attempt, tracked: TrackedAttempt) -> None:
        self._receiver.note_secret_sources(tracked.key, tracked.secret_sources)
        reader = tracked.reader = LogReader(self._api, pod, attempt, tracked.ended)
        essentials = {"metadata": pod["metadata"], "spec": pod["spec"]}
        if self._follow and not attempt.ended:
            in_background(lambda: self._read(reader, essentials, tracked))
            return
        self._backlog.append(lambda: self._read(reader, essentials, tracked))
        if self._catching_up < _CATCH_UP_READERS:
            self._catching_up += 1
            in_background(self._catch_up)

    def _catch_up(self) -> None:
        while True:
            with self._lock:
                if not self._backlog:
                    self._catching_up -= 1
                    return
                read = self._backlog.popleft()
            read()

    def _read(self, reader: LogReader, pod: Object, tracked: TrackedAttempt) -> None:
        has_frames = tracked.sends_frames

        def is_whole() -> bool:
            return not has_frames or self._receiver.drained(tracked.key, None)

        try:
            tracked.task.mounts = self._volumes.mounts(pod, tracked.task.container)
            if not (has_frames or self._echo):
                return
            output = OutputFilter(prompt=True)
            for block in reader.blocks(self._follow, is_whole):
                if has_frames:
                    self._pass_on(block, tracked)
                if tracked.purpose != "proxy" and (text := output.feed(block)):
                    tracked.last_output = (tracked.last_output + text[-_KEPT_OUTPUT:])[-_KEPT_OUTPUT:]
                    if self._echo:
                        self._echo(tracked.task.pod, text)
        except ApiError as error:
            tracked.unreadable = str(error)
        except Exception as error:  # For the main thread to report.
            self.failure = error
        finally:
            tracked.reader = None
            if tracked.task.exit_code == 0:
                tracked.last_output = b""

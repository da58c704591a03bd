"""What the observer knows of one workload: all that a follower would, but for the logs."""

from __future__ import annotations

import base64
import contextlib
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from nacl.public import PublicKey

from kubectl_lineage.cluster.api import Api
from kubectl_lineage.cluster.attempts import Attempt
from kubectl_lineage.cluster.resources import ApiError, resource_path
from kubectl_lineage.cluster.watching import Watch, in_background
from kubectl_lineage.kinds import Kind
from kubectl_lineage.manifest.rewrite.injection import Injection
from kubectl_lineage.model.objects import Object
from kubectl_lineage.recording.follow import observed
from kubectl_lineage.recording.follow.account import Account
from kubectl_lineage.recording.follow.gaps import ending_gaps, why_not_in_logs
from kubectl_lineage.recording.follow.pod_count import pods_created
from kubectl_lineage.recording.follow.tracker import PodTracker, TrackedAttempt
from kubectl_lineage.recording.follow.volumes import Volumes
from kubectl_lineage.recording.namespace.origins import sealed_origin

_LAG = 0.5  # Seconds by which the watch of the pods may be behind the workload's.


class Notes(PodTracker):
    def __init__(self, api: Api, kind: Kind, workload: Object, injection: Injection) -> None:
        super().__init__(kind, workload)
        self._api, self._injection, self._volumes = api, injection, Volumes(api)
        self._first_seen = self._latest = workload
        self.run = observed.new_run(kind, workload, api.cluster(workload["metadata"]["namespace"]))
        self.submitted = injection.config.workload
        self._origin: bytes | None = None
        self._key: PublicKey | None = None
        self.is_deleted = self._saw_deletion = False
        self._ended_at: float | None = None
        self._closed = threading.Event()
        self.is_changed = True
        self.next_writing = 0.0
        self.unstored_since: float | None = None  # When it first could not be stored, once it was over.
        self.update(workload)

    def list_pods(self) -> None:
        """The observer passes on those with our label, so only others need a watch of their own."""
        groups = self._kind.pod_groups(self._workload)
        are_all_labelled = groups and all(group.is_traced for group in groups)
        for selector in self._kind.pod_selectors(self._workload):
            path = resource_path("v1", "pods", self.run.workload.namespace)
            watch = Watch(self._api, path, selector, self.observe, self.forget)
            with contextlib.suppress(ApiError):  # Pods that are missed are counted at the end.
                watch.refresh()
            if not are_all_labelled:
                in_background(partial(watch.run, self._closed))

    def close(self) -> None:
        self._closed.set()

    def update(self, workload: Object) -> None:
        self._latest, self.is_changed = workload, True
        # The plugin saves an origin just after it has created the workload, and it goes when that does.
        self._origin = self._origin or sealed_origin(self._api, workload)
        if self._kind.outcome(workload):
            self._ended_at = self._ended_at or time.monotonic()

    def delete(self, was_seen: bool) -> None:
        self.is_deleted, self._saw_deletion, self.is_changed = True, was_seen, True
        self._ended_at = self._ended_at or time.monotonic()

    def observe(self, pod: Object) -> None:
        super().observe(pod)
        self.is_changed |= pod["metadata"]["uid"] in self._pods

    def _begin(self, pod: Object, attempt: Attempt, tracked: TrackedAttempt) -> None:
        tracked.task.mounts = self._volumes.mounts(pod, tracked.task.container)

    @property
    def seconds_since_end(self) -> float:
        return time.monotonic() - self._ended_at if self._ended_at else 0

    @property
    def is_over(self) -> bool:
        if self.seconds_since_end < _LAG:
            return False
        status = self.status(self._latest, self.is_deleted)
        awaited = (each for each in self.attempts() if each.sends_frames and observed.exits(self._kind, each.task))
        has_drained = all(each.ended.is_set() for each in awaited) and not self.awaits_late_pods(status)
        return has_drained or self.seconds_since_end > observed.DRAIN_SECONDS[status]

    def key(self, published: Callable[[str], PublicKey | None]) -> PublicKey | None:
        """The one that its pods seal to. None while the namespace's is not published."""
        if given := self._injection.config.public_key:
            with contextlib.suppress(ValueError):
                self._key = PublicKey(base64.b64decode(given))
        elif not self._key:
            self._key = published(self.run.workload.namespace)
        return self._key

    def account(self, is_final: bool) -> Account:
        """Only a final one says how the workload ended, and then only if that was seen."""
        kind, workload = self._kind, self._latest
        account = Account(replace(self.run, status="Running"), self.pods(), origin=self._origin)
        if not is_final or not (kind.outcome(workload) or self._saw_deletion):
            return account
        run = account.run
        run.status, run.finished = self.status(workload, self.is_deleted), observed.finish_time(kind, workload)
        run.gaps = ending_gaps(kind, workload, replace(run, tasks=self.tasks()), self._saw_deletion)
        created = [pod.created for pod in account.pods.values()]
        counted = kind.pods_that_ran(self._api, workload)
        account.pods_that_ran = pods_created(self._api, kind, self._first_seen, workload, counted, created)
        account.elsewhere = why_not_in_logs(self._api, run.workload.namespace, self._injection)
        return account

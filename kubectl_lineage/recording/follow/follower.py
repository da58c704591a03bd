"""Follows one workload object until it has ended and its pods have said all they will."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace
from functools import partial

from kubectl_lineage.cluster.api import Api
from kubectl_lineage.cluster.resources import ApiError, resource_path
from kubectl_lineage.cluster.watching import Watch, in_background
from kubectl_lineage.kinds.base import Kind
from kubectl_lineage.manifest.rewrite.workloads import injection_of
from kubectl_lineage.model import Gap, Run, Status
from kubectl_lineage.model.objects import POD_NAME_STEM, Object, find
from kubectl_lineage.recording.collector.client import CollectorError, find_collector
from kubectl_lineage.recording.follow import observed
from kubectl_lineage.recording.follow.gaps import ending_gaps, is_drained, pod_gaps, pods_seen, why_not_in_logs
from kubectl_lineage.recording.follow.pod_count import pods_created
from kubectl_lineage.recording.follow.tracker import Receiver, TrackedAttempt, Tracker
from kubectl_lineage.recording.follow.waiting import Explainer
from kubectl_lineage.recording.workloads.finding import is_scheduled, path_of
from pod_shim.protocol.layout import RecorderConfig

_TICK = 0.05
_COLLECTOR_INTERVAL = 1.0
_EXPLAINING_INTERVAL = 2.0
_STALL_SECONDS = 120


class Follower:
    """Works in its own threads. Without `wait` it takes what is there so far."""

    def __init__(
        self,
        api: Api,
        kind: Kind,
        workload: Object,
        receiver: Receiver,
        wait: bool,
        echo: Callable[[str, bytes], None] | None,
        explainer: Explainer,
    ) -> None:
        self.kind, self.workload, self.receiver = kind, workload, receiver
        self._api, self._wait, self._first_seen = api, wait, workload
        self._explainer = explainer
        self._run = observed.new_run(kind, workload, api.cluster(workload["metadata"]["namespace"]))
        self._injection = injection_of(workload)
        self._config = self._injection.config if self._injection else RecorderConfig("")
        self.tracker = Tracker(api, kind, workload, receiver, wait, echo)
        namespace, name = self._run.workload.namespace, self._run.workload.name
        path = resource_path(workload["apiVersion"], kind.plural, namespace)
        self._watch = Watch(api, path, {"fieldSelector": f"metadata.name={name}"}, self._observe, self._forget)
        self._pod_watches = [
            Watch(api, resource_path("v1", "pods", namespace), selector, self.tracker.observe, self.tracker.forget)
            for selector in kind.pod_selectors(workload)
        ]
        self._unseen: dict[str, Gap] = {}
        self._failure: Exception | None = None
        self._pods_that_ran = 0
        self._elsewhere: Gap | None = None
        self.is_deleted = False
        self.why_waiting = ""
        self.pod_warnings: dict[str, str] = {}  # By pod UID.
        self._changed = threading.Event()
        self._settled = threading.Event()  # What happens to the pods after this is no part of the record.
        self.done = threading.Event()
        in_background(self._follow)

    @property
    def status(self) -> Status:
        return self.tracker.status(self.workload, self.is_deleted)

    @property
    def trouble(self) -> str:
        return next((watch.trouble for watch in (self._watch, *self._pod_watches) if watch.trouble), "")

    def observed_run(self) -> Run:
        if failure := self._failure or self.tracker.failure:
            raise failure
        finished = observed.finish_time(self.kind, self.workload)
        run = replace(self._run, status=self.status, finished=finished, tasks=self.tracker.tasks(), gaps=self._gaps())
        run.gaps += ending_gaps(self.kind, self.workload, run, self._watch.saw_deletion)
        return run

    def _gaps(self) -> list[Gap]:
        if not self._injection:
            return [Gap("NotTraced", "the workload was submitted without lineage")]
        pods = self.tracker.pods()
        gaps = pod_gaps(pods, self._is_drained, self._elsewhere)
        if self._has_ended() and not self.done.is_set():
            gaps.append(Gap("Interrupted", "following was interrupted: attach again for the rest"))
        gaps += self.receiver.missing_pods(self._run, self._pods_that_ran, pods_seen(pods))
        is_short = gaps or not all(map(self._is_drained, self._traced()))
        return gaps + [gap for gap in self._unseen.values() if is_short or gap.reason == "PodsUnreadable"]

    def _observe(self, workload: Object) -> None:
        if find(workload, "metadata.uid") == self._run.workload.uid:
            self.workload = workload
        else:
            self.is_deleted = True  # Another has its name, or none has.
        self._changed.set()

    def _forget(self, uid: str) -> None:
        self.is_deleted |= uid == self._run.workload.uid
        self._changed.set()

    def _has_ended(self) -> bool:
        return self.is_deleted or self.kind.outcome(self.workload) is not None

    def _follow(self) -> None:
        try:
            had_ended = self._has_ended()
            self._list_pods()
            collect = self._collecting()
            is_over = had_ended and all(each.ended.is_set() for each in self.tracker.attempts())
            if self._wait and not (is_over and self._has_drained()):
                self._wait_for_end(collect)
            self._settled.set()
            self._wait_for_logs()
            collect()
            counted = self.kind.pods_that_ran(self._api, self.workload)
            created = [pod.created for pod in self.tracker.pods().values()]
            self._pods_that_ran = pods_created(self._api, self.kind, self._first_seen, self.workload, counted, created)
            if self._injection and not all(map(self._is_drained, self._traced())):
                self._elsewhere = why_not_in_logs(self._api, self._run.workload.namespace, self._injection)
        except Exception as error:  # For the main thread to report.
            self._failure = error
        finally:
            self._settled.set()
            self.done.set()

    def _wait_for_end(self, collect: Callable[[], None]) -> None:
        watching = [in_background(partial(watch.run, self._settled)) for watch in self._pod_watches]
        watching.append(in_background(partial(self._watch.run, self._settled, self._run.workload.uid)))
        in_background(self._explain)
        collected_at, deadline = 0.0, None
        while not self.tracker.failure:
            for stopped in filter(Future.done, watching):
                stopped.result()
            if time.monotonic() - collected_at > _COLLECTOR_INTERVAL:
                collect()
                collected_at = time.monotonic()
            if not deadline and self._has_ended():
                self._list_pods()  # Their watch may be behind the workload's.
                deadline = time.monotonic() + self._drain_seconds()
            if deadline and (self._has_drained() or time.monotonic() > deadline):
                if "pods" in self._unseen:
                    self._list_pods()
                self.tracker.look_again()
                collect()
                if self._has_drained() or time.monotonic() > deadline:
                    return
            self._changed.wait(_TICK if deadline else _COLLECTOR_INTERVAL)
            self._changed.clear()

    def _wait_for_logs(self) -> None:
        """The stream of a pod on a lost node never ends, so the wait is over once none has ended for long."""
        unread, progress_at = 0, time.monotonic()
        while time.monotonic() - progress_at < _STALL_SECONDS:
            due = [each for each in self.tracker.attempts() if each.ended.is_set() or not self._wait]
            left = len([each for each in due if each.reader])
            if not left:
                return
            if left != unread:
                unread, progress_at = left, time.monotonic()
            time.sleep(_TICK / 5)

    def _list_pods(self) -> None:
        try:
            for watch in self._pod_watches:
                watch.refresh()
            self._unseen.pop("pods", None)
        except ApiError as error:
            self._unseen["pods"] = Gap("PodsUnreadable", f"the pods cannot be listed: {error}")

    def _collecting(self) -> Callable[[], None]:
        """A function that passes on the frames that the collector has received since its last call."""
        workload = self._run.workload
        collector = find_collector(self._api, workload.namespace) if self._config.collector else None
        # The runs of a schedule share a label.
        prefix = workload.name[:POD_NAME_STEM] if is_scheduled(self.workload) else ""

        def collect() -> None:
            if not self._config.collector:
                return
            try:
                if not collector:
                    raise CollectorError("the collector that the workload reports to was not found")
                for sealed in collector.frames(workload.namespace, self._run.label, prefix):
                    self.receiver.add(sealed, None)
                self._unseen.pop("collector", None)
            except CollectorError as error:
                self._unseen["collector"] = Gap("CollectorUnreadable", str(error))

        return collect

    def _drain_seconds(self) -> float:
        limit: float = observed.DRAIN_SECONDS[self.status]
        return limit if self.kind.pods_exit else min(limit, self._config.hash_timeout + 15)

    def _traced(self) -> list[TrackedAttempt]:
        return [each for each in self.tracker.attempts() if each.purpose == "traced"]

    def _has_drained(self) -> bool:
        if self.tracker.awaits_late_pods(self.status):
            return False
        # A proxy's frames count towards the container that it serves, and it exits just after that does.
        with_proxies = [each for each in self.tracker.attempts() if each.sends_frames]
        senders = with_proxies if self.kind.pods_exit else self._traced()
        return all(each.ended.is_set() or each.notices or each.unreadable or self._is_drained(each) for each in senders)

    def _is_drained(self, attempt: TrackedAttempt) -> bool:
        return is_drained(self.kind, observed.finish_time(self.kind, self.workload), self.receiver, attempt)

    def _explain(self) -> None:
        pause = 0.0 if self.kind.is_suspended(self.workload) else _EXPLAINING_INTERVAL
        while not self._settled.wait(pause):
            pause = _EXPLAINING_INTERVAL
            if self._watch.trouble:  # A user may be allowed to get the workload, but not to list or watch it.
                with contextlib.suppress(ApiError):
                    self._observe(self._api.find(path_of(self.workload)) or {})
            pods = [pod for pod in self.tracker.pods().values() if not pod.is_gone]
            is_held = (not pods or self.kind.is_suspended(self.workload)) and not self._has_ended()
            has_pending = not all(pod.attempts for pod in pods)
            warnings = self._explainer.latest_warnings(self.workload) if is_held or has_pending else []
            self.pod_warnings = {find(event, "involvedObject.uid"): event.get("message", "") for event in warnings}
            self.why_waiting = self._explainer.why_no_pods(self.kind, self.workload, warnings) if is_held else ""

"""Explains why a workload has no pod running, or why a pod does not start, where the pod's status does not."""

from __future__ import annotations

import math
import threading
import time

from kubectl_lineage.cluster.api import Api
from kubectl_lineage.cluster.resources import ApiError, resource_path
from kubectl_lineage.kinds.base import Kind
from kubectl_lineage.model.objects import Object, find, items_at, mapping_at, moment

_QUEUE_LABEL = "kueue.x-k8s.io/queue-name"
_WARNINGS = "type=Warning,reason!=FailedScheduling"  # The pod's status tells that one, for as long as it holds.
_WARNINGS_REUSED, _VERDICT_REUSED = 1.0, 60.0  # Seconds, at most.


def events_about(api: Api, namespace: str, uid: str, *reasons: str) -> list[Object]:
    events = api.items(resource_path("v1", "events", namespace), fieldSelector=f"involvedObject.uid={uid}")
    return [event for event in events if event.get("reason") in reasons]


class Explainer:
    """One serves all followers. A sweep has hundreds of workloads that wait, so answers are shared and reused."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._locks: dict[tuple[str, ...], threading.Lock] = {}
        self._answers: dict[tuple[str, ...], tuple[float, Object]] = {}

    def latest_warnings(self, workload: Object) -> list[Object]:
        """Warning events about the workload and the objects that are named after it, oldest first."""
        metadata = workload["metadata"]
        path = resource_path("v1", "events", metadata["namespace"])
        events = self._recent(path, _WARNINGS_REUSED, fieldSelector=_WARNINGS, limit="500")
        ours = [
            event
            for event in items_at(events, "items")
            if str(find(event, "involvedObject.name")).startswith(metadata["name"])
            and _time_of(event) >= metadata["creationTimestamp"]
        ]
        return sorted(ours, key=_time_of)

    def why_no_pods(self, kind: Kind, workload: Object, warnings: list[Object]) -> str:
        if kind.is_suspended(workload):
            if queue := mapping_at(workload, "metadata.labels").get(_QUEUE_LABEL):
                return f"queued in {queue}{self._queue_verdict(workload)}"
            return f"suspended: {kind.suspend} is true"
        if refused := [event for event in warnings if find(event, "involvedObject.kind") != "Pod"]:
            return str(refused[-1].get("message", ""))
        stated = (*kind.messages, *kind.states)
        return next((str(found) for path in stated if (found := find(workload, path))), "no pod has been created yet")

    def _queue_verdict(self, workload: Object) -> str:
        """The longer it has waited, the less often the queue is asked."""
        metadata = workload["metadata"]
        waited = time.time() - (moment(metadata["creationTimestamp"]) or 0) / 1e9
        selector = f"kueue.x-k8s.io/job-uid={metadata['uid']}"
        for version in ("v1beta2", "v1beta1"):
            path = resource_path(f"kueue.x-k8s.io/{version}", "workloads", metadata["namespace"])
            if queued := self._recent(path, min(waited / 4, _VERDICT_REUSED), labelSelector=selector):
                unmet = [it for it in items_at(queued, "items.*.status.conditions") if it.get("status") == "False"]
                return f": {unmet[0].get('message')}" if unmet else ""
        return ""

    def _recent(self, path: str, seconds: float, **query: str) -> Object:
        """An answer that is at most so old. Empty if the request fails."""
        key = (path, *query.values())
        with self._locks.setdefault(key, threading.Lock()):
            answered, answer = self._answers.get(key, (-math.inf, {}))
            if time.monotonic() - answered > seconds:
                try:
                    answer = self._api.get(path, **query)
                except ApiError:
                    answer = {}
                self._answers[key] = time.monotonic(), answer
            return answer


def _time_of(event: Object) -> str:
    return str(event.get("lastTimestamp") or find(event, "metadata.creationTimestamp"))

"""The gaps that only the cluster can see."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

from kubectl_lineage.cluster.api import Api
from kubectl_lineage.cluster.resources import ApiError, resource_path
from kubectl_lineage.kinds import Kind
from kubectl_lineage.manifest.rewrite.injection import Injection
from kubectl_lineage.model import Gap, Run
from kubectl_lineage.model.gaps import CUT_SHORT
from kubectl_lineage.model.objects import Object
from kubectl_lineage.recording.follow.observed import exits
from kubectl_lineage.recording.follow.tracker import Receiver, TrackedAttempt, TrackedPod
from pod_shim.protocol.frames import NOTICES

_START_ERROR = 128  # The exit code that the runtime gives a container that it could not start.


def why_not_in_logs(api: Api, namespace: str, injection: Injection) -> Gap | None:
    if folder := injection.config.bundle_dir:
        return Gap("InBundles", f"its record is in {folder}: run `kubectl lineage ingest` on that folder")
    with contextlib.suppress(ApiError):
        if not api.find(resource_path("v1", "configmaps", namespace, injection.shim)):
            return Gap("NoShim", f"it ran untraced, since the ConfigMap {injection.shim} is gone")
    return None


def is_drained(kind: Kind, finished: int | None, receiver: Receiver, attempt: TrackedAttempt) -> bool:
    """A pod that is expected to exit has more to say until it does, however quiet it is now."""
    if attempt.ended.is_set():
        return receiver.drained(attempt.key, None)
    since = None if exits(kind, attempt.task) else finished
    return since is not None and not attempt.unreadable and receiver.drained(attempt.key, since)


def ending_gaps(kind: Kind, workload: Object, run: Run, saw_deletion: bool) -> list[Gap]:
    """After an outage, a workload that ended well and then reached its TTL looks deleted too."""
    may_have_expired = kind.deletes_pods(workload) and not saw_deletion
    may_have_succeeded = may_have_expired and {task.exit_code for task in run.tasks} == {0}
    return [CUT_SHORT] if run.status == "Unknown" and kind.finishes(workload) and not may_have_succeeded else []


def pods_seen(pods: Mapping[str, TrackedPod]) -> set[str]:
    """The UIDs of those that the workload's own count includes."""
    return {uid for uid, pod in pods.items() if not pod.attempts or any(it.is_task for it in pod.attempts.values())}


def pod_gaps(
    pods: Mapping[str, TrackedPod], has_said_all: Callable[[TrackedAttempt], bool], elsewhere: Gap | None
) -> list[Gap]:
    return [
        gap
        for pod in pods.values()
        for attempt in list(pod.attempts.values())
        if attempt.is_task or attempt.notices  # A proxy, too, says when it cannot record.
        for gap in _attempt_gaps(pod, attempt, has_said_all(attempt), elsewhere)
    ]


def _attempt_gaps(pod: TrackedPod, attempt: TrackedAttempt, is_drained: bool, elsewhere: Gap | None) -> Iterator[Gap]:
    """Where nothing here explains a task without a whole record, ingest says what is missing.

    `elsewhere` says why no pod of the workload has its record in its log, if that is known.
    """
    task = attempt.task
    for reason in sorted(attempt.notices):
        yield Gap(reason, NOTICES[reason], task.id)
    if attempt.purpose == "untraced":
        why = "it sets LD_AUDIT itself, runs on Windows or gVisor, or cannot be given variables by its TrainJob"
        yield Gap("NotTraced", f"the container was left alone: {why}", task.id)
    elif is_drained or attempt.notices:
        return
    elif task.started is None and task.exit_code == _START_ERROR:
        yield Gap("NotStarted", "its program could not be started; `kubectl describe pod` says why", task.id)
    elif attempt.unreadable:
        yield Gap("LogUnreadable", f"its log cannot be read: {attempt.unreadable}", task.id)
    elif not attempt.ended.is_set():
        yield Gap("StillRunning", "it was still running: attach again later for the rest", task.id)
    elif attempt.withholds and task.exit_code != 0 and not elsewhere:
        why = "with FallbackToLogsOnError, its record would have replaced its error message"
        yield Gap("Withheld", f"{why}: use a collector or --bundle-dir", task.id)
    elif elsewhere:
        yield replace(elsewhere, task=task.id)
    elif pod.is_gone and task.exit_code is None:
        why = f"its pod was deleted before its record was whole. {pod.disruption}"
        yield Gap("PodDeleted", why.strip(". "), task.id)
    elif task.started is None and task.exit_code is None:
        yield Gap("LogDeleted", "the container has restarted since, and the node has dropped this log", task.id)

"""What frames alone tell of their workload, for when no cluster can be asked."""

from __future__ import annotations

from enum import IntEnum

from kubectl_lineage.ingest.checks import Checked
from kubectl_lineage.ingest.streams import Stream
from kubectl_lineage.ingest.tasks import TaskStreams
from kubectl_lineage.kinds import find_kind
from kubectl_lineage.model import UNKNOWN_KIND, Gap, Run, Task, Workload
from pod_shim.protocol.layout import WorkloadReference

_CLOCK_SLACK = 2 * 10**9
_PODS_UNKNOWN = Gap("PodsUnknown", "saved logs cannot show whether other pods ran and failed: attach to make sure")
_TERMINATED = Gap("Terminated", "a container exited with 0 when told to stop, so its work may be unfinished")


class Coverage(IntEnum):
    """Whose frames are at hand."""

    SOME_PODS = 0  # Saved logs.
    EVERY_POD_SO_FAR = 1  # A bundle folder.
    EVERY_POD = 2  # All that a collector holds of a workload that is gone.


def workload_of(start: Checked, pod_uid: str) -> Workload:
    """Its UID is empty where the pod does not tell."""
    told = WorkloadReference.parse(start["workload"])
    submitted = Workload(told.kind or UNKNOWN_KIND, start["namespace"], told.name or start["pod"], told.api_version)
    labels = {key: value for key, value in start["labels"].items() if value.isascii() and value.isprintable()}
    kind = find_kind(told.api_version, told.kind)
    return kind.run_of_pod(submitted, start["pod"], pod_uid, labels) if kind else submitted


def is_of_workload(stream: Stream, run: Run) -> bool:
    """True unless the stream's pod is shown to be of another workload with the same label."""
    start = stream.record("start")
    if not start or not run.workload.uid:
        return True
    claimed = workload_of(start, stream.pod_uid)
    if claimed.uid and claimed.kind == run.workload.kind:
        return claimed.uid == run.workload.uid
    return is_later(start["at"], run)


def is_later(moment: int | None, run: Run) -> bool:
    return moment is None or run.started is None or moment >= run.started - _CLOCK_SLACK


def infer_outcome(run: Run, attempts: list[TaskStreams], coverage: int) -> None:
    """Frames of some pods say nothing of the others, so the status stays Unknown unless all are accounted for."""
    tasks = [attempt.task for attempt in attempts]
    run.started = run.started or min((task.started for task in tasks if task.started), default=None)
    streams = (stream for attempt in attempts for stream in attempt.recorders)
    plans = {(start["tasks"] or 0, bool(start["no_retries"])) for it in streams if (start := it.record("start"))}
    expected, no_retries = max(plans, default=(0, False))
    last: dict[tuple[object, ...], Task] = {}
    for task in sorted(tasks, key=lambda task: task.started or 0):
        last[task.pod.rpartition("-")[0] or task.pod, task.container, task.rank] = task
    ends = {(task.pod_uid, task.container): task.exit_code for task in sorted(tasks, key=lambda task: task.attempt)}
    stopped = {attempt.task.pod_uid for attempt in attempts if _exited_well_when_told_to(attempt)}
    # The init containers of these count for nothing.
    spoilt = stopped | {pod for (pod, _), code in ends.items() if code != 0}
    succeeded = [pod for pod, _ in ends if pod not in spoilt]
    codes = [task.exit_code for task in last.values()]
    if expected and len(succeeded) >= expected:
        run.status = "Succeeded"
        if coverage == Coverage.SOME_PODS and not no_retries:
            run.gaps = [*run.gaps, _PODS_UNKNOWN]
    elif stopped and not any(codes):
        run.gaps = [*run.gaps, _TERMINATED]
    elif coverage == Coverage.EVERY_POD and codes and None not in codes and (any(codes) or not expected):
        run.status = "Failed" if any(codes) else "Succeeded"
    if run.ended:
        run.finished = max((task.finished for task in tasks if task.finished), default=None)


def _exited_well_when_told_to(attempt: TaskStreams) -> bool:
    ends = (stream.ends_with("end") for stream in attempt.recorders)
    return attempt.task.exit_code == 0 and any(end and end["terminated"] for end in ends)

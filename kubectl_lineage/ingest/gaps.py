"""Says what a run's record misses."""

from __future__ import annotations

from collections.abc import Container, Iterator, Mapping
from itertools import islice

from kubectl_lineage.ingest.network import network_gaps
from kubectl_lineage.ingest.tasks import TaskStreams
from kubectl_lineage.model import Gap, Run
from kubectl_lineage.model.gaps import LOG_GAPS
from kubectl_lineage.model.runs import TaskKey
from pod_shim.recorder.files.hashing import LEFT_TO_RANKS, OUT_OF_TIME, OVER_BUDGET

_UNTRACED = ("NoRecord", "NoPython", "NoMemory", "NotTraced")
# With any other gap, a task may have had connections that are not in its record.
_ONLY_OF_FILES = {
    "HashTimeout",
    "HashBudgetExhausted",
    "FileUnreadable",
    "OutputsRolledUp",
    "InputRewritten",
    "OutputLost",
    "HiddenWrites",
    "OpenNotSeen",
    "PathUnknown",
    "PackagesUnknown",
    "NetworkNotRecorded",
    "NativeS3Client",
    "S3NotTraced",
    "HookFailed",
}
_FOR_WANT_OF = {"HashBudgetExhausted": OVER_BUDGET, "HashTimeout": OUT_OF_TIME}
_OF_SINGLE_FILES = ("some inputs have no hash", "some files have no hash", "some outputs are only summed")
_NO_RANK = "some inputs have no hash from any rank: raise --hash-budget, or use --hash all"
_MAX_TOLD = 50  # Gaps that one task may report of itself.
_LONGEST_MESSAGE = 2000
_NO_RECORD = "it sent no record: its program may be static, musl or setuid, or its log may be gone"


def find_gaps(run: Run, attempts: list[TaskStreams], unopened: Container[TaskKey], vouched: set[str]) -> list[Gap]:
    """`run.gaps` are the cluster's. `vouched` holds streams found whole earlier, and gains those found whole now."""
    gaps = []
    by_task: dict[str | None, list[Gap]] = {}
    for gap in run.gaps:
        by_task.setdefault(gap.task, []).append(gap)
    is_untraced = any(gap.reason == "NotTraced" for gap in by_task.get(None, []))
    known = {attempt.task.key for attempt in attempts}
    for attempt in attempts:
        observed = by_task.pop(attempt.task.id, [])
        missing = list(_missing(run, attempt, observed, vouched))
        if attempt.recorders and not missing and all(stream.mark in vouched for stream in attempt.recorders):
            observed = [gap for gap in observed if gap.reason not in LOG_GAPS]
        elif not attempt.recorders and attempt.task.key in unopened:
            missing.append(Gap("WrongKey", "none of the keys that were tried opens its record", attempt.task.id))
        elif not attempt.recorders and not observed and not is_untraced and _is_over(run, attempt):
            missing.append(Gap("NoRecord", _NO_RECORD, attempt.task.id))
        pod, container, number = attempt.task.key
        if number and not attempt.observed and (pod, container, number - 1) not in known:
            missing.append(Gap("AttemptMissing", "the attempt before it left no record here", attempt.task.id))
        found = observed + missing
        if attempt.is_credited:
            found = [gap for gap in found if gap.reason not in _UNTRACED]
        gaps += [*found, *_told(attempt), *network_gaps(attempt.task, _is_over(run, attempt))]
    gaps = [gap for rest in by_task.values() for gap in rest] + gaps
    if run.ended and not attempts and not gaps:
        gaps.append(Gap("NoRecord", "no container of the workload was seen to run"))
    return list(dict.fromkeys(gaps))


def as_merged(gaps: list[Gap], attempts: list[TaskStreams], unhashed: Mapping[int, set[str]]) -> list[Gap]:
    """What a task said that it lacked may have come from another. `unhashed` has the reasons that remain, by stream."""
    closed: set[tuple[str, str]] = set()
    opened = []
    for attempt in attempts:
        task, family = attempt.task, (attempt.task, *attempt.children.values())
        reasons = {reason for stream in attempt.streams for reason in unhashed.get(stream.key, ())}
        written = [rollup for each in family for rollup in each.output_rollups]
        if all(rollup.tree_digest for each in family for rollup in each.all_rollups):
            closed.update((task.id, gap) for gap, reason in _FOR_WANT_OF.items() if reason not in reasons)
        if written and all(rollup.is_exact for rollup in written):
            closed.add((task.id, "OutputsRolledUp"))
        if LEFT_TO_RANKS in reasons:
            opened.append(Gap("HashBudgetExhausted", _NO_RANK, task.id))

    def is_closed(gap: Gap) -> bool:
        return (gap.task, gap.reason) in closed and gap.message.startswith(_OF_SINGLE_FILES)

    return [gap for gap in gaps if not is_closed(gap)] + opened


def with_unseen_connections(gaps: list[Gap]) -> set[str | None]:
    """The IDs of tasks, and None for a task that is missing altogether."""
    return {gap.task for gap in gaps if gap.reason not in _ONLY_OF_FILES}


def pods_missing(number: int) -> list[Gap]:
    if number <= 0:
        return []
    pods = "a pod that ran was" if number == 1 else f"{number} pods that ran were"
    return [Gap("PodsMissing", f"{pods} deleted before the record could be read")]


def _missing(run: Run, attempt: TaskStreams, observed: list[Gap], vouched: set[str]) -> Iterator[Gap]:
    task = attempt.task
    streams = attempt.recorders + attempt.proxies
    if lost := sum(stream.lost() for stream in streams):
        were = "1 frame of its record was" if lost == 1 else f"{lost:,} frames of its record were"
        yield Gap("FramesLost", f"{were} lost, as when a log is rotated or cut", task.id)
    # A recorder says Idle once after each burst, so silence counts only in a log that is still being read.
    is_watched = attempt.observed and task.exit_code is None and not any(gap.reason in LOG_GAPS for gap in observed)
    is_recovered = any(stream.is_recovered and stream.ends_with("end") for stream in streams)
    for stream in streams:
        idle = stream.ends_with("idle")
        is_quiet = idle and run.ended and (is_watched or (run.finished is not None and idle["at"] >= run.finished))
        if stream.ends_with("end") or is_quiet or (is_recovered and not stream.is_proxy):
            vouched.add(stream.mark)
    if _is_over(run, attempt) and not all(stream.mark in vouched for stream in streams):
        message = "its record stops short: it was killed, is still running, or the end of its log is missing"
        yield Gap("Unfinished", message, task.id)


def _told(attempt: TaskStreams) -> list[Gap]:
    told = (record for stream in attempt.recorders + attempt.proxies for record in stream.records("gap"))
    return [
        Gap(each["reason"], each["message"][:_LONGEST_MESSAGE], attempt.task.id) for each in islice(told, _MAX_TOLD)
    ]


def _is_over(run: Run, attempt: TaskStreams) -> bool:
    """Whether no more frames are expected."""
    return run.status not in ("Pending", "Running") or attempt.task.exit_code is not None

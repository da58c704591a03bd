"""Gives each stream its task, and each task what its streams say of it."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field, replace

from kubectl_lineage.ingest.naming import MountMap, Namer, task_mounts
from kubectl_lineage.ingest.rollups import rollups_in
from kubectl_lineage.ingest.streams import Stream
from kubectl_lineage.model import MAX_INTEGER, Run, Task, task_id
from pod_shim.protocol.layout import RANK_VARIABLES, number_in

_MAX_VARIABLES = 50_000  # About what a process can be started with.


@dataclass
class TaskStreams:
    """One attempt of one container, and the streams that speak of it."""

    task: Task
    observed: bool  # Whether the cluster told of it, or only its frames.
    streams: list[Stream] = field(default_factory=list)
    proxies: list[Stream] = field(default_factory=list)  # Shared by the container's attempts.
    period: tuple[int, int] = (-MAX_INTEGER, MAX_INTEGER)  # In which the proxies' traffic is this attempt's.
    children: dict[str, Task] = field(default_factory=dict)  # Ray tasks, by scope.

    @property
    def recorders(self) -> list[Stream]:
        return [stream for stream in self.streams if not stream.is_supplement]

    @property
    def is_credited(self) -> bool:
        """Whether it could not be traced, and all that it can have left is seen by the containers after it."""
        return self.task.is_preparation and not self.recorders


def gather(observed_run: Run, streams: list[Stream]) -> list[TaskStreams]:
    """In the order of rank, pod and start, whichever order the frames came in."""
    attempts = {task.key: TaskStreams(replace(task), observed=True) for task in observed_run.tasks}
    containers = {key[:2] for key in attempts} | {stream.task[:2] for stream in streams if not stream.is_proxy}
    proxies = defaultdict(list)
    for stream in sorted(streams, key=lambda stream: stream.name):
        pod_uid, container, number = key = stream.task
        if stream.is_proxy:
            proxies[pod_uid, container].append(stream)
        if key not in attempts and not (stream.is_proxy and (pod_uid, container) in containers):
            identity = task_id(pod_uid, container, stream.source.completion_index, number)
            task = Task(identity, "", pod_uid, container, number, stream.source.completion_index)
            attempts[key] = TaskStreams(task, observed=False)
        if not stream.is_proxy:
            attempts[key].streams.append(stream)
    former: dict[tuple[str, str], TaskStreams] = {}
    for (pod_uid, container, _), attempt in sorted(attempts.items()):
        _describe(observed_run, attempt)
        attempt.proxies = proxies[pod_uid, container]
        if before := former.get((pod_uid, container)):
            handover = attempt.task.started or MAX_INTEGER
            before.period, attempt.period = (before.period[0], handover), (handover, MAX_INTEGER)
        former[pod_uid, container] = attempt
    return sorted(attempts.values(), key=lambda attempt: _order(attempt.task))


def add_children(run: Run, attempt: TaskStreams, scopes: set[str], mount_map: MountMap) -> None:
    """`scopes` are those with files or objects. One whose own record was lost is still a task."""
    parent = attempt.task
    described = {record["id"]: record for stream in attempt.streams for record in stream.records("scope")}
    rollups = rollups_in(attempt.recorders + attempt.proxies, Namer(run, parent, mount_map))
    scopes = scopes.union(described, (told.scope for told in rollups)) - {""}
    for scope in sorted(scopes, key=lambda scope: (described.get(scope, {}).get("started", 0), scope)):
        child = Task(f"{parent.id}:{scope}", parent.pod, parent.pod_uid, parent.container, parent.attempt, parent.rank)
        child.parent, child.role, child.node, child.group = parent.id, parent.role, parent.node, parent.group
        child.image, child.image_digest = parent.image, parent.image_digest
        if record := described.get(scope):
            child.name, child.started, child.finished = record["name"], record["started"], record["finished"]
        attempt.children[scope] = child
    parent.rollups, parent.output_rollups = [], []
    for scope, side, rollup in rollups:
        owner = attempt.children.get(scope, parent)
        (owner.rollups if side == "in" else owner.output_rollups).append(rollup)


def _describe(run: Run, attempt: TaskStreams) -> None:
    task = attempt.task
    own = [stream for stream in attempt.recorders if not stream.is_recovered]
    starts = [(start, stream) for stream in own if (start := stream.record("start"))]
    claimed = []
    if starts:
        start, first = min(starts, key=lambda each: each[0]["at"])  # The streams are in the order of their names.
        task.pod = task.pod or start["pod"]
        task.command, task.working_directory, task.started = start["command"], start["cwd"], start["at"]
        task.environment = start["environment"]
        for more in first.records("environment"):
            if len(task.environment) < _MAX_VARIABLES:
                task.environment |= more["variables"]
        claimed = start["mounts"]
    ends = [end for stream in own if (end := stream.ends_with("end"))]
    if ends and len(ends) == len(own):
        task.finished = max(task.finished or 0, *(end["at"] for end in ends))
        # Below a static shell, each child has a stream, and none of their exit codes is the container's.
        if task.exit_code is None and len(ends) == 1:
            task.exit_code = ends[0]["exit_code"]
    if (rank := number_in(task.environment, *RANK_VARIABLES)) is not None:
        task.rank = rank
    task.mounts = task_mounts(run, task, claimed)


def _order(task: Task) -> tuple[object, ...]:
    return task.role or "", task.rank or 0, task.started or MAX_INTEGER, task.pod, task.container, task.attempt, task.id

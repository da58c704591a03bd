"""Reads a pod's status: the attempts of its containers, and what it is waiting for."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from kubectl_lineage.model.objects import Object, find, items_at, mapping_at, moment

TaskKey = tuple[str, str, int]  # Pod UID, container and attempt.


class Attempt(NamedTuple):
    """One start of a container. The status describes only the last two, so earlier ones have just their number."""

    container: str
    number: int
    ended: bool
    container_id: str = ""
    is_previous: bool = False  # Whether the log API serves it under `previous`.
    started: int | None = None
    finished: int | None = None
    exit_code: int | None = None
    reason: str = ""
    image_id: str = ""


def _statuses(pod: Object) -> list[Object]:
    return [*items_at(pod, "status.initContainerStatuses"), *items_at(pod, "status.containerStatuses")]


def attempts_of(pod: Object) -> Iterator[Attempt]:
    pod_has_ended = find(pod, "status.phase") in ("Succeeded", "Failed")
    for status in _statuses(pod):
        name, number, image_id = status["name"], status.get("restartCount", 0), status.get("imageID", "")
        running, ended = find(status, "state.running"), mapping_at(status, "state.terminated")
        before = mapping_at(status, "lastState.terminated")
        # While a container waits to restart, its count is still that of the attempt that ended.
        states = [state for state in (before, ended) if state.get("containerID")]
        if running is not None:
            states.append({**running, "containerID": status.get("containerID", "")})
        if not states and find(status, "lastState.terminated.reason") == "ContainerStatusUnknown":
            states = [{}]  # It ran, but the kubelet has lost track of it.
        if len(states) == 2 and (number == 0 or states[0]["containerID"] == states[1]["containerID"]):
            del states[0]
        first = number + 1 - len(states)
        yield from (Attempt(name, earlier, ended=True) for earlier in range(first if states else number))
        for position, state in enumerate(states, first):
            yield Attempt(
                name,
                position,
                ended=running is None or position < number or pod_has_ended,
                container_id=state.get("containerID", ""),
                is_previous=position < number,
                started=moment(state.get("startedAt")),
                finished=moment(state.get("finishedAt")),
                exit_code=state.get("exitCode"),
                reason=state.get("reason", ""),
                image_id=image_id,
            )


def image_digest(image_id: str) -> str | None:
    """repository@sha256:... where the runtime knows it, else the bare digest."""
    return image_id.rpartition("://")[2] or None


def pod_state(pod: Object) -> tuple[str, str]:
    """The pod's status, much as `kubectl get pods` words it, and any explanation."""
    phase = find(pod, "status.phase") or "Pending"
    if reason := find(pod, "status.reason"):
        return reason, find(pod, "status.message") or ""
    for condition in items_at(pod, "status.conditions"):
        if (condition["type"], condition["status"]) == ("PodScheduled", "False"):
            return phase, condition.get("message") or condition.get("reason", "")
    if phase == "Succeeded":
        return "Completed", ""
    if phase != "Failed" and find(pod, "metadata.deletionTimestamp"):
        return "Terminating", disruption(pod)
    for status in _statuses(pod):
        waiting, ended = mapping_at(status, "state.waiting"), mapping_at(status, "state.terminated")
        if ended.get("exitCode"):
            return ended.get("reason") or "Error", disruption(pod) or f"exit code {ended['exitCode']}"
        if waiting.get("reason", "PodInitializing") != "PodInitializing":
            return waiting["reason"], waiting.get("message", "")
    if phase != "Pending":
        return phase, ""
    if any("waiting" not in each.get("state", {}) for each in items_at(pod, "status.containerStatuses")):
        return "Running", ""  # The phase lags behind a container that ends at once.
    if find(pod, "status.initContainerStatuses"):
        return "Init", ""
    return phase, ""


def disruption(pod: Object) -> str:
    """Why the cluster preempted or evicted it, if it did."""
    for condition in items_at(pod, "status.conditions"):
        if (condition["type"], condition["status"]) == ("DisruptionTarget", "True"):
            return str(condition.get("message") or condition.get("reason", ""))
    return ""

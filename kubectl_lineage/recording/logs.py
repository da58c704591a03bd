"""Reads what a workload's containers printed, less the recorder's lines."""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, wait
from dataclasses import dataclass
from functools import partial

from kubectl_lineage.cluster.api import Api
from kubectl_lineage.cluster.attempts import Attempt, attempts_of
from kubectl_lineage.cluster.resources import ApiError, resource_path
from kubectl_lineage.cluster.watching import in_background
from kubectl_lineage.kinds.base import Kind
from kubectl_lineage.model.objects import Object
from kubectl_lineage.recording.follow import observed
from kubectl_lineage.recording.follow.pod_logs import LogReader, OutputFilter
from kubectl_lineage.recording.workloads.finding import path_of

_LAST_OUTPUT_PATIENCE = 2  # Seconds, for pods that go on running after their workload has ended.


@dataclass(frozen=True)
class ContainerLog:
    pod: Object
    attempt: Attempt

    @property
    def pod_name(self) -> str:
        return str(self.pod["metadata"]["name"])


def find_logs(api: Api, kind: Kind, workload: Object, container: str | None) -> list[ContainerLog]:
    """Those that still exist, by pod and then in the order in which they ran."""
    path = resource_path("v1", "pods", workload["metadata"]["namespace"])
    listed = (pod for selector in kind.pod_selectors(workload) for pod in api.items(path, **selector))
    pods = {pod["metadata"]["uid"]: pod for pod in listed if kind.owns(workload, pod)}
    logs = []
    for pod in sorted(pods.values(), key=lambda pod: (pod["metadata"]["creationTimestamp"], pod["metadata"]["name"])):
        own = [name for name, purpose in observed.purposes(pod, kind, workload).items() if purpose != "proxy"]
        wanted = [container] if container else own
        logs += [ContainerLog(pod, each) for each in attempts_of(pod) if each.container in wanted and each.container_id]
    return logs


def read_output(api: Api, log: ContainerLog, follow: bool, tail: int) -> Iterator[bytes]:
    """`tail` counts the workload's lines, and is negative for all."""
    reader, output = LogReader(api, log.pod, log.attempt, threading.Event()), OutputFilter(prompt=False)

    def pieces(follow: bool) -> Iterator[bytes]:
        yield from filter(None, map(output.feed, reader.blocks(follow)))
        if held := output.release():
            yield held

    if tail < 0:
        yield from pieces(follow=False)
    elif last := last_lines(pieces(follow=False), tail):
        yield last
    if follow and not log.attempt.ended:
        output = OutputFilter(prompt=True)
        yield from pieces(follow=True)


def last_lines(pieces: Iterable[bytes], number: int) -> bytes:
    kept: deque[bytes] = deque()
    newlines = 0
    for piece in pieces:
        kept.append(piece)
        newlines += piece.count(b"\n")
        while newlines - kept[0].count(b"\n") > number:
            newlines -= kept.popleft().count(b"\n")
    text = b"".join(kept)
    lines = text.removesuffix(b"\n").split(b"\n")[-number:]
    ending = b"\n" if text.endswith(b"\n") else b""
    return b"\n".join(lines) + ending if number else b""


def follow_logs(
    api: Api, kind: Kind, workload: Object, container: str | None, show: Callable[[ContainerLog], None]
) -> None:
    """Calls `show` in a thread for each log, those of later pods too, until the workload and the logs have ended."""
    showing: dict[str, Future[None]] = {}
    has_ended = False
    while True:
        try:
            for log in find_logs(api, kind, workload, container):
                if log.attempt.container_id not in showing:
                    showing[log.attempt.container_id] = in_background(partial(show, log))
            if has_ended:
                break
            live = api.find(path_of(workload))
            has_ended = not live or live["metadata"]["uid"] != workload["metadata"]["uid"] or bool(kind.outcome(live))
        except ApiError as error:
            if error.is_refusal:
                raise
        for shown in showing.values():
            if shown.done():
                shown.result()  # Such as a closed pipe.
        time.sleep(0 if has_ended else 0.5)
    for shown in wait(showing.values(), None if kind.pods_exit else _LAST_OUTPUT_PATIENCE).done:
        shown.result()

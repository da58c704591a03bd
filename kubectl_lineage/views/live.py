"""What is shown on stderr while workloads are followed: the facts, and the plain lines that serve off a terminal."""

from __future__ import annotations

import re
import sys
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from functools import lru_cache

from kubectl_lineage.kinds import reference
from kubectl_lineage.model.sizes import size
from kubectl_lineage.recording.follow.follower import Follower
from kubectl_lineage.recording.follow.tracker import TrackedPod
from kubectl_lineage.views.text import count, note, printable
from pod_shim.redaction import mask_text

_ESCAPE_SEQUENCE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_LONGEST_LINE = 4000
_BACKLOG_BYTES = 1 << 20  # Output that is not shown in time is dropped, since a stalled log reader loses frames.
STARTING = ("Pending", "ContainerCreating", "Init")


def output_lines(output: bytes) -> list[str]:
    """A workload's output as a terminal would leave it, masked, and without anything that could steer one."""
    text = mask_text(_ESCAPE_SEQUENCE.sub("", output.decode(errors="replace")))
    lines = (line.rstrip("\r").rpartition("\r")[2] for line in text.removesuffix("\n").split("\n"))
    return [printable(line[:_LONGEST_LINE].expandtabs()) for line in lines]


def headline(follower: Follower) -> tuple[str, str]:
    """The workload's state, and what is being waited for."""
    status = follower.status
    if status in ("Pending", "Running"):
        return status, _one_line(f"{follower.trouble}; trying again" if follower.trouble else follower.why_waiting)
    left = {each.task.pod for each in follower.tracker.attempts() if each.is_task and not each.ended.is_set()}
    why = f"waiting for the record of {count(len(left), 'pod')}" if left and not follower.done.is_set() else ""
    return "Deleted" if status == "Unknown" else status, why


def explanation(follower: Follower, uid: str, pod: TrackedPod) -> str:
    return _one_line(pod.explanation or ("" if pod.attempts else follower.pod_warnings.get(uid, "")))


@lru_cache(256)
def _one_line(text: str) -> str:
    return printable(mask_text(" ".join(text.split())))


class PlainView:
    """Prints each change once."""

    interval = 0.1
    is_transient = False

    def __init__(self) -> None:
        self._said: dict[str, str] = {}
        self._lock = threading.Lock()
        self._output: deque[tuple[str, bytes]] = deque()
        self._backlog = self._dropped = 0

    def echo(self, pod: str, output: bytes) -> None:
        """Called by the log readers."""
        with self._lock:
            self._output.append((pod, output))
            self._backlog += len(output)
            while self._backlog > _BACKLOG_BYTES:
                dropped = len(self._output.popleft()[1])
                self._backlog, self._dropped = self._backlog - dropped, self._dropped + dropped

    def take_output(self) -> tuple[deque[tuple[str, bytes]], int]:
        with self._lock:
            taken = self._output, self._dropped
            self._output, self._backlog, self._dropped = deque(), 0, 0
        return taken

    def update(self, followers: Sequence[Follower]) -> None:
        output, dropped = self.take_output()
        ending: list[str] = []
        starting = [f"... {size(dropped)} of output is not shown"] if dropped else []
        for key, state, line in self._states(followers):
            if self._said.get(key) != line:
                self._said[key] = line
                (starting if state in (*STARTING, "Running") else ending).append(line)
        lines = [*starting, *(f"[{pod}] {line}" for pod, text in output for line in output_lines(text)), *ending]
        if lines:
            print("\n".join(lines), file=sys.stderr, flush=True)

    def _states(self, followers: Sequence[Follower]) -> Iterator[tuple[str, str, str]]:
        for follower in followers:
            for uid, pod in follower.tracker.pods().items():
                why = explanation(follower, uid, pod)
                yield uid, pod.state, f"pod/{pod.name}: {pod.state}{f': {why}' if why else ''}"
            state, why = headline(follower)
            if why:
                yield follower.workload["metadata"]["uid"], state, f"{reference(follower.workload)}: {state}: {why}"

    def close(self) -> None:
        pass


def show_last_output(follower: Follower) -> None:
    """What a failed run said last, which a live view has wiped and `attach` may never have shown."""
    attempts = [attempt for attempt in follower.tracker.attempts() if attempt.task.exit_code and attempt.last_output]
    # A container that was killed was most likely killed because another had failed.
    if attempt := max(
        attempts, key=lambda each: (each.task.exit_code not in (137, 143), each.task.finished or 0), default=None
    ):
        task = attempt.task
        note(f"Last output of {task.container} in pod/{task.pod}, which exited with {task.exit_code}:")
        note("\n".join(f"  {line}" for line in output_lines(attempt.last_output)[-15:]))

"""What is shown on stderr while workloads are followed: a live view on a terminal, and plain lines elsewhere."""

from __future__ import annotations

import os
import re
import sys
import threading
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from kubectl_lineage.cluster.attempts import moment
from kubectl_lineage.cluster.follower import Follower
from kubectl_lineage.cluster.targets import typed_name
from kubectl_lineage.cluster.tracker import TrackedPod
from kubectl_lineage.views.text import age, count, note, printable, size, table
from pod_shim.masking import mask_text

if TYPE_CHECKING:
    from rich.text import Text

_ESCAPE_SEQUENCE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_LONGEST_LINE = 4000
_BACKLOG_BYTES = 1 << 20  # Output that is not shown in time is dropped, since a stalled log reader loses frames.
_OUTPUT_ROWS = 8
_CALM = {"Running": "green", "Completed": "dim", "Succeeded": "green"}
_WAITING = ("Pending", "ContainerCreating", "Init", "Terminating")


def output_lines(output: bytes) -> list[str]:
    """A workload's output as a terminal would leave it, masked, and without anything that could steer one."""
    text = mask_text(_ESCAPE_SEQUENCE.sub("", output.decode(errors="replace")))
    lines = (line.rstrip("\r").rpartition("\r")[2] for line in text.removesuffix("\n").split("\n"))
    return [printable(line[:_LONGEST_LINE].expandtabs()) for line in lines]


class PodRow(NamedTuple):
    name: str
    state: str
    explanation: str
    restarts: int
    files: int
    size: int


def _title(follower: Follower) -> str:
    return typed_name(follower.kind, follower.workload["metadata"]["name"])


def _headline(follower: Follower) -> tuple[str, str]:
    status = follower.status
    if status not in ("Pending", "Running"):
        left = {attempt.task.pod for _, attempt in follower.tracker.attempts() if not attempt.ended.is_set()}
        return (
            "Deleted" if status == "Unknown" else status,
            f"waiting for the record of {count(len(left), 'pod')}" * bool(left),
        )
    return status, f"{follower.trouble}; trying again" if follower.trouble else follower.why_waiting


def _row(follower: Follower, uid: str, pod: TrackedPod) -> PodRow:
    attempts = list(pod.attempts.values())
    seen = [follower.receiver.progress(attempt.key) for attempt in attempts]
    explanation = pod.explanation or ("" if attempts else follower.pod_warnings.get(uid, ""))
    restarts = sum(attempt.task.attempt > 0 for attempt in attempts)
    files, total = sum(files for files, _ in seen), sum(total for _, total in seen)
    return PodRow(pod.name, pod.state, explanation, restarts, files, total)


def _one_line(text: str) -> str:
    return printable(mask_text(" ".join(text.split())))


class PlainView:
    """Prints each change once."""

    interval = 0.1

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

    def _take_output(self) -> tuple[deque[tuple[str, bytes]], int]:
        with self._lock:
            taken = self._output, self._dropped
            self._output, self._backlog, self._dropped = deque(), 0, 0
        return taken

    def update(self, followers: Sequence[Follower]) -> None:
        output, dropped = self._take_output()
        ending: list[str] = []
        starting = [f"... {size(dropped)} of output is not shown"] if dropped else []
        for key, state, line in self._states(followers):
            if self._said.get(key) != line:
                self._said[key] = line
                (starting if state in (*_WAITING, "Running") else ending).append(line)
        lines = [*starting, *(f"[{pod}] {line}" for pod, text in output for line in output_lines(text)), *ending]
        if lines:
            print("\n".join(lines), file=sys.stderr, flush=True)

    def _states(self, followers: Sequence[Follower]) -> Iterator[tuple[str, str, str]]:
        for follower in followers:
            for uid, pod in follower.tracker.pods().items():
                why = pod.explanation or ("" if pod.attempts else follower.pod_warnings.get(uid, ""))
                yield uid, pod.state, f"pod/{pod.name}: {pod.state}{f': {_one_line(why)}' if why else ''}"
            state, why = _headline(follower)
            if why:
                yield follower.workload["metadata"]["uid"], state, f"{_title(follower)}: {state}: {_one_line(why)}"

    def close(self) -> None:
        pass


class TerminalView(PlainView):
    """Redraws in place, and leaves nothing behind."""

    interval = 0.2

    def __init__(self) -> None:
        from rich.console import Console
        from rich.live import Live

        super().__init__()
        self._console = Console(stderr=True, highlight=False)
        self._live = Live(
            console=self._console, auto_refresh=False, transient=True, redirect_stdout=False, redirect_stderr=False
        )
        self._latest: deque[tuple[str, str]] = deque(maxlen=_OUTPUT_ROWS)

    def update(self, followers: Sequence[Follower]) -> None:
        from rich.console import Group

        for pod, text in list(self._take_output()[0])[-_OUTPUT_ROWS:]:
            self._latest.extend((pod, line) for line in output_lines(text) if line)
        height = self._console.height - 1
        footer = self._footer(sum(len(follower.tracker.pods()) for follower in followers) > 1, height)
        room = max((height - len(footer)) // max(len(followers), 1), 1)
        lines = [line for follower in followers for line in list(self._workload(follower, room))[:room]]
        self._live.start()
        self._live.update(Group(*[*lines, *footer][:height]), refresh=True)

    def _workload(self, follower: Follower, room: int) -> Iterator[Text]:
        state, why = _headline(follower)
        rows = [_row(follower, uid, pod) for uid, pod in follower.tracker.pods().items()]
        totals = f"{count(sum(row.files for row in rows), 'file')}, {size(sum(row.size for row in rows))}"
        started = moment(follower.workload["metadata"].get("creationTimestamp"))
        yield _line((_title(follower), "bold"), "   ", (state, _style(state)), f"   {age(started)}   {totals}")
        # Equal explanations, such as the scheduler's, are given once.
        explanations = [why, *dict.fromkeys(row.explanation for row in rows if row.state not in _CALM)]
        notes = [line for text in [text for text in explanations if text][:2] for line in self._wrapped(text)]
        rows.sort(key=lambda row: (row.state == "Completed", row.state in _CALM, len(row.name), row.name))
        fitting = len(rows) if len(rows) <= room - len(notes) - 2 else max(room - len(notes) - 3, 0)
        yield from self._table(rows[:fitting])
        if hidden := Counter(row.state for row in rows[fitting:]):
            yield _line((f"and {', '.join(f'{number} {state}' for state, number in hidden.most_common())}", "dim"))
        yield from notes

    def _wrapped(self, explanation: str) -> list[Text]:
        return list(
            _line((_one_line(explanation), "yellow")).wrap(
                self._console, self._console.width, no_wrap=False, overflow="fold"
            )
        )[:3]

    def _table(self, rows: Sequence[PodRow]) -> Iterator[Text]:
        if not rows:
            return
        columns = [0, 1, 3, 4] if self._console.width < 70 else range(5)
        cells = [("POD", "STATUS", "RESTARTS", "FILES", "SIZE")]
        cells += [(row.name, row.state, str(row.restarts), f"{row.files:,}", size(row.size)) for row in rows]
        others = sum(max(len(row[column]) for row in cells) + 3 for column in columns[1:])
        longest = max(self._console.width - others, 8)  # A pod's name differs from the others' at its end.
        cells = [(row[0] if len(row[0]) <= longest else f"…{row[0][1 - longest :]}", *row[1:]) for row in cells]
        for row, text in zip(cells, table(None, ([row[column] for column in columns] for row in cells)), strict=True):
            line = _line((text, "dim" if row is cells[0] else ""))
            line.highlight_regex(f"(?<= ){re.escape(row[1])}(?= )", "" if row is cells[0] else _style(row[1]))
            yield line

    def _footer(self, name_pods: bool, height: int) -> list[Text]:
        latest = list(self._latest)[-max(height // 3, 1) :]
        width = self._console.width // 3
        output = [_line((f"{pod[-width:]} " * name_pods, "dim"), line) for pod, line in latest]
        return [*([_line(), *output] if output else ()), _line(), _line(("Ctrl-C leaves it running.", "dim"))]

    def close(self) -> None:
        self._live.stop()


def _line(*parts: str | tuple[str, str]) -> Text:
    from rich.text import Text

    return Text.assemble(*parts, no_wrap=True, overflow="ellipsis")


def _style(state: str) -> str:
    return _CALM.get(state) or ("yellow" if state in _WAITING else "red")


def open_view() -> PlainView:
    return TerminalView() if sys.stderr.isatty() and os.environ.get("TERM") != "dumb" else PlainView()


def show_last_output(follower: Follower) -> None:
    """What a failed run said last, which a live view has wiped and `attach` may never have shown."""
    attempts = [attempt for _, attempt in follower.tracker.attempts() if attempt.task.exit_code and attempt.last_output]
    # A container that was killed was most likely killed because another had failed.
    if attempt := max(
        attempts, key=lambda each: (each.task.exit_code not in (137, 143), each.task.finished or 0), default=None
    ):
        task = attempt.task
        note(f"Last output of {task.container} in pod/{task.pod}, which exited with {task.exit_code}:")
        note("\n".join(f"  {line}" for line in output_lines(attempt.last_output)[-15:]))

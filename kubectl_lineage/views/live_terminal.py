"""The live view on a terminal. It fits the window, is redrawn in place, and leaves nothing behind."""

from __future__ import annotations

import re
import textwrap
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from kubectl_lineage.kinds import reference
from kubectl_lineage.model.objects import moment
from kubectl_lineage.model.sizes import size
from kubectl_lineage.recording.follow.follower import Follower
from kubectl_lineage.recording.follow.tracker import TrackedPod
from kubectl_lineage.views.live import STARTING, PlainView, explanation, headline, output_lines
from kubectl_lineage.views.text import age, count, table

_OUTPUT_ROWS = 8
_NARROW = 70
_CALM = {"Running": "green", "Completed": "dim", "Succeeded": "green"}


class _PodRow(NamedTuple):
    name: str
    state: str
    explanation: str
    restarts: int
    files: int
    size: int  # Of the files whose size is known.


class TerminalView(PlainView):
    interval = 0.25
    is_transient = True

    def __init__(self) -> None:
        super().__init__()
        self._console = Console(stderr=True)
        self._live: Live | None = None
        self._drawn: list[int] = []  # The width of each row on the screen.
        self._latest: deque[tuple[str, str]] = deque(maxlen=_OUTPUT_ROWS)

    def update(self, followers: Sequence[Follower]) -> None:
        for pod, text in list(self.take_output()[0])[-_OUTPUT_ROWS:]:
            self._latest.extend((pod, line) for line in output_lines(text) if line)
        height = self._console.height - 1
        footer = self._footer(sum(len(follower.tracker.pods()) for follower in followers) > 1, height)
        room = max((height - len(footer)) // len(followers), 1)
        lines = [line for follower in followers for line in list(self._workload(follower, room))[:room]]
        if not self._live:
            self._live = Live(console=self._console, auto_refresh=False, transient=True, redirect_stdout=False)
            self._live.start()
        self._wipe_rewrapped()
        shown = [*lines, *footer][:height]
        self._drawn = [min(line.cell_len, self._console.width) for line in shown]
        self._live.update(Group(*shown), refresh=True)

    def close(self) -> None:
        if self._live:
            self._live.stop()
            self._live = None  # Restarted, it would wipe as many lines as it last drew.
            self._latest.clear()
            self._drawn = []

    def _wipe_rewrapped(self) -> None:
        """A terminal that is made narrower wraps what was drawn, and rich wipes only as many rows as it drew."""
        width = self._console.width
        self._console.file.write("\r\x1b[2K\x1b[1A" * sum(max(cells - 1, 0) // width for cells in self._drawn))

    def _workload(self, follower: Follower, room: int) -> Iterator[Text]:
        state, why = headline(follower)
        rows = [_row(follower, uid, pod) for uid, pod in follower.tracker.pods().items()]
        rows.sort(key=lambda row: (row.state == "Completed", row.state in _CALM, len(row.name), row.name))
        started = moment(follower.workload["metadata"].get("creationTimestamp"))
        heading = _line((reference(follower.workload), "bold"), "   ", (state, _style(state)), f"   {age(started)}")
        totals = f"   {count(sum(row.files for row in rows), 'file')}"
        if known_bytes := sum(row.size for row in rows):
            totals += f", {size(known_bytes)}"
        yield heading.append(totals) if len(heading) + len(totals) <= self._console.width else heading
        # Equal explanations, such as the scheduler's, are given once.
        explanations = list(filter(None, dict.fromkeys([why, *(row.explanation for row in rows)])))[:2]
        notes = [line for text in explanations for line in textwrap.wrap(text, self._console.width, max_lines=3)]
        spare = room - len(notes) - 2
        fitting = len(rows) if len(rows) <= spare else max(spare - 1, 0)
        yield from self._table(rows[:fitting])
        if hidden := Counter(row.state for row in rows[fitting:]):
            states = ", ".join(f"{number:,} {state}" for state, number in hidden.most_common())
            yield _line((f"{'and' if fitting else 'Pods:'} {states}", "dim"))
        yield from (_line((line, "yellow")) for line in notes)

    def _table(self, rows: Sequence[_PodRow]) -> Iterator[Text]:
        if not rows:
            return
        cells = [["POD", "STATUS", "RESTARTS", "FILES", "SIZE"]]
        for row in rows:
            cells.append(
                [row.name, row.state, str(row.restarts), f"{row.files:,}", size(row.size) if row.size else "-"]
            )
        if self._console.width < _NARROW:
            cells = [row[:2] + row[3:] for row in cells]
        others = sum(max(map(len, column)) + 3 for column in list(zip(*cells, strict=True))[1:])
        header, *body = table(None, ([_ending(name, self._console.width - others), *rest] for name, *rest in cells))
        yield _line((header, "dim"))
        for row, text in zip(rows, body, strict=True):
            line = _line(text)
            line.highlight_regex(f"(?<= ){re.escape(row.state)}(?= )", _style(row.state))
            yield line

    def _footer(self, name_pods: bool, height: int) -> list[Text]:
        latest = list(self._latest)[-max(height // 4, 1) :]
        width = self._console.width // 4
        output = [_line((f"{_ending(pod, width)} " if name_pods else "", "dim"), line) for pod, line in latest]
        return [*([_line(), *output] if output else ()), _line(), _line(("Ctrl-C leaves it running.", "dim"))]


def _row(follower: Follower, uid: str, pod: TrackedPod) -> _PodRow:
    attempts = list(pod.attempts.values())
    seen = [follower.receiver.progress(attempt.key) for attempt in attempts]
    restarts = sum(attempt.task.attempt > 0 for attempt in attempts)
    files, total = sum(files for files, _ in seen), sum(total for _, total in seen)
    return _PodRow(pod.name, pod.state, explanation(follower, uid, pod), restarts, files, total)


def _ending(name: str, width: int) -> str:
    """A pod's name differs from the others' at its end."""
    width = max(width, 8)
    return name if len(name) <= width else f"…{name[1 - width :]}"


def _line(*parts: str | tuple[str, str]) -> Text:
    return Text.assemble(*parts, no_wrap=True, overflow="ellipsis")


def _style(state: str) -> str:
    return _CALM.get(state) or ("yellow" if state in (*STARTING, "Terminating") else "red")

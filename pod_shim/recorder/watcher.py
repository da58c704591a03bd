"""Looks at outputs until they are closed, hashes them when they are quiet, and sends them."""

from __future__ import annotations

import heapq
import os
import time
from functools import partial
from typing import TYPE_CHECKING, Callable, Iterable, Iterator

from pod_shim.journal import CHANGED, DEVICE, INODE, MODIFIED, SIZE, Stamp
from pod_shim.recorder.hashing import CHANGED_FIRST, NOT_YET, OUT_OF_TIME, STILL_WRITTEN, UNREADABLE, stamp_of
from pod_shim.recorder.writers import Writers

if TYPE_CHECKING:
    from pod_shim.recorder.hashing import Hasher
    from pod_shim.recorder.inputs import Inputs
    from pod_shim.recorder.output_table import Output
    from pod_shim.recorder.paths import Paths
    from pod_shim.recorder.sender import Sender
    from pod_shim.recorder.workers import Workers

QUIET = 0.5  # Seconds. Most scratch files are gone by then.
SOON = 0.03  # For a file renamed into place. Longer than a tick of the clock that stamps files.
OPEN_BYTES_A_SECOND = 50e6  # Spend at most a few percent of the time on hashing a file that may yet grow.
ROUND = 2000
MAX_OWED = 10_000  # Beyond this, further outputs wait in the journal and take no memory.
GONE = "gone"


def _look_at(path: bytes) -> Stamp | str:
    try:
        return stamp_of(os.lstat(path))
    except (FileNotFoundError, NotADirectoryError):
        return GONE
    except OSError:
        return UNREADABLE


class Watcher:
    def __init__(self, paths: Paths, hasher: Hasher, workers: Workers, inputs: Inputs, sender: Sender) -> None:
        self._paths, self._hasher, self._workers, self._inputs, self._sender = paths, hasher, workers, inputs, sender
        self._writers = Writers()
        self._schedule: list[tuple[float, int, Output]] = []
        self._scheduled = 0
        self._owed: dict[int, Output] = {}  # Those of which the record does not yet say what we know.
        self._scanning = False
        self._next_scan = 0.0
        self._sweep: Iterator[Output] | None = None
        self._eager = False
        self.search: Callable[[Output], None] = self.lose  # For one that is gone from its path.
        self.ended = False
        self.taken_over = 0  # When a later attempt started, whose changes are not this one's.

    @property
    def busy(self) -> bool:
        return bool(self._owed or self._sweep)

    @property
    def sweeping(self) -> bool:
        return self._sweep is not None

    @property
    def full(self) -> bool:
        return len(self._owed) >= MAX_OWED

    def busy_scopes(self) -> Iterator[str]:
        return (output.scope for output in self._owed.values())

    def watch(self, output: Output, delay: float, owed: bool = True) -> None:
        """After an event. Answers that are still on their way no longer count."""
        output.next_turn()
        output.closed, output.open, output.scan_at = False, True, 0.0
        output.result = NOT_YET if output.result == CHANGED_FIRST else output.result
        if owed:
            self._owed[output.version] = output
        self._look_in(output, SOON if self._eager or output.scope else delay)

    def drop(self, output: Output) -> None:
        output.next_turn()
        output.due = 0.0
        self._owed.pop(output.version, None)

    def sweep(self, outputs: Iterable[Output]) -> None:
        """Looks at each once more, and from now on does not wait for quiet."""
        self._eager = True
        self._sweep = iter(outputs)

    def tend(self) -> None:
        while self._sweep and not self._workers.full:
            output = next(self._sweep, None)
            if output is None:
                self._sweep = None
                break
            if output.hashing:
                continue
            output.next_turn()
            output.due = 0.0
            if not output.closed:
                self._owed[output.version] = output
            self._look(output)
        now = time.monotonic()
        if self._scanning or self._workers.full or (now < self._next_scan and not self.ended):
            return
        unsure = []
        for _ in range(ROUND):
            if not self._schedule or (self._schedule[0][0] > now and not self.ended):
                break
            due, _, output = heapq.heappop(self._schedule)
            if output.due == due:
                output.due = 0.0
                if output.scan_at > now or self.ended:
                    self._look(output)
                else:
                    unsure.append((output, output.turn))
        if unsure:
            self._scanning = True
            mappings = any(output.mapped for output, _ in unsure)
            self._workers.quick((self._writers.inodes, (mappings,), self._scanned, (unsure, now)), first=True)

    def list_owed(self) -> None:
        """The pod may be killed before their hashes are known."""
        for output in self._owed.values():
            if not output.sent and not output.before and (output.hashing or self._eager):
                self.send(output)

    def give_up(self) -> None:
        for output in [*(item for item in self._sweep or () if not item.closed), *self._owed.values()]:
            if output.before:
                self._sender.gap("HashTimeout", "there was no time left to see which files had changed")
            else:
                output.result = OUT_OF_TIME
                self.send(output, size_known=output.seen_at != output.at or output.hashing)

    def confirm(self, output: Output) -> None:
        """A file that existed has changed, so what it held is an input."""
        if output.before and output.before[SIZE]:
            self._inputs.add(output.scope, output.path, output.before, output.input_at)
        output.before = None

    def retire(self, output: Output, at: int) -> None:
        """Its content was overwritten or deleted at that time."""
        self.drop(output)
        if isinstance(output.result, bytes) and output.result_at < at:
            self.send(output, "superseded")
        elif output.sent:
            self.send(output, "withdrawn")

    def send(self, output: Output, state: str = "current", size_known: bool = True) -> None:
        size, modified = output.stamp[SIZE : MODIFIED + 1] if size_known else (None, None)
        at = max(output.at, min(output.stamp[CHANGED], time.time_ns()))
        self._sender.file((output.scope, "out", output.version, output.path, size, modified, at, output.result, state))
        output.sent = True

    def _look_in(self, output: Output, seconds: float) -> None:
        due = time.monotonic() + seconds
        if not output.due or due < output.due:
            output.due = due
            self._scheduled += 1
            heapq.heappush(self._schedule, (due, self._scheduled, output))

    def _scanned(self, subject: tuple[list[tuple[Output, int]], float], inodes: set[int] | None) -> None:
        unsure, started = subject
        now = time.monotonic()
        self._scanning = False
        self._next_scan = now + (min(50 * (now - started), 0.5) if len(unsure) < ROUND else 0)
        for output, turn in unsure:
            if output.turn == turn:
                output.open = inodes is None or output.stamp[INODE] in inodes or not output.stamp[INODE]
                output.final = None if inodes and output.stamp[INODE] in inodes else output.final
                output.scan_at = now + min((time.time_ns() - output.at) / 4e9, 30)
                self._look(output)

    def _look(self, output: Output) -> None:
        output.open = output.open and not self.ended
        self._workers.quick((_look_at, (output.path,), self._looked, (output, output.turn)), first=True)

    def _looked(self, subject: tuple[Output, int], stamp: Stamp | str) -> None:
        output, turn = subject
        if output.turn != turn:
            return
        if isinstance(stamp, str) or not self.is_same_file(output, stamp):
            reason = stamp if isinstance(stamp, str) else CHANGED_FIRST
            self._workers.after_journal(partial(self._lost, output, turn, reason))
        elif output.closed:
            return
        elif output.before and stamp[SIZE : MODIFIED + 1] == output.before[SIZE : MODIFIED + 1]:
            if output.mapped and self._paths.is_on(b"tmpfs", stamp[DEVICE]):
                message = f"{os.fsdecode(output.path)} was mapped for writing on tmpfs, which hides whether it changed"
                self._sender.gap("HiddenWrites", message)
            self._settle(output)
        else:
            self.confirm(output)
            output.final = output.final if output.open else stamp
            self._hash_if_quiet(output, stamp)

    def is_same_file(self, output: Output, stamp: Stamp) -> bool:
        if self._paths.is_on(b"fuse", stamp[DEVICE]):  # Its inode and times may change as it is uploaded.
            return not output.closed or stamp[SIZE] == output.stamp[SIZE]
        return output.stamp[INODE] in (0, stamp[INODE]) and not output.was_overwritten(stamp)

    def _hash_if_quiet(self, output: Output, stamp: Stamp) -> None:
        now, subject = time.time_ns(), (output, output.turn)
        was_hashed = isinstance(output.result, bytes)
        if stamp != output.stamp:
            output.stamp, output.seen_at = stamp, now
            output.result = STILL_WRITTEN if output.result == STILL_WRITTEN else NOT_YET
            if stamp[SIZE] > QUIET * OPEN_BYTES_A_SECOND:  # It is hashed much sooner once we know it is closed.
                output.scan_at = min(output.scan_at, time.monotonic() + 1)
        wait = self._quiet_needed(output) - (now - min(stamp[CHANGED], output.seen_at)) / 1e9
        if not stamp[CHANGED] % 10**9:  # Where times are whole seconds, a write in the same second would not show.
            wait = max(wait, 1.05 - (now - output.seen_at) / 1e9)
        # Reading a file that is open on a bucket mount can make the driver upload it early.
        unsafe = output.open and (output.mapped or self._paths.is_on(b"fuse", stamp[DEVICE]))
        refusal = self._hasher.refusal(output.path, stamp, is_output=True)
        if output.result == CHANGED_FIRST:  # And yet its stamp is the same.
            self._hashed(subject, UNREADABLE)
        elif output.result not in (NOT_YET, STILL_WRITTEN):
            self._settle(output)
        elif self.taken_over and stamp[CHANGED] > self.taken_over:
            self.lose(output, CHANGED_FIRST)
        elif unsafe or (wait > 0 and not self.ended):
            is_long = output.open or wait > QUIET
            if output.result != STILL_WRITTEN and (is_long or was_hashed):
                output.result = STILL_WRITTEN
                self.send(output)
            if is_long and not self.ended:
                self._owed.pop(output.version, None)
            self._look_in(output, 1 if unsafe else min(max(wait, SOON), 1))
        elif refusal:
            self._hashed(subject, refusal)
        else:
            if output.mapped:
                self._hasher.forget(stamp)
            self._owed[output.version], output.hashing = output, True
            self._hasher.submit(output.path, stamp, self._hashed, subject, first=True)

    def _quiet_needed(self, output: Output) -> float:
        """A file that is rewritten again and again must be quiet for longer and longer, or it would fill the log."""
        if self._eager:
            return SOON
        seconds = min(SOON * 1.5 ** min(output.versions - 12, 30), 45) if output.versions > 12 else SOON
        return max(seconds, QUIET, output.stamp[SIZE] / OPEN_BYTES_A_SECOND) if output.open else seconds

    def _hashed(self, subject: tuple[Output, int], result: bytes | str) -> None:
        output, turn = subject
        if output.turn != turn:
            return
        output.hashing = False
        if result == CHANGED_FIRST:
            self._workers.after_journal(partial(self._look_again, output, turn))
            return
        now = time.time_ns()
        output.versions = output.versions + 1 if now - output.result_at < 60e9 else max(output.versions - 1, 0)
        output.result, output.result_at = result, now
        self.send(output)
        self._settle(output)

    def _look_again(self, output: Output, turn: int) -> None:
        if output.turn == turn:
            output.result, output.scan_at = CHANGED_FIRST, 0.0
            self._look_in(output, SOON)

    def _settle(self, output: Output) -> None:
        if output.open:
            unchanged_for = (time.time_ns() - output.seen_at) / 1e9
            self._look_in(output, max(min(unchanged_for / 2, 2), QUIET, len(self._schedule) / 100))
        else:
            output.closed, output.mapped = True, False
        if not (output.open and self.ended):
            self._owed.pop(output.version, None)

    def _lost(self, output: Output, turn: int, reason: str) -> None:
        """By no step that the journal shows: another pod may have moved, replaced or deleted it."""
        if output.turn != turn:
            return
        if output.before or not output.stamp[INODE] or (output.closed and reason == UNREADABLE):
            self.drop(output)
            output.closed = True
        elif reason == GONE:
            self.search(output)
        else:
            self.lose(output, reason)

    def lose(self, output: Output, reason: str = GONE) -> None:
        self.drop(output)
        if isinstance(output.result, bytes):
            self.send(output, "superseded")
        elif reason == GONE and not output.closed:
            self.retire(output, 0)
            self._sender.gap("OutputLost", f"{os.fsdecode(output.path)} was moved or deleted by something untraced")
        elif not output.closed:
            output.result, output.stamp = reason, output.final or output.stamp
            self.send(output, size_known=bool(output.final))
        output.closed = True

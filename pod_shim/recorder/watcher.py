"""Looks at outputs until they are closed, hashes them when they are quiet, and sends them."""

from __future__ import annotations

import heapq
import os
import time
from functools import partial
from typing import TYPE_CHECKING, Iterable, Iterator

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


def _look_at(path: bytes) -> Stamp | str:
    try:
        return stamp_of(os.lstat(path))
    except (FileNotFoundError, NotADirectoryError):
        return CHANGED_FIRST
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
        self.ended = False
        self.taken_over = 0  # When a later attempt started, whose changes are not this one's.

    @property
    def busy(self) -> bool:
        return bool(self._owed or self._sweep)

    def busy_scopes(self) -> Iterator[str]:
        return (output.scope for output in self._owed.values())

    def watch(self, output: Output, delay: float, owed: bool = True) -> None:
        """After an event. Answers that are still on their way no longer count."""
        output.next_turn()
        output.closed, output.open, output.scan_at = False, True, 0.0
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
            if output.hashing and not output.open:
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
        while self._schedule and (self._schedule[0][0] <= now or self.ended) and len(unsure) < ROUND:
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
                output.scan_at = now + min((time.time_ns() - output.at) / 2e9, 30)
                self._look(output)

    def _look(self, output: Output) -> None:
        self._workers.quick((_look_at, (output.path,), self._looked, (output, output.turn)), first=True)

    def _looked(self, subject: tuple[Output, int], stamp: Stamp | str) -> None:
        output, turn = subject
        if output.turn != turn:
            return
        if isinstance(stamp, str) or self._is_another_file(output, stamp):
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
            self._hash_if_quiet(output, stamp)

    def _is_another_file(self, output: Output, stamp: Stamp) -> bool:
        if self._paths.is_on(b"fuse", stamp[DEVICE]):  # Its inode and times may change as it is uploaded.
            return output.closed and stamp[SIZE] != output.stamp[SIZE]
        if output.closed:
            return stamp[:CHANGED] != output.stamp[:CHANGED]
        return output.stamp[INODE] not in (0, stamp[INODE])

    def _hash_if_quiet(self, output: Output, stamp: Stamp) -> None:
        now = time.time_ns()
        still_open = output.open and not self.ended
        if stamp != output.stamp:
            was_hashed, output.result = isinstance(output.result, bytes), NOT_YET
            output.stamp, output.seen_at = stamp, now
        elif output.result not in (NOT_YET, STILL_WRITTEN) and not output.mapped:
            return self._settle(output)
        else:
            was_hashed = False
        if self.taken_over and stamp[CHANGED] > self.taken_over:
            return self._hashed((output, output.turn), CHANGED_FIRST)
        if reason := self._hasher.refusal(output.path, stamp, is_output=True):
            if not still_open or not output.sent or self._eager:
                return self._hashed((output, output.turn), reason)
            return self._settle(output)
        # A file that is rewritten again and again must be quiet for longer and longer, or it would fill the log.
        needed = min(SOON * 2 ** min(output.versions / 4, 16), 600) if output.versions > 16 else SOON
        if still_open:
            needed = max(needed, QUIET, stamp[SIZE] / OPEN_BYTES_A_SECOND)
        if self._eager:
            needed = SOON
        wait = needed - (now - min(stamp[CHANGED], output.seen_at)) / 1e9
        # Reading a file that is open on a bucket mount can make the driver upload it early.
        unsafe = still_open and (output.mapped or self._paths.is_on(b"fuse", stamp[DEVICE]))
        if (wait <= 0 or self.ended) and not unsafe:
            self._hasher.forget(stamp)
            self._owed[output.version] = output
            output.hashing = True
            return self._hasher.submit(output.path, stamp, self._hashed, (output, output.turn), first=True)
        if was_hashed or unsafe or wait > QUIET or now - output.at > 2e9:
            if was_hashed or not output.sent:
                output.result = STILL_WRITTEN
                self.send(output)
            if unsafe or still_open or wait > QUIET:
                self._owed.pop(output.version, None)
        return self._look_in(output, 1 if unsafe else min(max(wait, SOON), 2))

    def _hashed(self, subject: tuple[Output, int], result: bytes | str) -> None:
        output, turn = subject
        if output.turn != turn:
            return
        output.hashing, output.result_at = False, time.time_ns()
        output.tries = output.tries + 1 if self.ended else 0
        if result == CHANGED_FIRST and output.tries < 3:
            self._workers.after_journal(partial(self._look_again, output, turn))
            return
        output.result = result
        output.versions += 1
        self.send(output)
        self._settle(output)

    def _look_again(self, output: Output, turn: int) -> None:
        if output.turn == turn:
            output.open, output.scan_at = True, 0.0
            self._look_in(output, SOON)

    def _settle(self, output: Output) -> None:
        self._owed.pop(output.version, None)
        if not output.open or self.ended:
            output.closed, output.mapped = True, False
        else:
            self._look_in(output, max(1.0, len(self._schedule) / 100))

    def _lost(self, output: Output, turn: int, reason: str) -> None:
        """Not by the workload's own hand: another pod may have moved, replaced or deleted it."""
        if output.turn != turn:
            return
        self.drop(output)
        if output.before or not output.stamp[INODE] or (output.closed and reason == UNREADABLE):
            pass
        elif isinstance(output.result, bytes):
            self.send(output, "superseded")
        elif not output.closed:
            output.result = reason
            self.send(output, size_known=False)
        output.closed = True

"""Visits each output until it has settled: is it still open, has it changed, is it quiet enough to hash?"""

from __future__ import annotations

import heapq
import os
import time
from functools import partial
from typing import TYPE_CHECKING, Callable, Iterable, Iterator

from pod_shim.protocol.frames import FileRow
from pod_shim.protocol.journal import CHANGED, DEVICE, INODE, MODIFIED, SIZE, Stamp
from pod_shim.protocol.known import LASTING
from pod_shim.recorder.files.hashing import CHANGED_FIRST, GONE, NOT_YET, OUT_OF_TIME, SMALL, UNREADABLE, look_at
from pod_shim.recorder.files.output import State
from pod_shim.recorder.files.quiet import OPEN_BYTES_A_SECOND, QUIET, SOON, quiet_missing
from pod_shim.recorder.transport.listing import UNLISTED

if TYPE_CHECKING:
    from pod_shim.recorder.files.hashing import Hasher
    from pod_shim.recorder.files.inputs import Inputs
    from pod_shim.recorder.files.known import Known
    from pod_shim.recorder.files.open_files import OpenFiles
    from pod_shim.recorder.files.output import Output
    from pod_shim.recorder.files.paths import Paths
    from pod_shim.recorder.transport.sender import Sender
    from pod_shim.recorder.workers import Workers

ROUND = 2000  # Visits that are begun at once.
MAX_OWED = 10_000  # Beyond this, further outputs wait in the journal and take no memory.


class Visit:
    """The watcher's business with one output. A step of the workload starts a new one, and so outdates answers."""

    __slots__ = ("due", "is_hashing", "output", "scan_at", "unreadable_at")

    def __init__(self, output: Output) -> None:
        self.output = output
        self.due = 0.0  # 0 while a worker has it.
        self.scan_at = 0.0  # Until then, the last word on whether it is open holds.
        self.is_hashing = False
        self.unreadable_at: Stamp | None = None  # Hashing found it changed, when it had this stamp.


class Watcher:
    def __init__(
        self,
        paths: Paths,
        hasher: Hasher,
        known: Known,
        workers: Workers,
        open_files: OpenFiles,
        inputs: Inputs,
        sender: Sender,
    ) -> None:
        self._paths, self._hasher, self._known, self._workers = paths, hasher, known, workers
        self._open_files, self._inputs, self._sender = open_files, inputs, sender
        self._visits: dict[Output, Visit] = {}
        self._owed: dict[Output, None] = {}  # Those of which the record does not yet say what we know.
        self._unexplained: set[Output] = set()  # Those of them that only the rest of the journal can account for.
        self._fresh: dict[Output, float] = {}  # Those that a step has just touched, and the seconds until a look.
        self._schedule: list[tuple[float, int, Visit]] = []
        self._scheduled = 0
        self._scanning = False
        self._next_scan = 0.0
        self._sweep: Iterator[Output] | None = None
        self._eager = False
        self.search: Callable[[Visit], None] = lambda visit: self.lose(visit.output)  # For one that left its path.
        self.on_hashed: Callable[[Output, bytes], None] = lambda *_: None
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
        return len(self._owed) - len(self._unexplained) >= MAX_OWED

    def busy_scopes(self) -> Iterator[str]:
        return (output.scope for output in self._owed)

    def is_current(self, visit: Visit) -> bool:
        return self._visits.get(visit.output) is visit

    def is_same_file(self, output: Output, stamp: Stamp) -> bool:
        if self._paths.is_on(b"fuse", stamp[DEVICE]):  # Its inode and times may change as it is uploaded.
            return output.state is not State.SETTLED or stamp[SIZE] == output.stamp[SIZE]
        return output.stamp[INODE] in (0, stamp[INODE]) and not output.was_overwritten(stamp)

    def watch(self, output: Output, delay: float, owed: bool = True) -> None:
        """After a step of the workload."""
        visit = self._visits.get(output)
        if not visit or not visit.due:
            visit = self._visits[output] = Visit(output)
        visit.scan_at, visit.unreadable_at = 0.0, None
        if owed:
            self._owed[output] = None
        self._unexplained.discard(output)
        if self._eager or output.scope:
            delay = SOON
        self._fresh[output] = min(delay, self._fresh.get(output, delay))

    def drop(self, output: Output) -> None:
        self._visits.pop(output, None)
        self._owed.pop(output, None)
        self._fresh.pop(output, None)
        self._unexplained.discard(output)

    def sweep(self, outputs: Iterable[Output]) -> None:
        """Looks at each once more, and from now on does not wait for quiet."""
        self._eager = True
        self._sweep = iter(outputs)

    def tend(self) -> None:
        self._plan_fresh()
        self._go_on_sweeping()
        now = time.monotonic()
        if self._scanning or self._workers.full or (now < self._next_scan and not self.ended):
            return
        unsure = []
        for _ in range(ROUND):
            if not self._schedule or (self._schedule[0][0] > now and not self.ended):
                break
            due, _, visit = heapq.heappop(self._schedule)
            if visit.due == due and self.is_current(visit):
                visit.due = 0.0
                if visit.scan_at > now or self.ended:
                    self._look(visit)
                else:
                    unsure.append(visit)
        if unsure:
            self._scanning = True
            mappings = any(visit.output.is_mapped for visit in unsure)
            self._workers.quick((self._open_files.written, (mappings,), self._scanned, (unsure, now)), first=True)

    def list_owed(self, small_too: bool) -> None:
        for output in self._owed:
            is_untold = not output.told and not output.original
            is_final = self._eager or self._visits[output].is_hashing
            if is_untold and is_final and (small_too or output.stamp[SIZE] > SMALL):
                self.tell(output)

    def give_up(self) -> None:
        unswept = (output for output in self._sweep or () if output.state is not State.SETTLED)
        for output in dict.fromkeys([*unswept, *self._owed]):
            visit = self._visits.get(output)
            was_seen = output.seen_at != output.written_at or bool(visit and visit.is_hashing)
            if output.original:
                self._sender.gap("HashTimeout", "there was no time left to see which files had changed")
            else:
                output.end_as(output.stamp, OUT_OF_TIME)
                self.tell(output, size_known=was_seen)

    def confirm(self, output: Output) -> None:
        """A file that existed has changed."""
        original = output.give_up_original()
        if original and original.stamp[SIZE]:
            self._inputs.add(output.scope, output.path, original.stamp, original.opened)

    def retire(self, output: Output, at: int) -> None:
        """Its content was overwritten or deleted at that time."""
        self.drop(output)
        if output.is_hashed and output.result_at < at:
            self.tell(output, "superseded")
        elif output.told:
            self.tell(output, "withdrawn")

    def lose(self, output: Output, reason: str = GONE) -> None:
        """By no step that the journal shows: another pod may have moved, replaced or deleted it."""
        self.drop(output)
        if output.is_hashed:
            self.tell(output, "superseded")
        elif output.state is not State.SETTLED and reason == GONE:
            self.retire(output, 0)
            self._sender.gap("OutputLost", f"{os.fsdecode(output.path)} was moved or deleted by something untraced")
        elif output.state is not State.SETTLED:
            output.end_as(output.final or output.stamp, reason)
            self.tell(output, size_known=bool(output.final))
        output.settle()

    def tell(self, output: Output, state: str = "current", size_known: bool = True) -> None:
        size, modified = output.stamp[SIZE : MODIFIED + 1] if size_known else (None, None)
        at = max(output.written_at, min(output.stamp[CHANGED], time.time_ns()))
        is_lasting = state == "current" and output.is_hashed and output.was_let_go
        identity = self._known.identity(output.path, output.stamp) if is_lasting else ""
        if identity:
            identity += LASTING
        row = FileRow(output.scope, "out", UNLISTED, output.path, size, modified, at, output.result, state, identity)
        output.note_told(self._sender.listing.output(row, output.told))

    def _plan_fresh(self) -> None:
        """A recorder that is behind meets small files that were closed long ago, and hashes those straight away.

        Hashing checks the stamp, so one that has changed since gets the usual visit after all.
        """
        fresh, self._fresh = self._fresh, {}
        long_ago = time.time_ns() - QUIET * 1e9
        for output, delay in fresh.items():
            visit, stamp = self._visits[output], output.stamp_at_close()
            if stamp and 0 < stamp[SIZE] <= SMALL and stamp[CHANGED] < long_ago:
                visit.due = 0.0
                output.release()
                self._hash_if_quiet(visit, stamp)
            else:
                self._look_in(visit, delay)

    def _go_on_sweeping(self) -> None:
        while self._sweep and not self._workers.full:
            output = next(self._sweep, None)
            if output is None:
                self._sweep = None
            elif output not in self._visits or not self._visits[output].is_hashing:
                visit = self._visits[output] = Visit(output)
                if output.state is not State.SETTLED:
                    self._owed[output] = None
                self._look(visit)

    def _look_in(self, visit: Visit, seconds: float) -> None:
        self._unexplained.discard(visit.output)
        due = time.monotonic() + seconds
        if not visit.due or due < visit.due:
            visit.due = due
            self._scheduled += 1
            heapq.heappush(self._schedule, (due, self._scheduled, visit))

    def _scanned(self, subject: tuple[list[Visit], float], inodes: set[int] | None) -> None:
        """`inodes` is None where that cannot be known."""
        unsure, started = subject
        now = time.monotonic()
        self._scanning = False
        self._next_scan = now + (min(50 * (now - started), 0.5) if len(unsure) < ROUND else 0)
        for visit in filter(self.is_current, unsure):
            output = visit.output
            if inodes and output.stamp[INODE] in inodes:
                output.found_open()
            elif inodes is not None and output.stamp[INODE]:
                output.release()
            visit.scan_at = now + min((time.time_ns() - output.written_at) / 4e9, 30)
            self._look(visit)

    def _ask_journal(self, output: Output, then: Callable[[], None]) -> None:
        if output in self._owed:
            self._unexplained.add(output)
        self._workers.after_journal(then)

    def _look(self, visit: Visit) -> None:
        self._unexplained.discard(visit.output)
        if self.ended:
            visit.output.release()
        self._workers.quick((look_at, (visit.output.path,), self._looked, visit), first=True)

    def _looked(self, visit: Visit, stamp: Stamp | str) -> None:
        output = visit.output
        if not self.is_current(visit):
            return
        if isinstance(stamp, str):
            self._ask_journal(output, partial(self._missing, visit, stamp))
        elif not self.is_same_file(output, stamp) or output.was_changed_unseen(stamp):
            self._ask_journal(output, partial(self._missing, visit, CHANGED_FIRST))
        elif output.state is State.SETTLED:
            self.drop(output)
        elif output.is_untouched_at(stamp):
            if output.is_mapped and self._paths.is_on(b"tmpfs", stamp[DEVICE]):
                message = f"{os.fsdecode(output.path)} was mapped for writing on tmpfs, which hides whether it changed"
                self._sender.gap("HiddenWrites", message)
            self._rest(visit)
        else:
            self.confirm(output)
            self._hash_if_quiet(visit, stamp)

    def _hash_if_quiet(self, visit: Visit, stamp: Stamp) -> None:
        output, was_hashed = visit.output, visit.output.is_hashed
        if stamp != output.stamp and stamp[SIZE] > QUIET * OPEN_BYTES_A_SECOND:
            visit.scan_at = min(visit.scan_at, time.monotonic() + 1)  # It is hashed much sooner once it is closed.
        output.see(stamp, time.time_ns())
        is_open = output.state is State.OPEN
        # Reading a file that is open on a bucket mount can make the driver upload it early.
        is_unsafe = is_open and (output.is_mapped or self._paths.is_on(b"fuse", stamp[DEVICE]))
        if stamp == visit.unreadable_at:  # It seemed to have changed, and yet its stamp is the same.
            self._hashed(visit, UNREADABLE)
        elif not output.awaits_hash:
            self._rest(visit)
        elif self.taken_over and stamp[CHANGED] > self.taken_over:
            self.lose(output, CHANGED_FIRST)
        elif is_unsafe:
            self._postpone(visit, 1, was_hashed)
        elif not self.ended and (wait := quiet_missing(output, self._eager)) > 0:
            self._postpone(visit, wait, was_hashed)
        elif refusal := self._hasher.refusal(output.path, stamp, is_output=True):
            self._hashed(visit, refusal)
        else:
            if output.is_mapped:
                self._hasher.forget(stamp)
            self._owed[output], visit.is_hashing = None, True
            self._hasher.submit(output.path, stamp, self._hashed, visit, first=True)

    def _postpone(self, visit: Visit, seconds: float, was_hashed: bool) -> None:
        output = visit.output
        is_long = output.state is State.OPEN or seconds > QUIET
        if output.result == NOT_YET and (is_long or was_hashed):
            output.postpone_hash()
            self.tell(output)
        if is_long and not self.ended:
            self._owed.pop(output, None)
        self._look_in(visit, min(max(seconds, SOON), 1))

    def _hashed(self, visit: Visit, result: bytes | str) -> None:
        if not self.is_current(visit):
            return
        visit.is_hashing = False
        if result == CHANGED_FIRST:
            self._ask_journal(visit.output, partial(self._look_again, visit))
            return
        visit.unreadable_at = None
        visit.output.take_result(result, time.time_ns())
        self.tell(visit.output)
        if isinstance(result, bytes):
            self.on_hashed(visit.output, result)
        self._rest(visit)

    def _look_again(self, visit: Visit) -> None:
        if self.is_current(visit):
            visit.unreadable_at, visit.scan_at = visit.output.stamp, 0.0
            self._look_in(visit, SOON)

    def _rest(self, visit: Visit) -> None:
        """The record says all that we know."""
        output = visit.output
        if output.state is not State.OPEN:
            output.settle()
            self.drop(output)
            return
        if not self.ended:
            self._owed.pop(output, None)
        unchanged_for = (time.time_ns() - output.seen_at) / 1e9
        self._look_in(visit, max(min(unchanged_for / 2, 2), QUIET, len(self._visits) / 100))

    def _missing(self, visit: Visit, reason: str) -> None:
        output = visit.output
        if not self.is_current(visit):
            return
        if output.original or not output.stamp[INODE] or (output.state is State.SETTLED and reason == UNREADABLE):
            self.drop(output)
            output.settle()
        elif reason == GONE:
            self.search(visit)
        else:
            self.lose(output, reason)

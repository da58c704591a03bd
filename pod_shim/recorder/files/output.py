"""The life of one output. Only its own methods change it, and none of them does I/O or reads a clock.

    OPEN      to RELEASED  once no process of the workload has it open for writing, or the workload has ended
    RELEASED  to SETTLED   once the record says how it was left
    any       to OPEN      when the workload opens, maps or moves it

A file that existed and was opened for writing also has an `original`, until it is seen to have changed. If it
settles with that, it was never an output.
"""

from __future__ import annotations

from enum import Enum
from typing import Any, NamedTuple

from pod_shim.protocol.frames import FileRow
from pod_shim.protocol.journal import CHANGED, INODE, MODIFIED, SIZE, Stamp, changed_at, has_same_content
from pod_shim.recorder.files.hashing import NOT_YET, STILL_WRITTEN

_STREAK_ENDS = 60 * 10**9


class State(Enum):
    OPEN = "the workload may have it open for writing"
    RELEASED = "the workload has let go of it"
    SETTLED = "any later change is someone else's, unless the journal shows it"


class Original(NamedTuple):
    stamp: Stamp
    opened: int


class Output:
    __slots__ = (
        "closed_at", "final", "is_mapped", "original", "path", "result", "result_at", "scope", "seen_at", "stamp",
        "state", "streak", "told", "was_let_go", "writer", "writers", "written_at",
    )  # fmt: skip

    def __init__(self, scope: str, path: bytes, stamp: Stamp, at: int, existed: bool = False, writer: int = 0) -> None:
        self.scope, self.path, self.written_at = scope, path, at
        self.writer = writer  # The process that began it.
        self.state = State.OPEN
        self.original = Original(stamp, at) if existed else None
        # How the workload has it.
        self.writers = 0  # Opens for writing whose close the probe has not seen.
        self.is_mapped = False
        self.final: Stamp | None = None  # As the workload left it.
        self.closed_at = 0  # Its change time, while the journal accounts for every change since its last close.
        # What we know of its content.
        self.stamp, self.seen_at = stamp, at
        self.result: bytes | str = NOT_YET  # The digest for `stamp`, or why there is none.
        self.result_at = 0
        self.was_let_go = False  # Before it was hashed.
        self.streak = 0  # How many versions were hashed at this path in quick succession.
        self.told: FileRow | None = None  # What the record says of it.

    @property
    def is_hashed(self) -> bool:
        return isinstance(self.result, bytes)

    @property
    def awaits_hash(self) -> bool:
        return self.result in (NOT_YET, STILL_WRITTEN)

    def is_untouched_at(self, stamp: Stamp) -> bool:
        return self.original is not None and has_same_content(stamp, self.original.stamp)

    def was_overwritten(self, stamp: Stamp) -> bool:
        """Between the workload's last close and this stamp, which may be an old event's. Backdating is no write."""
        final = self.stamp if self.state is State.SETTLED else self.final
        if not final or stamp[CHANGED] <= final[CHANGED]:
            return False
        if self.state is State.SETTLED:
            return stamp[:CHANGED] != final[:CHANGED]
        return stamp[SIZE] != final[SIZE] or stamp[MODIFIED] > max(final[MODIFIED], final[CHANGED])

    def was_changed_unseen(self, stamp: Stamp) -> bool:
        """Since its last close. A writer can restore the size and the modification time, but not the change time."""
        return self.awaits_hash and not self.original and 0 < self.closed_at < stamp[CHANGED]

    def stamp_at_close(self) -> Stamp | None:
        """What the journal says that its stamp is now, if it is new, closed and not hashed yet."""
        if self.final and self.closed_at and self.result == NOT_YET and not self.original:
            return changed_at(self.final, self.closed_at)
        return None

    # The workload's steps.

    def open(self) -> None:
        self.writers = 1 if self.state is State.SETTLED else self.writers + 1
        self.found_open()

    def forget_writer(self) -> None:
        """It was opened again, so it is no longer all one process's work."""
        self.writer = 0

    def close(self, stamp: Stamp) -> None:
        self.writers -= 1
        self.final = None if self.writers or self.is_mapped else stamp
        self.closed_at = stamp[CHANGED] if self.final else 0

    def map(self) -> None:
        """From now on its content may change while its stamp does not."""
        self.found_open()
        self.is_mapped = True
        if self.is_hashed:
            self.result = NOT_YET

    def touch(self, stamp: Stamp, changed_before: int) -> bool:
        """Its times moved and its content did not. Returns whether all that we knew of it still holds."""
        self._follow_change_time(stamp, changed_before)
        is_as_left = self.final is not None and self.final[CHANGED] == changed_before
        self.final = stamp if is_as_left else None
        if self.original and self.original.stamp[CHANGED] == changed_before:
            self.original, self.stamp = self.original._replace(stamp=stamp), stamp
            return True
        if self.is_hashed and self.stamp[CHANGED] == changed_before:
            self.stamp = stamp
            return True
        self.state = State.OPEN
        return False

    def rename(self, stamp: Stamp, changed_before: int) -> None:
        self._follow_change_time(stamp, changed_before)
        if self.is_hashed and self.stamp[CHANGED] != changed_before:
            self.result = NOT_YET
        self.stamp = stamp

    def forget_close(self) -> None:
        """Its change time may move by steps that the journal does not show of this name."""
        self.closed_at = 0

    def _follow_change_time(self, stamp: Stamp, changed_before: int) -> None:
        if self.closed_at == changed_before:  # Otherwise it stays behind, and the change before this one shows.
            self.closed_at = stamp[CHANGED]

    def move_to(self, path: bytes) -> None:
        self.path, self.state = path, State.OPEN

    def succeed(self, replaced: Output) -> bool:
        """It takes another's path. Returns whether it also takes its entry, which said only "still being written"."""
        if replaced.state is not State.SETTLED and replaced.stamp[INODE] in (0, self.stamp[INODE]):
            self.writers += replaced.writers
        if not self.result_at:
            self.streak, self.result_at = replaced.streak, replaced.result_at
        if replaced.result != STILL_WRITTEN or replaced.scope != self.scope or self.told:
            return False
        self.told, self.result = replaced.told, STILL_WRITTEN
        return True

    # What the recorder finds out.

    def give_up_original(self) -> Original | None:
        """It has changed, so what it held is an input."""
        original, self.original = self.original, None
        return original

    def found_open(self) -> None:
        self.state, self.final, self.closed_at = State.OPEN, None, 0

    def release(self) -> None:
        if self.state is State.OPEN:
            self.state = State.RELEASED

    def see(self, stamp: Stamp, now: int) -> None:
        if self.state is State.RELEASED:
            self.final = stamp
        if stamp != self.stamp:
            self.stamp, self.seen_at = stamp, now
            if not self.awaits_hash:
                self.result = NOT_YET

    def postpone_hash(self) -> None:
        self.result = STILL_WRITTEN

    def take_result(self, result: bytes | str, now: int) -> None:
        self.streak = self.streak + 1 if now - self.result_at < _STREAK_ENDS else max(self.streak - 1, 0)
        self.result, self.result_at = result, now
        self.was_let_go = self.state is not State.OPEN and not self.is_mapped

    def end_as(self, stamp: Stamp, result: bytes | str) -> None:
        """Nothing more can be found out."""
        self.state, self.stamp, self.result, self.was_let_go = State.SETTLED, stamp, result, False

    def settle(self) -> None:
        self.state, self.is_mapped = State.SETTLED, False

    def note_told(self, row: FileRow | None) -> None:
        self.told = row

    # A settled output as plain values, to be kept on disk.

    def pack(self) -> tuple[Any, ...]:
        original, told = self.original and tuple(self.original), self.told and tuple(self.told)
        return self.scope, self.stamp, self.written_at, original, told, self.result, self.result_at, self.streak

    @classmethod
    def unpack(cls, path: bytes, values: tuple[Any, ...]) -> Output:
        scope, stamp, written_at, original, told, *hashing = values
        output = cls(scope, path, stamp, written_at)
        output.state = State.SETTLED
        output.original, output.told = original and Original(*original), told and FileRow(*told)
        output.result, output.result_at, output.streak = hashing
        return output

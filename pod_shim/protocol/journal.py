"""Reads the journal that the probe writes. native/journal.h describes its layout."""

from __future__ import annotations

import errno
import os
import struct
import time
from typing import Iterator, NamedTuple, Tuple

CHUNK = 1 << 20
CHUNKS = 4096
FIRST_ENTRY = (1 + 4 + 16 + 64) * CHUNK
MAX_BACKLOG = 256 * CHUNK
KEPT = 16 * CHUNK  # Entries that stay after they were read, for the next attempt to deliver if this one is killed.
STEP = 1 << 17  # Bytes that are read at once. More than the largest entry.
PATIENCE = 1.0  # Seconds to wait for an unfinished entry. Its writer may be dead, or stuck in a hung file system.

# Words of the header.
TAIL, LOST, ATTACHED, WANTED, RECLAIMED, RECORDER, HEARTBEAT, EXIT_CODE = range(8)
TERMINATED, LEAVE_BY, EVICTIONS, LOGGED, HELD = range(8, 13)
HELD_SLOTS = 128  # Of two words each.
LOST_SPACE, LOST_NAME = 1, 2
RECORDER_RUNNING, RECORDER_DONE = 1, 2

PENDING, NOTHING, READ, WRITE, MAP, RENAME, LINK, REMOVE, TOUCH, NOTE, UNTRACED, MOVED, CLOSED, VIEW = range(14)
RESOLVED, CONNECTED, LISTENING, COPIED, COUNTED, COMMAND = SOCKET_KINDS = range(14, 20)
INBOUND = 1
EMPTIED, READABLE, UNREAD, PLANNED = 1, 2, 4, 8
DIRECTORY, EXCHANGE, SPECIAL = 1, 2, 4
LINKED, AT_CLOSE, DELETED = 16, 32, 64

Stamp = Tuple[int, int, int, int, int]  # What tells one version of a file from another.
DEVICE, INODE, SIZE, MODIFIED, CHANGED = range(5)

_ENTRY = struct.Struct("<IBBHqQQqqqqq")
_START = struct.Struct("<IB")


def changed_at(stamp: Stamp, moment: int) -> Stamp:
    return stamp[DEVICE], stamp[INODE], stamp[SIZE], stamp[MODIFIED], moment


def has_same_content(one: Stamp, other: Stamp) -> bool:
    """Of one file. Renaming it, linking it or changing its mode moves only the change time."""
    return one[SIZE] == other[SIZE] and one[MODIFIED] == other[MODIFIED]


class Event(NamedTuple):
    kind: int
    flags: int
    at: int
    stamp: Stamp
    changed_before: int  # The change time before a rename, link or touch.
    scope: str
    name: bytes
    second: bytes  # Where a rename or link leads, or the name that a file was opened by.
    process: int = 0


def create(path: str) -> None:
    """In a pod, boot does this."""
    with open(path, "xb") as file:
        os.fchmod(file.fileno(), 0o666)  # The workload may change its user.
        file.truncate(CHUNKS * CHUNK)
        try:
            os.posix_fallocate(file.fileno(), 0, CHUNK)
        except OSError as error:
            if error.errno != errno.EOPNOTSUPP:
                raise


class Journal:
    """Uses reads and writes, not a mapping, so that the journal never counts as the recorder's memory."""

    def __init__(self, path: str) -> None:
        self.folder = os.path.dirname(path)
        self._fd = os.open(path, os.O_RDWR)
        self._position = self._reclaimed = self.get(RECLAIMED)
        self._can_reclaim = True
        self._stuck_since = 0.0
        self._unfinished: list[int] = []

    def get(self, word: int) -> int:
        return int.from_bytes(os.pread(self._fd, 8, word * 8), "little")

    def set(self, word: int, value: int) -> None:
        os.pwrite(self._fd, value.to_bytes(8, "little"), word * 8)

    def hold(self, slot: int, inode: int, until: int) -> None:
        os.pwrite(self._fd, struct.pack("<Qq", inode, until), (HELD + 2 * slot) * 8)

    def close(self) -> None:
        os.close(self._fd)

    def discard_entries(self) -> None:
        """Only for a journal whose writers are all dead: to any other this would be a SIGBUS."""
        os.ftruncate(self._fd, HELD * 8)

    def unread(self, tail: int) -> int:
        return max(tail - self._position, 0)

    def read(self, tail: int, patient: bool) -> Iterator[Event]:
        """Some more of the entries before `tail`, in order."""
        if self._position >= tail:
            return
        data = self._snapshot(self._position, min(tail - self._position, STEP, CHUNK - self._position % CHUNK))
        offset = 0
        while offset < len(data):
            size, kind = _START.unpack_from(data, offset) if len(data) - offset >= 8 else (0, PENDING)
            if not 8 <= size <= STEP or size % 8 or (not offset and size > len(data)):
                raise ValueError("the journal is damaged")
            if offset + size > len(data):
                break
            if kind == PENDING:
                self._stuck_since = self._stuck_since or time.monotonic()
                if patient and time.monotonic() - self._stuck_since < PATIENCE:
                    break
                self._unfinished = [*self._unfinished[-63:], self._position]
            elif kind != NOTHING:
                yield _parse(data, offset, size)
            self._stuck_since = 0.0
            self._position += size
            offset += size

    def read_late(self) -> Iterator[Event]:
        """Entries that were finished after `read` had stepped over them."""
        for position in self._unfinished[:]:
            size, kind = _START.unpack(os.pread(self._fd, _START.size, FIRST_ENTRY + position))
            if kind != PENDING or not size:
                self._unfinished.remove(position)
            if kind > NOTHING:
                yield _parse(self._snapshot(position, size), 0, size)

    def reclaim(self) -> None:
        """Frees the disk blocks of old entries, so that a long task stays within its ephemeral storage."""
        if self._position - self._reclaimed < KEPT + CHUNK or not self._can_reclaim:
            return
        import mmap

        start, self._reclaimed = self._reclaimed, (self._position - KEPT) // CHUNK * CHUNK
        self.set(RECLAIMED, self._reclaimed)
        try:
            with mmap.mmap(self._fd, self._reclaimed - start, offset=FIRST_ENTRY + start) as old:
                old.madvise(9)  # MADV_REMOVE, which some builds of Python do not name.
        except OSError:
            # The file system cannot make holes, so the journal must stop growing at its limit.
            self._can_reclaim = False
            self.set(RECLAIMED, start)

    def _snapshot(self, position: int, size: int) -> bytes:
        """One read may see an entry's kind and yet miss its body."""
        data = b""
        while (again := os.pread(self._fd, size, FIRST_ENTRY + position)) != data:
            data = again
        if len(data) < size:
            raise ValueError("the journal is damaged")
        return data


def _parse(data: bytes, offset: int, size: int) -> Event:
    if size < _ENTRY.size:
        raise ValueError("the journal is damaged")
    fields = _ENTRY.unpack_from(data, offset)
    _, kind, flags, text_size, at = fields[:5]
    start = offset + _ENTRY.size
    scope, name, second = data[start : start + text_size].split(b"\0")
    return Event(kind, flags, at, fields[5:10], fields[10], scope.decode("latin-1"), name, second, fields[11])

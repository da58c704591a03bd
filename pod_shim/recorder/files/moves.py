"""Renames that take some looking around: those of folders, exchanges, and those that the probe could not see."""

from __future__ import annotations

import contextlib
import ctypes
import os
import stat
import struct
import time
from collections import deque
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Callable, Iterable, Iterator

from pod_shim.protocol import journal
from pod_shim.protocol.journal import CHANGED, DEVICE, INODE, Event, Stamp
from pod_shim.recorder.files.hashing import stamp_of

if TYPE_CHECKING:
    from pod_shim.recorder.files.output import Output
    from pod_shim.recorder.files.steps import Files
    from pod_shim.recorder.files.watcher import Visit

MAX_MOVED = 100_000  # Files listed for one renamed folder that the workload did not write.
MAX_SEARCHED = 20_000  # Entries looked at around one folder, for the outputs that left it.
_STATX, _AT_FDCWD, _STATX_BTIME = {"x86_64": 332, "aarch64": 291}, -100, 0x800


def _upwards(path: bytes) -> Iterator[bytes]:
    """The path and the folders above it."""
    while path:
        yield path
        path = path.rpartition(b"/")[0]


def _entries(top: bytes) -> Iterator[os.DirEntry[bytes]]:
    """Of all files below, nearest first."""
    folders = deque([top])
    while folders:
        with contextlib.suppress(OSError), os.scandir(folders.popleft()) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)
                else:
                    yield entry


def _stamps(paths: Iterable[bytes]) -> Iterator[tuple[bytes, Stamp]]:
    for path in paths:
        with contextlib.suppress(OSError):
            if stat.S_ISREG((status := os.lstat(path)).st_mode):
                yield path, stamp_of(status)


def _files_at(top: bytes) -> list[tuple[bytes, Stamp]]:
    below = (entry.path for entry in islice(_entries(top), MAX_MOVED + 1))
    return [*_stamps([top]), *_stamps(below)]


def _born(path: bytes) -> int | None:
    """Python has no statx, and neither has an old glibc."""
    statx, number = ctypes.create_string_buffer(256), _STATX[os.uname().machine]
    failed = ctypes.CDLL(None).syscall(number, _AT_FDCWD, path, 0, _STATX_BTIME, statx)
    mask, seconds, nanoseconds = struct.unpack_from("<I76xqI", statx)
    return seconds * 10**9 + nanoseconds if mask & _STATX_BTIME and not failed else None


def _search(lost: dict[int, tuple[bytes, int]]) -> list[tuple[bytes, Stamp]]:
    """`lost` has each inode's former folder, and when it was opened."""
    folders = list(dict.fromkeys(folder for folder, _ in lost.values()))[:8]
    around = [*folders, *map(os.path.dirname, folders), os.getcwdb()]
    found = []
    for top in dict.fromkeys(folder for folder in around if folder != b"/"):
        entries = islice(_entries(top), MAX_SEARCHED)
        for path, stamp in _stamps(entry.path for entry in entries if entry.inode() in lost):
            if stamp[INODE] in lost and _is_the_lost_one(path, *lost[stamp[INODE]]):
                found.append((path, stamp))
                del lost[stamp[INODE]]
                if not lost:
                    return found
    return found


def _is_the_lost_one(path: bytes, former_folder: bytes, opened: int) -> bool:
    """A file born later only reuses the inode's number. Where births are unknown, it must not have gone far."""
    if born := _born(path):
        return born <= opened
    return os.path.dirname(path) == former_folder


class Moves:
    def __init__(self, files: Files) -> None:
        self._files = files
        self.arrivals: dict[bytes, Event] = {}  # Renamed folders that are being listed, by where they are now.
        self._above_arrivals: set[bytes] = set()
        self._vacated: dict[bytes, int] = {}  # While any is listed: by which step each path was last vacated.
        self._steps = 0
        self._lost: list[Visit] = []

    def rename(self, event: Event) -> None:
        files = self._files
        ours = files.take(event.name)
        if event.flags & journal.EXCHANGE:
            self._move_all(event._replace(name=event.second, second=event.name), files.take(event.second))
        else:
            files.vacate(event, event.second)
        if event.flags & journal.DIRECTORY:
            self._move_all(event, ours)
        elif not event.flags & journal.SPECIAL:
            files.move_file(event, ours)

    def vacated(self, path: bytes) -> None:
        """What a listing under way says of this path is out of date."""
        if self.arrivals:
            self._steps += 1
            self._vacated[path] = self._steps

    def search_for(self, visit: Visit) -> None:
        if not self._lost:
            self._files.workers.after_journal(self._search)
        self._lost.append(visit)

    def adopt(self, path: bytes, stamp: Stamp) -> None:
        """A file that is no output becomes one if it came along with a folder that is being listed."""
        for folder in _upwards(path):
            event = self.arrivals.get(folder)
            if event and (path == folder or stamp[CHANGED] < event.at):
                self._files.arrive(event, event.name + path[len(folder) :], path, stamp)
                return

    def _move_all(self, event: Event, outputs: list[Output]) -> None:
        files, old, new = self._files, event.name, event.second
        files.inputs.folder_moved(event.at, old, new)
        for output in outputs:
            files.watcher.confirm(output)
            if event.flags & journal.EXCHANGE:
                output.forget_close()
            files.move(output, event, new + output.path[len(old) :])
        self._list(new, event)
        if old not in self._above_arrivals:
            return
        for path, earlier in list(self.arrivals.items()):
            if (path + b"/").startswith(old + b"/") and earlier.at != event.at:
                del self.arrivals[path]
                self._list(new + path[len(old) :], Event(*earlier))  # A copy, so the former listing no longer counts.

    def _list(self, top: bytes, event: Event) -> None:
        """The folder may hold files that others wrote, which have moved with it."""
        if not self.arrivals:
            self._above_arrivals.clear()
            self._vacated.clear()
        if self._files.paths.is_lineage(top + b"/file", event.stamp[DEVICE]):
            self.arrivals[top] = event
            self._above_arrivals.update(_upwards(top))
            self._files.workers.quick((_files_at, (top,), self._later, partial(self._listed, top, event, self._steps)))

    def _later(self, action: Callable[[list[tuple[bytes, Stamp]]], None], found: list[tuple[bytes, Stamp]]) -> None:
        self._files.workers.after_journal(partial(action, found))

    def _listed(self, top: bytes, event: Event, step: int, found: list[tuple[bytes, Stamp]]) -> None:
        if self.arrivals.get(top) is not event:
            return
        if len(found) > MAX_MOVED:
            self._files.sender.gap("FolderTooLarge", f"{os.fsdecode(top)} was moved, with too many files to list")
        for path, stamp in found:
            if all(self._vacated.get(above, 0) <= step for above in _upwards(path)):
                self._files.find(event._replace(changed_before=0, flags=0), path, stamp)
        del self.arrivals[top]

    def _search(self) -> None:
        lost, self._lost = self._lost, []
        outputs = (visit.output for visit in lost)
        clues = {output.stamp[INODE]: (os.path.dirname(output.path), output.written_at) for output in outputs}
        self._files.workers.quick((_search, (clues,), self._later, partial(self._found, lost)))

    def _found(self, lost: list[Visit], found: list[tuple[bytes, Stamp]]) -> None:
        watcher = self._files.watcher
        unexplained = {visit.output.stamp[INODE] for visit in lost if watcher.is_current(visit)}
        for path, stamp in found:
            if stamp[INODE] in unexplained:
                self._files.find(Event(journal.MOVED, 0, time.time_ns(), stamp, 0, "", path, b""), path, stamp)
        for visit in filter(watcher.is_current, lost):
            self._files.outputs.take(visit.output.path)
            watcher.lose(visit.output)

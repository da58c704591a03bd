"""Renames that take some looking around: those of folders, exchanges, and those that the probe could not see."""

from __future__ import annotations

import contextlib
import ctypes
import os
import stat
import time
from collections import deque
from functools import partial
from typing import TYPE_CHECKING, Callable, Iterable, Iterator

from pod_shim import journal
from pod_shim.journal import CHANGED, DEVICE, INODE, Event, Stamp
from pod_shim.recorder.hashing import stamp_of

if TYPE_CHECKING:
    from pod_shim.recorder.files import Files
    from pod_shim.recorder.output_table import Output

MAX_MOVED = 100_000  # Files listed for one renamed folder that the workload did not write.
MAX_SEARCHED = 20_000  # Entries looked at around one folder, for the outputs that left it.


def _entries(top: bytes, progress: Callable[[], None]) -> Iterator[os.DirEntry[bytes]]:
    """Of all files below, nearest first."""
    folders = deque([top])
    while folders:
        with contextlib.suppress(OSError), os.scandir(folders.popleft()) as entries:
            for entry in entries:
                progress()
                if entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)
                else:
                    yield entry


def _stamps(paths: Iterable[bytes]) -> Iterator[tuple[bytes, Stamp]]:
    for path in paths:
        with contextlib.suppress(OSError):
            if stat.S_ISREG((status := os.lstat(path)).st_mode):
                yield path, stamp_of(status)


def _files_at(top: bytes, progress: Callable[[], None]) -> list[tuple[bytes, Stamp]]:
    below = (entry.path for entry, _ in zip(_entries(top, progress), range(MAX_MOVED + 1)))
    return [*_stamps([top]), *_stamps(below)]


def _born(path: bytes) -> int | None:
    statx, number = (ctypes.c_int64 * 32)(), 332 if os.uname().machine == "x86_64" else 291
    if ctypes.CDLL(None).syscall(number, -100, path, 0, 0x800, statx) or not statx[0] & 0x800:  # STATX_BTIME
        return None
    return int(statx[10] * 10**9 + (statx[11] & 0xFFFFFFFF))


def _search(lost: dict[int, tuple[bytes, int]], progress: Callable[[], None]) -> list[tuple[bytes, Stamp]]:
    """`lost` has each inode's former folder, and when it was opened. A file born later only reuses the number."""
    folders = list(dict.fromkeys(folder for folder, _ in lost.values()))[:8]
    around = [*folders, *map(os.path.dirname, folders), os.getcwdb()]
    found = []
    for top in dict.fromkeys(folder for folder in around if folder != b"/"):
        entries = zip(_entries(top, progress), range(MAX_SEARCHED)) if lost else ()
        for path, stamp in _stamps(entry.path for entry, _ in entries if entry.inode() in lost):
            if stamp[INODE] in lost:
                (folder, opened), born = lost[stamp[INODE]], _born(path)
                if born <= opened if born else os.path.dirname(path) == folder:
                    found.append((path, stamp))
                    del lost[stamp[INODE]]
            if not lost:
                break
    return found


class Moves:
    def __init__(self, files: Files) -> None:
        self._files = files
        self.arrivals: dict[Event, bytes] = {}  # Renamed folders that are being listed, and where they are now.
        self._lost: list[tuple[Output, int]] = []

    def rename(self, event: Event) -> None:
        files = self._files
        ours = files.outputs.take(event.name)
        if event.flags & journal.EXCHANGE:
            self._move_all(event._replace(name=event.second, second=event.name), files.outputs.take(event.second))
        else:
            files.vacate(event, event.second)
        if event.flags & journal.DIRECTORY:
            self._move_all(event, ours)
        elif not event.flags & journal.SPECIAL:
            files.move_file(event, ours)

    def search_for(self, output: Output) -> None:
        if not self._lost:
            self._files.workers.after_journal(self._search)
        self._lost.append((output, output.turn))

    def _move_all(self, event: Event, outputs: list[Output]) -> None:
        files, old, new = self._files, event.name, event.second
        files.inputs.folder_moved(event.at, old, new)
        for arrival, path in self.arrivals.items():
            if (path + b"/").startswith(old + b"/") and arrival.at != event.at:
                self.arrivals[arrival] = new + path[len(old) :]
        for output in outputs:
            files.watcher.confirm(output)
            files.move(output, event, new + output.path[len(old) :])
        if files.paths.is_lineage(new + b"/file", event.stamp[DEVICE]):
            self.arrivals[event] = new
            self._list(event)

    def _list(self, event: Event) -> None:
        """The folder may hold files that others wrote, which have moved with it."""
        path = self.arrivals[event]
        self._files.workers.slow((_files_at, (path,), self._later, partial(self._adopt, event, path)), (0, 0))

    def _later(self, action: Callable[[list[tuple[bytes, Stamp]]], None], found: list[tuple[bytes, Stamp]]) -> None:
        self._files.workers.after_journal(partial(action, found))

    def _adopt(self, event: Event, top: bytes, found: list[tuple[bytes, Stamp]]) -> None:
        if self.arrivals[event] != top:
            self._list(event)
            return
        del self.arrivals[event]
        if len(found) > MAX_MOVED:
            self._files.sender.gap("FolderTooLarge", f"{os.fsdecode(top)} was moved, with too many files to list")
        for path, stamp in found:
            was_there = path == top or stamp[CHANGED] < event.at
            if was_there and not self._files.find(event, path, stamp):
                self._files.arrive(event, event.name + path[len(top) :], path, stamp)

    def _search(self) -> None:
        lost, self._lost = self._lost, []
        clues = {output.stamp[INODE]: (os.path.dirname(output.path), output.at) for output, _ in lost}
        self._files.workers.slow((_search, (clues,), self._later, partial(self._found, lost)), (0, 0))

    def _found(self, lost: list[tuple[Output, int]], found: list[tuple[bytes, Stamp]]) -> None:
        for path, stamp in found:
            self._files.find(Event(journal.MOVED, 0, time.time_ns(), stamp, 0, "", path, b""), path, stamp)
        for output, turn in lost:
            if output.turn == turn:
                self._files.outputs.take(output.path)
                self._files.watcher.lose(output)

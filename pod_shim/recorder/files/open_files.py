"""Asks /proc which files the workload has open. These calls may hang, so only workers make them."""

from __future__ import annotations

import contextlib
import os
import stat
from typing import TYPE_CHECKING, Iterator

from pod_shim.recorder.files.hashing import stamp_of
from pod_shim.recorder.reading import read_file

if TYPE_CHECKING:
    from pod_shim.protocol.journal import Stamp

_ROUNDS = 8


def _start_time(pid: int | str) -> int:
    fields = read_file(f"/proc/{pid}/stat").rpartition(b")")[2].split()
    return int(fields[19]) if fields else 0


class OpenFiles:
    def __init__(self) -> None:
        self._since = _start_time(os.getppid())
        self._others = {str(os.getpid())}  # And those older than the workload.

    def written(self, mappings: bool) -> set[int] | None:
        """The inodes that are open for writing. None if some process cannot be inspected."""
        found: set[int] = set()
        seen: set[str] = set()
        # A descriptor may pass to a child that was born while we looked at its parent.
        for _ in range(_ROUNDS):
            new = self._processes() - seen
            if not new:
                return found
            seen |= new
            for pid in new:
                try:
                    found.update(status.st_ino for _, status in _descriptors(pid, for_writing=True))
                except PermissionError:
                    if _may_be_ours(pid):
                        return None
                found.update(_shared_mappings(pid) if mappings else ())
        return None

    def read(self) -> dict[tuple[str, bytes], Stamp]:
        """The files that are open only for reading, by process and path."""
        found = {}
        for pid in self._processes():
            with contextlib.suppress(OSError):
                for link, status in _descriptors(pid, for_writing=False):
                    if stat.S_ISREG(status.st_mode) and status.st_nlink:
                        found[pid, os.readlink(link.encode())] = stamp_of(status)
        return found

    def _processes(self) -> set[str]:
        living = set(filter(str.isdigit, os.listdir("/proc")))
        older = {pid for pid in living - self._others if _start_time(pid) < self._since}
        self._others = (self._others & living) | older
        return living - self._others


def _descriptors(pid: str, for_writing: bool) -> Iterator[tuple[str, os.stat_result]]:
    """Raises only PermissionError."""
    try:
        names = os.listdir(f"/proc/{pid}/fd")
    except (FileNotFoundError, ProcessLookupError):
        return
    for name in names:
        link = f"/proc/{pid}/fd/{name}"
        try:
            if bool(os.lstat(link).st_mode & stat.S_IWUSR) == for_writing:
                yield link, os.stat(link)
        except PermissionError:
            raise
        except OSError:
            continue


def _may_be_ours(pid: str) -> bool:
    is_zombie = b") Z " in read_file(f"/proc/{pid}/stat")
    return not is_zombie and read_file(f"/proc/{pid}/cgroup") == read_file("/proc/self/cgroup")


def _shared_mappings(pid: str) -> Iterator[int]:
    for line in read_file(f"/proc/{pid}/maps").splitlines():
        fields = line.split(None, 5)
        if fields[1].endswith(b"s"):
            yield int(fields[4])

"""Finds the files that the workload has open for writing. Once it has closed one, a change is someone else's."""

from __future__ import annotations

import os
import stat

from pod_shim.recorder.workers import read_file


def _start_time(pid: int | str) -> int:
    fields = read_file(f"/proc/{pid}/stat").rpartition(b")")[2].split()
    return int(fields[19]) if fields else 0


class Writers:
    def __init__(self) -> None:
        self._since = _start_time(os.getppid())
        self._others = {str(os.getpid())}  # And those older than the workload.

    def inodes(self, mappings: bool) -> set[int] | None:
        """None if some process cannot be inspected."""
        found: set[int] = set()
        seen: set[str] = set()
        # A descriptor may pass to a child that was born while we looked at its parent.
        for _ in range(8):
            living = set(filter(str.isdigit, os.listdir("/proc")))
            self._others &= living
            new = living - seen - self._others
            if not new:
                return found
            seen |= new
            for pid in new:
                if _start_time(pid) < self._since:
                    self._others.add(pid)
                elif not _add_files_of(pid, mappings, found):
                    return None
        return None


def _add_files_of(pid: str, mappings: bool, found: set[int]) -> bool:
    try:
        names = os.listdir(f"/proc/{pid}/fd")
    except PermissionError:
        is_zombie = b") Z " in read_file(f"/proc/{pid}/stat")
        return is_zombie or read_file(f"/proc/{pid}/cgroup") != read_file("/proc/self/cgroup")
    except OSError:
        return True
    for name in names:
        link = f"/proc/{pid}/fd/{name}"
        try:
            if os.lstat(link).st_mode & stat.S_IWUSR:
                found.add(os.stat(link).st_ino)
        except PermissionError:
            return read_file(f"/proc/{pid}/cgroup") != read_file("/proc/self/cgroup")
        except OSError:
            continue
    for line in read_file(f"/proc/{pid}/maps").splitlines() if mappings else ():
        fields = line.split(None, 5)
        if fields[1].endswith(b"s"):
            found.add(int(fields[4]))
    return True

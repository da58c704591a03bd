"""Tells whether a task used every file of a folder, in a few bytes for each folder."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pod_shim.protocol.frames import FileRow

_MOST_FOLDERS = 20_000
_ONE_FILE = 1 << 96  # So that the sums also count.


class Coverage:
    def __init__(self) -> None:
        self._sums: dict[tuple[str, str, bytes], int] = {}

    def add(self, row: FileRow, sign: int = 1) -> None:
        folder, _, name = row.path.rpartition(b"/")
        key = row.side, row.scope, folder
        if key in self._sums or len(self._sums) < _MOST_FOLDERS:
            self._sums[key] = self._sums.get(key, 0) + sign * (_ONE_FILE + hash(name))

    def is_whole(self, side: str, scope: str, folder: bytes) -> bool:
        """It reads the folder, so it is for a worker's thread."""
        used = self._sums.get((side, scope, folder))
        try:
            with os.scandir(folder) as entries:
                return used == sum(_ONE_FILE + hash(entry.name) for entry in entries if not entry.is_dir())
        except OSError:
            return False

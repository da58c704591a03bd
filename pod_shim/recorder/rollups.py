"""Sums up inputs by folder, once listing each would take more of the log than its budget."""

from __future__ import annotations

import os
import time
from hashlib import sha256
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pod_shim.records import Rollup

MAX_FOLDERS = 1024  # Further ones count towards a folder above them.
PACE = 60  # Seconds between reports, as the sums change all the time.


class Rollups:
    def __init__(self) -> None:
        self._sums: dict[tuple[str, bytes], tuple[int, int, int | None]] = {}
        self._changed: set[tuple[str, bytes]] = set()
        self._taken_at = 0.0

    def add(self, scope: str, path: bytes, size: int, result: bytes | str) -> None:
        """A folder's digest is the sum, modulo 2^256, of SHA-256(a file's digest + its path below the folder)."""
        folder, top_depth = os.path.dirname(path), 1 if path.startswith(b"/") else 2
        while (scope, folder) not in self._sums and len(self._sums) >= MAX_FOLDERS and folder.count(b"/") > top_depth:
            folder = os.path.dirname(folder)
        files, total_size, digest = self._sums.get((scope, folder), (0, 0, 0))
        if isinstance(result, bytes) and digest is not None:
            digest += int.from_bytes(sha256(result + path[len(folder) :].lstrip(b"/")).digest(), "big")
        else:
            digest = None
        self._sums[scope, folder] = files + 1, total_size + size, digest
        self._changed.add((scope, folder))

    def take_changed(self, at_once: bool) -> list[Rollup]:
        if not at_once and time.monotonic() - self._taken_at < PACE:
            return []
        changed, self._changed, self._taken_at = sorted(self._changed), set(), time.monotonic()
        return [self._record(*key) for key in changed]

    def _record(self, scope: str, folder: bytes) -> Rollup:
        files, size, total = self._sums[scope, folder]
        digest = None if total is None else f"{total % 2**256:064x}"
        path = folder.decode(errors="surrogateescape")
        return {"t": "rollup", "scope": scope, "path": path, "files": files, "size": size, "digest": digest}

"""Writes frames to a folder on a shared volume, as the same lines that the log would get."""

from __future__ import annotations

import os

from pod_shim.protocol.frames import Source, to_line

# A file is replaced whole each time it grows, so past this size the next one is begun.
MAX_FILE = 256 << 10


class BundleWriter:
    def __init__(self, folder: str, source: Source, pod_name: str) -> None:
        self._folder = folder
        self._stem = f"{pod_name or source.pod_uid}_{source.container}_{source.attempt}_{source.stream}"
        self._part = 0
        self._content = b""

    def deliver(self, frames: list[bytes]) -> None:
        content = self._content + b"".join(map(to_line, frames))
        name = f"{self._stem}_{self._part}.lineage"
        draft = os.path.join(self._folder, f".{name}.tmp")
        os.makedirs(self._folder, exist_ok=True)
        with open(draft, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, os.path.join(self._folder, name))
        self._content = content
        if len(content) >= MAX_FILE:
            self._part, self._content = self._part + 1, b""

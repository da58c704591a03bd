"""Writes sealed frames to the pod's log."""

from __future__ import annotations

import _thread
import os

from pod_shim.frames import to_line

MAX_KEPT = 6 << 20  # Bytes. More would push the start of a restatement out of the newest log file.


class LogSink:
    def __init__(self, fd: int = 1) -> None:
        self.written = 0
        self._fd = fd
        self._lock = _thread.allocate_lock()
        self._kept: list[bytes] = []

    def send(self, frames: list[bytes]) -> None:
        with self._lock:
            for frame in frames:
                self.written += self._write(frame)
                if self.written <= MAX_KEPT:
                    self._kept.append(frame)

    def restate(self) -> None:
        """The kubelet serves only the newest log file."""
        with self._lock:
            for frame in self._kept if self.written <= MAX_KEPT else ():
                self._write(frame)

    def close(self, seconds: float) -> None:
        """Nothing is buffered."""

    def _write(self, frame: bytes) -> int:
        line = rest = to_line(frame)
        while rest:
            try:
                rest = rest[os.write(self._fd, rest) :]
            except BlockingIOError:  # The workload shares this pipe, and has made it non-blocking.
                import select

                select.select([], [self._fd], [])
            except OSError:
                break
        return len(line)

"""Writes sealed frames to the pod's log."""

from __future__ import annotations

import _thread
import fcntl
import os
import time

from pod_shim.protocol.frames import to_line

MAX_KEPT = 6 << 20  # Bytes. More would push the start of a restatement out of the newest log file.
# CRI-O's conmon reads 8 KiB at a time, and logs the part of a line that it got. The other stream then lands within it.
_NEARLY_EMPTY, _DRAIN_PATIENCE = 2048, 0.05
_FIONREAD = 0x541B


class LogSink:
    def __init__(self, fd: int = 1, withholds: bool = False) -> None:
        """One that `withholds` writes nothing until `restate`."""
        self.written = 0
        self._fd, self._withholds = fd, withholds
        self._lock = _thread.allocate_lock()
        self._kept: list[bytes] = []

    def send(self, frames: list[bytes]) -> None:
        with self._lock:
            for line in map(to_line, frames):
                self.written += len(line)
                if self._keeps_all():
                    self._kept.append(line)
                if not self._withholds:
                    self._write(line)

    def restate(self) -> None:
        """The kubelet serves only the newest log file."""
        with self._lock:
            if self._keeps_all():
                for line in self._kept:
                    self._write(line)

    def close(self, seconds: float) -> None:
        """Nothing is buffered."""

    def _keeps_all(self) -> bool:
        return self._withholds or self.written <= MAX_KEPT

    def _write(self, line: bytes) -> None:
        patience = time.monotonic() + _DRAIN_PATIENCE
        while self._unread() > _NEARLY_EMPTY and time.monotonic() < patience:
            time.sleep(0.0002)
        while line:
            try:
                line = line[os.write(self._fd, line) :]
            except BlockingIOError:  # The workload shares this pipe, and has made it non-blocking.
                import select

                select.select([], [self._fd], [])
            except OSError:
                break

    def _unread(self) -> int:
        try:
            return int.from_bytes(fcntl.ioctl(self._fd, _FIONREAD, bytes(4)), "little", signed=True)
        except OSError:
            return 0

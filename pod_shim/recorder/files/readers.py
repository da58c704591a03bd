"""Notices inputs that are rewritten while the workload has them open or mapped.

The probe notices that at a close. But a mapping has no close, and a killed worker never gets to one.
"""

from __future__ import annotations

import os
import time
from functools import partial
from typing import TYPE_CHECKING, Dict, Tuple

from pod_shim.protocol import journal
from pod_shim.protocol.journal import DEVICE, INODE, Event, Stamp, has_same_content
from pod_shim.recorder.files.hashing import look_at
from pod_shim.recorder.recent import remember

if TYPE_CHECKING:
    from pod_shim.recorder.files.open_files import OpenFiles
    from pod_shim.recorder.files.steps import Files

Held = Dict[Tuple[str, bytes], Stamp]  # By process and path.

SHORTEST_PAUSE = 1.0
PAUSE_PER_SCAN = 1000  # Scanning takes at most a thousandth of the time.


class Readers:
    def __init__(self, open_files: OpenFiles, files: Files) -> None:
        self._open_files, self._files = open_files, files
        self._held: Held = {}
        self._mapped: dict[bytes, Event] = {}  # Nothing tells when a mapping ends, so each counts until the end.
        self._next_scan = time.monotonic() + SHORTEST_PAUSE / 2

    def note_mapping(self, event: Event) -> None:
        if self._files.inputs.recent(event.scope, event.name):
            remember(self._mapped, event.name, event)

    def tend(self) -> None:
        if time.monotonic() > self._next_scan:
            self._next_scan = float("inf")
            self._files.workers.quick((self._scan, (), self._scanned, None))

    def look_at_all(self) -> None:
        for (_, path), stamp in self._held.items():
            self._look("", path, stamp)
        for path, event in self._mapped.items():
            self._look(event.scope, path, event.stamp)

    def _scan(self) -> tuple[Held, float]:
        started = time.thread_time()
        return self._open_files.read(), time.thread_time() - started

    def _scanned(self, _: None, result: tuple[Held, float]) -> None:
        found, cost = result
        self._next_scan = time.monotonic() + max(PAUSE_PER_SCAN * cost, SHORTEST_PAUSE)
        self._files.workers.after_journal(partial(self._compare, found))

    def _compare(self, found: Held) -> None:
        before, files = self._held, self._files
        self._held = {key: stamp for key, stamp in found.items() if files.paths.is_lineage(key[1], stamp[DEVICE])}
        for (pid, path), stamp in self._held.items():
            known = files.inputs.recent("", path)
            if former := before.get((pid, path)) or (known and known.stamp):
                self._looked(("", path, former), stamp)
        for (pid, path), stamp in before.items():
            if (pid, path) not in found and not os.path.exists(f"/proc/{pid}"):
                self._look("", path, stamp)

    def _look(self, scope: str, path: bytes, stamp: Stamp) -> None:
        self._files.workers.quick((look_at, (path,), self._looked, (scope, path, stamp)))

    def _looked(self, subject: tuple[str, bytes, Stamp], stamp: Stamp | str) -> None:
        scope, path, former = subject
        if not isinstance(stamp, str) and stamp[INODE] == former[INODE] and not has_same_content(stamp, former):
            flags = journal.AT_CLOSE | journal.LINKED  # The second says that it tells nothing of a move.
            event = Event(journal.READ, flags, time.time_ns(), stamp, 0, scope, path, b"")
            self._files.workers.after_journal(partial(self._report, event))

    def _report(self, event: Event) -> None:
        """Unless the workload has meanwhile opened the new version itself, or wrote it."""
        known = self._files.inputs.recent(event.scope, event.name)
        is_news = not known or known.stamp[journal.CHANGED] < event.stamp[journal.CHANGED]
        if is_news and not self._files.outputs.get(event.name):
            self._files.read(event)

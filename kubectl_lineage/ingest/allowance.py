"""Keeps what a run adds to the store in proportion to what was received of it.

Forged frames can unpack to a thousand times their size, and a long mount is repeated in the name of each file.
"""

from __future__ import annotations

import json
import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

from kubectl_lineage.model import FileUse, Gap, Task
from kubectl_lineage.store.codec import plain

# Bytes in the store for each byte received. An ordinary file with no hash may take only four bytes of a frame.
_ORDINARY_RATE = 100
_BULK_RATE = 16  # For all that is longer than usual.
_ORDINARY_RESERVE = 8 << 20
_BULK_RESERVE = 24 << 20
_USUAL_NAME = 128
_USUAL_RECORD = 2000
_ROW = 150  # What the store takes for a file or a task, apart from its texts.
_NAMES_SHRINK = 2  # A rollup's are stored compressed.
_PAGE = 4096  # An index gives a longer name a page to itself.
_LONGEST_IN_INDEX = 1000


class Allowance:
    """What does not fit is left out, and `refused` counts it."""

    def __init__(self) -> None:
        self._ordinary: float = _ORDINARY_RESERVE
        self._bulk: float = _BULK_RESERVE
        self.refused = 0

    @classmethod
    def unlimited(cls) -> Allowance:
        """For frames that we made ourselves."""
        allowance = cls()
        allowance.grant(math.inf)
        return allowance

    def earn(self, received: int) -> None:
        self._ordinary += _ORDINARY_RATE * received
        self._bulk += _BULK_RATE * received

    def grant(self, size: float) -> None:
        self._ordinary += size
        self._bulk += size

    def grant_tasks(self, tasks: Iterable[Task]) -> None:
        """For what the cluster said, which came in no frame."""
        self.grant(sum(map(_task_size, tasks)))

    def grant_files(self, files: int, name_bytes: int) -> None:
        """For those that the store holds already."""
        self.grant(4 * _ROW * files + 12 * name_bytes)

    def tasks(self, tasks: Iterable[Task]) -> list[Task]:
        """A parent comes before its children. One that is too large is kept without what its frames said."""
        kept: dict[str, Task] = {}
        for task in tasks:
            if task.parent and task.parent not in kept:
                continue
            if self._take_record(_task_size(task)):
                kept[task.id] = task
                continue
            bare = replace(task, command=[], environment={}, working_directory=None, mounts=[], metrics={})
            bare = replace(bare, rollups=[], output_rollups=[], checkouts=[], helpers=[], programs=[])
            bare = replace(bare, connections=None, packages=None, hardware=None)
            if self._take_record(_task_size(bare)):
                kept[task.id] = bare
        return list(kept.values())

    def gaps(self, gaps: Iterable[Gap]) -> list[Gap]:
        return [gap for gap in gaps if self._take_record(len(json.dumps(gap, default=plain)))]

    def files(self, uses: Iterable[FileUse]) -> Iterator[FileUse]:
        endpoint = None
        for use in uses:
            copies = 2 if use.sha256 else 3  # The table and its indexes.
            name = _size(use.uri)
            if use.path and len(use.path) > name:
                name = _size(use.path)
            if not use.path or use.unhashed:
                name += _details_size(use) // copies
            ordinary = _ROW + copies * min(name, _USUAL_NAME)
            bulk = copies * max(name - _USUAL_NAME, 0)
            if name > _LONGEST_IN_INDEX:
                bulk += (copies - 1) * _PAGE
            if use.endpoint != endpoint:  # It starts a listing.
                endpoint = use.endpoint
                bulk += _ROW + _size(str(endpoint))
            if self._take(ordinary, bulk):
                yield use

    def _take_record(self, size: int) -> bool:
        return self._take(min(size, _USUAL_RECORD), max(size - _USUAL_RECORD, 0))

    def _take(self, ordinary: int, bulk: int) -> bool:
        if ordinary > self._ordinary or bulk > self._bulk:
            self.refused += 1
            return False
        self._ordinary -= ordinary
        self._bulk -= bulk
        return True


def _size(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode(errors="surrogateescape"))


def _details_size(use: FileUse) -> int:
    if use.path and use.unhashed and use.unhashed.isascii():
        return len(use.unhashed)
    return len(json.dumps([use.unhashed, use.etag, use.etag, use.version_id, use.checksums, use.byte_ranges]))


def _task_size(task: Task) -> int:
    """Its ID is also in an index and in the overview, as the names of its rollups are."""
    size = _ROW + 3 * len(task.id) + len(json.dumps(task, default=plain))
    for rollup in task.all_rollups:
        size += _ROW + 2 * _size(rollup.uri) + len(json.dumps(rollup.names)) // _NAMES_SHRINK
    return size

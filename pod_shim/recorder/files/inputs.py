"""Hashes inputs within the budget and sends them. The probe reports each only once, so little is kept here."""

from __future__ import annotations

import heapq
import time
from collections import deque
from functools import partial
from typing import TYPE_CHECKING, Callable, Iterator, Mapping

from pod_shim.protocol.frames import FileRow
from pod_shim.protocol.journal import CHANGED, DEVICE, INODE, MODIFIED, SIZE, Event, Stamp, changed_at, has_same_content
from pod_shim.protocol.known import LASTING, REUSED
from pod_shim.protocol.layout import RANK_VARIABLES, number_in
from pod_shim.recorder.files.hashing import (
    CHANGED_FIRST,
    LEFT_TO_RANKS,
    MAPPED,
    NOT_YET,
    OUT_OF_TIME,
    OVER_BUDGET,
    REWRITTEN,
    SMALL,
)
from pod_shim.recorder.files.known import was_quiet

if TYPE_CHECKING:
    from pod_shim.protocol.layout import RecorderConfig
    from pod_shim.recorder.files.hashing import Hasher
    from pod_shim.recorder.files.known import Known
    from pod_shim.recorder.files.shares import Shares
    from pod_shim.recorder.transport.sender import Sender
    from pod_shim.recorder.workers import Workers

REMEMBERED = 4096
# Smaller inputs have the first claim on the budget. A large one waits for a pause of so many seconds, but not for ever.
SETTLE, LONGEST_WAIT = 2.0, 30.0
# Hashed without waiting are a file of up to this part of the budget, and all files within its first eighth.
_TINY_SHARE, _FIRST_SHARE = 32_768, 8


class Input:
    __slots__ = (
        "at", "hashed_at", "identity", "is_withdrawn", "listed", "listed_as", "path", "result", "scope", "stamp",
        "tries", "version",
    )  # fmt: skip

    def __init__(self, version: int, scope: str, path: bytes, stamp: Stamp, at: int) -> None:
        self.version, self.scope, self.path, self.stamp, self.at = version, scope, path, stamp, at
        self.listed_as, self.identity = path, ""
        self.result: bytes | str = NOT_YET
        self.hashed_at = self.tries = 0
        self.listed = self.is_withdrawn = False


class Inputs:
    def __init__(self, config: RecorderConfig, hasher: Hasher, known: Known, workers: Workers, sender: Sender) -> None:
        self._hasher, self._known, self._workers, self._sender = hasher, known, workers, sender
        self._listing = sender.listing
        self._shares: Shares | None = None
        self._budget = config.hash_budget if config.hash == "auto" else 1 << 80
        self._spent = 0
        self.on_hashed: Callable[[Input, bytes], None] = lambda *_: None
        self.hurried = False  # There is no time or memory to hash new ones.
        self._pending: dict[int, Input] = {}
        self._deferred: list[tuple[int, int, Input]] = []  # A heap, largest first.
        self._deferred_bytes = 0
        self._release_at = self._release_by = 0.0
        self._recent: dict[tuple[str, bytes], Input] = {}
        self._older: dict[tuple[str, bytes], Input] = {}
        # What became of files and folders lately, to find those that moved before we got to them.
        self._moved_files: dict[tuple[int, int, int], tuple[bytes, Stamp]] = {}
        self._moved_folders: deque[tuple[int, bytes, bytes]] = deque(maxlen=256)

    def share_with_ranks(self, environment: Mapping[str, str], pods: int) -> None:
        rank = number_in(environment, *RANK_VARIABLES)
        ranks = pods or number_in(environment, "PET_NNODES", "WORLD_SIZE")
        if rank is not None and ranks and ranks > max(rank, 1):
            from pod_shim.recorder.files.shares import Shares

            self._shares = Shares(rank, ranks, self._budget)

    @property
    def busy(self) -> bool:
        return bool(self._pending)

    def busy_scopes(self) -> Iterator[str]:
        return (item.scope for item in self._pending.values())

    def recent(self, scope: str, path: bytes) -> Input | None:
        return self._recent.get((scope, path)) or self._older.get((scope, path))

    def add(self, scope: str, path: bytes, stamp: Stamp, at: int, listed_as: bytes = b"") -> None:
        known = self.recent(scope, path)
        if known and known.stamp == stamp:
            return
        if len(self._recent) >= REMEMBERED:
            self._older, self._recent = self._recent, {}
        item = self._recent[scope, path] = Input(self._sender.new_version(), scope, path, stamp, at)
        item.listed_as = listed_as or path
        self._pending[item.version] = item
        size, left = stamp[SIZE], self._budget - self._spent
        reason = self._hasher.refusal(path, stamp, is_output=False)
        is_tiny = size <= self._budget // _TINY_SHARE
        item.identity = "" if reason else self._known.identity(path, stamp, bool(self._shares) and not is_tiny)
        if digest := self._known.digest(item.identity):
            item.identity = REUSED
            self._finish(item, digest)
        elif reason:
            self._finish(item, reason)
        elif size > left:
            self._finish(item, OVER_BUDGET)
        elif self.hurried or size > self._hasher.largest_input:
            self._finish(item, OUT_OF_TIME)
        elif self._shares and item.identity and not is_tiny:
            self._release_later()
            self._shares.add(item)
        elif is_tiny or self._spent + size <= self._budget // _FIRST_SHARE:
            self._hash(item)
        else:
            self._release_later()
            heapq.heappush(self._deferred, (-size, item.version, item))
            self._deferred_bytes += size
        if self._deferred:
            self._trim_deferred()

    def withdraw(self, scope: str, path: bytes, since: int) -> None:
        """It was opened, at `since`, but not read."""
        item = self.recent(scope, path)
        if item and item.at == since and not item.is_withdrawn:
            item.is_withdrawn = True
            self._pending.pop(item.version, None)
            if item.hashed_at:
                self._listing.correct_input(_row(item, "withdrawn"), item.result, item.listed)
            elif item.listed:
                self._sender.file(_row(item, "withdrawn"))

    def distrust(self, event: Event) -> None:
        """From this moment its content may change while its stamp does not."""
        item = self.recent(event.scope, event.name)
        if item and (item.version in self._pending or item.hashed_at >= event.at):
            self._pending[item.version] = item
            self._finish(item, MAPPED)

    def distrust_if_rewritten(self, event: Event) -> bool:
        """The file was open all along and now has this stamp, so any mixture of two versions may have been read."""
        item = self.recent(event.scope, event.name)
        if not item or item.stamp[INODE] != event.stamp[INODE] or has_same_content(item.stamp, event.stamp):
            return False
        self._pending[item.version] = item
        self._finish(item, REWRITTEN)
        return True

    def file_moved(self, event: Event, path: bytes) -> None:
        """Its name or change time is new, and its content is not."""
        if len(self._moved_files) >= 4 * REMEMBERED:
            self._moved_files = dict(list(self._moved_files.items())[-REMEMBERED:])
        self._moved_files[event.stamp[DEVICE], event.stamp[INODE], event.changed_before] = path, event.stamp
        known = self.recent(event.scope, path)
        if (
            known
            and known.version not in self._pending
            and known.stamp == changed_at(event.stamp, event.changed_before)
        ):
            known.stamp = event.stamp

    def folder_moved(self, at: int, old: bytes, new: bytes) -> None:
        self._moved_folders.append((at, old + b"/", new + b"/"))

    def tend(self, urgent: bool, is_end: bool) -> None:
        """At the end, all that the workload read has been added."""
        is_due = time.monotonic() > self._release_at
        if self._deferred and (urgent or is_due):
            for _, _, item in self._deferred:
                self._hash(item)
            self._deferred, self._deferred_bytes = [], 0
        if self._shares and (is_end or (is_due and self._shares.fresh)):
            chosen, left = self._shares.choose(self._budget - self._spent, is_end)
            for item in chosen:
                if item.result in (NOT_YET, LEFT_TO_RANKS) and not item.is_withdrawn:
                    self._pending[item.version] = item
                    self._hash(item)
            for item in left:
                self._finish(item, LEFT_TO_RANKS)

    def list_pending(self, small_too: bool) -> None:
        for item in self._pending.values():
            is_untold = not item.listed and not item.hashed_at
            if is_untold and (small_too or item.stamp[SIZE] > SMALL) and self._is_listed(item):
                item.listed = True
                self._sender.file(_row(item))

    def skip_large(self) -> None:
        """Hashing a small file takes little longer than listing it, and without its hash its folder has no digest."""
        self._hasher.largest_input = SMALL

    def give_up(self) -> None:
        self._hasher.largest_input = -1
        self._deferred, self._deferred_bytes = [], 0
        for item in list(self._pending.values()):
            self._finish(item, OUT_OF_TIME)

    def _release_later(self) -> None:
        if not self._deferred and not (self._shares and self._shares.fresh):
            self._release_by = time.monotonic() + LONGEST_WAIT
        self._release_at = min(time.monotonic() + SETTLE, self._release_by)

    def _trim_deferred(self) -> None:
        while self._deferred and self._spent + self._deferred_bytes > self._budget:
            largest = heapq.heappop(self._deferred)[2]
            self._deferred_bytes -= largest.stamp[SIZE]
            self._finish(largest, OVER_BUDGET)

    def _hash(self, item: Input) -> None:
        self._spent += item.stamp[SIZE]
        self._hasher.submit(item.path, item.stamp, self._hashed, (item, item.path, item.stamp), first=False)

    def _hashed(self, attempt: tuple[Input, bytes, Stamp], result: bytes | str) -> None:
        if result == CHANGED_FIRST:
            self._workers.after_journal(partial(self._follow, *attempt))
        else:
            self._finish(attempt[0], result)

    def _follow(self, item: Input, tried_path: bytes, tried_stamp: Stamp) -> None:
        path, stamp = tried_path, tried_stamp
        for _ in range(16):
            moved = self._moved_files.get((stamp[DEVICE], stamp[INODE], stamp[CHANGED]))
            if not moved or moved[1][SIZE] != stamp[SIZE] or moved == (path, stamp):
                break
            path, stamp = moved
        for at, old, new in self._moved_folders:
            if at >= item.at and path.startswith(old):
                path = new + path[len(old) :]
        item.tries += 1
        if (path, stamp) == (tried_path, tried_stamp) or item.tries > 4:
            self._spent -= item.stamp[SIZE]
            self._finish(item, CHANGED_FIRST)
        else:
            self._hasher.submit(path, stamp, self._hashed, (item, path, stamp), first=False)

    def _finish(self, item: Input, result: bytes | str) -> None:
        if self._pending.pop(item.version, None) and not item.is_withdrawn:
            is_first_result, told = not item.hashed_at, item.result
            item.result, item.hashed_at = result, time.time_ns()
            if is_first_result:
                item.listed = self._listing.input(_row(item), item.listed)
            else:
                self._listing.correct_input(_row(item), told, item.listed)
            if isinstance(result, bytes):
                self.on_hashed(item, result)

    def _is_listed(self, item: Input) -> bool:
        return self._listing.lists("in", item.listed_as, item.stamp[SIZE])


def _row(item: Input, state: str = "current") -> FileRow:
    identity, stamp = item.identity, item.stamp
    if identity == REUSED:
        identity = identity if isinstance(item.result, bytes) else ""
    elif identity and isinstance(item.result, bytes) and not item.tries and was_quiet(stamp, item.at):
        identity += LASTING
    elif item.result in (MAPPED, REWRITTEN, CHANGED_FIRST):  # Another rank's hash must not stand in for it.
        identity = ""
    path, size, modified = item.listed_as, stamp[SIZE], stamp[MODIFIED]
    return FileRow(item.scope, "in", item.version, path, size, modified, item.at, item.result, state, identity)

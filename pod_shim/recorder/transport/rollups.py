"""Sums up files by folder, once listing each would take more of the log than its budget."""

from __future__ import annotations

import json
import os
import time
import zlib
from collections import Counter
from typing import TYPE_CHECKING, Iterator, NamedTuple

from pod_shim.protocol.rollups import MODULUS, lifted, pack_names, term
from pod_shim.redaction import looks_like_credentials

if TYPE_CHECKING:
    from pod_shim.protocol.frames import FileRow
    from pod_shim.protocol.records import Names, PackedNames, Record, Rollup
    from pod_shim.recorder.transport.coverage import Coverage
    from pod_shim.recorder.workers import Workers
    from pod_shim.redaction import Secrets

_FOLDER_COST = 128  # Bytes of log, with its name.
_FIRST_PACE = 60  # Seconds until the sums are first reported. Then it doubles, as they change all the time.
_MOST_NAME_BYTES = 48 << 20
_SORTED_AT_ONCE, _PACKED_AT_ONCE = 1 << 21, 2000  # Bytes of names, and names.


class Key(NamedTuple):
    side: str
    scope: str
    folder: bytes


class _Sum:
    def __init__(self, key: Key, at: int) -> None:
        self.key = key
        self.files = self.size = self.unhashed = self.digest = 0
        self.edition = self.checked = 0  # Each change makes a new edition.
        self.told = 0, False  # The edition, and whether it was whole.
        self.first = self.last = at
        self.is_tree = self.is_whole = False
        self.names: bytearray | None = bytearray()  # Each ends in NUL. None once there is no memory for them.
        self.gone = bytearray()


class Rollups:
    def __init__(self, log_bytes: int) -> None:
        """The sums take about that much. Further folders count towards one above them."""
        self._most_folders = max(log_bytes // _FOLDER_COST, 1024)
        self._sums: dict[tuple[str, str, bytes], _Sum] = {}
        self._unnamed: set[Key] = set()
        self.checking = 0
        self._name_bytes = 0
        self._pace, self._taken_at = _FIRST_PACE, time.monotonic()

    def add(self, row: FileRow, sign: int = 1) -> None:
        """A sign of -1 takes it out again."""
        scope, side, _, path, size, _, at, result, _, _ = row
        own_folder, _, name = path.rpartition(b"/")
        total = self._sums.get((side, scope, own_folder)) or self._new_sum(Key(side, scope, own_folder), at)
        folder = total.key.folder
        if isinstance(result, bytes) and not looks_like_credentials(path):
            addend = term(result, name)
            total.digest += sign * (addend if folder == own_folder else lifted(addend, own_folder, folder))
        else:
            total.unhashed += sign
        total.files += sign
        total.size += sign * (size or 0)
        if at > total.last:
            total.last = at
        elif at < total.first:
            total.first = at
        total.edition += 1
        total.is_whole = False
        below = path[len(folder) + 1 :] + b"\0"
        self._name_bytes += len(below)
        if total.names is None or self._name_bytes > _MOST_NAME_BYTES:
            total.names = None
        elif sign > 0:
            total.names += below
        else:
            total.gone += below

    def check(self, coverage: Coverage, workers: Workers) -> None:
        """Looks which of the folders were used whole."""
        for total in self._sums.values():
            key = total.key
            if total.checked != total.edition and key.folder.startswith(b"/") and not total.is_tree:
                self.checking, total.checked = self.checking + 1, total.edition
                workers.quick((coverage.is_whole, key, self._checked, (key, total.edition)))

    def take_sums(self, at_once: bool) -> list[Record]:
        if not at_once:
            if time.monotonic() - self._taken_at < self._pace:
                return []
            self._pace *= 2
        changed = sorted(total.key for total in self._sums.values() if total.told != (total.edition, total.is_whole))
        self._taken_at = time.monotonic()
        self._unnamed.update(changed)
        return list(map(self._record, changed))

    def take_names(self, room: int, longest: int, seconds: float, secrets: Secrets) -> Iterator[Names]:
        """Of the folders whose names fit the room, which like `longest` is in packed bytes. Whole ones need none."""
        started = time.monotonic()
        for key in sorted(self._unnamed, key=lambda key: (self._sums[key].is_whole, self._sums[key].files, key)):
            total, parts, cost = self._sums[key], [], 0
            until = started + (seconds / 2 if total.is_whole else seconds)
            for names in _sorted_names(total):
                for packed, size in _packed(secrets.names(names), longest):
                    parts.append(packed)
                    cost += size
                if cost > room or time.monotonic() > until:
                    return
            room -= cost
            self._unnamed.remove(key)
            where = {"scope": key.scope, "side": key.side, "path": _text(key.folder), "edition": total.edition}
            yield from ({"t": "names", **where, "part": part, **it} for part, it in enumerate(parts))  # type: ignore[misc]

    def _new_sum(self, own: Key, at: int) -> _Sum:
        key, top_depth = own, 1 if own.folder.startswith(b"/") else 2
        while len(self._sums) >= self._most_folders and key not in self._sums and key.folder.count(b"/") > top_depth:
            key = key._replace(folder=os.path.dirname(key.folder))
        total = self._sums.get(key) or self._sums.setdefault(key, _Sum(key, at))
        total.is_tree |= key != own
        return total

    def _checked(self, asked: tuple[Key, int], is_whole: bool) -> None:
        key, edition = asked
        self.checking -= 1
        if is_whole and self._sums[key].edition == edition:
            self._sums[key].is_whole = True

    def _record(self, key: Key) -> Rollup:
        total = self._sums[key]
        total.told = total.edition, total.is_whole
        return {
            "t": "rollup" if key.side == "in" else "output_rollup",
            "scope": key.scope,
            "path": _text(key.folder),
            "files": total.files,
            "size": total.size,
            "digest": None if total.unhashed else f"{total.digest % MODULUS:064x}",
            "first": total.first // 10**6 * 10**6,
            "last": -(-total.last // 10**6) * 10**6,
            "is_tree": total.is_tree,
            "is_whole": total.is_whole,
            "edition": total.edition,
        }


def _text(folder: bytes) -> str:
    return folder.decode(errors="surrogateescape") or "/"


def _sorted_names(total: _Sum) -> Iterator[list[str]]:
    """In stretches, since a million strings at once would take a hundred megabytes."""
    gone = Counter(total.gone.decode(errors="surrogateescape").split("\0")[:-1])
    start = 0
    while total.names and start < len(total.names):
        end = total.names.find(0, min(start + _SORTED_AT_ONCE, len(total.names) - 1))
        names = sorted(total.names[start:end].decode(errors="surrogateescape").split("\0"))
        start = end + 1
        if gone:
            present = Counter(names)
            names, gone = list((present - gone).elements()), gone - present
        yield from (names[at : at + _PACKED_AT_ONCE] for at in range(0, len(names), _PACKED_AT_ONCE))


def _packed(names: list[str], longest: int) -> Iterator[tuple[PackedNames, int]]:
    packed = pack_names(sorted(names))
    size = len(zlib.compress(json.dumps(packed, separators=(",", ":")).encode()))
    if size <= longest or len(names) == 1:
        yield packed, size
    else:
        step = max(len(names) * longest // size * 9 // 10, 1)
        for start in range(0, len(names), step):
            yield from _packed(names[start : start + step], longest)

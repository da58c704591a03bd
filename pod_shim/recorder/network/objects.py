"""Merges the notes of S3 calls and HTTP requests into one record for each version of an object, in bounded memory."""

from __future__ import annotations

import binascii
import re
from email.utils import mktime_tz, parsedate_tz
from hashlib import blake2b
from typing import TYPE_CHECKING, Callable, List, Optional, Tuple

from pod_shim.protocol.frames import FileRow
from pod_shim.protocol.rollups import object_digest
from pod_shim.recorder.transport.listing import UNLISTED
from pod_shim.recorder.transport.sender import MOST_FOR_A_RECORD

if TYPE_CHECKING:
    from pod_shim.protocol.records import Object
    from pod_shim.protocol.s3_notes import Note
    from pod_shim.recorder.transport.sender import Sender

Ranges = List[Tuple[int, int]]
HashFile = Callable[[bytes, int, int, Callable[[Optional[str]], None]], None]

MAX_RANGES = 1000  # Of one object. Past that, the nearest are joined, and the record says so.
_RANGES_PER_RECORD = 100  # Fits a frame, beside the longest key.
_MAX_REMEMBERED = 20_000  # Versions and ranges. Forgetting a version only means that it may be sent again.


def merge_ranges(ranges: Ranges, limit: int) -> tuple[Ranges, bool]:
    """At most `limit` sorted pairs that cover these, and whether they cover more."""
    merged: Ranges = []
    for first, last in sorted(ranges):
        if merged and first <= merged[-1][1] + 1:
            merged[-1] = merged[-1][0], max(last, merged[-1][1])
        else:
            merged.append((first, last))
    if len(merged) <= limit:
        return merged, False
    widest = sorted(range(1, len(merged)), key=lambda index: merged[index - 1][1] - merged[index][0])[: limit - 1]
    starts = [0, *sorted(widest)]
    return [(merged[start][0], merged[end - 1][1]) for start, end in zip(starts, [*starts[1:], len(merged)])], True


class _Version:
    __slots__ = ("is_rolled_up", "record", "sent", "sent_ranges")

    def __init__(self, record: Object) -> None:
        self.record = record
        self.is_rolled_up = False
        self.sent: object = None
        self.sent_ranges: Ranges = []

    def merge(self) -> None:
        record = self.record
        if record["ranges"] is not None:
            record["ranges"], widened = merge_ranges(record["ranges"], MAX_RANGES)
            record["widened"] |= widened
            if record["ranges"] == [(0, (record["size"] or 0) - 1)] and not record["widened"]:
                record["ranges"] = None

    def news(self) -> list[Object]:
        """The records that tell what changed since the last time. Their ranges add up at the other end."""
        self.merge()
        record, ranges = self.record, self.record["ranges"]
        facts = (
            record["size"],
            record["sha256"],
            record["at"],
            len(record["checksums"]),
            record["widened"],
            not ranges,
        )
        changed, self.sent = facts != self.sent, facts
        if ranges is None:
            self.sent_ranges = []
            return [record.copy()] if changed else []
        fresh = sorted(set(ranges).difference(self.sent_ranges))
        if changed and not fresh:
            fresh = ranges[:1]  # A record with none would stand for the whole object.
        self.sent_ranges = ranges.copy()
        starts = range(0, len(fresh), _RANGES_PER_RECORD)
        return [{**record, "ranges": fresh[start : start + _RANGES_PER_RECORD]} for start in starts]


class Objects:
    def __init__(self, sender: Sender, hash_file: HashFile) -> None:
        self._sender, self._hash_file = sender, hash_file
        self._seen: dict[bytes, bytearray] = {}  # Digests, by their first two bytes.
        self._versions: dict[tuple[object, ...], _Version] = {}
        self._changed: dict[_Version, None] = {}
        self._remembered = 0

    def add_note(self, scope: str, at: int, note: Note) -> None:
        if "gap" in note:
            self._sender.gap("NativeS3Client", note["gap"])
            return
        if "copy_of" in note:
            source, note = self._complete_copy(scope, note["copy_of"], note)
            self.add_note(scope, at, source)
        version = self._versions.get(_key(scope, note)) or self._new_version(scope, at, note)
        if version.is_rolled_up:
            return
        self._changed[version] = None
        record = version.record
        if note["side"] == "out":
            record["at"] = at
        if note.get("size") is not None:
            record["size"] = note["size"]
        record["checksums"] = {**record["checksums"], **note.get("checksums", {})}
        record["sha256"] = record["sha256"] or note.get("sha256") or _checksum_as_hash(record["checksums"])
        self._add_range(version, note.get("range"))
        if "file" in note and not record["sha256"]:
            path, size, modified = note["file"]
            encoded = path.encode("utf-8", "surrogateescape")
            self._hash_file(encoded, size, modified, lambda sha256: self._set_hash(version, sha256))

    def is_repeat(self, scope: str, note: Note) -> bool:
        """Of an input that is known whole. A program that polls one is not busy."""
        version = self._versions.get(_key(scope, note)) if note.get("side") == "in" and "file" not in note else None
        return version is not None and version.record["ranges"] is None

    def flush(self) -> None:
        changed, self._changed = self._changed, {}
        for version in changed:
            self._remembered -= len(version.sent_ranges)
            for record in version.news():
                self._sender.record(record)
            self._remembered += len(version.sent_ranges)

    def _new_version(self, scope: str, at: int, note: Note) -> _Version:
        if self._remembered > _MAX_REMEMBERED:
            self._forget()
        elif self._sender.might_fill_log(len(self._changed) * MOST_FOR_A_RECORD):
            self.flush()
        key, listing = _key(scope, note), self._sender.listing
        version = self._versions[key] = _Version(_new_record(scope, at, note))
        self._remembered += 1
        uri, size = note["uri"].encode("utf-8", "surrogateescape"), note.get("size") or 0
        is_new = self._is_new(key)
        version.is_rolled_up = not listing.lists(note["side"], uri, size)
        if is_new and version.is_rolled_up:
            digest = object_digest(note["etag"]) if note["etag"] else ""
            listing.roll_up(FileRow(scope, note["side"], UNLISTED, uri, size, None, at, digest))
        return version

    def _complete_copy(self, scope: str, source: Note, copy: Note) -> tuple[Note, Note]:
        """S3 says little of a copy. But a version of its source with the copy's own ETag has the same bytes."""
        for side in ("in", "out"):
            known = self._versions.get(_key(scope, {**source, "side": side, "etag": copy["etag"]}))
            if known and copy["etag"]:
                facts = {"etag": copy["etag"], "size": known.record["size"], "sha256": known.record["sha256"]}
                return {**source, **facts}, {**copy, **facts}
        return source, copy

    def _is_new(self, key: tuple[object, ...]) -> bool:
        """So that a second epoch over millions of objects does not count them again."""
        digest = blake2b(ascii(key).encode(), digest_size=14).digest()
        seen = self._seen.setdefault(digest[:2], bytearray())
        if digest[2:] in seen:
            return False
        seen += digest[2:]
        return True

    def _add_range(self, version: _Version, span: list[int] | None) -> None:
        record = version.record
        if span is None or span[1] - span[0] + 1 == record["size"]:
            record["ranges"], record["widened"] = None, False
        elif record["ranges"] is not None:
            record["ranges"].append((span[0], span[1]))
            if len(record["ranges"]) > 2 * MAX_RANGES:
                version.merge()

    def _set_hash(self, version: _Version, sha256: str | None) -> None:
        if sha256:
            version.record["sha256"] = sha256
            self._changed[version] = None

    def _forget(self) -> None:
        self.flush()
        self._versions.clear()
        self._remembered = 0


def _key(scope: str, note: Note) -> tuple[object, ...]:
    """A plain web server may name no version, and then only the content tells two apart."""
    content = None if note["etag"] or note["version_id"] else (note.get("sha256"), note.get("modified"))
    return scope, note["side"], note["endpoint"], note["uri"], note["etag"], note["version_id"], content


def _new_record(scope: str, at: int, note: Note) -> Object:
    return {
        "t": "object",
        "scope": scope,
        "side": note["side"],
        "uri": note["uri"],
        "endpoint": note["endpoint"],
        "etag": note["etag"],
        "version_id": note["version_id"],
        "size": None,
        "modified": _moment(note.get("modified") or ""),
        "at": at,
        "checksums": {},
        "ranges": [],
        "widened": False,
        "sha256": None,
    }


def _moment(http_date: str) -> int | None:
    """A server may send anything, and the object is an input all the same."""
    try:
        parts = parsedate_tz(http_date)
        moment = mktime_tz(parts) * 10**9 if parts else -1
    except (ValueError, OverflowError, IndexError):
        return None
    return moment if 0 <= moment < 2**63 else None


def _checksum_as_hash(checksums: dict[str, str]) -> str | None:
    digest = checksums.get("sha256", "")
    return binascii.a2b_base64(digest).hex() if re.fullmatch("[A-Za-z0-9+/]{43}=", digest) else None

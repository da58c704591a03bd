"""File uses to rows and back. See schema.py for what a listing is."""

from __future__ import annotations

import json
import marshal
import sqlite3
import zlib
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from hashlib import sha256
from os.path import commonprefix
from typing import Any, NamedTuple

from kubectl_lineage.model import MAX_INTEGER, Endpoint, FileUse, Side
from kubectl_lineage.model.files import from_blob, to_blob
from kubectl_lineage.store.bulk import insert_columns
from kubectl_lineage.store.database import decoding

_USUAL_LISTING = 1024
_LONGEST_LISTING = 4096
_BULK, _TOO_MANY_TO_SORT = 50_000, 2_000_000  # Versions. See `adding_versions`.
NO_TIME = -(2**63)
VERSION = "v.uri, v.sha256, v.size, v.modified, v.etag, v.version_id, v.details"
IS_FETCHED = "json_extract(v.details, '$[5]')"
_COLUMNS = "uri, sha256, size, modified, etag, version_id, details"
_KEY_OF_LISTED = f"""SELECT key FROM versions INDEXED BY versions_by_uri
    WHERE ({_COLUMNS}) IS ({", ".join(f"listed.{name}" for name in _COLUMNS.split(", "))})"""
Version = tuple[Any, ...]  # The columns of VERSION. Not a named tuple, since a listing's digest is of plain ones.
_SIZE = 2  # Its place in a Version.


class ListingUse(NamedTuple):
    """A task's use of the files of one listing."""

    side: Side
    digest: bytes
    endpoint: str | None
    path_prefix: bytes | None
    uri_cut: int
    size: int
    times: Sequence[int]
    reused: int  # A bit for each file.


class Place(NamedTuple):
    """Where a task found the files of a listing. A path is the prefix, then the URI less its first bytes."""

    endpoint: Endpoint | None
    path_prefix: bytes | None  # None for objects.
    uri_cut: int


class _Prefixes(NamedTuple):
    """What the files of one use share. After these prefixes, a file's URI and its path are the same."""

    endpoint: Endpoint | None
    uri_prefix: str
    path_prefix: str | None


def file_use(version: Sequence[Any], place: Place, used: int | None) -> FileUse:
    """`version` has the columns of VERSION."""
    blob, digest, size, modified, etag, version_id, details = version
    endpoint, path_prefix, uri_cut = place
    path = None if path_prefix is None else from_blob(path_prefix + blob[uri_cut:])
    use = FileUse(
        from_blob(blob), path, digest and digest.hex(), size, modified, used, None, endpoint, etag, version_id
    )
    if details:
        use.unhashed, checksums, ranges, use.byte_ranges_widened, use.ambiguous_writer, use.fetched = _parsed(details)
        use.checksums, use.byte_ranges = checksums and dict(checksums), ranges and list(ranges)
    return use


@lru_cache(maxsize=256)  # Most are a reason for having no hash, of which there are few.
@decoding()
def _parsed(details: str) -> tuple[Any, ...]:
    unhashed, checksums, ranges, is_widened, is_ambiguous, *more = json.loads(details)
    is_fetched = any(more)  # It is written only if it is true, so that release 0.1.0's versions stay the same.
    ranges = ranges and [(first, last) for first, last in ranges]
    return unhashed, checksums, ranges, is_widened, is_ambiguous, is_fetched


@lru_cache(maxsize=256)
@decoding()
def unpack_times(times: bytes) -> Sequence[int]:
    return array("q", zlib.decompress(times))


@contextmanager
def adding_versions(db: sqlite3.Connection) -> Iterator[Callable[[], None]]:
    """Yields a function to call now and then, within a transaction.

    Hashes land all over their index, so once many have come it is quicker to drop the index and to build it anew.
    """
    known = _last_version(db)
    dropped: list[str] = []

    def check() -> None:
        if not dropped and _last_version(db) - known > max(_BULK, known // 8) and known < _TOO_MANY_TO_SORT:
            dropped.extend(db.execute("SELECT sql FROM sqlite_master WHERE name = 'versions_by_hash'").fetchone())
            db.execute("DROP INDEX versions_by_hash")

    yield check
    for statement in dropped:
        (cache,) = db.execute("PRAGMA cache_size").fetchone()
        db.execute("PRAGMA cache_size = -16384")  # Sorting takes as much memory again.
        db.execute(statement)
        db.execute(f"PRAGMA cache_size = {cache}")


def write_uses(
    db: sqlite3.Connection, task: int, side: Side, uses: Iterable[FileUse], on_listing: Callable[[], None]
) -> None:
    """A listing ends at names that their own checksum picks, so one new file changes one listing."""
    versions: list[Version] = []
    times: list[int] = []
    reused = 0
    endpoint, uri_prefix, path_prefix = place = _Prefixes(None, "", None)
    for use in uses:
        uri = use.uri.encode("utf-8", "surrogateescape")
        path = None if path_prefix is None else path_prefix + use.uri[len(uri_prefix) :]
        fits = use.path == path and use.endpoint == endpoint and use.uri.startswith(uri_prefix)
        if not fits or zlib.crc32(uri) % _USUAL_LISTING == 0 or len(versions) == _LONGEST_LISTING:
            _write_listing(db, task, side, place, versions, times, reused)
            on_listing()
            endpoint, uri_prefix, path_prefix = place = _prefixes(use)
            versions, times, reused = [], [], 0
        if use.reused:
            reused |= 1 << len(versions)
        digest = use.sha256 and bytes.fromhex(use.sha256)
        versions.append((uri, digest, use.size, use.modified, use.etag, use.version_id, _details(use)))
        times.append(NO_TIME if use.used is None else use.used)
    _write_listing(db, task, side, place, versions, times, reused)


def listings_of(db: sqlite3.Connection, run: int) -> set[int]:
    query = "SELECT listing FROM tasks JOIN uses ON task = tasks.key WHERE run = ?"
    return {key for (key,) in db.execute(query, [run])}


def drop_unused(db: sqlite3.Connection, listings: Iterable[int]) -> None:
    """Deletes those of the listings that no task uses, and the versions that only they held."""
    for listing in listings:
        if not db.execute("SELECT 1 FROM uses WHERE listing = ?", [listing]).fetchone():
            db.execute(
                """DELETE FROM versions WHERE key IN (SELECT version FROM entries WHERE listing = :listing)
                AND NOT EXISTS (SELECT 1 FROM entries WHERE version = versions.key AND listing != :listing)""",
                {"listing": listing},
            )
            db.execute("DELETE FROM entries WHERE listing = ?", [listing])
            db.execute("DELETE FROM listings WHERE key = ?", [listing])


def _details(use: FileUse) -> str | None:
    details = [use.unhashed, use.checksums, use.byte_ranges, use.byte_ranges_widened, use.ambiguous_writer]
    if use.fetched:
        return json.dumps([*details, True])
    return json.dumps(details) if any(details) else None


def _last_version(db: sqlite3.Connection) -> int:
    return db.execute("SELECT max(key) FROM versions").fetchone()[0] or 0


def _prefixes(use: FileUse) -> _Prefixes:
    if use.path is None:
        return _Prefixes(use.endpoint, "", None)
    shared = len(commonprefix([use.uri[::-1], use.path[::-1]]))  # noqa: RUF071 - their common ending, by letters
    return _Prefixes(use.endpoint, use.uri[: len(use.uri) - shared], use.path[: len(use.path) - shared])


def listing_digest(side: Side, versions: list[Version]) -> bytes:
    # Format 2 does not depend on object identity.
    return sha256(marshal.dumps((int(side != "inputs"), versions), 2)).digest()


def find_listing(db: sqlite3.Connection, digest: bytes) -> int | None:
    row = db.execute("SELECT key FROM listings WHERE digest = ?", [digest]).fetchone()
    return int(row[0]) if row else None


def add_listing(db: sqlite3.Connection, digest: bytes, side: Side, versions: list[Version]) -> int:
    listing = db.execute("INSERT INTO listings (digest) VALUES (?)", [digest]).lastrowid
    assert listing
    _write_entries(db, listing, int(side != "inputs"), versions)
    return listing


def total_size(versions: list[Version]) -> int:
    return min(sum(version[_SIZE] or 0 for version in versions), MAX_INTEGER)


def add_use(db: sqlite3.Connection, task: int, listing: int, use: ListingUse) -> None:
    packed = zlib.compress(array("q", use.times).tobytes(), 1)
    bits = use.reused.to_bytes(len(use.times) // 8 + 1, "little") if use.reused else None
    row = (task, use.side, listing, use.endpoint, use.path_prefix, use.uri_cut, len(use.times), use.size, packed, bits)
    db.execute("INSERT INTO uses VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", row)


def _write_listing(
    db: sqlite3.Connection,
    task: int,
    side: Side,
    place: _Prefixes,
    versions: list[Version],
    times: list[int],
    reused: int,
) -> None:
    if not versions:
        return
    digest = listing_digest(side, versions)
    listing = find_listing(db, digest) or add_listing(db, digest, side, versions)
    prefix = None if place.path_prefix is None else to_blob(place.path_prefix)
    endpoint = str(place.endpoint) if place.endpoint else None
    uri_cut = len(to_blob(place.uri_prefix))
    add_use(db, task, listing, ListingUse(side, digest, endpoint, prefix, uri_cut, total_size(versions), times, reused))


def _write_entries(db: sqlite3.Connection, listing: int, written: int, versions: list[Version]) -> None:
    """With OR FAIL, SQLite does not copy pages to be able to undo the one statement."""
    columns = list(zip(*versions, strict=True))
    uris = columns[0]
    may_be_known = db.execute("SELECT 1 FROM versions WHERE uri BETWEEN ? AND ?", (min(uris), max(uris))).fetchone()
    if may_be_known:
        db.execute(f"CREATE TEMP TABLE IF NOT EXISTS listed (position INTEGER PRIMARY KEY, key, {_COLUMNS})")
        db.execute("DELETE FROM listed")
        insert_columns(db, f"INSERT OR FAIL INTO listed ({_COLUMNS}) VALUES ({{}})", columns)
        find_keys = f"UPDATE OR FAIL listed SET key = ({_KEY_OF_LISTED}) WHERE key IS NULL"
        db.execute(find_keys)
        db.execute(
            f"INSERT OR FAIL INTO versions ({_COLUMNS}) SELECT DISTINCT {_COLUMNS} FROM listed WHERE key IS NULL"
        )
        db.execute(find_keys)
        db.execute("INSERT OR FAIL INTO entries SELECT ?, position - 1, key, ? FROM listed", (listing, written))
    else:
        first = _last_version(db) + 1
        insert_columns(db, f"INSERT OR FAIL INTO versions ({_COLUMNS}) VALUES ({{}})", columns)
        db.execute(
            "INSERT OR FAIL INTO entries "
            "SELECT :listing, key - :first, key, :written FROM versions WHERE key >= :first",
            {"listing": listing, "first": first, "written": written},
        )

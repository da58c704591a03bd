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
from itertools import chain, compress, islice, takewhile
from operator import eq
from typing import Any, NamedTuple

from kubectl_lineage.model import MAX_INTEGER, FileUse, Side

_USUAL_LISTING = 1024
_LONGEST_LISTING = 4096
_ROWS_AT_ONCE = 16  # A statement costs about as much as a row.
_BULK, _TOO_MANY_TO_SORT = 50_000, 2_000_000
_NO_TIME = -(2**63)
_FIND_VERSION = """
    SELECT key FROM versions INDEXED BY versions_by_uri
    WHERE uri = ? AND sha256 IS ? AND size IS ? AND modified IS ? AND etag IS ? AND version_id IS ? AND details IS ?
"""


class _Place(NamedTuple):
    """What the files of one use share. After these prefixes, a file's URI and its path are the same."""

    endpoint: str | None
    uri_prefix: str
    path_prefix: str | None


def insert_columns(db: sqlite3.Connection, statement: str, columns: Sequence[Sequence[Any]]) -> None:
    """`{}` in the statement stands for a row. Python binds None and bytes five times slower than other values."""
    is_bound = [column.count(None) < len(column) for column in columns]
    bound = [
        [value and bytearray(value) for value in column] if type(column[0]) is bytes else column
        for column in compress(columns, is_bound)
    ]
    row, rows = ", ".join("?" if each else "NULL" for each in is_bound), zip(*bound, strict=True)
    values = chain.from_iterable(islice(rows, len(bound[0]) // _ROWS_AT_ONCE * _ROWS_AT_ONCE))
    batches = zip(*[values] * (_ROWS_AT_ONCE * len(bound)), strict=True)
    db.executemany(statement.format("), (".join([row] * _ROWS_AT_ONCE)), batches)
    db.executemany(statement.format(row), rows)


def to_blob(name: str) -> bytes:
    return name.encode("utf-8", "surrogateescape")


def from_blob(blob: bytes) -> str:
    return blob.decode("utf-8", "surrogateescape")


def file_use(row: Sequence[Any]) -> FileUse:
    uri, path, digest, size, modified, used, endpoint, etag, version_id, details = row
    use = FileUse(
        from_blob(uri), path and from_blob(path), digest and digest.hex(), size, modified, used, None, endpoint, etag
    )
    use.version_id = version_id
    if details:
        use.unhashed, use.checksums, ranges, use.byte_ranges_widened, use.ambiguous_writer = json.loads(details)
        use.byte_ranges = ranges and [(first, last) for first, last in ranges]
    return use


def used_at(times: bytes, position: int) -> int | None:
    moment = _unpack_times(times)[position]
    return None if moment == _NO_TIME else moment


def read_uses(db: sqlite3.Connection, task: int, side: Side) -> Iterator[FileUse]:
    """In the order they were written."""
    uses = "SELECT listing, endpoint, path_prefix, uri_cut, times FROM uses WHERE task = ? AND side = ? ORDER BY key"
    versions = """
        SELECT uri, CAST(? || substr(uri, ? + 1) AS BLOB), sha256, size, modified, NULL, ?, etag, version_id, details
        FROM entries JOIN versions ON key = version WHERE listing = ? ORDER BY position
    """
    for listing, endpoint, prefix, cut, times in db.execute(uses, (task, side)):
        rows = db.execute(versions, (prefix, cut, endpoint, listing))
        for use, moment in zip(map(file_use, rows), _unpack_times(times), strict=True):
            use.used = None if moment == _NO_TIME else moment
            yield use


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
    versions: list[tuple[Any, ...]] = []
    times: list[int] = []
    endpoint, uri_prefix, path_prefix = place = _Place(None, "", None)
    for use in uses:
        uri = use.uri.encode("utf-8", "surrogateescape")
        path = None if path_prefix is None else path_prefix + use.uri[len(uri_prefix) :]
        fits = use.path == path and use.endpoint == endpoint and use.uri.startswith(uri_prefix)
        if not fits or zlib.crc32(uri) % _USUAL_LISTING == 0 or len(versions) == _LONGEST_LISTING:
            _write_listing(db, task, side, place, versions, times)
            on_listing()
            endpoint, uri_prefix, path_prefix = place = _place(use)
            versions, times = [], []
        digest = use.sha256 and bytes.fromhex(use.sha256)
        details = None
        if use.unhashed or use.checksums or use.byte_ranges or use.ambiguous_writer:
            details = json.dumps(
                [use.unhashed, use.checksums, use.byte_ranges, use.byte_ranges_widened, use.ambiguous_writer]
            )
        versions.append((uri, digest, use.size, use.modified, use.etag, use.version_id, details))
        times.append(_NO_TIME if use.used is None else use.used)
    _write_listing(db, task, side, place, versions, times)


def listings_of(db: sqlite3.Connection, run: int) -> set[int]:
    return {
        key for (key,) in db.execute("SELECT listing FROM tasks JOIN uses ON task = tasks.key WHERE run = ?", [run])
    }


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


@lru_cache(maxsize=64)
def _unpack_times(times: bytes) -> Sequence[int]:
    return array("q", zlib.decompress(times))


def _last_version(db: sqlite3.Connection) -> int:
    return db.execute("SELECT max(key) FROM versions").fetchone()[0] or 0


def _place(use: FileUse) -> _Place:
    if use.path is None:
        return _Place(use.endpoint, "", None)
    shared = sum(takewhile(bool, map(eq, reversed(use.uri), reversed(use.path))))
    return _Place(use.endpoint, use.uri[: len(use.uri) - shared], use.path[: len(use.path) - shared])


def _write_listing(
    db: sqlite3.Connection, task: int, side: Side, place: _Place, versions: list[tuple[Any, ...]], times: list[int]
) -> None:
    if not versions:
        return
    written = int(side != "inputs")
    digest = sha256(marshal.dumps((written, versions), 2)).digest()  # Format 2 does not depend on object identity.
    if known := db.execute("SELECT key FROM listings WHERE digest = ?", [digest]).fetchone():
        listing = known[0]
    else:
        listing = db.execute("INSERT INTO listings (digest) VALUES (?)", [digest]).lastrowid
        _write_entries(db, listing, written, versions)
    size = min(sum(version[2] or 0 for version in versions), MAX_INTEGER)
    packed = zlib.compress(array("q", times).tobytes(), 1)
    prefix = None if place.path_prefix is None else to_blob(place.path_prefix)
    row = (task, side, listing, place.endpoint, prefix, len(to_blob(place.uri_prefix)), len(versions), size, packed)
    db.execute("INSERT INTO uses VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)", row)


def _write_entries(db: sqlite3.Connection, listing: int | None, written: int, versions: list[tuple[Any, ...]]) -> None:
    columns = list(zip(*versions, strict=True))
    if db.execute("SELECT 1 FROM versions WHERE uri BETWEEN ? AND ?", (min(columns[0]), max(columns[0]))).fetchone():
        insert = "INSERT INTO versions VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)"
        keys = [
            known[0] if (known := db.execute(_FIND_VERSION, row).fetchone()) else db.execute(insert, row).lastrowid
            for row in versions
        ]
        entries = [(listing, position, key, written) for position, key in enumerate(keys)]
        db.executemany("INSERT INTO entries VALUES (?, ?, ?, ?)", entries)
    else:
        first = _last_version(db) + 1
        # With OR FAIL, SQLite does not copy pages to be able to undo the one statement.
        names = "uri, sha256, size, modified, etag, version_id, details"
        insert_columns(db, f"INSERT OR FAIL INTO versions ({names}) VALUES ({{}})", columns)
        db.execute(
            "INSERT OR FAIL INTO entries "
            "SELECT :listing, key - :first, key, :written FROM versions WHERE key >= :first",
            {"listing": listing, "first": first, "written": written},
        )

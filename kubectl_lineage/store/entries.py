"""Quick looks at versions and at the entries of listings, which leave out who used them and where."""

from __future__ import annotations

import json
from collections.abc import Callable, Collection, Container, Iterable, Iterator
from functools import cache, lru_cache
from typing import NamedTuple

from kubectl_lineage.model import FileUse
from kubectl_lineage.model.batches import Positions, shared_positions
from kubectl_lineage.model.files import from_blob, to_blob
from kubectl_lineage.store.batches import Row
from kubectl_lineage.store.catalog import names_starting
from kubectl_lineage.store.database import StoreFile
from kubectl_lineage.store.listings import IS_FETCHED, VERSION, Place, file_use

_MOST_LISTINGS = 500  # That are remembered.
IN_LISTING = "FROM entries CROSS JOIN versions v ON v.key = version WHERE listing = ?"
_WRITTEN = "SELECT 1 FROM versions twin CROSS JOIN entries other ON other.version = twin.key AND other.written = 1"
HAS_TWIN = "EXISTS (SELECT 1 FROM versions twin WHERE twin.sha256 = v.sha256 AND twin.key != v.key)"
HAS_NAMESAKE = "EXISTS (SELECT 1 FROM versions twin WHERE twin.uri = v.uri AND twin.key != v.key)"
_NAME_IS_WRITTEN = f"EXISTS ({_WRITTEN} WHERE twin.uri = v.uri)"
_CONTENT_IS_WRITTEN = f"EXISTS ({_WRITTEN} WHERE twin.sha256 = v.sha256)"
_AMONG = "position IN (SELECT value FROM json_each(?))"
_ENTRIES = f"SELECT position, uri, sha256, size, iif(sha256 IS NULL, {HAS_NAMESAKE}, 0) {IN_LISTING}"


class Entry(NamedTuple):
    """As much of a listed file as it takes to see whether it matters."""

    position: int
    uri: str
    sha256: str  # Empty if it has none.
    size: int | None
    has_namesake: bool  # Whether it has no hash, and another version has its URI.


class Related(NamedTuple):
    """A listed file that can be read as another version than its own."""

    position: int
    uri: str | None  # If another version has it too, or if the file was fetched.
    sha256: str | None  # If another version has it too.
    may_be_copy: bool


Search = Callable[[int, Container[int]], list[Entry]]  # Given a listing, and some positions in it.


class Entries:
    def __init__(self, db: StoreFile) -> None:
        self._db = db
        self._suspects = cache(self._find_suspects)
        self.related = lru_cache(_MOST_LISTINGS)(self._find_related)
        self.of = lru_cache(_MOST_LISTINGS)(self._read_entries)

    def perhaps_written(self, listing: int) -> Positions:
        """The positions whose name or content any task has written."""
        return self._suspects(listing)[0]

    def with_twins(self, listing: int) -> Positions:
        """The positions whose content another version has too."""
        suspects = [position for some in self._suspects(listing) for position in some]
        return self._positions(listing, f"{_AMONG} AND {HAS_TWIN}", json.dumps(suspects))

    def fetched(self, listing: int) -> Positions:
        return self._positions(listing, IS_FETCHED)

    def perhaps_orphaned(self, listing: int) -> Positions:
        """The positions whose content a deleted run may have made."""
        return self._positions(listing, "EXISTS (SELECT 1 FROM orphans WHERE content IN (+v.sha256, +v.etag))")

    def _find_suspects(self, listing: int) -> tuple[Positions, Positions]:
        """Those that were written, and others with a twin. Looking up hashes is most of a walk, so it is done once."""
        is_written = f"CASE WHEN {_NAME_IS_WRITTEN} THEN 1 WHEN {HAS_TWIN} THEN {_CONTENT_IS_WRITTEN} END"
        # The limit keeps SQLite from working it out twice.
        each = f"SELECT position, {is_written} AS is_written {IN_LISTING} AND v.size IS NOT 0 LIMIT -1"
        rows = self._db.execute(f"SELECT * FROM ({each}) WHERE is_written IS NOT NULL", [listing]).fetchall()
        written = shared_positions(position for position, was_written in rows if was_written)
        return written, shared_positions(position for position, was_written in rows if not was_written)

    def _find_related(self, listing: int) -> list[Related]:
        facts = f"position, uri, sha256, {HAS_NAMESAKE} AS namesake, {HAS_TWIN} AS twin, {IS_FETCHED} AS fetched"
        each = f"SELECT {facts} {IN_LISTING} AND v.size IS NOT 0 LIMIT -1"
        rows = self._db.execute(f"SELECT * FROM ({each}) WHERE namesake OR twin OR fetched", [listing])
        related = []
        for position, uri, digest, namesake, twin, fetched in rows:
            name = from_blob(uri) if namesake or fetched else None
            related.append(Related(position, name, digest.hex() if twin else None, may_be_copy=bool(twin or fetched)))
        return related

    def _read_entries(self, listing: int) -> list[Entry]:
        return list(map(_entry, self._db.execute(_ENTRIES, [listing])))

    def unhashed(self, listing: int) -> Positions:
        return self._positions(listing, "sha256 IS NULL")

    def ending_with(self, listing: int, suffix: str) -> Positions:
        return self._positions(listing, "substr(uri, ?) = ?", -len(to_blob(suffix)), to_blob(suffix))

    def search_for(self, hashes: Iterable[str], prefixes: Iterable[str]) -> Search:
        """Gives those of a listing that have one of these hashes, none at all, such a URI, or a given position."""
        digests, starts = {None, *map(bytes.fromhex, hashes)}, tuple(map(to_blob, prefixes))

        def search(listing: int, positions: Container[int]) -> list[Entry]:
            rows = self._db.execute(f"SELECT position, uri, sha256 {IN_LISTING}", [listing])
            found = [at for at, uri, digest in rows if digest in digests or uri.startswith(starts) or at in positions]
            return list(map(_entry, self._db.execute(f"{_ENTRIES} AND {_AMONG}", (listing, json.dumps(found)))))

        return search

    def _positions(self, listing: int, condition: str, *values: object) -> Positions:
        found = self._db.execute(f"SELECT position {IN_LISTING} AND {condition}", (listing, *values))
        return frozenset(position for (position,) in found)

    def names_of(self, sha256: str) -> list[tuple[str, int | None]]:
        """The URIs that some content has had, with its size."""
        found = self._db.execute("SELECT DISTINCT uri, size FROM versions WHERE sha256 = ?", [bytes.fromhex(sha256)])
        return [(from_blob(uri), size) for uri, size in found]

    def names_starting(self, prefix: str) -> Iterator[str]:
        """Of files, and then of rolled-up folders. They are read only as far as they are iterated."""
        for table in ("versions", "rollups"):
            found = self._db.execute(f"SELECT uri FROM {table} WHERE uri BETWEEN ? AND ?", names_starting(prefix))
            yield from (from_blob(uri) for (uri,) in found)

    def of_sizes(self, sizes: Collection[int]) -> Iterator[tuple[FileUse, bool]]:
        """Each without its path and endpoint, and with whether a run wrote it. Reads every version in the store."""
        is_written = "EXISTS (SELECT 1 FROM entries WHERE version = v.key AND written = 1)"
        query = f"SELECT {is_written}, {VERSION} FROM versions v WHERE size IN (SELECT value FROM json_each(?))"
        for row in self._db.execute(query, [json.dumps(list(sizes))]):
            yield file_use(row[1:], Place(None, None, 0), None), bool(row[0])


def _entry(row: Row) -> Entry:
    position, uri, digest, size, has_namesake = row
    return Entry(position, from_blob(uri), digest.hex() if digest else "", size, has_namesake)

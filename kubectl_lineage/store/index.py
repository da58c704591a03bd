"""Finds files, and who read or wrote them. Which of those uses are joined is decided in `answers`."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import cache, cached_property, lru_cache
from itertools import chain, islice
from typing import NamedTuple

from kubectl_lineage.model import FileUse
from kubectl_lineage.model.batches import Batch, Part, Positions, Use, shared_positions
from kubectl_lineage.model.files import from_blob, to_blob
from kubectl_lineage.redacting import REDACTION, redacted_file
from kubectl_lineage.store.batches import BATCHES, Row, StoredBatch, place_of
from kubectl_lineage.store.catalog import names_starting
from kubectl_lineage.store.database import StoreFile
from kubectl_lineage.store.entries import HAS_NAMESAKE, IN_LISTING, Entries
from kubectl_lineage.store.folders import FolderIndex
from kubectl_lineage.store.listings import IS_FETCHED, NO_TIME, VERSION, Place, file_use, unpack_times
from pod_shim.redaction import MASK, mask_name

_OF_RUN = "runs CROSS JOIN tasks ON tasks.run = runs.key CROSS JOIN uses ON uses.task = tasks.key"
_OF_USES = "uses CROSS JOIN tasks ON tasks.key = uses.task CROSS JOIN runs ON runs.key = tasks.run"
_LISTED = "FROM versions v CROSS JOIN entries ON version = v.key"
_VERSIONS = f"SELECT (SELECT group_concat(listing) FROM entries WHERE version = v.key), {VERSION} FROM versions v WHERE"
_ROWS_AT_ONCE = 20_000


class RolledUp(NamedTuple):
    """A folder whose files a run used, but did not list."""

    uri: str
    run: str
    finished: int | None

    def may_hold(self, uri: str) -> bool:
        """The file, or a part of the folder if that ends in a slash."""
        own = f"{self.uri.rstrip('/')}/"
        return uri.startswith(own) or (uri.endswith("/") and own.startswith(uri))


class Span(NamedTuple):
    first: bytes
    last: bytes
    is_hashed: bool


class _Seen:
    """One is made for each place, so that millions can be told apart by identity."""

    def __init__(self, place: Place, is_redacted: bool) -> None:
        self.place, self.is_redacted = place, is_redacted


class FileIndex:
    """For one answer: it remembers batches, so the store must not change meanwhile."""

    def __init__(self, db: StoreFile) -> None:
        self._db = db
        self.folders = FolderIndex(db)
        self.entries = Entries(db)
        self._inputs_by_task = cache(self._list_inputs)
        self._batches: dict[int, StoredBatch] = {}
        self._of_run: dict[str, list[Batch]] = {}
        self._of_listing: dict[int, list[StoredBatch]] = {}

    # The files of a run.

    def batches(self, run: str) -> list[Batch]:
        """In the order they were stored."""
        if run not in self._of_run:
            query = f"{BATCHES.format(_OF_RUN)} WHERE runs.id = ? ORDER BY uses.key"
            self._of_run[run] = list(map(self._batch, self._db.execute(query, [run])))
        return self._of_run[run]

    def batches_and_folders(self, run: str) -> list[Batch]:
        return [*self.batches(run), *self.folders.batches(run)]

    def fetched(self, batch: Batch) -> Part:
        return Part(batch, self.entries.fetched(batch.listing))

    def perhaps_copied(self, writes: Batch) -> frozenset[int]:
        """The positions whose content the same task may have read or fetched."""
        query = """
            SELECT own.position FROM entries own CROSS JOIN entries it ON it.version = own.version AND it.written = 0
            WHERE own.listing = ? AND +it.listing IN (SELECT value FROM json_each(?))
        """
        inputs = json.dumps(self._inputs_by_task(writes.actor.run).get(writes.actor.task, []))
        was_read = [position for (position,) in self._db.execute(query, (writes.listing, inputs))]
        return frozenset([*was_read, *(it.position for it in self.entries.related(writes.listing) if it.may_be_copy)])

    def _list_inputs(self, run: str) -> dict[str, list[int]]:
        listings = defaultdict(list)
        for batch in self.batches(run):
            if not batch.is_written:
                listings[batch.actor.task].append(batch.listing)
        return listings

    def span(self, listing: int) -> Span:
        query = f"SELECT min(uri), max(uri), count(sha256) = count(*) {IN_LISTING}"
        return Span(*self._db.execute(query, [listing]).fetchone())

    def has_written_etag(self, use: Use, etag: str) -> bool:
        """Whether the task of this use wrote an object with this ETag."""
        listings = self._db.execute(f"SELECT listing {_LISTED} AND written = 1 WHERE v.etag = ?", [etag])
        batches = self._batches_of({listing for (listing,) in listings})
        return any(batch.actor == use.actor for users in batches.values() for batch in users)

    # The uses of some files.

    def writes_with_hashes(self, hashes: Iterable[str]) -> list[Use]:
        """An older record may hold the hash of a file of credentials, which answers nothing."""
        return [write for write in self._writes("v.sha256", map(bytes.fromhex, hashes)) if write.file.sha256]

    def writes_at(self, uris: Iterable[str]) -> list[Use]:
        return self._writes("v.uri", map(to_blob, uris))

    def last_write_at(self, uri: str) -> Use | None:
        """Much quicker than loading them all. None also if their own times do not tell which it is."""
        query = f"SELECT listing, position, times {_LISTED} AND written = 1 CROSS JOIN uses USING (listing)"
        rows = self._db.execute(f"{query} WHERE uri = ?", [to_blob(uri)])
        writes = sorted((unpack_times(times)[position], listing, position) for listing, position, times in rows)
        times = [time for time, _, _ in writes]
        if not times or NO_TIME in times or times.count(times[-1]) > 1:
            return None
        at, listing, position = writes[-1]
        batch = next(batch for batch in self._batches_of([listing])[listing] if batch.time(position) == at)
        return batch.uses([position])[0]

    def written_once(self, reads: Part) -> Iterator[tuple[Batch, list[tuple[int, int, FileUse]]]]:
        """By their one writer, the hashed files whose names never had another version, and that have no details.

        Each is its position there, its position here, and the file with only its names.
        """
        reader = reads.batch
        if not (isinstance(reader, StoredBatch) and reader.is_redacted):
            return
        query = f"""
            SELECT min(it.listing), min(it.position), own.position, v.uri FROM entries own
            CROSS JOIN versions v ON v.key = own.version CROSS JOIN entries it ON it.version = v.key AND it.written = 1
            WHERE own.listing = ? AND own.position IN (SELECT value FROM json_each(?))
            AND v.sha256 IS NOT NULL AND v.size > 0 AND v.details IS NULL AND NOT {HAS_NAMESAKE}
            GROUP BY own.position HAVING count(*) = 1
        """
        files = defaultdict(list)
        for listing, write, read, uri in self._db.execute(query, (reader.listing, json.dumps(list(reads.positions)))):
            file = reader.named(uri)
            if MASK not in file.uri:  # An older record may have this name once it is masked.
                files[listing].append((write, read, file))
        for listing, writers in self._batches_of(files).items():
            if len(writers) == 1 and writers[0].is_redacted:
                yield writers[0], files[listing]

    def uses_below(self, prefix: str, written: bool) -> list[Part]:
        query = f"SELECT listing, group_concat(position) {_LISTED} AND written = ? WHERE v.uri BETWEEN ? AND ?"
        return self._parts(self._db.execute(f"{query} GROUP BY listing", (written, *names_starting(prefix))))

    def reads_like(self, hashes: Iterable[str], uris: Iterable[str], versions: Part | None = None) -> list[Part]:
        """Those with one of these hashes or names, or of these very versions. What a task fetched counts as read."""
        return self._parts(chain(self._reads_named(hashes, uris), self._reads_of(versions) if versions else ()))

    def _parts(self, rows: Iterable[Row]) -> list[Part]:
        """Each row is a listing, and some positions in it, with commas between."""
        packed = defaultdict(list)
        for listing, some in rows:
            packed[listing].append(some)
        positions = {listing: _unpacked(",".join(each)) for listing, each in packed.items()}
        batches = self._batches_of(positions)
        return [Part(batch, found) for listing, found in positions.items() for batch in batches[listing]]

    def _reads_named(self, hashes: Iterable[str], uris: Iterable[str]) -> Iterator[Row]:
        query = f"SELECT listing, group_concat(position) {_LISTED} WHERE (written = 0 OR {IS_FETCHED})"
        yield from self._db.where_in(f"{query} AND v.sha256", map(bytes.fromhex, hashes), "GROUP BY listing")
        yield from self._db.where_in(f"{query} AND v.uri", map(to_blob, uris), "GROUP BY listing")

    def _reads_of(self, versions: Part) -> Iterator[Row]:
        query = """
            SELECT it.listing, group_concat(it.position) FROM entries own
            CROSS JOIN versions v ON v.key = own.version CROSS JOIN entries it ON it.version = v.key AND it.written = 0
            WHERE own.listing = ? AND own.position IN (SELECT value FROM json_each(?)) AND v.size IS NOT 0
            GROUP BY it.listing
        """
        return self._db.execute(query, (versions.batch.listing, json.dumps(list(versions.positions))))

    def under_several_names(self, hashes: Iterable[str]) -> set[str]:
        query = "SELECT sha256 FROM versions WHERE sha256"
        found = self._db.where_in(query, map(bytes.fromhex, hashes), "GROUP BY sha256 HAVING count(*) > 1")
        return {digest.hex() for (digest,) in found}

    def inputs_with_hashes(self, hashes: Iterable[str]) -> Iterator[tuple[list[StoredBatch], dict[int, str]]]:
        """Batches of the same files, and the hash at each position that has one of these."""
        found: dict[int, dict[int, str]] = defaultdict(dict)
        query = f"SELECT listing, position, v.sha256 {_LISTED} AND written = 0 WHERE v.sha256"
        for listing, position, digest in self._db.where_in(query, map(bytes.fromhex, hashes)):
            found[listing][position] = digest.hex()
        return ((batches, found[listing]) for listing, batches in self._batches_of(found).items())

    # Versions, whoever used them.

    def with_hash(self, prefix: str) -> list[FileUse]:
        low, high = (bytes.fromhex(prefix.ljust(64, digit)) for digit in "0f")
        return [use for use in self._versions("v.sha256 BETWEEN ? AND ?", low, high) if use.sha256]

    def with_hashes(self, hashes: Iterable[str]) -> dict[str, list[FileUse]]:
        found = defaultdict(list)
        for use in self._files(self._db.where_in(f"{_VERSIONS} v.sha256", map(bytes.fromhex, hashes))):
            if use.sha256:
                found[use.sha256].append(use)
        return dict(found)

    def with_etag(self, etag: str) -> list[FileUse]:
        return [use for use in self._versions("v.etag = ?", etag) if use.etag]

    def at(self, uri: str) -> list[FileUse]:
        return self._versions("v.uri = ?", to_blob(uri))

    def below(self, prefix: str) -> list[FileUse]:
        return self._versions("v.uri BETWEEN ? AND ?", *names_starting(prefix))

    def ending_with(self, suffix: str) -> list[FileUse]:
        """Reads every name in the store."""
        matching = "SELECT key FROM versions INDEXED BY versions_by_uri WHERE substr(uri, ?) = ?"
        return self._versions(f"v.key IN ({matching})", -len(to_blob(suffix)), to_blob(suffix))

    def uris_of(self, path: str) -> set[str]:
        """What a path in a container may have been named."""
        query = """
            SELECT DISTINCT substr(uri, 1, uri_cut), path_prefix FROM uses CROSS JOIN entries
            ON entries.listing = uses.listing AND position = 0 CROSS JOIN versions ON versions.key = version
            WHERE path_prefix IS NOT NULL
        """
        mappings = ((from_blob(head or b""), from_blob(prefix)) for head, prefix in self._db.execute(query))
        return {head + path[len(prefix) :] for head, prefix in mappings if path.startswith(prefix)}

    @cached_property
    def unhashed_object_sizes(self) -> set[int]:
        query = "SELECT DISTINCT size FROM versions WHERE sha256 IS NULL AND etag IS NOT NULL"
        return {size for (size,) in self._db.execute(query)}

    @cached_property
    def rolled_up(self) -> list[RolledUp]:
        """All of inputs. Their files are not known by content."""
        return self._rolled_up("written = 0")

    @cached_property
    def vaguely_read(self) -> list[RolledUp]:
        """Those whose files are not even known by name."""
        return self._rolled_up("written = 0 AND rollups.position IS NULL")

    @cached_property
    def vaguely_written(self) -> list[RolledUp]:
        return self._rolled_up("written = 1 AND rollups.position IS NULL")

    def _rolled_up(self, condition: str) -> list[RolledUp]:
        query = f"""
            SELECT DISTINCT uri, runs.id, runs.finished FROM rollups CROSS JOIN tasks ON tasks.key = task
            CROSS JOIN runs ON runs.key = run WHERE {condition} ORDER BY moment DESC
        """
        return [RolledUp(mask_name(from_blob(uri)), run, finished) for uri, run, finished in self._db.execute(query)]

    def _writes(self, column: str, values: Iterable[bytes]) -> list[Use]:
        query = f"SELECT listing, position, {VERSION} {_LISTED} AND written = 1 WHERE {column}"
        entries = list(self._db.where_in(query, values))
        batches = self._batches_of({entry[0] for entry in entries})
        return [batch.use(entry[1:]) for entry in entries for batch in batches[entry[0]]]

    def _versions(self, where: str, *values: object) -> list[FileUse]:
        return list(self._files(self._db.execute(f"{_VERSIONS} {where}", values)))

    def _files(self, rows: Iterator[Row]) -> Iterator[FileUse]:
        """Each row of _VERSIONS, once for each place that it was seen in."""
        while some := list(islice(rows, _ROWS_AT_ONCE)):
            places = self._places(set(",".join(row[0] for row in some).split(",")))
            for listed_in, *version in some:
                for seen in dict.fromkeys(chain.from_iterable(map(places.__getitem__, listed_in.split(",")))):
                    file = file_use(version, seen.place, None)
                    yield file if seen.is_redacted else redacted_file(file)

    def _places(self, listings: Iterable[str]) -> dict[str, list[_Seen]]:
        """Of the pods that each had their own copy of a listing, one stands for all."""
        query = f"""
            SELECT listing, endpoint, path_prefix, uri_cut, cluster, cluster_id, min(redaction)
            FROM {_OF_USES} WHERE listing IN (SELECT value FROM json_each(?))
            GROUP BY listing, iif(endpoint LIKE 'pod/%', '', endpoint), path_prefix, uri_cut, cluster_id
        """
        places: dict[str, list[_Seen]] = defaultdict(list)
        seen = cache(_Seen)
        for listing, *place, redaction in self._db.execute(query, [f"[{','.join(listings)}]"]):
            places[str(listing)].append(seen(place_of(*place), redaction == REDACTION))
        return places

    def _batches_of(self, listings: Collection[int]) -> dict[int, list[StoredBatch]]:
        unknown: dict[int, list[StoredBatch]] = {listing: [] for listing in listings if listing not in self._of_listing}
        for batch in map(self._batch, self._db.where_in(f"{BATCHES.format(_OF_USES)} WHERE listing", unknown)):
            unknown[batch.listing].append(batch)
        self._of_listing |= unknown
        return {listing: self._of_listing[listing] for listing in listings}

    def _batch(self, row: Row) -> StoredBatch:
        key = row[0]
        if key not in self._batches:
            self._batches[key] = StoredBatch(self._db, row)
        return self._batches[key]


@lru_cache(maxsize=256)
def _unpacked(positions: str) -> Positions:
    return shared_positions(json.loads(f"[{positions}]"))

"""Holds the frames of one run while they arrive. Files go to a scratch database, so memory stays flat."""

from __future__ import annotations

import json
import sqlite3
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import count

from kubectl_lineage.ingest.checks import (
    Checked,
    Columns,
    checked_records,
    is_partly_unreadable,
    read_frame,
    records_of,
)
from kubectl_lineage.ingest.redaction import OPENING_KINDS, opening_redactor, redacted_columns, repacked
from kubectl_lineage.ingest.snapshots import SnapshotPieces
from kubectl_lineage.ingest.streams import Stream, link_replays, stream_name
from kubectl_lineage.model.files import from_blob, to_blob
from kubectl_lineage.model.runs import TaskKey
from kubectl_lineage.store.bulk import insert_columns
from kubectl_lineage.store.copies import SeenIn
from kubectl_lineage.store.known import KnownHash
from pod_shim.protocol.frames import MAX_UNPACKED, REPLAY, Frame, Source
from pod_shim.redaction import Secrets, SecretSources

# For all that is not files: streams, Ray tasks, gaps. Enough for about 100,000 Ray tasks.
MEMORY_BUDGET = 256 << 20
_STREAM_COST, _SCOPE_COST, _FRAME_COST = 3000, 1500, 100
# What is bulkier than real records counts many times over, since merging and saving it makes copies.
_COPIES = 8
_USUAL_INFLATION = 100  # More than a full frame can reach.
_USUAL_ENVIRONMENT = 2 << 20
_USUAL_LENGTHS = {"path": (512, 1), "uri": (1024, 1), "ranges": (2000, 25), "mounts": (100, 500)}  # And unit cost.
_MOST_REPLAYS = 1000  # Of one task. Each waits longer than the last, so this takes years.
_LONGEST_TEXT = 2000  # Of a Ray task's name or a gap's message.

_FILE_KEY = ("stream", "scope", "side", "version")
_FILE_COLUMNS = (*_FILE_KEY, "number", "path", "sha256", "size", "modified", "at", "unhashed", "state", "identity")
_SCHEMA = f"""
    PRAGMA journal_mode = OFF;
    PRAGMA cache_size = -16384;
    PRAGMA threads = 1;
    CREATE TABLE frames (stream, number, plain);
    CREATE TABLE files ({", ".join(_FILE_COLUMNS)}, PRIMARY KEY ({", ".join(_FILE_KEY)})) WITHOUT ROWID;
    CREATE TABLE objects (stream, scope, side, uri, identity, at, size, record);
    CREATE INDEX objects_by_stream ON objects (stream, scope, side);
    BEGIN;
"""
_ADD_FILE = """
    INSERT INTO files VALUES ({}) ON CONFLICT (stream, scope, side, version) DO UPDATE
    SET (number, path, sha256, size, modified, at, unhashed, state, identity) = (excluded.number, excluded.path,
        excluded.sha256, excluded.size, excluded.modified, excluded.at, excluded.unhashed, excluded.state,
        excluded.identity)
    WHERE excluded.number >= number
"""


class Staging:
    """Nothing may leave it before `redact_opening` has been called for its stream."""

    def __init__(self, known: Secrets) -> None:
        """Copies of the `known` secrets are masked."""
        self.known = known
        self._opening_frames: dict[int, list[int | None]] = defaultdict(list)  # By stream, rows of `frames`.
        self.received = 0
        self.snapshots = SnapshotPieces()
        self.db = sqlite3.connect("", isolation_level=None, check_same_thread=False)
        self.db.executescript(_SCHEMA)
        self.streams: dict[str, Stream] = {}
        self.by_task: dict[TaskKey, list[Stream]] = defaultdict(list)
        self.overflowed = False
        self._has_replays = False
        self._keys = count()
        self._memory = 0
        self._environments: Counter[int] = Counter()  # What each stream's variables have cost.

    def add(self, frame: Frame, plain: bytes, seen_in: SeenIn | None) -> None:
        name = stream_name(frame.source, seen_in)
        stream = self.streams.get(name)
        if stream and seen_in and not stream.seen_in:
            self.by_task[stream.task].remove(stream)
            stream.seen_in = seen_in
            self.by_task[stream.task].append(stream)
        if stream and frame.number in stream.numbers:
            return
        if self._memory > MEMORY_BUDGET:
            self.overflowed = True
            return
        stream = stream or self._new_stream(name, frame.source, seen_in)
        stream.numbers.add(frame.number)
        stream.last = max(stream.last, frame.number)
        unpacked = len(zlib.decompressobj().decompress(plain, MAX_UNPACKED))
        self._memory += _FRAME_COST + _COPIES * max(unpacked - _USUAL_INFLATION * len(plain), 0)
        self.received += len(plain)
        checked = checked_records(frame)
        for kind, columns in checked:
            if kind == "snapshot":
                self.snapshots.add(stream.key, records_of("snapshot", columns))
        # Snapshots are kept apart from frames, which leave the store with every archive.
        redacted = [(kind, redacted_columns(kind, it, self.known)) for kind, it in checked if kind != "snapshot"]
        if redacted != checked or is_partly_unreadable(checked):  # What cannot be read cannot be masked.
            plain = repacked(frame, _records(redacted))
        row = self.db.execute("INSERT INTO frames VALUES (?, ?, ?)", (stream.key, frame.number, plain)).lastrowid
        if any(kind in OPENING_KINDS for kind, _ in redacted):
            self._opening_frames[stream.key].append(row)
        for kind, columns in redacted:
            if new_scopes := set(columns.get("scope", ())) - stream.scopes:
                stream.scopes |= new_scopes
                self._memory += _SCOPE_COST * len(new_scopes)
            self._memory += _COPIES * _excess(columns)
            if kind == "file":
                self._add_files(stream, frame.number, columns)
            elif kind == "object":
                self._add_objects(stream, columns)
            else:
                self._add_notes(stream, frame.number, kind, columns)

    def redact_opening(self, stream: Stream, sources: SecretSources) -> None:
        """Masks the stream's command and variables, in its notes and in the frames that brought them."""
        redacted = opening_redactor(stream, sources, self.known)
        for kind in OPENING_KINDS:
            stream.rewrite(kind, redacted)
        for row in self._opening_frames[stream.key]:
            (plain,) = self.db.execute("SELECT plain FROM frames WHERE rowid = ?", [row]).fetchone()
            if frame := read_frame(plain):
                records = [redacted(it) if it["t"] in OPENING_KINDS else it for it in _records(checked_records(frame))]
                self.db.execute("UPDATE frames SET plain = ? WHERE rowid = ?", (repacked(frame, records), row))

    def retire_replayed_outputs(self) -> None:
        """An output that the replay does not have was overwritten or deleted while no recorder ran."""
        self.db.executemany(
            """UPDATE files SET state = iif(sha256 IS NULL, 'withdrawn', 'superseded')
            WHERE stream = ? AND side = 'out' AND state = 'current'
            AND path NOT IN (SELECT path FROM files WHERE stream = ? AND side = 'out' AND state = 'current')""",
            [(stream.key, stream.replayed_by.key) for stream in self.streams.values() if stream.replayed_by],
        )

    def share_hashes(self, streams: list[Stream]) -> None:
        """A hash that one task took serves all that read the same version."""
        inputs = f"stream IN ({keys_of(streams)}) AND side = 'in' AND state = 'current' AND length(identity) > 1"
        query = f"SELECT DISTINCT identity FROM files WHERE {inputs} AND sha256 IS NULL"
        if wanted := {identity for (identity,) in self.db.execute(query)}:
            hashed = self.db.execute(
                f"SELECT rtrim(identity, '+'), sha256 FROM files WHERE {inputs} AND sha256 NOTNULL"
            )
            self.db.create_function("shared", 1, {key: sha256 for key, sha256 in hashed if key in wanted}.get)
            self.db.execute(f"UPDATE files SET sha256 = shared(identity) WHERE {inputs} AND sha256 IS NULL")

    def reasons_for_no_hash(self) -> dict[int, set[str]]:
        """By stream."""
        reasons = defaultdict(set)
        query = "SELECT DISTINCT stream, unhashed FROM files WHERE sha256 IS NULL AND state != 'withdrawn'"
        for stream, reason in self.db.execute(query):
            reasons[stream].add(reason)
        return reasons

    def lasting_hashes(self, streams: list[Stream]) -> Iterator[KnownHash]:
        """Those that a later run may take, by their paths, the oldest first."""
        query = f"""SELECT path, identity, sha256, size FROM files WHERE stream IN ({keys_of(streams)})
            AND state = 'current' AND identity LIKE '%+' AND sha256 NOTNULL AND size NOTNULL ORDER BY at"""
        for path, identity, sha256, size in self.db.execute(query):
            yield KnownHash(from_blob(path), bytes.fromhex(identity[:-1]), bytes.fromhex(sha256), size)

    def input_paths(self) -> Iterator[str]:
        return (from_blob(path) for (path,) in self.db.execute("SELECT path FROM files WHERE side = 'in'"))

    def frames(self, streams: list[Stream]) -> Iterator[tuple[SeenIn | None, bytes]]:
        seen_in = {stream.key: stream.seen_in for stream in streams}
        for key, plain in self.db.execute("SELECT stream, plain FROM frames"):
            if key in seen_in and plain:  # Masks may have made it too large to pack.
                yield seen_in[key], plain

    def totals(self, streams: list[Stream]) -> tuple[int, int]:
        """Files and bytes so far."""
        files, size = self.db.execute(
            f"""SELECT count(*), total(size) FROM (
                SELECT size FROM files WHERE stream IN ({keys_of(streams)}) AND state = 'current' UNION ALL
                SELECT max(size) FROM objects WHERE stream IN ({keys_of(streams)}) GROUP BY side, uri, identity)"""
        ).fetchone()
        return files, int(size)

    def _new_stream(self, name: str, source: Source, seen_in: SeenIn | None) -> Stream:
        stream = self.streams[name] = Stream(next(self._keys), source, seen_in)
        self.by_task[stream.task].append(stream)
        self._memory += _STREAM_COST
        self._has_replays |= REPLAY in source.stream
        if self._has_replays:
            link_replays(self.by_task[stream.task][-_MOST_REPLAYS:])
        return stream

    def _add_files(self, stream: Stream, number: int, columns: Columns) -> None:
        rows = len(columns["path"])
        columns |= {"stream": [stream.key] * rows, "number": [number] * rows, "path": [*map(to_blob, columns["path"])]}
        insert_columns(self.db, _ADD_FILE, [columns[name] for name in _FILE_COLUMNS])

    def _add_notes(self, stream: Stream, number: int, kind: str, columns: Columns) -> None:
        cut = {name: [text[:_LONGEST_TEXT] for text in columns[name]] for name in columns.keys() & {"name", "message"}}
        cost = sum(stream.note(number, record) for record in records_of(kind, columns | cut))
        if kind == "environment":
            self._environments[stream.key] += cost
            if self._environments[stream.key] > _USUAL_ENVIRONMENT:
                cost *= _COPIES
        self._memory += cost

    def _add_objects(self, stream: Stream, columns: Columns) -> None:
        for record in records_of("object", columns):
            # A plain web server may name no version, and then only the content tells two apart.
            version = [record["etag"], record["version_id"]]
            identity = json.dumps(
                [record["endpoint"], version if any(version) else [record["sha256"], record["modified"]]]
            )
            row = (record["scope"], record["side"], to_blob(record["uri"]), identity, record["at"], record["size"])
            self.db.execute(
                "INSERT INTO objects VALUES (?, ?, ?, ?, ?, ?, ?, ?)", (stream.key, *row, json.dumps(record))
            )


def _records(stretches: list[tuple[str, Columns]]) -> list[Checked]:
    return [record for kind, columns in stretches for record in records_of(kind, columns)]


def _excess(columns: Columns) -> int:
    excess = 0
    for name, (usual, cost) in _USUAL_LENGTHS.items():
        lengths = [*map(len, filter(None, columns.get(name, ())))]
        if max(lengths, default=0) > usual:
            excess += cost * sum(max(length - usual, 0) for length in lengths)
    return excess


def keys_of(streams: list[Stream]) -> str:
    """For SQL's IN."""
    return ", ".join(str(stream.key) for stream in streams)

"""Rollups whose files are known exactly, as batches in which each folder is one file."""

from __future__ import annotations

import json
import sqlite3
import zlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property

from kubectl_lineage.model import FileUse, Rollup, Task
from kubectl_lineage.model.batches import Actor, Batch, Use
from kubectl_lineage.model.files import to_blob
from kubectl_lineage.store.batches import ACTOR, place_of
from kubectl_lineage.store.catalog import names_starting
from kubectl_lineage.store.codec import plain
from kubectl_lineage.store.database import StoreFile, decoding

ROLLED_UP = "it is part of a rollup"
_EXACT = "FROM rollups WHERE position IS NOT NULL"
_OF_TASKS = "FROM tasks CROSS JOIN runs ON runs.key = run"
_PLACES = f"SELECT task, written, position {_EXACT} AND written = {{:d}} AND uri"


def save_rollups(db: sqlite3.Connection, key: int, task: Task) -> None:
    for written, rollups in enumerate((task.rollups, task.output_rollups)):
        exact = [rollup for rollup in rollups if rollup.is_exact]
        vague = [(key, to_blob(rollup.uri), written) for rollup in rollups if not rollup.is_exact]
        db.executemany("INSERT INTO rollups (task, uri, written) VALUES (?, ?, ?)", vague)
        for position, rollup in enumerate(exact):
            names = zlib.compress(json.dumps(rollup.names).encode()) if rollup.is_named else None
            endpoint, record = rollup.endpoint and str(rollup.endpoint), json.dumps(rollup, default=plain)
            row = (key, to_blob(rollup.uri.rstrip("/")), written, position, endpoint, record, names)
            db.execute("INSERT INTO rollups VALUES (?, ?, ?, ?, ?, ?, ?)", row)


class Folder:
    def __init__(self, rollup: Rollup, file: FileUse, names: bytes | None) -> None:
        self.rollup, self.file, self._packed_names = rollup, file, names

    def holds(self, uri: str) -> bool:
        """Of a folder that was used whole and sent no names, any file that is directly in it."""
        name = uri[len(self.file.uri) :]
        if not name or not uri.startswith(self.file.uri):
            return False
        return name in self.names if self.rollup.is_named else "/" not in name

    def overlaps(self, other: Folder) -> bool:
        shared = self.shared_with(other)
        return self.file.uri == other.file.uri if shared is None else any(shared)

    def shared_with(self, other: Folder) -> Iterator[str] | None:
        """The URIs of the files that are in both. None if neither has names."""
        one, other = sorted((self, other), key=lambda folder: not folder.rollup.is_named)
        return filter(other.holds, (one.file.uri + name for name in one.names)) if one.rollup.is_named else None

    @cached_property
    @decoding()
    def names(self) -> frozenset[str]:
        from pod_shim.protocol.rollups import unpack_names

        parts = json.loads(zlib.decompress(self._packed_names)) if self._packed_names else ()
        return frozenset(name for part in parts for name in unpack_names(part))


class FolderBatch(Batch):
    is_of_folders = True

    def __init__(self, db: StoreFile, task: int, written: int) -> None:
        query = f"SELECT {ACTOR}, task_group, cluster, cluster_id {_OF_TASKS} WHERE tasks.key = ?"
        *actor, address, cluster_id = db.fetch(query, [task])[0]
        self.actor, self.side = Actor(*actor), "outputs" if written else "inputs"
        self.listing = -2 * task - written  # Its own, and no real listing's.
        self.endpoint = None
        self.folders: list[Folder] = []
        query = f"SELECT record, endpoint, names {_EXACT} AND task = ? AND +written = ? ORDER BY position"
        for record, endpoint, names in db.fetch(query, (task, written)):
            with decoding():
                rollup = Rollup(**json.loads(record))
            path = f"{rollup.path}/" if rollup.path.startswith("/") else None
            file = FileUse(rollup.folder, path, None, rollup.size, unhashed=ROLLED_UP)
            file.used = rollup.last if written else rollup.first
            file.endpoint = place_of(endpoint, None, 0, address, cluster_id).endpoint
            self.folders.append(Folder(rollup, file, names))
        self.files = len(self.folders)

    def times(self) -> Sequence[int]:
        return [folder.file.used or 0 for folder in self.folders]

    def time(self, position: int) -> int:
        return self.folders[position].file.used or 0

    def uses(self, positions: Collection[int]) -> list[Use]:
        return [Use(self, position, self.folders[position].file, self.time(position)) for position in sorted(positions)]


def folder_of(use: Use) -> Folder:
    assert isinstance(use.batch, FolderBatch)
    return use.batch.folders[use.position]


def folders_above(uri: str) -> Iterator[str]:
    """The nearest first, without their last slash."""
    while (uri := uri.rpartition("/")[0]).partition("://")[2]:
        yield uri


class FolderIndex:
    def __init__(self, db: StoreFile) -> None:
        self._db = db
        self._batches: dict[tuple[int, int], FolderBatch] = {}
        self._of_run: dict[str, list[Batch]] = {}

    @cached_property
    def is_empty(self) -> bool:
        return not self._db.execute(f"SELECT 1 {_EXACT} LIMIT 1").fetchone()

    def batches(self, run: str) -> list[Batch]:
        if self.is_empty:
            return []
        if run not in self._of_run:
            tasks = "SELECT tasks.key FROM runs CROSS JOIN tasks ON run = runs.key WHERE runs.id = ?"
            found = self._db.execute(f"SELECT DISTINCT task, written {_EXACT} AND task IN ({tasks})", [run]).fetchall()
            self._of_run[run] = [self._batch(*each) for each in found]
        return self._of_run[run]

    def around(self, uris: Iterable[str], written: bool) -> list[Use]:
        """The folders that these URIs are in, at any depth."""
        if self.is_empty:
            return []
        parents = {uri.rpartition("/")[0] for uri in uris}
        folders = {to_blob(folder) for parent in parents for folder in folders_above(f"{parent}/")}
        return self._uses(self._db.where_in(_PLACES.format(written), folders))

    def below(self, prefix: str, written: bool) -> list[Use]:
        if self.is_empty:
            return []
        return self._uses(self._db.execute(f"{_PLACES.format(written)} BETWEEN ? AND ?", names_starting(prefix)))

    def is_written_between(self, first: str, last: str) -> bool:
        """A folder's name, which lacks its last slash, may sort just before its first file."""
        bounds = to_blob(first.rpartition("/")[0]), to_blob(last)
        return bool(self._db.execute(f"SELECT 1 {_EXACT} AND written = 1 AND uri BETWEEN ? AND ?", bounds).fetchone())

    def _uses(self, places: Iterable[tuple[int, int, int]]) -> list[Use]:
        return [self._batch(task, written).uses([position])[0] for task, written, position in places]

    def _batch(self, task: int, written: int) -> FolderBatch:
        if (task, written) not in self._batches:
            self._batches[task, written] = FolderBatch(self._db, task, written)
        return self._batches[task, written]

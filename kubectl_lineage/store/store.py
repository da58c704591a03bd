"""Saves, loads and deletes runs."""

from __future__ import annotations

import json
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from typing import Any

from kubectl_lineage.errors import MALFORMED, LineageError
from kubectl_lineage.model import SIDES, FileUse, Gap, Run, Side, Task
from kubectl_lineage.model.batches import Batch
from kubectl_lineage.model.summaries import Overview
from kubectl_lineage.redacting import REDACTION, redacted_gaps, redacted_run
from kubectl_lineage.settings import store_directory
from kubectl_lineage.store import database, listings, saving
from kubectl_lineage.store.catalog import Catalog
from kubectl_lineage.store.codec import run_from, task_from
from kubectl_lineage.store.copies import Copies, ListingUse, RunCopy, SeenIn, Version
from kubectl_lineage.store.database import StoreFile, decoding
from kubectl_lineage.store.events import Events
from kubectl_lineage.store.exchanges import Exchanges
from kubectl_lineage.store.index import FileIndex
from kubectl_lineage.store.known import KnownHashes
from kubectl_lineage.store.orphans import Orphans
from kubectl_lineage.store.overview import overview_from
from kubectl_lineage.store.rivals import Rivals
from kubectl_lineage.store.snapshots import Snapshots
from kubectl_lineage.store.web_names import WebNames

Files = Callable[[Task, Side], Iterable[FileUse]]


class Store:
    def __init__(self, folder: Path, db: StoreFile, patience: float, is_temporary: bool = False) -> None:
        self.folder = folder
        self._db = db
        self.catalog = Catalog(db)
        self.snapshots = Snapshots(db)
        self.known = KnownHashes(db)
        self.events = Events(db)
        self.exchanges = Exchanges(db)
        self.copies = Copies(db)
        self.orphans = Orphans(db)
        self.web_names = WebNames(db)
        self.patience = patience  # Seconds to wait for another command's lock.
        self.is_temporary = is_temporary

    @classmethod
    def open(
        cls, folder: Path | None = None, *, create: bool = True, patience: float = database.LOCK_PATIENCE
    ) -> Store:
        """Commands that only read pass `create=False`, so that they leave nothing behind."""
        folder = folder or store_directory()
        try:
            return cls(folder, database.connect(folder, create, patience), patience)
        except sqlite3.Error as error:
            raise database.explain(error, folder) from None

    @classmethod
    def temporary(cls) -> Store:
        """An empty one that ends with the command."""
        return cls(Path(), database.connect_temporary(), 0, is_temporary=True)

    @property
    def identity(self) -> str:
        """Nobody can guess it."""
        return str(self._db.fetch("SELECT hex(id) FROM identity", ())[0][0])

    def check(self) -> None:
        """Raises if it is seen to be damaged."""
        with self.transaction(write=False):
            database.check(self._db)

    @contextmanager
    def transaction(self, write: bool = True) -> Iterator[None]:
        with self.faults_explained(), database.transaction(self._db, write, self.patience):
            yield

    @contextmanager
    def faults_explained(self) -> Iterator[None]:
        try:
            try:
                yield
            except MALFORMED:  # A damaged index breaks what any code relies on.
                database.check(self._db, with_indexes=True)
                raise
        except sqlite3.Error as error:
            raise database.explain(error, self.folder) from error

    @contextmanager
    def reading(self) -> Iterator[FileIndex]:
        """One unchanging view of the store."""
        with self.transaction(write=False):
            self._db.execute("PRAGMA cache_size = -8192")  # Reading a page again is cheaper than new memory for it.
            yield FileIndex(self._db)

    def close(self) -> None:
        self._db.close()

    def load_run(self, run_id: str, *, files: bool = True, children: Collection[str] | None = None) -> Run:
        """Of the Ray tasks, only the `children` with these IDs are loaded, if any are given."""
        with self.transaction(write=False):
            key = self._key(run_id)
            run = self._header(key)
            query = """SELECT record FROM tasks WHERE run = ?
                AND (parent IS NULL OR ? OR id IN (SELECT value FROM json_each(?))) ORDER BY position"""
            records = self._db.execute(query, (key, children is None, json.dumps(list(children or ()))))
            with decoding():
                run.tasks = [task_from(json.loads(record), run.cluster) for (record,) in records]
            if not self.is_redacted(run_id):
                run = redacted_run(run)
            if files:
                files_of = self.files(run_id)
                for task, side in product(run.tasks, SIDES):
                    task.files(side).extend(files_of(task, side))
        return run

    def gaps(self, run_id: str) -> list[Gap]:
        with self.transaction(write=False):
            gaps = self._header(self._key(run_id)).gaps
            return gaps if self.is_redacted(run_id) else redacted_gaps(gaps)

    def is_redacted(self, run_id: str) -> bool:
        """Whether the run was saved under today's rule on secrets. An older one passes through it as it is loaded."""
        query = "SELECT 1 FROM runs WHERE id = ? AND redaction = ?"
        return bool(self._db.execute(query, (run_id, REDACTION)).fetchone())

    def files(self, run_id: str) -> Files:
        """Reads the files of the run's tasks as they are asked for, in little memory."""
        index = FileIndex(self._db)
        rivals = Rivals(self._db, index, run_id)
        batches: dict[tuple[str, Side], list[Batch]] = defaultdict(list)
        for batch in index.batches(run_id):
            batches[batch.actor.task, batch.side].append(batch)

        def files_of(task: Task, side: Side) -> Iterator[FileUse]:
            for batch in batches[task.id, side]:
                with self.transaction(write=False):
                    files = [use.file for use in batch.whole().uses()]
                    for position in rivals.contested(batch):
                        files[position].ambiguous_writer = True
                yield from files

        return files_of

    @decoding()
    def overview(self, run_id: str) -> Overview:
        return overview_from(self._detail(self._key(run_id), "overview"))

    def save_run(self, run: Run, files: Files = Task.files) -> None:
        """Replaces the stored run, atomically. It must be redacted. `files` lets the tasks' files be streamed in."""

        def save_files(task: Task, task_key: int, on_listing: Callable[[], None]) -> None:
            for side in SIDES:
                listings.write_uses(self._db, task_key, side, files(task, side), on_listing)

        with self.transaction():
            saving.save_tasks(self._db, self.save_header(run), run, save_files, REDACTION)

    def save_header(self, run: Run) -> int:
        """All of the run but its tasks. Returns its key."""
        return saving.save_header(self._db, run, is_own=not self.exchanges.is_relaying)

    def load_copy(self, run_id: str, with_snapshots: bool) -> RunCopy:
        """Of a run that was saved under today's rule on secrets."""
        with self.transaction(write=False):
            run = self.load_run(run_id, files=False)
            self.copies.fill_rollups(run)
            snapshots = dict(self.snapshots.of_run(run_id)) if with_snapshots else {}
            frames = list(self.frames(run_id))
            return RunCopy(run, self.copies.uses(run_id), self.ledger(run_id), frames, snapshots, REDACTION)

    def save_copy(self, copy: RunCopy, versions_of: Callable[[ListingUse], list[Version]]) -> None:
        """Of a run that the store lacks. `versions_of` is asked only for the listings that it lacks too."""

        def save_files(task: Task, task_key: int, on_listing: Callable[[], None]) -> None:
            for use in copy.uses.get(task.id, ()):
                known = listings.find_listing(self._db, use.digest)
                listing = known or listings.add_listing(self._db, use.digest, use.side, versions_of(use))
                listings.add_use(self._db, task_key, listing, use)
                on_listing()

        with self.transaction():
            key = self.save_header(copy.run)
            saving.save_tasks(self._db, key, copy.run, save_files, min(copy.redaction, REDACTION))
            self.save_progress(copy.run.id, copy.ledger, copy.frames)
            self.snapshots.add(copy.run.id, copy.snapshots)

    def rename_run(self, run_id: str, new_id: str) -> None:
        key = self._key(run_id)
        record = self._detail(key, "record") | {"id": new_id}
        self._db.execute("UPDATE run_details SET record = ? WHERE run = ?", (json.dumps(record), key))
        self._db.execute("UPDATE runs SET id = ? WHERE key = ?", (new_id, key))

    def delete_runs(self, run_ids: Iterable[str]) -> None:
        run_ids = set(run_ids)
        with self.transaction():
            self._db.execute("PRAGMA secure_delete = ON")  # A run may be deleted for what it holds.
            former: set[int] = set()
            self.exchanges.note_deleted(run_ids)
            with self.orphans.noted(run_ids):
                for key in map(self._key, run_ids):
                    former |= listings.listings_of(self._db, key)
                    self._db.execute("DELETE FROM runs WHERE key = ?", [key])
                listings.drop_unused(self._db, sorted(former))
            self.snapshots.drop_unused()

    def release_space(self) -> None:
        """Shrinks the files now, rather than when the last command that uses them ends."""
        self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def ledger(self, run_id: str) -> dict[str, Any]:
        """What ingest noted about the run for the next time."""
        ledger: dict[str, Any] = self._detail(self._key(run_id), "ledger")
        return ledger

    def frames(self, run_id: str) -> Iterator[tuple[SeenIn | None, bytes]]:
        query = "SELECT seen_in, plain FROM frames WHERE run = ? ORDER BY rowid"
        for seen_in, frame in self._db.execute(query, [self._key(run_id)]):
            yield seen_in and tuple(json.loads(seen_in)), frame

    def save_progress(self, run_id: str, ledger: dict[str, Any], frames: Iterable[tuple[SeenIn | None, bytes]]) -> None:
        key = self._key(run_id)
        self._db.execute("UPDATE run_details SET ledger = ? WHERE run = ?", (json.dumps(ledger), key))
        self._db.execute("DELETE FROM frames WHERE run = ?", [key])
        rows = ((key, seen_in and json.dumps(seen_in), frame) for seen_in, frame in frames)
        self._db.executemany("INSERT INTO frames VALUES (?, ?, ?)", rows)

    def name_totals(self, run_id: str) -> tuple[int, int]:
        """How many uses of files the run has, and the bytes of their URIs."""
        query = """
            SELECT count(*), total(length(uri)) FROM tasks JOIN uses ON task = tasks.key JOIN entries USING (listing)
            JOIN versions ON versions.key = version WHERE run = ?
        """
        files, size = self._db.execute(query, [self._key(run_id)]).fetchone()
        return files, int(size)

    def _key(self, run_id: str) -> int:
        if row := self._db.execute("SELECT key FROM runs WHERE id = ?", [run_id]).fetchone():
            return int(row[0])
        raise LineageError(f'run "{run_id}" not found', 'List the runs with "kubectl lineage runs".')

    @decoding()
    def _header(self, key: int) -> Run:
        return run_from(self._detail(key, "record"))

    @decoding()
    def _detail(self, key: int, column: str) -> Any:
        return json.loads(self._db.execute(f"SELECT {column} FROM run_details WHERE run = ?", [key]).fetchone()[0])

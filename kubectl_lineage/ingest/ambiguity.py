"""Finds the outputs that several tasks wrote at the same time. None of them can vouch for the bytes it hashed."""

from __future__ import annotations

import sqlite3
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

from kubectl_lineage.ingest.naming import Namer
from kubectl_lineage.ingest.staging import keys_of
from kubectl_lineage.ingest.streams import Stream
from kubectl_lineage.model import Task
from kubectl_lineage.model.files import from_blob

_NEIGHBOURS = 32  # Earlier writes that each one is compared with. Enough to mark all of a crowd, in linear time.


class Writer(NamedTuple):
    task: Task
    worker: str  # One recorder sees the order of writes by a worker and its own Ray tasks, so they are no rivals.
    scope: str
    namer: Namer
    streams: list[Stream]


class _Write(NamedTuple):
    place: str
    at: int
    task: str
    worker: str
    path: bytes
    task_started: int
    task_finished: int


def find_ambiguous(db: sqlite3.Connection, writers: list[Writer]) -> Callable[[str, bytes], bool] | None:
    """A test of a task's ID and a path, or None if no output is ambiguous."""
    if len({writer.worker for writer in writers}) < 2:
        return None
    for table in ("writes", "ambiguous"):  # Saving may be tried again, in another store.
        db.execute(f"DROP TABLE IF EXISTS {table}")
    db.execute(f"CREATE TABLE writes ({', '.join(_Write._fields)})")
    db.execute("CREATE TABLE ambiguous (task, path, PRIMARY KEY (task, path)) WITHOUT ROWID")
    for writer in writers:
        db.executemany("INSERT INTO writes VALUES (?, ?, ?, ?, ?, ?, ?)", _writes(db, writer))
    contested = db.execute("""
        SELECT * FROM writes WHERE place IN (SELECT place FROM writes GROUP BY place HAVING min(worker) != max(worker))
        ORDER BY place, at, task""")
    marked = (
        (write.task, write.path)
        for _, writes in groupby(map(_Write._make, contested), lambda write: write.place)
        for write in _overlapping(writes)
    )
    if not db.executemany("INSERT OR IGNORE INTO ambiguous VALUES (?, ?)", marked).rowcount:
        return None
    return lambda *key: bool(db.execute("SELECT 1 FROM ambiguous WHERE task = ? AND path = ?", key).fetchone())


def _writes(db: sqlite3.Connection, writer: Writer) -> Iterator[_Write]:
    task = writer.task
    query = f"""SELECT path, at FROM files
        WHERE stream IN ({keys_of(writer.streams)}) AND scope = ? AND side = 'out' AND state != 'withdrawn'"""
    for path, at in db.execute(query, [writer.scope]):
        place = ascii(writer.namer.name(from_blob(path)))
        yield _Write(place, at, task.id, writer.worker, path, task.started or at, task.finished or at)


def _overlapping(writes: Iterable[_Write]) -> Iterator[_Write]:
    """`writes` are of one file, in time order. Two overlap if either was made while the other's task ran."""
    earlier: deque[_Write] = deque(maxlen=_NEIGHBOURS)
    for write in writes:
        rivals = [
            other
            for other in earlier
            if other.worker != write.worker and (other.task_finished > write.at or other.at > write.task_started)
        ]
        if rivals:
            yield from (write, *rivals)
        earlier.append(write)

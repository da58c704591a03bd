"""Merges staged records into each task's inputs and outputs, in name order and in little memory."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, groupby, islice
from operator import itemgetter
from typing import Any

from kubectl_lineage.ingest.naming import MountMap, Namer
from kubectl_lineage.ingest.objects import merge_objects
from kubectl_lineage.ingest.staging import Staging, keys_of
from kubectl_lineage.ingest.streams import Stream
from kubectl_lineage.ingest.tasks import Attempt, add_children
from kubectl_lineage.model import MAX_INTEGER, FileUse, Run, Side, Task
from kubectl_lineage.store.listings import from_blob

Row = tuple[Any, ...]  # path, sha256, size, modified, at, unhashed, state.
_AT_ONCE = 50_000  # Versions of one name that are compared with each other.


class Merger:
    def __init__(self, staging: Staging, run: Run, attempts: list[Attempt], mount_map: MountMap) -> None:
        """Adds the attempts' Ray tasks to them."""
        self._db = staging.db
        self._present: dict[int, set[tuple[str, str, str]]] = defaultdict(set)
        self._owners: dict[str, tuple[Attempt, str, Namer]] = {}
        for stream in chain.from_iterable(attempt.streams for attempt in attempts):
            if first := stream.trusted_from():
                self._db.execute("DELETE FROM files WHERE stream = ? AND number < ?", (stream.key, first))
        for table, wanted in (("files", "state != 'withdrawn'"), ("objects", "1")):
            query = f"SELECT DISTINCT stream, scope, side FROM {table} WHERE {wanted}"
            for stream_key, scope, side in self._db.execute(query):
                self._present[stream_key].add((table, scope, side))
        for attempt in attempts:
            scopes = {scope for stream in attempt.streams for _, scope, _ in self._present[stream.key]}
            add_children(run, attempt, scopes, mount_map)
            namer = Namer(run, attempt.task, mount_map)
            for scope, task in {"": attempt.task, **attempt.children}.items():
                self._owners[task.id] = attempt, scope, namer
        self._ambiguous = False
        self._mark_ambiguous_writers([task for each in attempts for task in (each.task, *each.children.values())])

    def files(self, task: Task, side: Side) -> Iterable[FileUse]:
        attempt, scope, _ = self._owners[task.id]
        has_objects = attempt.proxies or self._telling(task, "objects", side)
        objects = merge_objects(self._db, attempt, scope, side) if has_objects else ()
        return chain(self._local_files(task, side) if self._telling(task, "files", side) else (), objects)

    def _telling(self, task: Task, table: str, side: Side) -> list[Stream]:
        """The streams that have such records of the task."""
        attempt, scope, _ = self._owners[task.id]
        wanted = table, scope, "in" if side == "inputs" else "out"
        return [stream for stream in attempt.streams if wanted in self._present[stream.key]]

    def _local_files(self, task: Task, side: Side) -> Iterator[FileUse]:
        namer = self._owners[task.id][2]
        is_marked = self._ambiguous and side != "inputs"
        for blob, digest, size, modified, at, unhashed, _ in self._rows(task, side):
            path = blob.decode("utf-8", "surrogateescape")
            uri, endpoint = namer.name(path)
            use = FileUse(uri, path, digest, size, modified, at, None if digest else unhashed, endpoint)
            if is_marked:
                query = "SELECT 1 FROM ambiguous WHERE task = ? AND path = ?"
                use.ambiguous_writer = bool(self._db.execute(query, (task.id, blob)).fetchone())
            yield use

    def _rows(self, task: Task, side: Side) -> Iterable[Row]:
        streams, writers = self._telling(task, "files", side), self._telling(task, "files", "outputs")
        wanted = "state = 'superseded'" if side == "superseded" else "state = 'current'"
        if side != "inputs" and len(streams) > 1:
            wanted = "state != 'withdrawn'"
        elif side == "inputs" and writers and len({*streams, *writers}) > 1:
            # What one process of the task wrote is no input when another reads it.
            self._db.execute("CREATE INDEX IF NOT EXISTS outputs_by_path ON files (path) WHERE side = 'out'")
            wanted += f""" AND NOT EXISTS (
                SELECT 1 FROM files AS made INDEXED BY outputs_by_path
                WHERE made.side = 'out' AND made.stream IN ({keys_of(writers)}) AND made.stream != files.stream
                AND made.at < files.at AND made.state != 'withdrawn' AND made.path = files.path
                AND made.scope = files.scope AND made.size IS files.size AND made.modified IS files.modified)"""
        query = f"""
            SELECT path, sha256, size, modified, at, unhashed, state FROM files
            WHERE stream IN ({keys_of(streams)}) AND scope = ? AND side = ? AND {wanted} ORDER BY 1, 5, 2, 3, 4, 7, 6
        """
        rows = self._db.execute(query, (self._owners[task.id][1], "in" if side == "inputs" else "out"))
        return _across_streams(rows, side) if len(streams) > 1 else rows

    def _mark_ambiguous_writers(self, tasks: list[Task]) -> None:
        """A task cannot vouch for a file that another wrote while it ran: it may have hashed the other's bytes."""
        writers = [task for task in tasks if self._telling(task, "files", "outputs")]
        if len({task.parent or task.id for task in writers}) < 2:
            return
        self._db.execute("CREATE TABLE writes (place, task, recorder, path, at, started, finished)")
        for task in writers:
            attempt, scope, namer = self._owners[task.id]
            query = f"""SELECT path, at FROM files WHERE stream IN ({keys_of(attempt.streams)})
                AND scope = ? AND side = 'out' AND state != 'withdrawn'"""
            # One recorder sees the order of writes by a worker and its own Ray tasks.
            recorder = attempt.task.id
            rows = (
                (ascii(namer.name(from_blob(path))), task.id, recorder, path, at, *_lifetime(task, at))
                for path, at in self._db.execute(query, [scope])
            )
            self._db.executemany("INSERT INTO writes VALUES (?, ?, ?, ?, ?, ?, ?)", rows)
        self._db.execute("CREATE TABLE ambiguous (task, path, PRIMARY KEY (task, path)) WITHOUT ROWID")
        contested = self._db.execute("""
            SELECT place, task, recorder, path, at, started, finished FROM writes
            WHERE place IN (SELECT place FROM writes GROUP BY place HAVING min(recorder) != max(recorder))
            ORDER BY place, at""")
        for _, group in groupby(contested, itemgetter(0)):
            while writes := list(islice(group, _AT_ONCE)):
                marked = set(_overlapping(writes))
                self._db.executemany("INSERT OR IGNORE INTO ambiguous VALUES (?, ?)", marked)
                self._ambiguous |= bool(marked)


def _lifetime(task: Task, at: int) -> tuple[int, int]:
    is_over = task.finished is not None or task.exit_code is not None
    return task.started or at, max(task.finished or at, at) if is_over else MAX_INTEGER


def _overlapping(writes: list[Row]) -> Iterator[tuple[str, bytes]]:
    """Task and path of each write, in time order, that was made while another writer of the file ran."""
    running: list[Row] = []
    for write in writes:
        _, task, recorder, path, at, started, _ = write
        # Of earlier writers, one whose write came before this task began, and who is gone by now, is no rival.
        rivals = [other for other in running if other[2] != recorder and (other[6] > at or other[4] > started)]
        if rivals:
            yield task, path
            yield from ((other[1], other[3]) for other in rivals)
        running = [*running[-31:], write]  # Each write meets its neighbours, so all of a crowd are marked.


def _across_streams(rows: Iterable[Row], side: Side) -> Iterator[Row]:
    """Several streams may tell of one version, and a later stream's output replaces an earlier one's."""
    for _, group in groupby(rows, itemgetter(0)):
        while told := list(islice(group, _AT_ONCE)):
            versions = _distinct(told, keep_first=side == "inputs")
            if side == "inputs":
                yield from versions
                continue
            current = max((row for row in versions if row[6] == "current"), key=itemgetter(4), default=None)
            if side == "superseded":
                yield from (row for row in versions if row is not current and (row[1] or row[6] == "superseded"))
            elif current:
                yield current


def _distinct(rows: list[Row], keep_first: bool) -> list[Row]:
    """Equal size and time mean one version, unless the hashes differ."""
    hashes = {row[2:4]: row[1] for row in rows if row[1]}
    versions: dict[Row, Row] = {}
    for row in rows:
        digest = row[1] or hashes.get(row[2:4])
        key = (digest, *row[2:4])
        if not keep_first or key not in versions:
            versions[key] = (row[0], digest, *row[2:])
    return list(versions.values())

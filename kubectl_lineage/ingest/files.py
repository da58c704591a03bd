"""Merges staged records into each task's inputs and outputs, in name order and in little memory."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, groupby, islice
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

from kubectl_lineage.ingest.ambiguity import Writer, find_ambiguous
from kubectl_lineage.ingest.naming import MountMap, Namer
from kubectl_lineage.ingest.objects import merge_objects
from kubectl_lineage.ingest.staging import Staging, keys_of
from kubectl_lineage.ingest.streams import Stream
from kubectl_lineage.ingest.tasks import TaskStreams, add_children
from kubectl_lineage.model import MAX_INTEGER, FileUse, Run, Side, Task
from pod_shim.protocol.known import REUSED

Row = tuple[Any, ...]  # The fields of a _Version. Most rows never need to become one.
_WRITTEN: tuple[Side, ...] = ("outputs", "superseded")
_AT_ONCE = 50_000  # Versions of one name that are compared with each other.


class _Version(NamedTuple):
    path: bytes
    sha256: str | None
    size: int | None
    modified: int | None
    at: int
    unhashed: str | None
    state: str
    is_reused: bool


class _Owner(NamedTuple):
    """Where a task's records are."""

    attempt: TaskStreams
    scope: str  # Empty but for a Ray task.
    namer: Namer


class Merger:
    def __init__(self, staging: Staging, run: Run, attempts: list[TaskStreams], mount_map: MountMap) -> None:
        """Adds the attempts' Ray tasks to them."""
        self._db = staging.db
        self._owners: dict[str, _Owner] = {}
        self._streams: dict[tuple[str, str, str, str], list[Stream]] = defaultdict(list)
        scopes: dict[str, set[str]] = defaultdict(set)
        by_key = {stream.key: (each.task.id, stream) for each in attempts for stream in each.streams}
        for table, wanted in (("files", "state != 'withdrawn'"), ("objects", "1")):
            query = f"SELECT DISTINCT stream, scope, side FROM {table} WHERE {wanted}"
            for key, scope, side in self._db.execute(query):
                if key in by_key:
                    worker, stream = by_key[key]
                    self._streams[worker, table, scope, side].append(stream)
                    scopes[worker].add(scope)
        writers = []
        for attempt in attempts:
            add_children(run, attempt, scopes[attempt.task.id], mount_map)
            namer = Namer(run, attempt.task, mount_map)
            for scope, task in {"": attempt.task, **attempt.children}.items():
                self._owners[task.id] = _Owner(attempt, scope, namer)
                if streams := self._telling(task, "files", "outputs"):
                    writers.append(Writer(task, attempt.task.id, scope, namer, streams))
        self._is_ambiguous = find_ambiguous(self._db, writers)

    def files(self, task: Task, side: Side) -> Iterable[FileUse]:
        attempt, scope, _ = self._owners[task.id]
        hooks = self._telling(task, "objects", "inputs") + self._telling(task, "objects", "outputs")
        objects = merge_objects(self._db, attempt, hooks, scope, side) if hooks or attempt.proxies else ()
        if attempt.is_credited:
            return chain(self._left_by(task) if side == "outputs" and task.exit_code == 0 else (), objects)
        return chain(self._local_files(task, side) if self._telling(task, "files", side) else (), objects)

    def _left_by(self, init: Task) -> Iterable[FileUse]:
        """What the pod's traced containers found in its emptyDirs, and did not put there. It came from outside."""
        attempts = [each for each, scope, _ in self._owners.values() if not scope and each.task.pod_uid == init.pod_uid]
        tasks = [task for each in attempts if not each.is_credited for task in (each.task, *each.children.values())]
        written = (use for task in tasks for side in _WRITTEN for use in self.files(task, side))
        made = {use.version for use in written if use.is_pod_local}
        rivals = [each.task for each in attempts if each.is_credited and each.task.container != init.container]
        left: dict[object, FileUse] = {}
        for use in (use for task in tasks for use in self.files(task, "inputs")):
            if use.version not in made and (path := _path_in_scratch(init, use)):
                is_shared = any(_path_in_scratch(rival, use) for rival in rivals)
                at = min(init.finished or MAX_INTEGER, use.used or MAX_INTEGER)
                left.setdefault(use.version, replace(use, path=path, used=at, fetched=True, ambiguous_writer=is_shared))
        return sorted(left.values(), key=attrgetter("uri"))

    def _telling(self, task: Task, table: str, side: Side) -> list[Stream]:
        """The streams that have such records of the task."""
        attempt, scope, _ = self._owners[task.id]
        return self._streams.get((attempt.task.id, table, scope, "in" if side == "inputs" else "out"), [])

    def _local_files(self, task: Task, side: Side) -> Iterator[FileUse]:
        attempt, _, namer = self._owners[task.id]
        downloads, is_ambiguous = set(), None
        if side != "inputs":
            downloads = {record["sha256"] for stream in attempt.streams for record in stream.records("download")}
            is_ambiguous = self._is_ambiguous
        for blob, digest, size, modified, at, unhashed, _, is_reused in self._rows(task, side):
            path = blob.decode("utf-8", "surrogateescape")
            uri, endpoint = namer.name_in(side, path)
            use = FileUse(uri, path, digest, size, modified, at, None if digest else unhashed, endpoint)
            if is_ambiguous:
                use.ambiguous_writer = is_ambiguous(task.id, blob)
            use.fetched, use.reused = digest in downloads, bool(is_reused)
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
            SELECT path, sha256, size, modified, at, unhashed, state, identity = '{REUSED}' FROM files
            WHERE stream IN ({keys_of(streams)}) AND scope = ? AND side = ? AND {wanted}
            ORDER BY path, at, sha256, size, modified, state, unhashed
        """
        rows = self._db.execute(query, (self._owners[task.id].scope, "in" if side == "inputs" else "out"))
        return _merged(rows, side) if side == "inputs" or len(streams) > 1 else rows


def _path_in_scratch(task: Task, use: FileUse) -> str | None:
    """Where the task would find a file, if that is on one of its emptyDirs."""
    for mount in task.mounts:
        if mount.uri.startswith("emptydir://") and f"{use.uri}/".startswith(f"{mount.uri}/"):
            return mount.path + use.uri[len(mount.uri) :]
    return None


def _merged(rows: Iterable[Row], side: Side) -> Iterator[Row]:
    """A version may be told of several times, and a later stream's output replaces an earlier one's."""
    for _, of_path in groupby(rows, itemgetter(0)):
        while told := list(islice(of_path, _AT_ONCE)):
            if side != "inputs":
                yield from _written(_distinct(told, keep_first=False), side)
            elif len(told) > 1:
                yield from _distinct(told, keep_first=True)
            else:
                yield from told


def _written(versions: list[_Version], side: Side) -> list[_Version]:
    current = max((it for it in versions if it.state == "current"), key=attrgetter("at"), default=None)
    if side == "superseded":
        return [it for it in versions if it is not current and (it.sha256 or it.state == "superseded")]
    return [current] if current else []


def _distinct(rows: list[Row], keep_first: bool) -> list[_Version]:
    """Equal size and time mean one version, unless the hashes differ."""
    told = list(map(_Version._make, rows))
    hashes = {(it.size, it.modified): it.sha256 for it in told if it.sha256}
    versions: dict[Row, _Version] = {}
    for version in told:
        sha256 = version.sha256 or hashes.get((version.size, version.modified))
        key = sha256, version.size, version.modified
        if not keep_first or key not in versions:
            versions[key] = version._replace(sha256=sha256)
    return list(versions.values())

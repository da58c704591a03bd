"""The rules that join a write to a later read."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile
from operator import attrgetter
from typing import Literal, NamedTuple

from kubectl_lineage.model import FileUse
from kubectl_lineage.store.links import Index, Use

Evidence = Literal["hash", "version", "etag", "uri-size-time", "uri-time"]

SECOND = 10**9
# Content this short, such as "done", is written by unrelated programs, so alone it proves little.
_TINY = 64
_MARKER = re.compile(r"(?i)[/._-](success|done|ready|ok|complete|completed|finished|marker|flag|lock|version)(\.txt)?$")
_BUCKETS = ("s3://", "gs://", "az://", "wasbs://", "abfss://")
# A bucket stamps an object by its own clock, and a mount may upload a file some time after it was closed.
_BUCKET_DELAY = 30 * SECOND
_WORST_CLOCK = 300 * SECOND
_AT = attrgetter("at")


class Link(NamedTuple):
    write: Use
    read: Use
    by: Evidence


def same_place(one: FileUse, other: FileUse) -> bool:
    """A file named through a mount may not know its endpoint. An object without one is on AWS."""
    return one.uri == other.uri and (
        one.endpoint == other.endpoint or any(use.path and not use.endpoint for use in (one, other))
    )


def evidence(written: FileUse, read: FileUse) -> Evidence | None:
    """What proves that these are the same version, if anything does."""
    if written.sha256 and read.sha256:
        return "hash" if written.sha256 == read.sha256 else None
    if not same_place(written, read):
        return None
    if written.version_id and read.version_id and "null" not in (written.version_id, read.version_id):
        return "version" if written.version_id == read.version_id else None
    return "etag" if written.etag and written.etag == read.etag else None


def is_marker(use: FileUse) -> bool:
    return (use.size or 0) <= _TINY and _MARKER.search(use.uri) is not None


class Linker:
    def __init__(self, index: Index) -> None:
        self.index = index
        self._by_hash: dict[str, dict[str, list[Use]]] = {}  # Then by URI.
        self._by_uri: dict[str, list[Use]] = {}
        self._makers: dict[str, list[Use]] = {}

    def links_to(self, reads: Sequence[Use]) -> list[Link]:
        """For each read, the write that it saw: one, or several that cannot be told apart."""
        reads = [read for read in reads if read.file.size != 0]
        self._load_hashes({read.file.sha256 for read in reads if read.file.sha256})
        links, unsettled = [], []
        for read in reads:
            in_place = self._by_hash.get(read.file.sha256 or "", {}).get(read.file.uri, [])
            # An object may have been written again since, by a run that knew only its ETag.
            if not read.file.etag and (writes := _latest(_earlier_in_place(in_place, read))):
                links += [Link(write, read, "hash") for write in writes]
            else:
                unsettled.append(read)
        self._load_uris({read.file.uri for read in unsettled})
        for read in unsettled:
            links += self._in_place(read) or self._from_elsewhere(read)
        return links

    def is_copy(self, write: Use) -> bool:
        """Whether the writer had read this very content."""
        return bool(write.file.size) and not is_marker(write.file) and self.index.has_read(write)

    def is_only_a_copy(self, write: Use) -> bool:
        """Whether the writer's other inputs had no part in it. A few bytes may equal an input by chance."""
        return (write.file.size or 0) > _TINY and self.is_copy(write)

    def _in_place(self, read: Use) -> list[Link]:
        seen, writes = read.file, self._by_uri[read.file.uri]
        if seen.sha256 or seen.etag or seen.version_id:
            proven = _latest(write for write in _earlier_in_place(writes, read) if evidence(write.file, seen))
            if proven:
                return [Link(write, read, by) for write in proven if (by := evidence(write.file, seen))]
        if not seen.endpoint and len({it.file.endpoint for it in _earlier_in_place(writes, read)} - {None}) > 1:
            return []  # A mount of one of several buckets with this name.
        last = _latest(_earlier_in_place(writes, read))
        return [Link(write, read, by) for write in last if (by := self._likeness(write, read))]

    def _likeness(self, write: Use, read: Use) -> Evidence | None:
        """How far the last write in a place fits a read, where nothing stronger disagrees."""
        written, seen = write.file, read.file
        if any(getattr(written, name) and getattr(seen, name) for name in ("sha256", "etag", "version_id")):
            return None
        if not written.uri.startswith(_BUCKETS):
            fits = written.size is not None and written.size == seen.size and seen.modified in (None, written.modified)
            return "uri-size-time" if fits else None
        if seen.modified and not write.task_started - _BUCKET_DELAY <= seen.modified <= write.at + _BUCKET_DELAY:
            return None
        if None not in (written.size, seen.size):
            return "uri-size-time" if written.size == seen.size else None
        # S3 tells nothing of a copy's source, but the copy of an object that was uploaded whole has the same ETag.
        if seen.size is None and written.etag and "-" not in written.etag:
            return "etag" if self.index.has_written(read, written.etag) else None
        return "uri-time"

    def _from_elsewhere(self, read: Use) -> list[Link]:
        """Content that was moved by unrecorded means came from its maker. Nothing says that it passed a copier."""
        sha256 = read.file.sha256
        if not sha256 or not self._by_hash[sha256]:
            return []
        if sha256 not in self._makers:
            writes = (write for writes in self._by_hash[sha256].values() for write in writes)
            self._makers[sha256] = _by_time(write for write in writes if not self.index.has_read(write))
        makers = self._makers[sha256]
        if is_marker(read.file) or ((read.file.size or 0) <= _TINY and _in_several_places(makers)):
            return []
        earlier = (write for write in reversed(makers) if write.at <= read.at and write.task_key != read.task_key)
        return [Link(write, read, "hash") for write in _latest(earlier)]

    def _load_hashes(self, hashes: set[str]) -> None:
        missing: dict[str, dict[str, list[Use]]] = {sha: defaultdict(list) for sha in hashes - self._by_hash.keys()}
        for write in _by_time(self.index.writes_with_hashes(missing)):
            missing[write.file.sha256 or ""][write.file.uri].append(write)
        self._by_hash |= missing

    def _load_uris(self, uris: set[str]) -> None:
        missing: dict[str, list[Use]] = {uri: [] for uri in uris - self._by_uri.keys()}
        for write in _by_time(self.index.writes_at(missing)):
            missing[write.file.uri].append(write)
        self._by_uri |= missing


def _by_time(writes: Iterable[Use]) -> list[Use]:
    return sorted(writes, key=_AT)


def _earlier_in_place(writes: Sequence[Use], read: Use) -> Iterator[Use]:
    """The newest first, from writes that are sorted by time."""
    for position in reversed(range(bisect_right(writes, read.at + _WORST_CLOCK, key=_AT))):
        write = writes[position]
        # Nodes' clocks differ, but a reader that saw the writer's modification time came after it.
        saw_it = write.file.modified is not None and write.file.modified == read.file.modified
        is_earlier = write.at <= read.at or (saw_it and write.task_started <= read.at)
        if is_earlier and write.task_key != read.task_key and same_place(write.file, read.file):
            yield write


def _latest(newest_first: Iterator[Use]) -> list[Use]:
    last = next(newest_first, None)
    if not last or not last.file.ambiguous_writer:
        return [last] if last else []
    meanwhile = takewhile(lambda write: write.at >= last.task_started, newest_first)
    return [last, *(write for write in meanwhile if write.file.ambiguous_writer)]


def _in_several_places(writes: Iterable[Use]) -> bool:
    writes = iter(writes)
    first = next(writes, None)
    return first is not None and any(w.run != first.run and not same_place(w.file, first.file) for w in writes)

"""The rules that join a read to the write that it saw. When in doubt, an edge stays."""

from __future__ import annotations

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import takewhile
from typing import Literal, NamedTuple

from kubectl_lineage.answers.graph.folders import FolderLinker, began
from kubectl_lineage.answers.graph.writes import AT, SECOND, WORST_CLOCK, Writes, hashes_of
from kubectl_lineage.model import FileUse
from kubectl_lineage.model.batches import Batch, Key, Part, Use, overlap
from kubectl_lineage.store.index import FileIndex

Evidence = Literal["hash", "version", "etag", "uri-size-time", "uri-time", "folder", "time"]
Joined = tuple[int, int, int]  # The position of a write, that of its read, and when it was written.

# Content this short, such as "done", is written by unrelated programs, so alone it proves little.
_TINY = 64
_MARKER = re.compile(r"(?i)[/._-](success|done|ready|ok|complete|completed|finished|marker|flag|lock|version)(\.txt)?$")
FILE_SYSTEMS = ("file:", "pvc:", "nfs:", "hostpath:", "emptydir:")  # Any other scheme is a store's.
# A bucket stamps an object by its own clock, and a mount may upload a file some time after it was closed.
_BUCKET_DELAY = 30 * SECOND
_YEAR_2000 = 946_684_800 * SECOND  # Archives and image builders stamp files with times long before it.


class Link(NamedTuple):
    write: Use  # By "time", its `at` is when the version that was read was written.
    read: Use
    by: Evidence
    is_ambiguous: bool = False  # Another task wrote the file at the same time.


def evidence(written: FileUse, read: FileUse) -> Evidence | None:
    """What proves that these are the same version, if anything does."""
    if written.sha256 and read.sha256:
        return "hash" if written.sha256 == read.sha256 else None
    if not written.is_in_place_of(read):
        return None
    if written.version_id and read.version_id and "null" not in (written.version_id, read.version_id):
        return "version" if written.version_id == read.version_id else None
    return "etag" if written.etag and written.etag == read.etag else None


def is_marker(use: FileUse) -> bool:
    return (use.size or 0) <= _TINY and _MARKER.search(use.uri) is not None


def was_there_before(found: FileUse, write: Use) -> bool:
    """Whether a file was in its place before the task that wrote the same bytes began."""
    if found.modified is None or found.modified < _YEAR_2000 or found.modified == write.file.modified:
        return False
    clocks = 0 if found.endpoint == write.file.endpoint else WORST_CLOCK
    rounding = 2 * SECOND if found.modified % SECOND == 0 else 0  # Some file systems and archives round times down.
    return found.modified + clocks + rounding < write.actor.started


class Linker:
    def __init__(self, index: FileIndex, carries_descent: Callable[[FileUse], bool]) -> None:
        self._index, self.carries_descent = index, carries_descent
        self.writes = Writes(index)
        self.folders = FolderLinker(index)

    def links_to(self, reads: Iterable[Use]) -> list[Link]:
        """The edges of the graph that end in these reads."""
        return self.writes_seen_by(read for read in reads if self.carries_descent(read.file))

    def plain_links(self, reads: Part) -> tuple[dict[Batch, list[Joined]], Part]:
        """A short cut to the commonest edge: a hashed file that was written just once, and read there afterwards.

        Returns what `links_to` would find for those, by the writing batch, and the reads that are left to it.
        """
        links: dict[Batch, list[Joined]] = defaultdict(list)
        reader, read_times = reads.batch, reads.batch.times()
        settled = set()
        for writer, files in self._index.written_once(reads):
            if writer.actor == reader.actor or writer.endpoint != reader.endpoint:
                continue
            write_times = writer.times()
            for write, read, file in files:
                if write_times[write] <= read_times[read] and self.carries_descent(file):
                    links[writer].append((write, read, write_times[write]))
                    settled.add(read)
        return links, Part(reader, reads.positions - settled)

    def writes_seen_by(self, reads: Iterable[Use]) -> list[Link]:
        """For each read, the write that it saw: one, or several that cannot be told apart."""
        reads = [read for read in reads if read.file.size != 0]
        if not reads:
            return []
        if self._index.folders.is_empty:
            return self._between_files(reads)
        files = [read for read in reads if not read.file.uri.endswith("/")]
        links = self._between_files(files)
        in_place = [read for read in files if not read.file.fetched]
        pairs = list(self.folders.to_files(in_place, ((link.write, link.read) for link in links)))
        rewritten = {read.key: began(write) for write, read in pairs}
        links = [link for link in links if link.write.at >= rewritten.get(link.read.key, 0)]
        pairs += [pair for read in reads if read.batch.is_of_folders for pair in self.folders.to_folder(read)]
        return links + [Link(write, read, "folder") for write, read in pairs]

    def _between_files(self, reads: list[Use]) -> list[Link]:
        contents = self.writes.with_hashes(hashes_of(reads))
        links, unsettled = [], []
        for read in reads:
            # An object may have been written again since, by a run that knew only its ETag.
            is_plain = read.file.sha256 and not read.file.etag
            in_place = contents[read.file.sha256 or ""].at(read.file.uri) if is_plain else []
            if in_place and (writes := _latest(_earlier_in_place(in_place, read))):
                links += _links(writes, read, lambda _: "hash")
            else:
                unsettled.append(read)
        places = self.writes.at({read.file.uri for read in unsettled})
        copies = self.writes.sources({sha256 for sha256 in hashes_of(unsettled) if contents[sha256].writes})
        for read in unsettled:
            sha256, at_uri = read.file.sha256, places[read.file.uri].writes
            found = self._in_place(at_uri, read) if at_uri else []
            if not found and sha256 in copies:
                found = self._from_elsewhere(contents[sha256].writes, copies[sha256], read)
            links += found or _while_rewriting(at_uri, read)
        return links

    def copied_from(self, writes: Sequence[Use]) -> dict[Key, list[Key]]:
        """The writes of content that came from elsewhere, each with the reads that it came by.

        A fetched file counts as a read of itself, if another task made that content.
        """
        writes = [write for write in writes if write.file.sha256 and write.file.size and not is_marker(write.file)]
        sources = self.writes.sources(hashes_of(writes))
        copies = {link.read.key: [link.read.key] for link in self.links_to(it for it in writes if it.file.fetched)}
        for write in writes:
            if reads := sources[write.file.sha256 or ""].get(write.key):
                copies[write.key] = [*reads, *copies.get(write.key, ())]
        return copies

    def mere_copies(self, writes: Sequence[Use]) -> dict[Key, list[Key]]:
        """Those that the task's other inputs had no part in. A few bytes may equal an input by chance."""
        return self.copied_from([write for write in writes if (write.file.size or 0) > _TINY])

    def _in_place(self, writes: Sequence[Use], read: Use) -> list[Link]:
        seen = read.file
        provable = _earlier_in_place(writes, read) if seen.sha256 or seen.etag or seen.version_id else ()
        if proven := _latest(write for write in provable if evidence(write.file, seen)):
            return _links(proven, read, lambda write: evidence(write.file, seen))
        if not seen.endpoint and len({it.file.endpoint for it in _earlier_in_place(writes, read)} - {None}) > 1:
            return []  # A mount of one of several buckets with this name.
        return _links(_latest(_earlier_in_place(writes, read)), read, lambda write: self._likeness(write, read))

    def _likeness(self, write: Use, read: Use) -> Evidence | None:
        """How far the last write in a place fits a read, where nothing stronger disagrees."""
        written, seen = write.file, read.file
        if any(getattr(written, name) and getattr(seen, name) for name in ("sha256", "etag", "version_id")):
            return None
        if written.uri.startswith(FILE_SYSTEMS):
            fits = written.size is not None and written.size == seen.size and seen.modified in (None, written.modified)
            return "uri-size-time" if fits else None
        if seen.modified and not write.actor.started - _BUCKET_DELAY <= seen.modified <= write.at + _BUCKET_DELAY:
            return None
        if None not in (written.size, seen.size):
            return "uri-size-time" if written.size == seen.size else None
        # S3 tells nothing of a copy's source, but the copy of an object that was uploaded whole has the same ETag.
        if seen.size is None and written.etag and "-" not in written.etag:
            return "etag" if self._index.has_written_etag(read, written.etag) else None
        return "uri-time"

    def _from_elsewhere(self, writes: Sequence[Use], copies: dict[Key, list[Key]], read: Use) -> list[Link]:
        """Content that was moved by unrecorded means came from its maker. Nothing says that it passed a copier."""

        def makers(among: Iterable[Use]) -> Iterator[Use]:
            made = (write for write in among if write.key not in copies and not write.file.fetched)
            return (write for write in made if self.carries_descent(write.file))

        def may_be_source(write: Use) -> bool:
            if read.file.fetched:  # The same bytes in the same place are rather a rerun's than a download.
                return write.actor != read.actor and not write.file.is_in_place_of(read.file)
            return write.actor != read.actor and not was_there_before(read.file, write)

        if is_marker(read.file) or ((read.file.size or 0) <= _TINY and _in_several_places(makers(writes))):
            return []
        earlier = makers(_newest_first(writes, read.at))
        return _links(_latest(filter(may_be_source, earlier)), read, lambda _: "hash")


def _while_rewriting(writes: Sequence[Use], read: Use) -> list[Link]:
    """A version that the recorder missed was written by the task that went on to write the next that it saw."""
    modified = read.file.modified
    if modified is None or read.file.fetched or not read.file.path:
        return []
    next_writes: dict[object, Use] = {}
    for position in range(bisect_left(writes, modified - WORST_CLOCK, key=AT), len(writes)):
        write = writes[position]
        is_meanwhile = write.actor.started <= modified <= max(write.at, write.file.modified or 0)
        if is_meanwhile and write.actor != read.actor and write.file.is_in_place_of(read.file):
            next_writes.setdefault(write.actor, write._replace(at=min(write.at, modified)))
    return _links(list(next_writes.values()), read, lambda _: "time")


def _links(writes: Sequence[Use], read: Use, proof: Callable[[Use], Evidence | None]) -> list[Link]:
    is_ambiguous = len(writes) > 1
    return [Link(it, read, by, is_ambiguous or it.file.ambiguous_writer) for it in writes if (by := proof(it))]


def _newest_first(writes: Sequence[Use], until: int) -> Iterator[Use]:
    return (writes[position] for position in reversed(range(bisect_right(writes, until, key=AT))))


def _earlier_in_place(writes: Sequence[Use], read: Use) -> Iterator[Use]:
    """The newest first. A fetched file did not come from the place that it was put in."""
    if read.file.fetched:
        return
    for write in _newest_first(writes, read.at + WORST_CLOCK):
        # Nodes' clocks differ, but a reader that saw the writer's modification time came after it.
        saw_it = write.file.modified is not None and write.file.modified == read.file.modified
        is_earlier = write.at <= read.at or (saw_it and write.actor.started <= read.at)
        if is_earlier and write.actor != read.actor and write.file.is_in_place_of(read.file):
            yield write


def _latest(newest_first: Iterator[Use]) -> list[Use]:
    """The last write, and those that it cannot be told from."""
    if not (last := next(newest_first, None)):
        return []
    meanwhile = takewhile(lambda write: write.at >= last.actor.started, newest_first)
    return [last, *(write for write in meanwhile if _are_rivals(write, last))]


def _are_rivals(one: Use, other: Use) -> bool:
    """Within a run, ingest has marked them, since it knows which tasks shared a recorder."""
    if one.actor.run == other.actor.run:
        return one.file.ambiguous_writer and other.file.ambiguous_writer and one.actor != other.actor
    return overlap(one, other)


def _in_several_places(writes: Iterator[Use]) -> bool:
    first = next(writes, None)
    return first is not None and any(
        write.actor.run != first.actor.run and not write.file.is_in_place_of(first.file) for write in writes
    )

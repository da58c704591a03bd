"""Edges in bulk: all that go from one batch to another are one flow. Ranks that read the same files share the work."""

from __future__ import annotations

from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from kubectl_lineage.answers.graph.edges import Evidence, Joined, Link, Linker
from kubectl_lineage.answers.graph.writes import MOST_REMEMBERED, hashes_of
from kubectl_lineage.model.batches import Actor, Batch, Key, Part, Positions, Use, distinct_parts, shared_positions
from kubectl_lineage.model.files import from_blob
from kubectl_lineage.store.index import FileIndex


class Pair(NamedTuple):
    write: int  # Positions in the two batches.
    read: int
    written_at: int


class Pairs:
    __slots__ = ("_columns", "earliest", "latest", "reads", "writes")

    def __init__(self, pairs: Sequence[Joined]) -> None:
        writes, reads, times = zip(*pairs, strict=True)
        self._columns = array("h", writes), array("h", reads), array("q", times)
        self.writes: Positions = shared_positions(writes)
        self.reads: Positions = shared_positions(reads)
        self.earliest: int = min(times)
        self.latest: int = max(times)

    def __iter__(self) -> Iterator[Pair]:
        return map(Pair, *self._columns)

    def __len__(self) -> int:
        return len(self._columns[0])


class Flow(NamedTuple):
    write: Batch
    read: Batch
    by: Evidence
    is_ambiguous: bool
    pairs: Pairs

    @property
    def writes(self) -> Part:
        return Part(self.write, self.pairs.writes)

    @property
    def reads(self) -> Part:
        return Part(self.read, self.pairs.reads)

    def links(self) -> Iterator[Link]:
        writes, reads = ({use.position: use for use in part.uses()} for part in (self.writes, self.reads))
        return (Link(writes[pair.write], reads[pair.read], self.by, self.is_ambiguous) for pair in self.pairs)

    def only(self, is_wanted: Callable[[Pair], bool]) -> Flow | None:
        kept = list(filter(is_wanted, self.pairs))
        return self._replace(pairs=Pairs(kept)) if kept else None

    def since(self, moment: int) -> Flow | None:
        return self.only(lambda pair: pair.written_at >= moment)


class _Shared(NamedTuple):
    """Flows that any task gets who reads the same files between these times, unless it wrote one of them."""

    after: int
    before: int
    writers: set[Actor]
    flows: list[Flow]


class Flows:
    def __init__(self, index: FileIndex, linker: Linker) -> None:
        self.index, self._linker = index, linker
        self._perhaps_copied = cache(index.perhaps_copied)
        self._into = cache(self._link)
        self._is_near_written_folder = cache(self._find_written_folder)
        self.mere_copies = cache(self._find_mere_copies)
        self._shared: dict[object, _Shared | None] = {}
        self._by_writer: dict[Batch, list[Flow]] = defaultdict(list)
        self._searched: dict[Batch, Positions] = {}  # The writes whose readers have been looked for.
        self._linked: dict[Batch, Positions] = {}  # The reads that this has led to.
        self._names_searched: set[str] = set()  # Hashes and URIs, since every run may have written the same one.

    def into(self, reads: Part) -> list[Flow]:
        if not reads.positions:
            return []
        if self._may_meet_folders(reads.batch):
            return self._into(reads)
        positions = reads.positions & self.index.entries.perhaps_written(reads.batch.listing)
        return self._into(Part(reads.batch, positions)) if positions else []

    def out_of(self, writes: Part) -> list[Flow]:
        """They are found from their reads, so that both directions have the very same edges."""
        if new := take_new(self._searched, writes):
            unlinked = (take_new(self._linked, reads) for reads in self._reads_like(new))
            for reads in filter(None, unlinked):
                for flow in self._link(reads):
                    self._by_writer[flow.write].append(flow)
        return list(from_positions(self._by_writer[writes.batch], writes.positions))

    def unmade(self, reads: Iterable[Part]) -> list[Part]:
        """Those for which no writer is proven, once for all ranks. That a task was writing just then is no proof."""
        parts = []
        for batch, positions in reads:
            proven = [] if batch.is_of_folders else [it for it in self.into(Part(batch, positions)) if it.by != "time"]
            if rest := positions.difference(*(flow.pairs.reads for flow in proven)):
                parts.append(Part(batch, rest))
        return distinct_parts(parts)

    def _find_mere_copies(self, writes: Part) -> dict[int, list[Key]]:
        """By position, the reads that each came by."""
        if not (suspects := writes.positions & self._perhaps_copied(writes.batch)):
            return {}
        copies = self._linker.mere_copies(writes.batch.uses(suspects))
        return {position: reads for (_, position), reads in copies.items()}

    def _reads_like(self, writes: Part) -> list[Part]:
        """Those of the very same versions, and of others with their names or contents."""
        related = [it for it in self.index.entries.related(writes.batch.listing) if it.position in writes.positions]
        uris = {it.uri for it in related if it.uri} - self._names_searched
        hashes = {it.sha256 for it in related if it.sha256} - self._names_searched
        if len(self._names_searched) > MOST_REMEMBERED:
            self._names_searched.clear()
        self._names_searched |= hashes | uris
        return [*self.index.reads_like(hashes, uris, writes), *self._linker.folders.reads_near(writes)]

    def _may_meet_folders(self, reads: Batch) -> bool:
        return not self.index.folders.is_empty and (reads.is_of_folders or self._is_near_written_folder(reads.listing))

    def _find_written_folder(self, listing: int) -> bool:
        folders, span = self.index.folders, self.index.span(listing)
        first, last = from_blob(span.first), from_blob(span.last)
        return bool(folders.around([first], written=True) or folders.is_written_between(first, last))

    def _link(self, reads: Part) -> list[Flow]:
        """The first task that read these files is linked by itself, since it is mostly the only one."""
        batch = reads.batch
        if self._may_meet_folders(batch):
            return _bundled(batch, {}, self._linker.links_to(reads.uses()))
        if reads.content not in self._shared:
            self._shared[reads.content] = None
            return self._link_alone(reads)
        first, last = min(batch.times()), max(batch.times())
        shared = self._shared[reads.content]
        if shared and shared.after < first and last < shared.before and batch.actor not in shared.writers:
            return [flow._replace(read=batch) for flow in shared.flows]
        flows = self._link_alone(reads)
        shared = self._for_others(reads.uses(), first, last, flows)
        if shared.after < shared.before and batch.actor not in shared.writers:
            self._shared[reads.content] = shared
        return flows

    def _link_alone(self, reads: Part) -> list[Flow]:
        plain, rest = self._linker.plain_links(reads)
        return _bundled(reads.batch, plain, self._linker.links_to(rest.uses()))

    def _for_others(self, reads: list[Use], first: int, last: int, flows: list[Flow]) -> _Shared:
        writes = self._linker.writes
        timelines = [*writes.with_hashes(hashes_of(reads)).values(), *writes.at({it.file.uri for it in reads}).values()]
        spans = [timeline.steady_span(first, last) for timeline in timelines]
        after, before = max(start for start, _ in spans), min(end for _, end in spans)
        return _Shared(after, before, set[Actor]().union(*(timeline.actors for timeline in timelines)), flows)


def from_positions(flows: Iterable[Flow], writes: Positions) -> Iterator[Flow]:
    for flow in flows:
        if flow.pairs.writes <= writes:
            yield flow
        elif narrowed := flow.only(lambda pair: pair.write in writes):
            yield narrowed


def _bundled(reads: Batch, plain: Mapping[Batch, list[Joined]], links: Iterable[Link]) -> list[Flow]:
    pairs: dict[tuple[Batch, Evidence, bool], list[Joined]] = defaultdict(list)
    for batch, joined in plain.items():
        pairs[batch, "hash", False] = joined
    for write, read, by, is_ambiguous in links:
        pairs[write.batch, by, is_ambiguous].append((write.position, read.position, write.at))
    return [Flow(write, reads, by, is_ambiguous, Pairs(each)) for (write, by, is_ambiguous), each in pairs.items()]


def take_new(done: dict[Batch, Positions], part: Part) -> Part | None:
    """Adds the part to `done`, and returns what of it was not there."""
    if part.batch not in done:
        done[part.batch] = part.positions
        return part
    if not (new := part.positions - done[part.batch]):
        return None
    done[part.batch] |= new
    return Part(part.batch, new)

"""Joins reads to writes where either is known only as part of a rollup. Those go by name and time."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from kubectl_lineage.answers.graph.writes import SECOND, WORST_CLOCK
from kubectl_lineage.model import FileUse
from kubectl_lineage.model.batches import Part, Use, parts_of
from kubectl_lineage.store.folders import folder_of, folders_above
from kubectl_lineage.store.index import FileIndex

Pair = tuple[Use, Use]  # A write, and a read of it.
_CLOCKS = 2 * SECOND


class FolderLinker:
    def __init__(self, index: FileIndex) -> None:
        self._index, self._folders = index, index.folders

    def to_files(self, reads: Sequence[Use], proven: Iterable[Pair]) -> Iterator[Pair]:
        """Listed reads of rolled-up outputs. A later write in the same place that is `proven` wins."""
        written = _by_uri(self._folders.around((read.file.uri for read in reads), written=True))
        if not written:
            return
        latest = {read.key: write.at for write, read in proven if write.file.uri == read.file.uri}
        for read in reads:
            holders = (it for it in _holders(written, read.file) if _precedes(it, read, read.at))
            for write in _last_of(holders):
                is_rewritten_since = (read.file.modified or 0) > write.actor.finished + WORST_CLOCK
                if latest.get(read.key, 0) < write.at and not is_rewritten_since:
                    yield write, read

    def to_folder(self, read: Use) -> Iterator[Pair]:
        folder, uri = folder_of(read), read.file.uri
        first, last = read.at, folder.rollup.last or read.at
        around, below = self._folders.around([uri], written=True), self._folders.below(uri, written=True)
        near = {write.key: write for write in (*around, *below)}.values()
        rolled = [it for it in near if _precedes(it, read, last) and folder_of(it).overlaps(folder)]
        # What a task wrote whole before the first read leaves nothing of earlier writes.
        whole = [it for it in rolled if folder_of(it).rollup.is_whole and it.file.uri == uri and it.at <= first]
        since = max((began(it) for it in whole), default=0) - _CLOCKS
        listed: dict[str, list[Use]] = defaultdict(list)
        for write in (use for part in self._index.uses_below(uri, written=True) for use in part.uses()):
            is_of_it = folder.holds(write.file.uri) and write.file.size != 0 and _precedes(write, read, last)
            if is_of_it and (write.at >= since or any(write.actor == it.actor for it in whole)):
                listed[write.file.uri].append(write)
        ended = [it for it in rolled if it.at <= first]

        def is_overwritten(write: Use) -> bool:
            later = [folder_of(it) for it in ended if began(it) - _CLOCKS > write.at]
            shared = folder_of(write).shared_with(folder)
            return shared is not None and all(
                any(it.holds(name) for it in later) or any(write.at < it.at <= first for it in listed.get(name, ()))
                for name in shared
            )

        yield from ((write, read) for write in rolled if write.at >= since and not is_overwritten(write))
        for name, writes in listed.items():
            rewrites = (began(it) for it in ended if folder_of(it).rollup.is_named and folder_of(it).holds(name))
            before = max([0, *rewrites, *(write.at for write in writes if write.at <= first)])
            yield from ((write, read) for write in writes if write.at >= before)

    def last_writes(self, asked: Iterable[FileUse]) -> list[Use]:
        """Of folders that are asked about as such."""
        folders = [file for file in asked if file.uri.endswith("/")]
        written = _by_uri(self._folders.around((file.uri for file in folders), written=True))
        in_place = ([it for it in written.get(file.uri[:-1], ()) if it.file.is_in_place_of(file)] for file in folders)
        return [write for writes in in_place for write in _last_of(writes)]

    def reads_holding(self, files: Sequence[FileUse]) -> list[Part]:
        """Rolled-up reads of these files, or of these folders."""
        read = _by_uri(self._folders.around((file.uri for file in files), written=False))
        if not read:
            return []
        found: list[Use] = []
        for file in files:
            earliest = (file.modified or 0) - WORST_CLOCK
            found += [use for use in _holders(read, file) if (folder_of(use).rollup.last or 0) >= earliest]
        return parts_of(use.key for use in found)

    def reads_near(self, writes: Part) -> list[Part]:
        """All that may have seen these writes."""
        if self._folders.is_empty:
            return []
        uris = [use.file.uri for use in writes.uses()]
        folders = uris if writes.batch.is_of_folders else []
        rolled = self._folders.around(uris, written=False)
        rolled += [use for uri in folders for use in self._folders.below(uri, written=False)]
        listed = [part for uri in folders for part in self._index.uses_below(uri, written=False)]
        return [*parts_of(use.key for use in rolled), *listed]


def _by_uri(folders: Iterable[Use]) -> dict[str, list[Use]]:
    by_uri = defaultdict(list)
    for use in folders:
        by_uri[use.file.uri[:-1]].append(use)
    return by_uri


def _holders(folders: dict[str, list[Use]], file: FileUse) -> Iterator[Use]:
    for use in (use for above in folders_above(file.uri) for use in folders.get(above, ())):
        if (use.file.uri == file.uri or folder_of(use).holds(file.uri)) and _share_a_store(use.file, file):
            yield use


def _share_a_store(one: FileUse, other: FileUse) -> bool:
    """Rolled-up objects do not say which server they are on."""
    return not (one.endpoint and other.endpoint) or one.endpoint.matches(other.endpoint)


def began(write: Use) -> int:
    return (folder_of(write).rollup.first or 0) if write.batch.is_of_folders else write.at


def _precedes(write: Use, read: Use, until: int) -> bool:
    return write.actor != read.actor and began(write) - _CLOCKS <= until and _share_a_store(write.file, read.file)


def _last_of(writes: Iterable[Use]) -> list[Use]:
    """And those that were still going on as it began."""
    writes = list(writes)
    last_start = max(map(began, writes), default=0)
    return [write for write in writes if write.at >= last_start]

"""Finds the files of some selections among those of a few runs. How large the selections are does not matter."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache

from kubectl_lineage.answers.graph.starts import is_same, is_telling
from kubectl_lineage.answers.question import Question
from kubectl_lineage.answers.selecting import target_of
from kubectl_lineage.model import FileUse
from kubectl_lineage.model.batches import Batch, Part
from kubectl_lineage.model.selections import Selection
from kubectl_lineage.store.folders import Folder, folder_of


class Finder:
    """A file is found by its place or content, or as a copy or another record of one that is."""

    def __init__(self, question: Question, selections: Iterable[Selection]) -> None:
        self._question, self._index = question, question.index
        self._selections = [each for each in dict.fromkeys(selections) if not each.run]
        self._places = [each for each in self._selections if each.place]
        self._stems = tuple(each.stem for each in self._places)
        self._unhashed_uris = {uri for each in self._selections for uri in each.unhashed_uris}
        self._by_hash: dict[str, list[Selection]] = defaultdict(list)
        for selection in self._selections:
            for sha256 in selection.hashes:
                self._by_hash[sha256].append(selection)
        self._search = self._index.entries.search_for(self._by_hash, [*self._stems, *self._unhashed_uris])
        self._found: dict[object, dict[Selection, set[int]]] = {}
        self._with_copy_of = cache(self._find_copies)
        self._versions = cache(lambda selection: target_of(question, Selection("", hashes=selection.hashes)).versions)

    def within(self, part: Part) -> dict[Selection, Part]:
        if not self._selections:
            return {}
        batch = part.batch
        if (files := (batch.listing, batch.endpoint)) not in self._found:
            self._found[files] = defaultdict(set)
            search = self._in_folders if batch.is_of_folders else self._in_listing
            for selection, position in search(batch):
                self._found[files][selection].add(position)
        found = {selection: part.positions & positions for selection, positions in self._found[files].items()}
        return {selection: Part(batch, positions) for selection, positions in found.items() if positions}

    def holding(self, file: FileUse) -> list[Selection]:
        """The same for one file, which need not be recorded."""
        alike = [file, *(other for other in self._index.at(file.uri) if _is_other_record(other, file))]
        if file.sha256 and file.size:
            alike += [it for it in self._index.with_hash(file.sha256) if is_telling(self._question, it)]
        return [selection for selection in self._selections if any(map(selection.covers, alike))]

    def _in_listing(self, batch: Batch) -> Iterator[tuple[Selection, int]]:
        unclear = set()
        twins = self._index.entries.with_twins(batch.listing) if self._places else ()
        for position, uri, sha256, _, has_namesake in self._search(batch.listing, twins):
            if sha256 in self._by_hash:
                yield from ((selection, position) for selection in self._by_hash[sha256])
            if uri.startswith(self._stems):
                for selection in self._places:
                    if selection.has_name(uri) and selection.is_on(batch.endpoint):
                        yield selection, position
                    elif selection.has_name(uri):
                        unclear.add(position)
            if position in twins:
                yield from ((it, position) for name, it in self._with_copy_of(sha256) if name != uri)
            if has_namesake or uri in self._unhashed_uris:
                unclear.add(position)
        for use in batch.uses(unclear):
            yield from ((selection, use.position) for selection in self.holding(use.file))

    def _find_copies(self, sha256: str) -> list[tuple[str, Selection]]:
        names = ((uri, size) for uri, size in self._index.entries.names_of(sha256) if uri.startswith(self._stems))
        telling = [uri for uri, size in names if size and is_telling(self._question, FileUse(uri, None, sha256, size))]
        # Two names are enough to have one that is not the asker's own.
        return [(uri, place) for place in self._places for uri in list(filter(place.has_name, telling))[:2]]

    def _in_folders(self, batch: Batch) -> Iterator[tuple[Selection, int]]:
        for use in batch.whole().uses():
            folder = folder_of(use)
            for selection in self._selections:
                uris = [*selection.unhashed_uris, *(version.uri for version in self._versions(selection))]
                if any(map(folder.holds, uris)) or (selection.is_on(use.file.endpoint) and _meets(folder, selection)):
                    yield selection, use.position


def _is_other_record(other: FileUse, file: FileUse) -> bool:
    return other.is_in_place_of(file) and is_same(other, file)


def _meets(folder: Folder, selection: Selection) -> bool:
    """Whether any of the folder's files are in the selection's place."""
    uri, stem = folder.file.uri, selection.stem
    if not selection.place or not (uri.startswith(stem) or stem.startswith(uri)):
        return False
    if folder.rollup.is_named:
        return any(selection.has_name(uri + name) for name in folder.names)
    name = selection.place.rpartition("/")[2]  # It may be that of a file directly in the folder.
    return selection.has_name(uri + name)

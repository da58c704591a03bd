"""One side of a run's files as folders, of which any page is found at once, even among a million."""

from __future__ import annotations

from array import array
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from os.path import commonprefix
from typing import NamedTuple

from kubectl_lineage.answers.question import Question
from kubectl_lineage.model import FileUse, Rollup, Side
from kubectl_lineage.model.batches import Batch
from kubectl_lineage.model.folding import Line, rollup_line
from kubectl_lineage.store.browsing import BulkReader, Names
from kubectl_lineage.store.folders import folder_of

# The handles of what is not listed. The lower ones stand for whole rollups, in their order.
_NAMED_ONLY, _FIRST_ROLLUP = -1, -2


class Entry(NamedTuple):
    line: Line
    is_folder: bool = False
    file: FileUse | None = None  # None for a file of a rollup, of which only the name is known.
    rollup: Rollup | None = None


@dataclass(frozen=True)
class FolderPage:
    total: int  # Entries in the folder.
    whole: Line  # All that is in it and below.
    entries: Sequence[Entry]


def batches_of(question: Question, run: str, side: Side, task: str | None) -> list[Batch]:
    """A worker's files include those of its Ray tasks."""
    batches = question.index.batches_and_folders(run)
    return [it for it in batches if it.side == side and _is_within(it.actor.task, task)]


def _is_within(task: str, chosen: str | None) -> bool:
    return chosen is None or task == chosen or task.startswith(f"{chosen}:")


def load_tree(question: Question, run: str, side: Side, task: str | None) -> Tree:
    batches = batches_of(question, run, side, task)
    listed = [batch for batch in batches if not batch.is_of_folders]
    names = BulkReader(question.index).names(listed, question.store.is_redacted(run))
    folders = [folder_of(use) for batch in batches if batch.is_of_folders for use in batch.whole().uses()]
    if named := {folder.file.uri + name for folder in folders for name in folder.names}:
        for uri in named.difference(names.uris):
            names.add(uri, 0, _NAMED_ONLY)  # Its bytes are among its rollup's.
    tasks = [it for it in question.store.load_run(run, files=False).tasks if _is_within(it.id, task)]
    of_side = ({"inputs": it.rollups, "outputs": it.output_rollups}.get(side, []) for it in tasks)
    rollups = list(dict.fromkeys(rollup for each in of_side for rollup in each))
    for place, rollup in enumerate(rollups):
        names.add(rollup_line(rollup).uri, rollup.size, _FIRST_ROLLUP - place)
    return Tree(names, rollups)


class Tree:
    def __init__(self, names: Names, rollups: Sequence[Rollup]) -> None:
        if names.uris != sorted(names.uris):
            names = names.picked(sorted(range(len(names.uris)), key=names.uris.__getitem__))
        self._names, self._uris, self._rollups = names, names.uris, rollups
        self._unsized = [at for at, size in enumerate(names.sizes) if size is None] if None in names.sizes else []
        self._rolled_up = [at for at, handle in enumerate(names.handles) if handle <= _FIRST_ROLLUP] if rollups else []
        self._named_only = [at for at, handle in enumerate(names.handles) if handle == _NAMED_ONLY] if rollups else []
        self._starts: dict[str, Sequence[int]] = {}

    def matching(self, words: Iterable[str]) -> Tree:
        kept: Sequence[int] = range(len(self._uris))
        for word in map(str.lower, words):
            kept = [place for place in kept if word in self._uris[place].lower()]
        return Tree(self._names.picked(kept), self._rollups)

    def listed(self) -> Iterable[tuple[str, int]]:
        """The URI and handle of each file that has a record of its own."""
        return ((uri, handle) for uri, handle in zip(self._uris, self._names.handles, strict=True) if handle >= 0)

    def page(self, question: Question, batches: Sequence[Batch], folder: str, offset: int, limit: int) -> FolderPage:
        if folder not in self._starts:
            self._starts[folder] = self._children(folder)
        starts, handles = self._starts[folder][offset : offset + limit], self._names.handles
        listed = [handles[start] for start in starts if handles[start] >= 0 and not self._below(folder, start)]
        uses = BulkReader(question.index).uses(batches, listed)
        entries = []
        for start in starts:
            if below := self._below(folder, start):
                entries.append(self._folder(below))
            elif handles[start] <= _FIRST_ROLLUP:
                entries.append(Entry(rollup_line(self._rollup(start)), rollup=self._rollup(start)))
            else:
                use = uses.get(handles[start])
                entries.append(Entry(self._line(self._uris[start], start, start + 1), file=use.file if use else None))
        return FolderPage(len(self._starts[folder]), self._line(folder, *self._span(folder)), entries)

    def _children(self, folder: str) -> Sequence[int]:
        """Where each starts. Folders come first."""
        place, end = self._span(folder)
        if folder and "".join(self._uris[place:end]).count("/") == (end - place) * folder.count("/"):
            return range(place, end)  # No name has a further slash, so all are files.
        folders, files = array("q"), array("q")
        while place < end:
            if below := self._below(folder, place):
                folders.append(place)
                place = self._span(below)[1]
            else:
                files.append(place)
                place += 1
        return folders + files

    def _below(self, folder: str, place: int) -> str:
        """The folder in this one that holds a name, if any does. A scheme and its bucket are one step."""
        uri = self._uris[place]
        start = len(folder) or len(uri.partition("://")[0]) + len("://")
        return uri[: uri.find("/", start) + 1]

    def _folder(self, uri: str) -> Entry:
        """One that holds only another is shown as that."""
        first, end = self._span(uri)
        shared = commonprefix([self._uris[first], self._uris[end - 1]])  # noqa: RUF071
        return Entry(self._line(shared[: shared.rfind("/") + 1], first, end), is_folder=True)

    def _span(self, folder: str) -> tuple[int, int]:
        if not folder:
            return 0, len(self._uris)
        return bisect_left(self._uris, folder), bisect_left(self._uris, f"{folder[:-1]}0")  # "0" follows "/".

    def _line(self, uri: str, first: int, end: int) -> Line:
        rollups = list(map(self._rollup, _between(self._rolled_up, first, end)))
        files = end - first - len(rollups) + sum(it.files for it in rollups if not it.is_named)
        # A rollup's bytes are known only as a whole, and so not for a folder within it.
        outside_rollups = len(_between(self._named_only, first, end)) - sum(it.files for it in rollups if it.is_named)
        unsized = len(_between(self._unsized, first, end)) + max(outside_rollups, 0)
        return Line(uri, files, sum(filter(None, self._names.sizes[first:end])), unsized=unsized)

    def _rollup(self, place: int) -> Rollup:
        return self._rollups[_FIRST_ROLLUP - self._names.handles[place]]


def _between(places: list[int], first: int, end: int) -> list[int]:
    return places[bisect_left(places, first) : bisect_left(places, end)]

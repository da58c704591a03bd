"""Which runs and files have which tags, as a finished answer."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from kubectl_lineage.model.batches import Part, distinct_uses

if TYPE_CHECKING:
    from kubectl_lineage.model import FileUse
    from kubectl_lineage.model.selections import Selection
    from kubectl_lineage.model.tags import HeldTag, Tag


class Tagging:
    """Get one from `inheritance.tagging`. It is false if the store has no tags. Lists have own tags first."""

    def __init__(self, tags: Sequence[Tag] = (), reached: Mapping[str, Sequence[Descent]] | None = None) -> None:
        self.tags, self._reached = tags, reached or {}
        self._on: dict[Selection, list[Tag]] = defaultdict(list)
        self._by_hash: dict[str | None, list[Selection]] = defaultdict(list)
        for tag in tags:
            self._on[tag.on].append(tag)
        for selection in self._on:
            for sha256 in selection.hashes:
                self._by_hash[sha256].append(selection)
        self._by_name = [selection for selection in self._on if selection.place or selection.unhashed]
        self._sources_by_version = lru_cache(1)(self._find_sources)  # Each run may have a million files.

    def __bool__(self) -> bool:
        return bool(self.tags)

    def of_run(self, run: str) -> list[HeldTag]:
        """Its own, and those of all that it read and of their ancestors. Making a tagged file gives it none."""
        if run not in self._reached:
            return []
        sources = [descent.source for descent in self._reached[run]]
        return self._held([source for source in sources if source.run == run], sources)

    def of_file(self, file: FileUse, run: str | None = None) -> list[HeldTag]:
        """Of a file that this run read or wrote; without a run, only its own. Ask for one run's files in a row."""
        if not self.tags:
            return []
        return self._held(self._own(file), self._sources_by_version(run).get(file.version, ()) if run else ())

    def of_files(self, files: Iterable[FileUse], uses: Iterable[Part] = ()) -> list[HeldTag]:
        """What any of these files has as its own, and what any of these reads or writes of them inherits."""
        if not self.tags:
            return []
        sources = [
            descent.source
            for batch, positions in uses
            for descent in self._reached.get(batch.actor.run, ())
            if any(part.batch is batch and not positions.isdisjoint(part.positions) for part in descent.parts)
        ]
        return self._held([selection for file in files for selection in self._own(file)], sources)

    def _own(self, file: FileUse) -> list[Selection]:
        return [*self._by_hash.get(file.sha256, ()), *(each for each in self._by_name if each.covers(file))]

    def _held(self, own: Iterable[Selection], inherited: Iterable[Selection]) -> list[HeldTag]:
        is_inherited = dict.fromkeys(own, False)
        for source in inherited:
            is_inherited.setdefault(source, True)
        if not is_inherited:
            return []
        from kubectl_lineage.model.tags import HeldTag

        held = [HeldTag(tag, is_inherited[source]) for source in is_inherited for tag in self._on[source]]
        return sorted(held, key=lambda each: (each.is_inherited, each.tag.at))

    def _find_sources(self, run: str) -> dict[object, list[Selection]]:
        sources: dict[object, list[Selection]] = defaultdict(list)
        for source, parts in self._reached.get(run, ()):
            for use in distinct_uses(parts):
                sources[use.file.version].append(source)
        return sources


class Descent(NamedTuple):
    """The reads and writes of one run that come from something tagged."""

    source: Selection
    parts: Sequence[Part]


NO_TAGS = Tagging()

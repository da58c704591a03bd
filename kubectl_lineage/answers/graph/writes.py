"""The recorded writes of a content or a URI, and which of them only copied what their task had read."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, MutableMapping
from functools import cached_property
from operator import attrgetter
from typing import Any

from kubectl_lineage.model import FileUse
from kubectl_lineage.model.batches import Actor, Key, Use
from kubectl_lineage.store.index import FileIndex

SECOND = 10**9
END_OF_TIME = 2**63 - 1
WORST_CLOCK = 300 * SECOND  # How far the clocks of two machines may differ.
AT = attrgetter("at")
MOST_REMEMBERED = 100_000


class Timeline:
    """Writes, oldest first."""

    def __init__(self) -> None:
        self.writes: list[Use] = []

    def at(self, uri: str) -> list[Use]:
        if len(self.writes) <= 1:
            return [write for write in self.writes if write.file.uri == uri]
        return self._by_uri.get(uri, [])

    @cached_property
    def actors(self) -> set[Actor]:
        return {write.actor for write in self.writes}

    def steady_span(self, first: int, last: int) -> tuple[int, int]:
        """The times around these two within which every read sees the same writes. It may be empty."""
        before, after = bisect_left(self._turning_points, first), bisect_right(self._turning_points, last)
        if before != after:
            return END_OF_TIME, 0
        return self._turning_points[before - 1], self._turning_points[after]

    @cached_property
    def _by_uri(self) -> dict[str, list[Use]]:
        by_uri = defaultdict(list)
        for write in self.writes:
            by_uri[write.file.uri].append(write)
        return by_uri

    @cached_property
    def _turning_points(self) -> list[int]:
        """Every time that the rules in `edges` compare a read's time with."""
        times = (time for write in self.writes for time in (write.at, write.at - WORST_CLOCK, write.actor.started))
        return [-END_OF_TIME, *sorted(times), END_OF_TIME + 1]


_NEVER_WRITTEN = Timeline()


class Writes:
    """It remembers what it has loaded, since one file may be read and written by every run."""

    def __init__(self, index: FileIndex) -> None:
        self._index = index
        self._by_hash: dict[str, Timeline] = {}
        self._by_uri: dict[str, Timeline] = {}
        self._sources: dict[str, dict[Key, list[Key]]] = {}

    def with_hashes(self, hashes: Collection[str]) -> dict[str, Timeline]:
        return _timelines(self._by_hash, hashes, self._index.writes_with_hashes, lambda file: file.sha256 or "")

    def at(self, uris: Collection[str]) -> dict[str, Timeline]:
        return _timelines(self._by_uri, uris, self._index.writes_at, lambda file: file.uri)

    def sources(self, hashes: Collection[str]) -> dict[str, dict[Key, list[Key]]]:
        """By hash, the writes whose task had read that very content, each with those reads."""
        missing: dict[str, dict[Key, list[Key]]] = {sha256: {} for sha256 in _missing(self._sources, hashes)}
        timelines = self.with_hashes(missing)
        own_writes: dict[Actor, dict[str, list[Use]]] = defaultdict(lambda: defaultdict(list))
        for sha256, timeline in timelines.items():
            for write in timeline.writes:
                own_writes[write.actor][sha256].append(write)
        for batches, hashes_read in self._index.inputs_with_hashes(missing):
            for batch in (batch for batch in batches if batch.actor in own_writes):
                for position, sha256 in hashes_read.items():
                    for write in own_writes[batch.actor].get(sha256, ()):
                        if batch.time(position) <= write.at:
                            missing[sha256].setdefault(write.key, []).append((batch, position))
        self._sources |= missing
        return {sha256: self._sources[sha256] for sha256 in hashes}


def hashes_of(uses: Iterable[Use]) -> set[str]:
    return {use.file.sha256 for use in uses if use.file.sha256}


def _timelines(
    remembered: dict[str, Timeline],
    names: Collection[str],
    load: Callable[[set[str]], list[Use]],
    name_of: Callable[[FileUse], str],
) -> dict[str, Timeline]:
    missing = _missing(remembered, names)
    found: dict[str, Timeline] = defaultdict(Timeline)
    for write in sorted(load(missing), key=AT):
        found[name_of(write.file)].writes.append(write)
    remembered |= {name: found.get(name, _NEVER_WRITTEN) for name in missing}
    return {name: remembered[name] for name in names}


def _missing(remembered: MutableMapping[str, Any], wanted: Iterable[str]) -> set[str]:
    if len(remembered) > MOST_REMEMBERED:
        remembered.clear()
    return {key for key in wanted if key not in remembered}

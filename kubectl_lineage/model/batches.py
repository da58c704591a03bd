"""Files as the graph handles them: in batches, so that a million of them are a thousand objects."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from kubectl_lineage.model.files import FileUse, Side
from kubectl_lineage.model.places import Endpoint

Positions = frozenset[int]


class Actor(NamedTuple):
    """A task, as far as the graph needs it."""

    run: str
    task: str
    started: int
    finished: int
    group: int = 0


class Batch(ABC):
    """Neighbouring files that one task read, or wrote. A batch never changes."""

    __slots__ = ("actor", "endpoint", "files", "listing", "side")
    actor: Actor
    side: Side
    listing: int  # Equal for batches of the very same versions.
    endpoint: Endpoint | None
    files: int
    is_of_folders = False  # Each of its files is a rollup, and has a URI that ends in a slash.

    @abstractmethod
    def times(self) -> Sequence[int]:
        """When each file was first opened, or last written."""

    @abstractmethod
    def time(self, position: int) -> int: ...

    @abstractmethod
    def uses(self, positions: Collection[int]) -> list[Use]:
        """In the order of their positions."""

    @property
    def is_written(self) -> bool:
        return self.side != "inputs"

    def whole(self) -> Part:
        return Part(self, _first(self.files))


Key = tuple[Batch, int]  # A batch and a position in it.


class Use(NamedTuple):
    """One file of a batch."""

    batch: Batch
    position: int
    file: FileUse
    at: int

    @property
    def actor(self) -> Actor:
        return self.batch.actor

    @property
    def key(self) -> Key:
        return self.batch, self.position


class Part(NamedTuple):
    """Some files of a batch."""

    batch: Batch
    positions: Positions

    @property
    def content(self) -> tuple[object, ...]:
        """Equal for the parts of different tasks that hold the same files."""
        return self.batch.listing, self.batch.endpoint, self.positions

    def uses(self) -> list[Use]:
        return self.batch.uses(self.positions)


def overlap(one: Use, other: Use) -> bool:
    """Whether two tasks wrote one file at the same time: either did so while the other ran."""
    first, second = (one, other) if one.at <= other.at else (other, one)
    is_meanwhile = second.at < first.actor.finished or first.at > second.actor.started
    return is_meanwhile and one.actor != other.actor and one.file.is_in_place_of(other.file)


def parts_of(keys: Iterable[Key]) -> list[Part]:
    positions: dict[Batch, set[int]] = {}
    for batch, position in keys:
        positions.setdefault(batch, set()).add(position)
    return [Part(batch, frozenset(chosen)) for batch, chosen in positions.items()]


def distinct_parts(parts: Iterable[Part]) -> list[Part]:
    """Of the tasks that used the same files, as ranks do, only the first."""
    first: dict[object, Part] = {}
    for part in parts:
        first.setdefault(part.content, part)
    return list(first.values())


def distinct_uses(parts: Iterable[Part]) -> Iterator[Use]:
    return (use for part in distinct_parts(parts) for use in part.uses())


def shared_positions(positions: Iterable[int]) -> Positions:
    """Equal sets are mostly one object. Ten thousand runs' own would take more memory than all else in an answer."""
    return _remembered(frozenset(positions))


@lru_cache(maxsize=256)
def _remembered(positions: Positions) -> Positions:
    return positions


@lru_cache(maxsize=4096)
def _first(count: int) -> Positions:
    return frozenset(range(count))

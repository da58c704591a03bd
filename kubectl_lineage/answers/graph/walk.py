"""The one walk along the edges, upstream or downstream. It is exact: nothing but its depth ends it early.

The unit is the group: those tasks of a run that can have exchanged data unseen. Two things narrow that: only what was
read before something was written can have shaped it, and a copy descends from its original alone.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from kubectl_lineage.answers.graph.flows import Flow, Flows, from_positions, take_new
from kubectl_lineage.answers.graph.writes import END_OF_TIME, SECOND
from kubectl_lineage.model.batches import Actor, Batch, Part, Positions, parts_of

# A run's pods are on several nodes, whose clocks differ. When in doubt, an input counts.
CLOCK_SKEW = 2 * SECOND
NOTHING: Positions = frozenset()
OnProgress = Callable[[int], None]  # Told how many runs have been reached.


class Arrival(NamedTuple):
    """The way into a run."""

    run: str
    moment: int | None  # Upstream, what it read before this counts; downstream, what it wrote after this.
    reads: Iterable[Part] = ()  # Upstream, these count too. Downstream, its copies of these count, and no others.
    task: str | None = None
    group: int = 0


@dataclass
class Visit:
    """A run on the way, and how much of it is."""

    depth: int
    moments: dict[int, int] = field(default_factory=dict)  # By group.
    reads: dict[Batch, Positions] = field(default_factory=dict)
    tasks: set[str] = field(default_factory=set)
    is_start: bool = False  # All of it is on the way.
    parts: list[Part] = field(default_factory=list)  # Its files that are on the way.
    flows: list[Flow] = field(default_factory=list)  # From them to other files, further along.


class Walk(ABC):
    """It goes level by level, so a run's depth is its shortest distance."""

    def __init__(self, flows: Flows, progress: OnProgress) -> None:
        self._index, self._flows, self._progress = flows.index, flows, progress
        self.visits: dict[str, Visit] = {}
        self._groups = cache(self._batches_by_group)
        # By run, the groups of which more is on the way than has been looked at. A run may have thousands.
        self._grown: dict[str, dict[int, None]] = defaultdict(dict)
        self._parts: dict[Batch, Part] = {}
        self._onward: dict[Batch, list[Flow]] = {}

    def start(self, runs: Iterable[str], arrivals: Sequence[Arrival] = (), depth: int | None = None) -> None:
        """Walks from these whole runs, which are at depth 0, and from the arrivals, which are at 1."""
        for run in runs:
            self.visits[run] = Visit(0, is_start=True)
            for group in {0, *self._groups(run)}:
                self._arrive(Arrival(run, self._all_time(), group=group), 0)
        level = 0
        arrivals = [] if self.visits and depth == 0 else [*self._leave_level(0), *arrivals]
        while arrivals:
            level += 1
            for arrival in arrivals:
                self._arrive(arrival, level)
            arrivals = self._leave_level(level) if depth is None or level < depth else ()
        self._finish()

    def _leave_level(self, level: int) -> list[Arrival]:
        return [arrival for run in list(self._grown) for arrival in self._cross(run, level)]

    def _cross(self, run: str, level: int) -> list[Arrival]:
        """Follows what its tasks handed to each other until nothing is added, and returns the ways out."""
        self._progress(len(self.visits))
        ways_out = []
        while batches := self._take_grown(run):
            for batch in batches:
                timely = self._timely(batch)
                self._parts[batch] = part = self._on_the_way(timely)
                self._onward[batch] = self._flows_from(part, timely)
            arrivals = [self.arrival_by(flow) for batch in batches for flow in self._onward[batch]]
            for arrival in arrivals:
                if arrival.run == run:
                    self._arrive(arrival, level)
                else:
                    ways_out.append(arrival)
        return sorted(ways_out, key=lambda arrival: -(arrival.moment or 0))

    def _arrive(self, arrival: Arrival, level: int) -> None:
        visit = self.visits.setdefault(arrival.run, Visit(level))
        if arrival.task:
            visit.tasks.add(arrival.task)
        moment = visit.moments.get(arrival.group)
        if arrival.moment is not None and (moment is None or self._is_wider(arrival.moment, moment)):
            visit.moments[arrival.group] = arrival.moment
            self._grown[arrival.run][arrival.group] = None
        for reads in arrival.reads:
            if take_new(visit.reads, reads):
                self._grown[arrival.run][arrival.group] = None

    def _finish(self) -> None:
        """The runs at the last depth have files on the way too, which are not followed."""
        for run, visit in self.visits.items():
            for batch in self._take_grown(run):
                self._parts[batch] = self._on_the_way(self._timely(batch))
            batches = [batch for batch in self._index.batches_and_folders(run) if batch in self._parts]
            visit.parts = [self._parts[batch] for batch in batches if self._parts[batch].positions]
            visit.flows = [flow for batch in batches for flow in self._onward.get(batch, ())]

    def _take_grown(self, run: str) -> list[Batch]:
        return [batch for group in self._grown.pop(run, ()) for batch in self._groups(run).get(group, ())]

    def _batches_by_group(self, run: str) -> dict[int, list[Batch]]:
        groups = defaultdict(list)
        for batch in self._index.batches_and_folders(run):
            groups[batch.actor.group].append(batch)
        return groups

    @abstractmethod
    def arrival_by(self, flow: Flow) -> Arrival: ...

    @abstractmethod
    def _all_time(self) -> int: ...

    @abstractmethod
    def _is_wider(self, moment: int, other: int) -> bool: ...

    @abstractmethod
    def _timely(self, batch: Batch) -> Part:
        """The files that are on the way by their times."""

    @abstractmethod
    def _on_the_way(self, timely: Part) -> Part:
        """Corrected for copies."""

    @abstractmethod
    def _flows_from(self, on_the_way: Part, timely: Part) -> list[Flow]: ...


class WalkUp(Walk):
    def arrival_by(self, flow: Flow) -> Arrival:
        copies = {} if flow.by == "time" else self._flows.mere_copies(flow.writes)
        if not copies:
            return arrival_by_task(flow.write.actor, flow.pairs.latest, ())
        made = (pair.written_at for pair in flow.pairs if pair.write not in copies)
        originals = parts_of(read for reads in copies.values() for read in reads)
        return arrival_by_task(flow.write.actor, max(made, default=None), originals)

    def _all_time(self) -> int:
        return END_OF_TIME

    def _is_wider(self, moment: int, other: int) -> bool:
        return moment > other

    def _timely(self, batch: Batch) -> Part:
        moment = self.visits[batch.actor.run].moments.get(batch.actor.group)
        if moment is None:
            return Part(batch, NOTHING)
        reads = self._index.fetched(batch) if batch.is_written else batch.whole()
        return _between(reads, -END_OF_TIME, moment + CLOCK_SKEW)

    def _on_the_way(self, timely: Part) -> Part:
        originals = self.visits[timely.batch.actor.run].reads.get(timely.batch)
        return Part(timely.batch, timely.positions | originals) if originals else timely

    def _flows_from(self, on_the_way: Part, timely: Part) -> list[Flow]:
        return self._flows.into(on_the_way)


class WalkDown(Walk):
    def arrival_by(self, flow: Flow) -> Arrival:
        return arrival_at(flow.reads)

    def _all_time(self) -> int:
        return 0

    def _is_wider(self, moment: int, other: int) -> bool:
        return moment < other

    def _timely(self, batch: Batch) -> Part:
        if not batch.is_written:
            return Part(batch, NOTHING)
        return _between(batch.whole(), self._since(batch.actor), END_OF_TIME)

    def _on_the_way(self, timely: Part) -> Part:
        visit = self.visits[timely.batch.actor.run]
        if visit.is_start or not timely.positions:
            return timely
        foreign = {
            position
            for position, reads in self._flows.mere_copies(timely).items()
            if not any(read in visit.reads.get(batch, ()) for batch, read in reads)
        }
        return Part(timely.batch, timely.positions - foreign) if foreign else timely

    def _flows_from(self, on_the_way: Part, timely: Part) -> list[Flow]:
        if not timely.positions:
            return []
        found = self._flows.out_of(timely)
        proven = from_positions((flow for flow in found if flow.by != "time"), on_the_way.positions)
        # What was read then is an earlier version than the one recorded, and may be from before the way came here.
        missed = (flow.since(self._since(timely.batch.actor)) for flow in found if flow.by == "time")
        return [*proven, *filter(None, missed)]

    def _since(self, actor: Actor) -> int:
        return self.visits[actor.run].moments[actor.group] - CLOCK_SKEW


def arrival_at(reads: Part) -> Arrival:
    """Downstream."""
    times = reads.batch.times()
    return arrival_by_task(reads.batch.actor, min(map(times.__getitem__, reads.positions)), [reads])


def arrival_by_task(actor: Actor, moment: int | None, reads: Iterable[Part]) -> Arrival:
    return Arrival(actor.run, moment, reads, actor.task, actor.group)


def _between(part: Part, earliest: int, latest: int) -> Part:
    times = part.batch.times()
    if earliest <= min(times) and max(times) <= latest:
        return part
    return Part(part.batch, frozenset(position for position in part.positions if earliest <= times[position] <= latest))

"""A walk upstream, as the rules need it: what each run read, and the path by which that reached the target."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from typing import NamedTuple

from kubectl_lineage.answers.check.policy import Rule
from kubectl_lineage.answers.check.violations import Step, Violation
from kubectl_lineage.answers.graph.flows import Flow
from kubectl_lineage.answers.graph.lineage import arrivals_by
from kubectl_lineage.answers.graph.walk import CLOCK_SKEW, Arrival, WalkUp
from kubectl_lineage.answers.question import Question
from kubectl_lineage.model import FileUse, Run, Task
from kubectl_lineage.model.batches import Batch, Key, Part, Positions, Use, distinct_parts, distinct_uses, parts_of
from kubectl_lineage.store.entries import Entry


class _Route(NamedTuple):
    """One way into a run."""

    arrival: Arrival
    came_by: Use | Flow | None  # A write of the target, or a flow into the run before. None for a target run.
    before: _Route | None = None

    def covers(self, batch: Batch, position: int) -> bool:
        arrival = self.arrival
        if self.came_by is None or any(part.batch is batch and position in part.positions for part in arrival.reads):
            return True
        is_in_group = batch.actor.group == arrival.group
        return is_in_group and arrival.moment is not None and batch.time(position) <= arrival.moment + CLOCK_SKEW


class Ancestry:
    def __init__(self, question: Question, runs: Sequence[str], writes: Sequence[Use], walk: WalkUp) -> None:
        """Of some runs as a whole, and of some writes."""
        self.question, self._walk = question, walk
        arrivals = arrivals_by(question, writes)
        walk.start(runs, arrivals)
        self.visits = walk.visits
        self.runs = question.store.catalog.among(walk.visits)
        self._starts = [_Route(Arrival(run, None), None) for run in runs] + list(map(_Route, arrivals, writes))
        self.record = cache(self._load_record)

    @property
    def makers(self) -> list[str]:
        """The runs that did more than pass content on."""
        return [run for run, visit in self.visits.items() if visit.moments]

    def containers(self, run: str) -> list[Task]:
        """Those that can have shaped something on the way."""
        visit = self.visits[run]
        tasks = (task for task in self.record(run).tasks if not task.parent)
        return [task for task in tasks if visit.is_start or task.group in visit.moments]

    def reads(self, run: str) -> list[Part]:
        return distinct_parts(self.visits[run].parts)

    def flows_into(self, run: str) -> list[Flow]:
        """Also those that the walk did not follow."""
        return [flow for part in self.visits[run].parts for flow in self.question.flows.into(part)]

    def unmade(self, run: str) -> list[Part]:
        return self.question.flows.unmade(self.visits[run].parts)

    def entries(self, parts: Sequence[Part]) -> list[tuple[Batch, Entry]]:
        """The listed files among these, in a form that is much quicker to get than their uses."""
        return [
            (batch, entry)
            for batch, positions in parts
            if not batch.is_of_folders
            for entry in self.question.index.entries.of(batch.listing)
            if entry.position in positions
        ]

    def uses(self, parts: Sequence[Part], test: Callable[[Entry], object]) -> list[Use]:
        entries_of = self.question.index.entries.of
        return self.uses_at(parts, lambda listing: frozenset(it.position for it in entries_of(listing) if test(it)))

    def uses_at(self, parts: Sequence[Part], find: Callable[[int], Positions]) -> list[Use]:
        """The listed files among these that `find` picks from their listings."""
        listed = (part for part in parts if not part.batch.is_of_folders)
        return [use for batch, positions in listed for use in batch.uses(positions & find(batch.listing))]

    def violation(self, rule: Rule, run: str, message: str, gap: str | None = None) -> Violation:
        """Of a run as a whole."""
        return Violation(rule, message, self._path(self._routes[run][0], None), gap=gap, is_unknown=gap is not None)

    def read_violation(self, rule: Rule, reads: Sequence[Key], message: str, gap: str | None = None) -> Violation:
        """Of some reads by one run. The path is that of the first."""
        batch, position = reads[0]
        file, routes = batch.uses([position])[0].file, self._routes[batch.actor.run]
        path = self._path(next(route for route in routes if route.covers(batch, position)), file)
        files = len({use.file.version for use in distinct_uses(parts_of(reads))})
        return Violation(rule, message, path, file, files, gap, is_unknown=gap is not None)

    def _load_record(self, run: str) -> Run:
        return self.question.store.load_run(run, files=False, children=())

    @cached_property
    def _routes(self) -> dict[str, list[_Route]]:
        """The shortest first. A read counts only by some ways into its run, so a run may need several."""
        routes: dict[str, list[_Route]] = defaultdict(list)
        waiting: dict[str, dict[int, list[Flow]]] = {run: defaultdict(list) for run in self.visits}  # By group.
        for run, visit in self.visits.items():
            for flow in visit.flows:
                waiting[run][flow.read.actor.group].append(flow)
        queue = list(self._starts)
        for route in queue:  # It grows meanwhile.
            run = route.arrival.run
            routes[run].append(route)
            for group in [route.arrival.group] if route.came_by else list(waiting[run]):
                for flow in waiting[run].pop(group, ()):
                    covered, rest = _split(flow, route)
                    if covered:
                        queue.append(_Route(self._walk.arrival_by(covered), covered, route))
                    if rest:
                        waiting[run][group].append(rest)
        return routes

    def _path(self, last: _Route, read: FileUse | None) -> list[Step]:
        steps: list[Step] = []
        route: _Route | None = last
        while route:
            steps.append(self._step(route, read))
            route, read = route.before, steps[-1].made
        return steps[::-1]

    def _step(self, route: _Route, read: FileUse | None) -> Step:
        run, came_by = self.runs[route.arrival.run], route.came_by
        if came_by is None:
            return Step(run)
        if isinstance(came_by, Use):
            return Step(run, came_by.file, None, route.arrival.moment is None)
        copies = [link for link in came_by.links() if read and read.sha256 and link.write.file.sha256 == read.sha256]
        link = max(copies or came_by.links(), key=lambda link: link.write.at)
        return Step(run, link.read.file, link.by, bool(copies) or route.arrival.moment is None)


def _split(flow: Flow, route: _Route) -> tuple[Flow | None, Flow | None]:
    covered = {position for position in flow.reads.positions if route.covers(flow.read, position)}
    if len(covered) == len(flow.reads.positions):
        return flow, None
    if not covered:
        return None, flow
    return flow.only(lambda pair: pair.read in covered), flow.only(lambda pair: pair.read not in covered)


def keys_of(parts: Sequence[Part]) -> list[Key]:
    return [(batch, position) for batch, positions in parts for position in sorted(positions)]


class WalkToTrainings(WalkUp):
    """It leaves a run only by copies and by models: a model that was converted or tuned was trained further back."""

    def __init__(self, question: Question) -> None:
        super().__init__(question.flows, question.progress)
        self._roles = question.roles

    def _flows_from(self, on_the_way: Part, timely: Part) -> list[Flow]:
        flows, run = super()._flows_from(on_the_way, timely), on_the_way.batch.actor.run
        narrowed = (flow if flow.write.actor.run == run else self._narrowed(flow) for flow in flows)
        return list(filter(None, narrowed))

    def _narrowed(self, flow: Flow) -> Flow | None:
        wanted = {use.position for use in flow.reads.uses() if self._roles.of(use.file) == "model"}
        wanted.update(self.visits[flow.read.actor.run].reads.get(flow.read, ()))
        return flow.only(lambda pair: pair.read in wanted)

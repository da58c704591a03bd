"""The graph as it is opened by hand: each step adds one side of a run, and some of the runs beyond that."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from kubectl_lineage.answers.graph import starts
from kubectl_lineage.answers.graph.deleted import deleted_maker
from kubectl_lineage.answers.graph.doubts import doubts_downstream, doubts_of_makers, doubts_upstream
from kubectl_lineage.answers.graph.drawing import Drawing, drawing_of
from kubectl_lineage.answers.graph.flows import Flow
from kubectl_lineage.answers.graph.lineage import Lineage, TargetUse
from kubectl_lineage.answers.question import Question
from kubectl_lineage.answers.targets import Target
from kubectl_lineage.model.batches import Part, parts_of

RUNS_A_STEP = 8  # Taking a step again shows three times as many.
_RUNS_AT_FIRST, _FILES_AT_FIRST = 6, 5000  # Steps are taken unasked only while the graph is this small.
MOST_LISTED = 20_000  # Files. Following more takes seconds, so that waits to be asked for.


class Step(NamedTuple):
    down: bool
    run: str  # Empty for the file that the graph starts from.


@dataclass(frozen=True)
class Opened:
    drawing: Drawing
    hidden: Mapping[Step, int]  # For each step that was taken, the runs beyond it that are not drawn.
    put_off: Sequence[Step]  # From the run that the graph starts at, for its many files.


def open_graph(question: Question, target: Target, as_read: Target, asked: Sequence[Step]) -> Opened:
    """`as_read` is the target as its readers are looked for."""
    graph = _Opening(question, target, as_read)
    pending = [Step(down, target.run or "") for down in (False, True)]
    for step in pending:  # It grows meanwhile.
        if step.run == target.run and graph.files_of(step) > MOST_LISTED:
            graph.put_off(step)
        elif step.run in ("", target.run) or graph.has_room_for(step):
            pending += [Step(step.down, run) for run in graph.take(step)]
    for step in asked:
        if step.run in graph.runs or not (step.run or target.run):
            graph.take(step)
    return graph.finished()


class _Opening:
    def __init__(self, question: Question, target: Target, as_read: Target) -> None:
        self._question, self._target, self._as_read = question, target, as_read
        self.runs = dict.fromkeys([target.run] if target.run else [])
        self._taken: Counter[Step] = Counter()
        self._beyond: dict[Step, list[str]] = {}
        self._parts: dict[Step, list[Part]] = {}
        self._flows: list[Flow] = []
        self._put_off: list[Step] = []

    def files_of(self, step: Step) -> int:
        run = self._question.store.catalog.among([step.run])[step.run]
        return run.outputs if step.down else run.inputs

    def has_room_for(self, step: Step) -> bool:
        return len(self.runs) < _RUNS_AT_FIRST and self.files_of(step) <= _FILES_AT_FIRST

    def put_off(self, step: Step) -> None:
        """Inputs are drawn all the same, since their stored folders cost nothing."""
        self._put_off.append(step)
        if not step.down:
            self._parts[step] = [it.whole() for it in self._question.index.batches(step.run) if not it.is_written]

    def take(self, step: Step) -> list[str]:
        """Returns the runs that it added."""
        if step not in self._beyond:
            self._parts[step], beyond = self._of_run(step) if step.run else self._of_file(step.down)
            self._beyond[step] = list(dict.fromkeys(beyond))
        added = [run for run in self._beyond[step] if run not in self.runs][: RUNS_A_STEP * 3 ** self._taken[step]]
        self._taken[step] += 1
        self.runs |= dict.fromkeys(added)
        return added

    def finished(self) -> Opened:
        question, target = self._question, self._target
        made, read = (self._drawn(self._parts.get(Step(down, ""), ())) for down in (False, True))
        reads = [*read, *(part for step, own in self._parts.items() if step.run and not step.down for part in own)]
        writes = [*made, *(part for step, own in self._parts.items() if step.run and step.down for part in own)]
        flows = [*self._flows, *(flow for part in read for flow in question.flows.into(part))]
        upstream = doubts_upstream(question, {step.run for step in self._taken if not step.down})
        downstream, deleted = doubts_downstream(question, target, writes), None
        if not (target.run or made):
            upstream += doubts_of_makers(question, target, {})
            deleted = deleted_maker(question, target.files)
        roles, exclusion = question.roles, question.exclusion
        lineages = [
            Lineage(target, False, 1, {}, {"": TargetUse(made)}, upstream, roles, exclusion, deleted_maker=deleted),
            Lineage(target, True, 1, {}, {"": TargetUse(read)}, downstream, roles, exclusion),
        ]
        summaries = question.store.catalog.among(self.runs)
        runs = [summaries[run] for run in self.runs]
        return Opened(
            drawing_of(question, runs, len(runs), reads, writes, flows, lineages, MOST_LISTED),
            {step: len(set(beyond) - self.runs.keys()) for step, beyond in self._beyond.items()},
            [step for step in self._put_off if step not in self._taken],
        )

    def _of_run(self, step: Step) -> tuple[list[Part], Iterable[str]]:
        index, flows = self._question.index, self._question.flows
        batches = index.batches_and_folders(step.run)
        if step.down:
            parts = [batch.whole() for batch in batches if batch.side == "outputs"]
            found = [flow for batch in batches if batch.is_written for flow in flows.out_of(batch.whole())]
        else:
            parts = [index.fetched(batch) if batch.is_written else batch.whole() for batch in batches]
            found = [flow for part in parts for flow in flows.into(part)]
        self._flows += found
        return parts, _newest_first(flow.reads if step.down else flow.writes for flow in found)

    def _of_file(self, down: bool) -> tuple[list[Part], Iterable[str]]:
        if down:
            parts = starts.readers(self._question, self._as_read)
        else:
            parts = parts_of(write.key for write in starts.telling_writes(self._question, self._target))
        return parts, _newest_first(parts)

    def _drawn(self, parts: Iterable[Part]) -> list[Part]:
        return [part for part in parts if part.batch.actor.run in self.runs]


def _newest_first(parts: Iterable[Part]) -> Iterable[str]:
    return (actor.run for actor in sorted((part.batch.actor for part in parts), key=lambda actor: -actor.started))

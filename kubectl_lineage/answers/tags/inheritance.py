"""What was made from something tagged inherits the tag. It is worked out for each answer, so later runs do too."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from kubectl_lineage.answers.graph.finding import Finder
from kubectl_lineage.answers.graph.flows import Flow, Flows, from_positions
from kubectl_lineage.answers.graph.starts import readers
from kubectl_lineage.answers.graph.walk import WalkDown, WalkUp, arrival_at
from kubectl_lineage.answers.question import Question
from kubectl_lineage.answers.selecting import target_of
from kubectl_lineage.answers.tags.holders import NO_TAGS, Descent, Tagging
from kubectl_lineage.answers.tags.stored import stored_tags
from kubectl_lineage.model.batches import Batch, Part
from kubectl_lineage.model.selections import Selection

_FEW_RUNS = 300  # For more than these, it is quicker to walk down from the tags than to find all ancestors.
_Start = tuple[Selection, Flows, list[Part]]  # The edges to follow, and the reads of what is selected.


def tagging(question: Question, runs: Collection[str] | None = None, wanted: str | None = None) -> Tagging:
    """The own and inherited tags of these runs and of their files, or of all. `wanted` is KEY or KEY=VALUE.

    With no tags it costs one query, and for a few runs about as much as tracing them. For all runs, it costs a
    `trace --down` of each tagged thing.
    """
    if not (tags := stored_tags(question.store, wanted)):
        return NO_TAGS
    if question.exclusion.patterns:  # What an answer leaves out still passes its tags on.
        question = Question(question.store, question.index, question.roles, question.scope)
    return Tagging(tags, descents(question, list(dict.fromkeys(tag.on for tag in tags)), runs))


def descents(
    question: Question, sources: Sequence[Selection], runs: Collection[str] | None
) -> dict[str, list[Descent]]:
    """By run, which of its files come from each source."""
    is_few = runs is not None and len(runs) <= _FEW_RUNS
    starts = _among_ancestors(question, sources, runs or ()) if is_few else _anywhere(question, sources)
    reached: dict[str, list[Descent]] = defaultdict(list)
    for source, flows, reads in starts:
        walk = WalkDown(flows, question.progress)
        walk.start([source.run] if source.run else [], list(map(arrival_at, reads)))
        for run, visit in walk.visits.items():
            if runs is None or run in runs:
                reached[run].append(Descent(source, [*(Part(*each) for each in visit.reads.items()), *visit.parts]))
    return reached


def _anywhere(question: Question, sources: Sequence[Selection]) -> Iterator[_Start]:
    for source in sources:
        if (target := target_of(question, source)).is_recorded:
            yield source, question.flows, [part for member in target.of_files for part in readers(question, member)]


def _among_ancestors(question: Question, sources: Sequence[Selection], runs: Collection[str]) -> Iterator[_Start]:
    ancestry = WalkUp(question.flows, question.progress)
    ancestry.start(runs)
    flows = _KnownFlows(question, [flow for visit in ancestry.visits.values() for flow in visit.flows])
    finder = Finder(question, sources)
    reads: dict[Selection, list[Part]] = {source: [] for source in sources if source.run in ancestry.visits}
    for visit in ancestry.visits.values():
        for part in visit.parts:
            for source, found in finder.within(part).items():
                reads.setdefault(source, []).append(found)
    return ((source, flows, found) for source, found in reads.items())


class _KnownFlows(Flows):
    """Keeps a walk down to the edges that a walk up has found."""

    def __init__(self, question: Question, flows: Sequence[Flow]) -> None:
        super().__init__(question.index, question.linker)
        self.mere_copies = question.flows.mere_copies
        self._known: dict[Batch, list[Flow]] = defaultdict(list)
        for flow in flows:
            self._known[flow.write].append(flow)

    def out_of(self, writes: Part) -> list[Flow]:
        return list(from_positions(self._known[writes.batch], writes.positions))

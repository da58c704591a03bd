"""What made a target, or what was made from it, as a finished answer."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from kubectl_lineage.answers.graph import starts
from kubectl_lineage.answers.graph.deleted import deleted_ancestors, deleted_maker
from kubectl_lineage.answers.graph.doubts import Doubt, doubts_downstream, doubts_of_makers, doubts_upstream
from kubectl_lineage.answers.graph.edges import Link
from kubectl_lineage.answers.graph.flows import Flow
from kubectl_lineage.answers.graph.walk import Arrival, Visit, Walk, WalkDown, WalkUp, arrival_at, arrival_by_task
from kubectl_lineage.answers.question import Exclusion, Question
from kubectl_lineage.answers.runs import gaps_of
from kubectl_lineage.answers.tags.holders import NO_TAGS, Tagging
from kubectl_lineage.answers.tags.stored import stored_tags
from kubectl_lineage.answers.targets import Target, distinctive
from kubectl_lineage.model import Gap, Rollup, Run
from kubectl_lineage.model.batches import Key, Part, Use, distinct_uses, parts_of
from kubectl_lineage.model.roles import Roles
from kubectl_lineage.model.summaries import Overview, RunGap, RunSummary
from kubectl_lineage.store.folders import folder_of

if TYPE_CHECKING:
    from kubectl_lineage.model.tags import HeldTag

MANY_FILES = 3000  # From here on, a run comes with the folded lines that the store keeps of it.


@dataclass(frozen=True)
class ReachedRun:
    summary: RunSummary
    depth: int
    is_copier: bool  # It only passed content on, so its other inputs are not on the way.
    is_followed: bool  # False at the depth where the walk was told to end.
    parts: Sequence[Part]  # Its inputs (upstream) or outputs (downstream) that are on the way.
    is_whole: bool  # Whether those are all that it has.
    flows: Sequence[Flow]  # From them, further along the way.
    tasks: frozenset[str]  # Those that the way came in by.
    downloads: frozenset[Key]  # Among its outputs, a pod's own copies of what it read.
    gaps: Sequence[Gap]
    # Downstream, these are left out where the summary and the parts tell all that they would.
    record: Run | None  # Without files, and of its Ray tasks only those on the way.
    overview: Overview | None

    @property
    def files(self) -> int:
        return sum(len(part.positions) for part in self.parts if not part.batch.is_of_folders)

    @property
    def rollups(self) -> list[Rollup]:
        """Those on the way whose files are known by name."""
        return [folder_of(use).rollup for part in self.parts if part.batch.is_of_folders for use in part.uses()]


@dataclass(frozen=True)
class TargetUse:
    """What one run did with the target itself."""

    parts: Sequence[Part]
    is_copy: bool = False


@dataclass(frozen=True)
class Lineage:
    target: Target
    down: bool
    depth: int | None
    runs: Mapping[str, ReachedRun]  # The nearest first.
    target_uses: Mapping[str, TargetUse]  # By run.
    doubts: Sequence[Doubt]
    roles: Roles
    exclusion: Exclusion
    tags: Tagging = NO_TAGS  # Of its runs and their files. Only `with_tags` fills it in.
    deleted_maker: str | None = None  # A run that made the target or a part of it, and was deleted from the store.

    @property
    def gaps(self) -> list[RunGap]:
        return [RunGap(run.summary, gap) for run in self.runs.values() for gap in run.gaps]

    @property
    def is_complete(self) -> bool:
        return not (self.gaps or self.doubts or self.deleted_maker)

    def target_tags(self) -> list[HeldTag]:
        if not self.tags:
            return []
        uses = [part for each in self.target_uses.values() for part in each.parts]
        of_runs = [held for run in self.target.runs for held in self.tags.of_run(run)]
        # Content has the tag of a prefix that it is recorded below, wherever this copy of it is.
        copies = self.target.versions if self.target.by_content and not self.target.members else ()
        files = [*self.target.files, *distinctive(self.roles, copies)]
        return list(dict.fromkeys([*self.tags.of_files(files, uses), *of_runs]))

    def flows(self) -> Iterator[Flow]:
        return (flow for run in self.runs.values() for flow in run.flows)

    def links(self) -> Iterator[Link]:
        return (link for flow in self.flows() for link in flow.links())

    def uses(self, run: ReachedRun) -> list[Use]:
        """Its files that are on the way. Of ranks that used the same, the one that the way came in by."""
        parts = sorted(run.parts, key=lambda part: part.batch.actor.task not in run.tasks)
        return [use for use in distinct_uses(parts) if not self.exclusion.covers(use.file)]


def trace_up(question: Question, target: Target, depth: int | None = None, one_maker: bool = False) -> Lineage:
    """With `one_maker`, content that several runs made is traced through the last of them only."""
    walk = WalkUp(question.flows, question.progress)
    writes = [write for member in target.of_files for write in starts.telling_writes(question, member)]
    copies = starts.copies_among(question, writes)
    if target.is_local_folder:
        writes.sort(key=lambda write: question.roles.of(write.file) != "model")
    writes.sort(key=lambda write: write.key in copies)
    if one_maker and target.by_content:
        first_by_content = {write.file.sha256 or write.key: write for write in reversed(writes)}
        writes = list(first_by_content.values())
    uses = _by_run(parts_of(write.key for write in writes), copies)
    walk.start(target.runs, arrivals_by(question, writes), depth)
    runs = _reached(question, walk, depth, down=False)
    if target.is_recorded:
        doubts = doubts_upstream(question, {run for run, visit in walk.visits.items() if visit.moments})
    else:
        doubts = doubts_downstream(question, target, [])
    doubts += doubts_of_makers(question, target, walk.visits)
    deleted = deleted_maker(question, target.current or target.versions, writes)
    return Lineage(target, False, depth, runs, uses, doubts, question.roles, question.exclusion, deleted_maker=deleted)


def trace_down(question: Question, target: Target, depth: int | None = None) -> Lineage:
    walk = WalkDown(question.flows, question.progress)
    reads = [part for member in target.of_files for part in starts.readers(question, member)]
    reads.sort(key=lambda part: -part.batch.actor.started)
    uses = _by_run(reads, set())
    walk.start(target.runs, list(map(arrival_at, reads)), depth)
    runs = _reached(question, walk, depth, down=True)
    writes = [part for run in runs.values() for part in run.parts]
    doubts = [doubt for member in target.members or [target] for doubt in doubts_downstream(question, member, writes)]
    doubts = list({(doubt.run.id, doubt.uri): doubt for doubt in doubts}.values())
    return Lineage(target, True, depth, runs, uses, doubts, question.roles, question.exclusion)


def with_tags(question: Question, lineage: Lineage) -> Lineage:
    """Fills in `tags`. In a store without any, nothing more is imported."""
    if not stored_tags(question.store):
        return lineage
    from kubectl_lineage.answers.tags.inheritance import tagging

    return replace(lineage, tags=tagging(question, lineage.runs))


def downloads_among(question: Question, writes: Sequence[Part]) -> frozenset[Key]:
    in_pods = (part for part in writes if part.batch.endpoint and part.batch.endpoint.kind == "pod")
    return frozenset((part.batch, position) for part in in_pods for position in question.flows.mere_copies(part))


def arrivals_by(question: Question, writes: Sequence[Use]) -> list[Arrival]:
    copies = question.linker.mere_copies(writes)
    arrivals = []
    for write in writes:
        if write.key in copies:
            arrivals.append(arrival_by_task(write.actor, None, parts_of(copies[write.key])))
        else:
            arrivals.append(arrival_by_task(write.actor, write.at, ()))
    return arrivals


def _by_run(parts: Sequence[Part], copies: set[Key]) -> dict[str, TargetUse]:
    by_run: dict[str, list[Part]] = defaultdict(list)
    for part in parts:
        by_run[part.batch.actor.run].append(part)
    return {
        run: TargetUse(own, all((batch, position) in copies for batch, positions in own for position in positions))
        for run, own in by_run.items()
    }


def _reached(question: Question, walk: Walk, depth: int | None, down: bool) -> dict[str, ReachedRun]:
    summaries = question.store.catalog.among(walk.visits)
    return {
        run: _reached_run(question, summaries[run], visit, depth is None or visit.depth < depth, down)
        for run, visit in walk.visits.items()
    }


def _reached_run(question: Question, summary: RunSummary, visit: Visit, is_followed: bool, down: bool) -> ReachedRun:
    store = question.store
    total = sum(batch.files for batch in question.index.batches(summary.id) if batch.is_written == down)
    listed = [part for part in visit.parts if not part.batch.is_of_folders]
    on_the_way = sum(len(part.positions) for part in listed if part.batch.is_written == down)
    named_tasks = visit.tasks.union(*((flow.write.actor.task, flow.read.actor.task) for flow in visit.flows))
    has_many_tasks = summary.tasks > 1
    gaps = [each.gap for each in gaps_of(store, [summary])]
    if is_followed and not down:
        gaps += deleted_ancestors(question, visit.parts)
    return ReachedRun(
        summary,
        visit.depth,
        is_copier=not visit.moments,
        is_followed=is_followed,
        parts=tuple(visit.parts),
        is_whole=on_the_way == total,
        flows=tuple(visit.flows),
        tasks=frozenset(visit.tasks),
        downloads=downloads_among(question, visit.parts) if down else frozenset(),
        gaps=tuple(gaps),
        record=store.load_run(summary.id, files=False, children=named_tasks) if has_many_tasks or not down else None,
        overview=store.overview(summary.id) if has_many_tasks or total > MANY_FILES or not down else None,
    )

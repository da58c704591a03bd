"""The part of the graph that is drawn: all around a target, or the newest runs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from kubectl_lineage.answers.details import tags_of_runs
from kubectl_lineage.answers.graph.deleted import deleted_ancestors
from kubectl_lineage.answers.graph.flows import Flow
from kubectl_lineage.answers.graph.lineage import Lineage, downloads_among, trace_down, trace_up
from kubectl_lineage.answers.question import Question
from kubectl_lineage.answers.runs import RunFilter, find_run, gaps_of, select_runs
from kubectl_lineage.answers.tags.holders import Tagging
from kubectl_lineage.answers.targets import Target
from kubectl_lineage.model import Run
from kubectl_lineage.model.batches import Batch, Key, Part, Positions, distinct_uses
from kubectl_lineage.model.files import distinct
from kubectl_lineage.model.folding import Line
from kubectl_lineage.model.roles import Roles
from kubectl_lineage.model.summaries import RunGap, RunSummary

_MOST_LISTED = 100_000  # Inputs, over all runs. Past its share, a run's raw ones are drawn from its stored folders.
FEWEST_FOLDED = 100


@dataclass(frozen=True)
class DrawnRun:
    summary: RunSummary
    record: Run  # Without files.
    reads: Sequence[Part]
    writes: Sequence[Part]
    downloads: frozenset[Key]
    outputs: Sequence[Line]  # All of them, folded, if `writes` are only a part.
    folded_inputs: Sequence[Line]  # Those that are not among `reads`, for being too many.
    listings: frozenset[int]  # Of all its inputs. Equal for runs that read the very same files.


@dataclass(frozen=True)
class Drawing:
    runs: Sequence[DrawnRun]
    flows: Sequence[Flow]  # Between those runs.
    left_out: int  # Runs beyond the limit.
    gaps: Sequence[RunGap]
    lineages: Sequence[Lineage]  # Upstream and downstream, if there is a target.
    roles: Roles
    tags: Tagging


def around(question: Question, target: Target, depth: int | None, limit: int) -> Drawing:
    """Past the limit, the furthest runs are left out."""
    lineages = trace_up(question, target, depth), trace_down(question, target, depth)
    reached = sorted((run for each in lineages for run in each.runs.values()), key=lambda run: run.depth)
    runs = list({run.summary.id: run.summary for run in reached}.values())
    drawn = {run.id for run in runs[:limit]}
    up, down = ([run for run in each.runs.values() if run.summary.id in drawn] for each in lineages)
    target_writes, target_reads = (
        [part for run, use in each.target_uses.items() if run in drawn for part in use.parts] for each in lineages
    )
    # The target's readers read what its writers wrote, unless those came later.
    flows = [flow for run in (*up, *down) for flow in run.flows]
    flows += [flow for part in target_reads for flow in question.flows.into(part)]
    reads = [*target_reads, *(part for run in up for part in run.parts)]
    writes = [*target_writes, *(part for run in down for part in run.parts if part.batch.side == "outputs")]
    return drawing_of(question, runs, limit, reads, writes, flows, lineages)


def newest(question: Question, limit: int) -> Drawing:
    find_run(question.store, None, question.scope)  # Explains an empty store.
    runs = select_runs(question.store, question.scope, RunFilter())
    batches = [batch for run in runs[:limit] for batch in question.index.batches_and_folders(run.id)]
    reads = [question.index.fetched(batch) if batch.is_written else batch.whole() for batch in batches]
    writes = [batch.whole() for batch in batches if batch.side == "outputs"]
    flows = [flow for part in reads for flow in question.flows.into(part)]
    return drawing_of(question, runs, limit, reads, writes, flows, ())


def drawing_of(
    question: Question,
    runs: Sequence[RunSummary],
    limit: int,
    reads: Sequence[Part],
    writes: Sequence[Part],
    flows: Sequence[Flow],
    lineages: Sequence[Lineage],
    most_listed: int = _MOST_LISTED,
) -> Drawing:
    drawn = {run.id: run for run in runs[:limit]}
    flows = [flow for flow in flows if flow.write.actor.run in drawn and flow.read.actor.run in drawn]
    reads_of = _by_run([part for part in reads if not (part.batch.is_written or part.batch.is_of_folders)])
    writes_of = _by_run([*writes, *(flow.writes for flow in flows)])
    made_reads_of = _by_run([flow.reads for flow in flows])
    share = max(fair_share([_count(reads_of[run]) for run in drawn], most_listed), FEWEST_FOLDED)
    downstream = (use for lineage in lineages if lineage.down for use in lineage.target_uses.values())
    target_readers = {part.batch.actor.run for use in downstream for part in use.parts}

    def drawn_run(summary: RunSummary) -> DrawnRun:
        run, folded = summary.id, []
        inputs = [batch for batch in question.index.batches(run) if not batch.is_written]
        own_reads, own_writes = reads_of[run], writes_of[run]
        is_whole = sum(len(part.positions) for part in own_reads) == sum(batch.files for batch in inputs)
        if is_whole and _count(own_reads) > share and run not in target_readers:
            overview = question.store.overview(run)
            own_reads = [
                part for part in made_reads_of[run] if part.batch.side == "inputs" and not part.batch.is_of_folders
            ]
            folded = _without([*overview.inputs, *overview.clutter.get("inputs", ())], own_reads)
        is_part = 0 < _count(own_writes) < summary.outputs
        return DrawnRun(
            summary,
            question.store.load_run(run, files=False),
            own_reads,
            own_writes,
            downloads_among(question, own_writes),
            question.store.overview(run).outputs if is_part else (),
            folded,
            frozenset(batch.listing for batch in inputs),
        )

    gaps = list(gaps_of(question.store, runs if lineages else drawn.values()))
    gaps += [RunGap(run, gap) for run in drawn.values() for gap in deleted_ancestors(question, reads_of[run.id])]
    tags = tags_of_runs(question.store, question.roles, drawn)
    return Drawing(
        list(map(drawn_run, drawn.values())), flows, len(runs) - len(drawn), gaps, lineages, question.roles, tags
    )


def fair_share(sizes: Sequence[int], total: int) -> int:
    """How much of the total each may have, if the small leave their share to the large."""
    for place, size in enumerate(sorted(sizes)):
        if size > (share := total // (len(sizes) - place)):
            return share
        total -= size
    return max(sizes, default=0)


def _count(parts: Sequence[Part]) -> int:
    """Of tasks that used the same files, only one counts."""
    return sum({part.content: len(part.positions) for part in parts}.values())


def _without(lines: Sequence[Line], drawn: Sequence[Part]) -> list[Line]:
    files = distinct(use.file for use in distinct_uses(drawn))
    rest = []
    for line in lines:
        held = [file for file in files if line.holds(file.uri) and (line.is_folder or file.sha256 == line.sha256)]
        if len(held) < line.files:
            size, unsized = sum(file.size or 0 for file in held), sum(file.size is None for file in held)
            rest.append(
                line._replace(
                    files=line.files - len(held), size=max(line.size - size, 0), unsized=max(line.unsized - unsized, 0)
                )
            )
    return rest


def _by_run(parts: Sequence[Part]) -> dict[str, list[Part]]:
    """One part for each batch."""
    joined: dict[Batch, Positions] = {}
    for batch, positions in parts:
        joined[batch] = joined[batch] | positions if batch in joined else positions
    by_run: dict[str, list[Part]] = defaultdict(list)
    for batch, positions in joined.items():
        by_run[batch.actor.run].append(Part(batch, positions))
    return by_run

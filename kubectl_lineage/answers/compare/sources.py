"""What a run took from outside itself, for a comparison with another."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from kubectl_lineage.answers.compare.folders import Used
from kubectl_lineage.answers.graph.edges import Link
from kubectl_lineage.answers.graph.makers import Maker
from kubectl_lineage.answers.graph.walk import Arrival, WalkUp
from kubectl_lineage.answers.graph.writes import AT, END_OF_TIME, SECOND
from kubectl_lineage.answers.question import Question
from kubectl_lineage.model import FileUse, Run
from kubectl_lineage.model.batches import Batch, Part, Use, distinct_uses, parts_of
from kubectl_lineage.model.runs import final_metrics

_FEWEST_ABRIDGED = 100
_COARSE_CLOCK = SECOND // 50  # A write is stamped by a clock that lags behind that of reads.
_LOG = re.compile(r"\.log(\.\d+)?$|/log\.txt$")


@dataclass
class Sources:
    run: Run  # With its outputs, but not its inputs.
    reads: dict[object, Use]  # By version.
    snapshots: dict[str, str]  # By hash.
    is_trial: bool  # The run has other tasks too, which had no part in this.
    used: Used = field(default_factory=lambda: Used({}, {}))  # Its inputs by task, if either run has rollups.
    caches: list[FileUse] = field(default_factory=list)  # Those that their own sources stand in for.
    _output_places: dict[str, bool] = field(default_factory=dict)  # Every rank asks the same.

    @property
    def files(self) -> list[FileUse]:
        return [read.file for read in self.reads.values()]

    def outputs(self) -> Iterator[FileUse]:
        return (use for task in self.run.tasks for use in (*task.outputs, *task.superseded))

    def names_an_output(self, word: str) -> bool:
        """Whether it is only where results go, and no place that the run took data from."""
        place = word.rpartition("=")[2].removeprefix("./")
        if place not in self._output_places and re.search(r"/|\.[a-z]", place):
            outputs = (use for task in self.run.tasks for use in task.outputs)
            self._output_places[place] = _mention(outputs, place) and not _mention(self.files, place)
        return self._output_places.get(place, False)


def _mention(files: Iterable[FileUse], place: str) -> bool:
    return any(place in use.uri or place in (use.path or "") for use in files)


def load_sources(question: Question, a: Maker, b: Maker) -> tuple[Sources, Sources]:
    """Of a stretch of inputs that is known to be the same in both, the first stands for all."""
    parts = _part(question, a), _part(question, b)
    has_rollups = any(part.run.rollups() for part in parts)
    alike = set() if has_rollups else _alike(question, *parts)
    one, other = (_load(question, part, alike) for part in parts)
    if has_rollups:
        one.used, other.used = map(_by_task, parts)
    for side, opposite in ((one, other), (other, one)):
        while _replace_caches(question, side, opposite):
            pass
    return one, other


class _RunPart(NamedTuple):
    run: Run
    batches: list[Batch]
    is_trial: bool


def _part(question: Question, maker: Maker) -> _RunPart:
    """The maker's group, and those of the same run that handed it files."""
    run, batches = question.store.load_run(maker.run, files=False), question.index.batches(maker.run)
    groups = {task.group for task in run.tasks}
    if maker.group is None or len(groups) < 2:
        return _RunPart(run, batches, is_trial=False)
    walk = WalkUp(question.flows, question.progress)
    walk.start([], [Arrival(run.id, END_OF_TIME, group=maker.group)], depth=2)
    own = walk.visits[run.id].moments.keys()
    run.tasks = [task for task in run.tasks if task.group in own]
    run.metrics = final_metrics(run.tasks)
    return _RunPart(run, [batch for batch in batches if batch.actor.group in own], is_trial=own != groups)


def _by_task(part: _RunPart) -> Used:
    files: dict[str, list[FileUse]] = defaultdict(list)
    for batch in (batch for batch in part.batches if not batch.is_written):
        files[batch.actor.task] += [use.file for use in batch.whole().uses()]
    return Used(files, {task.id: task.rollups for task in part.run.tasks})


def _load(question: Question, part: _RunPart, alike: set[int]) -> Sources:
    run, batches, files = part.run, part.batches, question.store.files(part.run.id)
    for task in run.tasks:
        task.outputs, task.superseded = list(files(task, "outputs")), list(files(task, "superseded"))
    written = [(task, use) for task in run.tasks for use in (*task.outputs, *task.superseded)]
    writers = {use.version: (task.id, use.used or 0) for task, use in written}
    own_places = {use.uri for _, use in written}

    def is_source(read: Use) -> bool:
        writer, at = writers.get(read.file.version, (read.actor.task, 0))
        if writer != read.actor.task and at <= read.at:  # One task handed it to another.
            return False
        # A log that the run only reads is what it learns from.
        is_log = _LOG.search(read.file.uri) and read.file.uri not in own_places
        return bool(is_log) or question.roles.of(read.file) != "bookkeeping"

    inputs = [Part(it, frozenset([0])) if it.listing in alike else it.whole() for it in batches if not it.is_written]
    reads = list(filter(is_source, distinct_uses(inputs)))
    known = {read.file.sha256 for read in reads} - {None}  # A hook may have told where a download came from.
    fetched = distinct_uses(question.index.fetched(batch) for batch in batches if batch.is_written)
    reads += [read for read in fetched if read.file.sha256 not in known and is_source(read)]
    snapshots = dict(question.store.snapshots.of_run(run.id))
    return Sources(run, {read.file.version: read for read in reads}, snapshots, part.is_trial)


def _alike(question: Question, a: _RunPart, b: _RunPart) -> set[int]:
    """Listings in both runs whose files all have hashes, and whose names no listing of only one run comes between."""
    one, other = ({it.listing: it.files for it in part.batches if not it.is_written} for part in (a, b))
    spans = {listing: question.index.span(listing) for listing in one | other}
    apart = [spans[listing] for listing in one.keys() ^ other.keys()]
    return {
        listing
        for listing, span in spans.items()
        if min(one.get(listing, 0), other.get(listing, 0)) >= _FEWEST_ABRIDGED
        and span.is_hashed
        and not any(span.first <= each.last and each.first <= span.last for each in apart)
    }


def _replace_caches(question: Question, side: Sources, opposite: Sources) -> bool:
    """Returns whether there were any.

    A cache is data that this run read and left alone, that the same program made, and that the other run made too.
    """
    made_there = {key for use in opposite.outputs() for key in (use.uri, use.sha256)} - {None}
    no_caches = {use.uri for use in (*side.outputs(), *side.caches, *opposite.files)}
    candidates = [
        read
        for read in side.reads.values()
        if made_there & {read.file.uri, read.file.sha256}
        and read.file.uri not in no_caches
        and question.roles.of(read.file) != "model"
    ]
    by_maker: dict[str, list[Link]] = defaultdict(list)
    for link in question.linker.links_to(candidates):
        by_maker[link.write.actor.run].append(link)
    own_names, known = {use.path or use.uri for use in side.files}, len(side.caches)
    for maker, links in by_maker.items():
        if _program(question.store.load_run(maker, files=False, children=())) != _program(side.run):
            continue
        for link in links:
            if side.reads.pop(link.read.file.version, None):
                side.caches.append(link.read.file)
        sources = _read_before(question, max((link.write for link in links), key=AT))
        side.reads |= {it.file.version: it for it in sources if (it.file.path or it.file.uri) not in own_names}
    return len(side.caches) > known


def _read_before(question: Question, write: Use) -> Iterator[Use]:
    batches = (
        it
        for it in question.index.batches(write.actor.run)
        if not it.is_written and it.actor.group == write.actor.group
    )
    latest = write.at + _COARSE_CLOCK
    earlier = ((batch, position) for batch in batches for position, at in enumerate(batch.times()) if at <= latest)
    return (read for read in distinct_uses(parts_of(earlier)) if question.linker.carries_descent(read.file))


def _program(run: Run) -> set[tuple[str, ...]]:
    """The scripts and modules that its commands name or, where they name none, how they begin."""
    programs = set()
    for command in (task.command for task in run.tasks if task.command):
        scripts = re.findall(r"[\w.-]+\.(?:py|sh|R|jl)\b|(?<=-m )[\w.]+", " ".join(command))
        programs.add(tuple(scripts or command[:3]))
    return programs

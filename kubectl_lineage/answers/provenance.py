"""A target's own files, and all that went into them: what an attestation, a bill of materials and a card tell."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from kubectl_lineage.answers.graph.deleted import by_deleted_maker
from kubectl_lineage.answers.graph.lineage import Lineage, ReachedRun, trace_up, with_tags
from kubectl_lineage.answers.graph.makers import maker_of, shared_ending
from kubectl_lineage.answers.graph.starts import logs_among, writers
from kubectl_lineage.answers.local_files import is_paperwork
from kubectl_lineage.answers.question import Question
from kubectl_lineage.answers.targets import RawData, Target, UnrecordedWeights
from kubectl_lineage.model import FileUse, Run
from kubectl_lineage.model.files import distinct, scratch_copies
from kubectl_lineage.model.summaries import RunSummary


@dataclass(frozen=True)
class Stage:
    """One run on the way."""

    summary: RunSummary
    run: Run  # Without its files.
    # By the run that made them, which may be this one or a deleted one. None has the raw ones.
    inputs: Mapping[str | None, Sequence[FileUse]]

    @property
    def was_network_watched(self) -> bool:
        return all(task.connections is not None for task in self.run.tasks if not task.parent)


@dataclass(frozen=True)
class Provenance:
    name: str
    files: Sequence[FileUse]  # The target's own.
    strangers: Sequence[FileUse]  # Files in the target that no recorded run wrote.
    maker: Run  # With its files.
    stages: Sequence[Stage]  # The earliest first.
    lineage: Lineage

    @property
    def is_complete(self) -> bool:
        return self.lineage.is_complete and all(it.summary.complete and it.was_network_watched for it in self.stages)


def maker_id(question: Question, target: Target) -> str:
    if not (maker := maker_of(question, target)):
        raise RawData(question, target)
    return maker.run


def provenance(question: Question, target: Target) -> Provenance:
    maker = question.store.load_run(maker_id(question, target))
    lineage = with_tags(question, trace_up(question, target))
    reached = sorted(lineage.runs.values(), key=lambda run: run.summary.moment)
    stages = [_stage(question, lineage, run) for run in reached]
    if target.run:
        return Provenance(maker.workload.name, _products(question, maker), [], maker, stages, lineage)
    files, strangers = _own_files(question, target, maker)
    if target.local and (models := [file for file in strangers if question.roles.of(file) == "model"]):
        raise UnrecordedWeights(target, models[0])
    return Provenance(_name(target, files), files, strangers, maker, stages, lineage)


def _name(target: Target, files: Sequence[FileUse]) -> str:
    if target.local:
        return os.path.basename(os.path.abspath(target.name))
    place = files[0].uri if len(files) == 1 else target.place or target.name
    return os.path.basename(place.rstrip("/"))


def _products(question: Question, run: Run) -> list[FileUse]:
    """What died with its pod counts only if the run left nothing else."""
    outputs = list(filter(question.linker.carries_descent, run.last_outputs()))
    return [use for use in outputs if not use.is_pod_local] or outputs


def _own_files(question: Question, target: Target, maker: Run) -> tuple[list[FileUse], list[FileUse]]:
    """Those that a run wrote, under their recorded names, and the others."""
    written: dict[str, list[FileUse]] = defaultdict(list)
    for write in writers(question, target):
        if not write.batch.is_of_folders:
            written[write.file.sha256 or write.file.uri].append(write.file)
    # All empty files have one hash, so a copy of one is known by its name.
    empty = [use for use in maker.last_outputs() if use.size == 0]
    own, strangers = [], []
    is_one_file = len(target.files) == 1
    for file in target.files:
        versions = target.records[file.uri] if target.local else [file]
        keys = dict.fromkeys(key for use in versions for key in (use.sha256, use.uri) if key)
        writes = [write for key in keys for write in written.get(key, ())]
        if file.size == 0:
            writes = [use for use in empty if shared_ending(use.uri, file.uri)]
        recorded = max(writes, key=lambda it: (not it.is_pod_local, shared_ending(it.uri, file.uri)), default=file)
        if not is_one_file and not question.linker.carries_descent(recorded):
            continue
        if writes and target.local:
            own.append(replace(recorded, sha256=file.sha256, size=file.size))
        elif writes:
            own.append(recorded if target.by_content else file)
        elif file.size != 0 and not is_paperwork(file):  # The shell may have made one for our output.
            strangers.append(file)
    return sorted(distinct(own), key=lambda use: use.uri), strangers


def _stage(question: Question, lineage: Lineage, reached: ReachedRun) -> Stage:
    assert reached.record
    makers: dict[object, set[str | None]] = defaultdict(set)
    for flow in {(flow.write, flow.reads.content): flow for flow in reached.flows}.values():  # Ranks read alike.
        for link in flow.links():
            if not (link.write.file.fetched and flow.write.actor.run == reached.summary.id):
                makers[link.read.file.version].add(flow.write.actor.run)
    for deleted, reads in by_deleted_maker(question, reached.parts).items():
        for read in reads:
            makers[read.file.version].add(deleted)
    uses = [use for use in lineage.uses(reached) if not use.batch.is_of_folders]
    named = {use.file.sha256 for use in uses if not use.batch.is_written} - {None}
    # A download that a hook has named is listed under that name alone.
    files = distinct(use.file for use in uses if not (use.batch.is_written and use.file.sha256 in named))
    logs = {use.file.uri for use in logs_among(question, uses)}
    is_scratch_copy = scratch_copies(files)
    inputs: dict[str | None, list[FileUse]] = defaultdict(list)
    for file in sorted(files, key=lambda file: file.uri):
        if (question.linker.carries_descent(file) or file.uri in logs) and not is_scratch_copy(file):
            for maker in sorted(makers.get(file.version, {None}), key=str):
                inputs[maker].append(file)
    return Stage(reached.summary, reached.record, inputs)

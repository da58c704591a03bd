"""Where a walk starts: the writes that made a target, or the reads of it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import cache

from kubectl_lineage.answers.graph.edges import evidence, is_marker, was_there_before
from kubectl_lineage.answers.graph.writes import END_OF_TIME
from kubectl_lineage.answers.places import identity
from kubectl_lineage.answers.question import Question
from kubectl_lineage.answers.targets import Target
from kubectl_lineage.model import FileUse
from kubectl_lineage.model.batches import Actor, Batch, Key, Part, Use
from kubectl_lineage.store.index import FileIndex


class _Asker(Batch):
    """The user, who reads the target now."""

    actor, side, listing, endpoint, files = Actor("", "", END_OF_TIME, END_OF_TIME), "inputs", 0, None, 0

    def times(self) -> Sequence[int]:
        return ()

    def time(self, position: int) -> int:
        return END_OF_TIME

    def uses(self, positions: Collection[int]) -> list[Use]:
        return []


def with_aliases(index: FileIndex, versions: list[FileUse]) -> list[FileUse]:
    """Adds the records of the same objects that lack a hash, or that have the hash which these lack."""
    objects = [use for use in versions if use.etag or use.version_id]
    return versions + [other for use in objects for other in index.at(use.uri) if other != use and evidence(use, other)]


def writers(question: Question, target: Target) -> list[Use]:
    """The writes that made the target, the newest first."""
    if target.by_content:
        found = _writes_of_content(question, target)
        settled = {write.file.sha256 for write in found}
        # What is left is known without a hash, or was only ever read: its writer's version may have been missed.
        rest = [use for use in target.versions if use.etag or not use.sha256 or use.sha256 not in settled]
        judged = _hashes(target.local)
        found += [write for write in _seen_now(question, rest) if write.file.sha256 not in judged]
        empty = [use for use in target.versions if use.size == 0]
    else:
        found, empty = _seen_now(question, target.current), [use for use in target.current if not use.size]
    found += _own_writes(question, empty)
    found += question.linker.folders.last_writes(target.current)
    return sorted({write.key: write for write in found}.values(), key=lambda write: -write.at)


def copies_among(question: Question, writes: Sequence[Use]) -> set[Key]:
    """Those whose task had read the content, or may have fetched it, and so did not make it."""
    return {*question.linker.copied_from(writes), *(write.key for write in writes if write.file.fetched)}


def telling_writes(question: Question, target: Target) -> list[Use]:
    """The target's writes, less those that say nothing of where content came from.

    Those are a pod's download of it, and the writes of a run that made just part of what another made whole, as two
    trainings save the same tokenizer.
    """
    writes = writers(question, target)
    if not target.by_content:
        return writes
    in_pods = [write for write in writes if write.file.is_pod_local]
    downloads = question.linker.mere_copies(in_pods)
    writes = [write for write in writes if write.key not in downloads]
    if len(target.local) < 2:
        return writes
    copies = copies_among(question, writes)
    made: dict[str, set[str]] = defaultdict(set)
    for write in writes:
        if write.key not in copies:
            made[write.actor.run].add(write.file.sha256 or write.file.uri)
    most = max(made.values(), key=len, default=set())
    outdone = {run for run, part in made.items() if part < most}
    return [write for write in writes if write.actor.run not in outdone]


def readers(question: Question, target: Target) -> list[Part]:
    index = question.index
    versions = with_aliases(index, target.versions)
    hashes = _hashes(use for use in versions if use.size and (target.by_content or is_telling(question, use)))
    by_uri = cache(lambda: _by_uri(versions))

    def is_target(read: FileUse) -> bool:
        namesakes = by_uri().get(read.uri, ())
        return read.sha256 in hashes or any(use.is_in_place_of(read) and is_same(use, read) for use in namesakes)

    # A place stands for every version that was seen there, so its reads need no closer look.
    whole = {use.endpoint for use in target.versions if use.endpoint and not target.by_content}
    found = dict(index.reads_like(index.under_several_names(hashes), ()))
    for batch, positions in index.reads_like((), {use.uri for use in versions}):
        if batch.endpoint not in whole:
            positions = frozenset(read.position for read in batch.uses(positions) if is_target(read.file))
        if positions:
            found[batch] = found[batch] | positions if batch in found else positions
    return [*(Part(*each) for each in found.items()), *question.linker.folders.reads_holding(versions)]


def _by_uri(files: Iterable[FileUse]) -> dict[str, list[FileUse]]:
    by_uri = defaultdict(list)
    for file in files:
        by_uri[file.uri].append(file)
    return by_uri


def is_telling(question: Question, use: FileUse) -> bool:
    """Whether its bytes elsewhere are likely a copy. Unrelated models on the hub share tokenizers and settings."""
    return not is_marker(use) and not (use.uri.startswith("hf://") and question.roles.of(use) == "config")


def logs_among(question: Question, reads: Iterable[Use]) -> list[Use]:
    """They count as bookkeeping, and yet may be what was learnt from. One that its reader added to is not."""
    logs = [use for use in reads if use.file.uri.endswith(".log") and question.roles.of(use.file) == "bookkeeping"]
    written = question.linker.writes.at({use.file.uri for use in logs})
    return [use for use in logs if all(write.actor.run != use.actor.run for write in written[use.file.uri].writes)]


def is_same(use: FileUse, read: FileUse) -> bool:
    return bool(evidence(use, read)) or (not read.sha256 and (use.size, use.modified) == (read.size, read.modified))


def _writes_of_content(question: Question, target: Target) -> list[Use]:
    local: dict[str | None, list[FileUse]] = defaultdict(list)
    for file in target.local:
        local[file.sha256].append(file)
    found: list[Use] = []
    timelines = question.linker.writes.with_hashes(_hashes(use for use in target.versions if use.size))
    for sha256, timeline in timelines.items():
        if sha256 not in local:
            found += timeline.writes
        for file in local.get(sha256, ()):
            # A file that still has the time that a run gave it was written by that run, whoever made the same bytes.
            own = [write for write in timeline.writes if write.file.modified == file.modified]
            in_place = [write for write in own if write.file.is_in_place_of(file)]
            found += in_place or own or [write for write in timeline.writes if not was_there_before(file, write)]
    return found


def _seen_now(question: Question, files: Iterable[FileUse]) -> list[Use]:
    asker = _Asker()
    reads = (Use(asker, 0, replace(file, fetched=False) if file.fetched else file, END_OF_TIME) for file in files)
    return [link.write for link in question.linker.writes_seen_by(reads)]


def _own_writes(question: Question, versions: list[FileUse]) -> Iterable[Use]:
    """An empty file joins nothing, but whoever asks about it is told who left it there."""
    wanted = set(map(identity, versions))
    timelines = question.linker.writes.at({use.uri for use in versions}).values()
    writes = (write for timeline in timelines for write in timeline.writes)
    return {write.file.uri: write for write in writes if identity(write.file) in wanted}.values()


def _hashes(files: Iterable[FileUse]) -> set[str]:
    return {file.sha256 for file in files if file.sha256}

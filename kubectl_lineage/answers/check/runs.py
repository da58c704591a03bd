"""The rules on each run: that it succeeded, that its record is whole, its images and its hashes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import chain

from kubectl_lineage.answers.check.ancestry import Ancestry
from kubectl_lineage.answers.check.policy import Rule
from kubectl_lineage.answers.check.violations import Violation
from kubectl_lineage.answers.graph.deleted import by_deleted_maker, gap_for_deleted
from kubectl_lineage.answers.graph.doubts import doubts_of_makers
from kubectl_lineage.answers.graph.makers import originals
from kubectl_lineage.answers.targets import Target
from kubectl_lineage.model import FileUse, Gap, Task
from kubectl_lineage.model.batches import Part, Use
from kubectl_lineage.store.folders import folder_of
from pod_shim.redaction import UNHASHED_CREDENTIALS

SUCCEEDED, COMPLETE = Rule("succeeded"), Rule("complete")
_OF_HASHES = ("HashBudgetExhausted", "HashTimeout", "FileUnreadable")
_ONLY_UNHASHED = ("some inputs have no hash", "some files have no hash")  # Others of those say that files are missing.


def unsuccessful(ancestry: Ancestry, writes: Sequence[Use]) -> Iterator[Violation]:
    """A team may accept that the checkpoint of a crashed run was resumed, but not that the target's own run crashed."""
    for run in ancestry.visits:
        if (summary := ancestry.runs[run]).status != "Succeeded":
            has_failed = summary.status == "Failed"
            outcome = "failed" if has_failed else f"has the status {summary.status}"
            message = f"{summary.reference} {run} {outcome}"
            gap = "EarlierRunFailed" if has_failed and not _made_the_target(ancestry, run, writes) else None
            yield ancestry.violation(SUCCEEDED, run, message, gap)._replace(is_unknown=not has_failed)


def _made_the_target(ancestry: Ancestry, run: str, writes: Sequence[Use]) -> bool:
    """Also where the target is a copy of what it wrote."""
    question = ancestry.question
    models = [write for write in writes if question.roles.of(write.file) == "model"] or writes
    firsts = (first for write in models for first in originals(question, [write]))
    return ancestry.visits[run].is_start or any(write.actor.run == run for write in chain(writes, firsts))


def incomplete(ancestry: Ancestry, target: Target) -> Iterator[Violation]:
    for run in (run for run in ancestry.visits if ancestry.runs[run].gaps):
        gaps = dict.fromkeys(Gap(gap.reason, gap.message) for gap in ancestry.record(run).gaps)
        for gap in gaps:
            if not _only_left_inputs_unhashed(ancestry, run, gap):
                yield ancestry.violation(COMPLETE, run, gap.message, gap.reason)
    yield from _hidden_ancestors(ancestry, target)
    yield from _deleted_ancestors(ancestry)


def _only_left_inputs_unhashed(ancestry: Ancestry, run: str, gap: Gap) -> bool:
    if gap.reason not in _OF_HASHES or not gap.message.startswith(_ONLY_UNHASHED):
        return False
    if gap.reason == "HashBudgetExhausted":  # The budget is for inputs alone.
        return True
    index = ancestry.question.index
    written = [batch.whole() for batch in index.batches(run) if batch.side == "outputs"]
    rollups = (rollup for task in ancestry.record(run).tasks for rollup in task.output_rollups)
    return all(it.tree_digest for it in rollups) and not any(it.file.path for it in unhashed_uses(ancestry, written))


def _hidden_ancestors(ancestry: Ancestry, target: Target) -> Iterator[Violation]:
    """Where files are not listed, a run outside the ancestry may belong in it."""
    question = ancestry.question
    for doubt in doubts_of_makers(question, target, ancestry.visits):
        message = f"{doubt.run.reference} {doubt.run.id} wrote unlisted files in {doubt.uri}, and may be an ancestor"
        yield Violation(COMPLETE, message, gap="RolledUp", is_unknown=True)
    for uri, run in unlisted_reads(ancestry):
        index, ended = question.index, ancestry.runs[run].finished
        actors = [part.batch.actor for part in index.uses_below(uri, written=True)]
        actors += [use.actor for use in (*index.folders.below(uri, True), *index.folders.around([uri], True))]
        if writer := next((it for it in actors if it.run != run and it.started <= (ended or it.started)), None):
            message = f"it read unlisted files in {uri}, where run {writer.run} had written"
            yield ancestry.violation(COMPLETE, run, message, "RolledUp")


def _deleted_ancestors(ancestry: Ancestry) -> Iterator[Violation]:
    for visit in ancestry.visits.values():
        for maker, reads in by_deleted_maker(ancestry.question, visit.parts).items():
            gap = gap_for_deleted(maker)
            yield ancestry.read_violation(COMPLETE, [use.key for use in reads], gap.message, gap.reason)


def unlisted_reads(ancestry: Ancestry) -> list[tuple[str, str]]:
    """Each folder whose files are not even known by name, and the run that read in it."""
    makers = set(ancestry.makers)
    return [(f"{it.uri.rstrip('/')}/", it.run) for it in ancestry.question.index.vaguely_read if it.run in makers]


def unhashed_uses(ancestry: Ancestry, parts: Sequence[Part]) -> list[Use]:
    """Of listed files that can matter."""
    unhashed = ancestry.uses_at(parts, ancestry.question.index.entries.unhashed)
    return [use for use in unhashed if _needs_a_hash(ancestry, use.file)]


def _needs_a_hash(ancestry: Ancestry, file: FileUse) -> bool:
    return file.size != 0 and file.unhashed != UNHASHED_CREDENTIALS and ancestry.question.linker.carries_descent(file)


def unhashed_inputs(ancestry: Ancestry, rule: Rule) -> Iterator[Violation]:
    for run in ancestry.visits:
        reads = ancestry.reads(run)
        uses = unhashed_uses(ancestry, reads)
        folders = (use for part in reads if part.batch.is_of_folders for use in part.uses())
        uses += [use for use in folders if not folder_of(use).rollup.tree_digest]
        if uses:
            why = uses[0].file.unhashed or "only its ETag or size is known"
            yield ancestry.read_violation(rule, [use.key for use in uses], f"an input has no hash: {why}")
    for uri, run in unlisted_reads(ancestry):
        yield ancestry.violation(rule, run, f"the files that it read in {uri} are not listed", "RolledUp")


def foreign_images(ancestry: Ancestry, allowed: Sequence[Rule]) -> Iterator[Violation]:
    rule = Rule(allowed[0].name)
    for run in ancestry.makers:
        tasks = {(task.image, task.image_digest): task for task in ancestry.containers(run)}.values()
        if not tasks or not all(task.image for task in tasks):
            is_local = ancestry.runs[run].workload.is_local
            yield ancestry.violation(rule, run, "it ran in no image" if is_local else "its image is unknown", "NoImage")
        for task in tasks:
            if task.image and not any(_is_allowed(task, each.value) for each in allowed):
                yield ancestry.violation(rule, run, f"it ran in {task.image} ({task.image_hash or 'no digest'})")


def _is_allowed(task: Task, pattern: str) -> bool:
    """A pattern is a glob for the image, its repository or its digest. One that ends in a slash is a prefix."""
    tagged = (task.image or "").partition("@")[0]
    repository = tagged.rpartition(":")[0] if ":" in tagged.rpartition("/")[2] else tagged
    names = [task.image, tagged, repository, task.image_digest, task.image_hash]
    if task.image_hash:
        names += [f"{tagged}@{task.image_hash}", f"{repository}@{task.image_hash}"]
    return any(fnmatchcase(name, f"{pattern}*" if pattern.endswith("/") else pattern) for name in names if name)

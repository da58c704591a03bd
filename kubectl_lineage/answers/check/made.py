"""The rule that a recorded run made these very bytes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from kubectl_lineage.answers.check.ancestry import Ancestry
from kubectl_lineage.answers.check.policy import Rule
from kubectl_lineage.answers.check.violations import Step, Violation
from kubectl_lineage.answers.graph.edges import evidence
from kubectl_lineage.answers.graph.makers import originals
from kubectl_lineage.answers.graph.starts import copies_among, is_same, telling_writes, writers
from kubectl_lineage.answers.local_files import is_paperwork
from kubectl_lineage.answers.question import Question
from kubectl_lineage.answers.selecting import target_of
from kubectl_lineage.answers.tags.stored import stored_tags, tag_named
from kubectl_lineage.answers.targets import Target
from kubectl_lineage.model import FileUse, Run, Task
from kubectl_lineage.model.batches import Use

MADE = Rule("made")
_STOPPED = (137, 143)  # The exit codes of a sidecar or a worker that is ended once the work is done.


def starting_writes(question: Question, target: Target) -> list[Use]:
    """Those that `trace` starts from. A pod's download is among them only if nothing else accounts for its content."""
    telling = telling_writes(question, target)
    contents = {write.file.sha256 for write in telling}
    return telling + [write for write in writers(question, target) if write.file.sha256 not in contents]


def unmade_files(ancestry: Ancestry, target: Target) -> Iterator[Violation]:
    """Each file must be a recorded output, and the model among them more than a copy."""
    question = ancestry.question
    files = _telling(question, target)
    if not files:
        yield Violation(MADE, "it has no content" if target.is_recorded or target.local else "no record holds it")
        return
    by_name: dict[str, list[Use]] = defaultdict(list)
    for write in writers(question, target):
        for name in filter(None, (write.file.sha256, write.file.uri)):
            by_name[name].append(write)
    writes, unproven = [], defaultdict(list)
    for file in files:
        records = [file, *target.objects_of(file)]
        near = [write for it in records for name in (it.sha256 or "", it.uri) for write in by_name.get(name, ())]
        if proven := [write for write in near if any(_is_proof(write, it, target) for it in records)]:
            writes += [(file, write) for write in proven]
        else:
            unproven[_why_not(question, target, file, bool(near))].append(file)
    for (message, is_unknown), alike in unproven.items():
        yield Violation(MADE, message, (), alike[0], len(alike), is_unknown=is_unknown)
    if not unproven:
        models = [write for file, write in writes if question.roles.of(file) == "model"]
        yield from _copied_or_crashed(ancestry, models or [write for _, write in writes])


def unrecorded_members(question: Question, target: Target) -> Iterator[Violation]:
    """A tag stands for what the store holds of it, and the rest must not pass unseen."""
    if target.local or not target.is_recorded or not (wanted := tag_named(target.name)):
        return
    for source in dict.fromkeys(tag.on for tag in stored_tags(question.store, wanted)):
        held = target_of(question, source)
        if not held.is_recorded or source.hashes - {use.sha256 for use in held.versions}:
            yield Violation(MADE, f"{source.name} has that tag, and no record holds all of it")


def _telling(question: Question, target: Target) -> list[FileUse]:
    files = target.local or target.current or list({use.sha256 or use.uri: use for use in target.versions}.values())
    files = [file for file in files if file.size != 0]
    return [file for file in files if question.roles.of(file) != "bookkeeping" and not is_paperwork(file)] or files


def _is_proof(write: Use, file: FileUse, target: Target) -> bool:
    """A size and a time tell which record a place holds, but nothing of bytes that are at hand."""
    if evidence(write.file, file):
        return True
    is_unhashed = not target.local and not (write.file.sha256 and file.sha256)
    return is_unhashed and write.file.is_in_place_of(file) and (is_same(write.file, file) or is_same(file, write.file))


def _why_not(question: Question, target: Target, file: FileUse, is_near: bool) -> tuple[str, bool]:
    if is_near:
        return "a run wrote there, but no hash proves that it wrote these bytes", True
    index = question.index
    if any(it.may_hold(file.uri) for it in index.vaguely_written) or index.folders.around([file.uri], written=True):
        return "it may be among a run's rolled-up outputs, which have no hashes of their own", True
    if target.local and not index.with_hash(file.sha256 or ""):
        return "no record holds these bytes: they were changed, or their run is not in this store", False
    return "no recorded run wrote it", False


def _copied_or_crashed(ancestry: Ancestry, writes: Sequence[Use]) -> Iterator[Violation]:
    first = originals(ancestry.question, list({write.key: write for write in writes}.values()))
    copies = copies_among(ancestry.question, first)
    made = [write for write in first if write.key not in copies]
    catalog = ancestry.question.store.catalog
    if not made:
        step = Step(catalog.among([first[0].actor.run])[first[0].actor.run], first[0].file, is_copy=True)
        yield Violation(MADE, "it was only copied or downloaded, and no recorded run made it", [step])
    by_file: dict[object, list[Use]] = defaultdict(list)
    for write in (write for write in made if write.actor.run in ancestry.runs):
        by_file[write.file.sha256 or write.file.uri].append(write)
    for alike in by_file.values():
        crashes = [_crash(ancestry.record(write.actor.run), write.actor.task) for write in alike]
        if all(crashes) and (task := crashes[0]):
            message = f"the container that wrote it, in pod {task.pod}, exited with {task.exit_code}"
            step = Step(ancestry.runs[alike[0].actor.run], alike[0].file)
            yield Violation(MADE, message, [step], gap="TaskFailed")
            return


def _crash(run: Run, task_id: str) -> Task | None:
    """In a run that succeeded all the same, as a sweep or a retry can."""
    task = next((task for task in run.tasks if task.id == task_id), None)
    if not (task and task.exit_code) or run.status != "Succeeded":
        return None
    work_ended = max((other.finished or 0 for other in run.tasks if other.exit_code == 0), default=0)
    return None if task.exit_code in _STOPPED and (task.finished or 0) >= work_ended else task

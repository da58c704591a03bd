"""Checks a file, a folder, a URI or a run."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from kubectl_lineage.answers.graph.doubts import Doubt
from kubectl_lineage.answers.graph.lineage import ReachedRun, trace_up
from kubectl_lineage.answers.local_files import file_reader, local_file, paths_below, this_machine
from kubectl_lineage.answers.question import Question
from kubectl_lineage.answers.targets import NotRecorded, Target
from kubectl_lineage.answers.verify.checks import Check, judge, unlisted
from kubectl_lineage.answers.verify.copies import locate, usurpers
from kubectl_lineage.answers.verify.folders import check_file, check_folder
from kubectl_lineage.errors import LineageError
from kubectl_lineage.model import FileUse
from kubectl_lineage.model.files import distinct
from kubectl_lineage.model.roles import Roles
from kubectl_lineage.model.summaries import RunGap, RunSummary
from pod_shim.redaction import MASK, UNHASHED_CREDENTIALS


@dataclass(frozen=True)
class Crash:
    """A run that wrote the files and did not succeed, or whose task that wrote them did not."""

    run: RunSummary
    exit_code: int | None = None  # Of that task, where the run succeeded without it.


@dataclass(frozen=True)
class Verdict:
    checks: Sequence[Check]
    runs: Sequence[RunSummary]  # Those that wrote the files.
    gaps: Sequence[RunGap]
    doubts: Sequence[Doubt]
    roles: Roles
    crashes: Sequence[Crash]

    @property
    def passes(self) -> bool:
        return not any(check.fails for check in self.checks)


def verify(question: Question, target: Target, copy: Path | None) -> Verdict:
    if copy and not copy.exists():
        raise LineageError(f"{copy} does not exist", "Give --in the file or folder that holds the copy.")
    checks = _checks(question, target, copy)
    lineage = trace_up(question, target, depth=0)
    if all(check.found is None and check.state == "absent" for check in checks):
        hint = "Download them, and name the file or folder with --in." if checks else "Name another target."
        name = lineage.runs[target.run].summary.reference if target.run else target.name
        raise LineageError(f"no file of {name} is on this machine to check", hint)
    runs = [run for run in lineage.runs.values() if not run.is_copier] or list(lineage.runs.values())
    gaps = [RunGap(run.summary, gap) for run in runs for gap in run.gaps]
    doubts = [doubt for doubt in lineage.doubts if not doubt.is_written] if target.run or not target.versions else []
    crashes = list(filter(None, map(_crash, runs)))
    return Verdict(checks, [run.summary for run in runs], gaps, doubts, question.roles, crashes)


def _crash(run: ReachedRun) -> Crash | None:
    if run.summary.status != "Succeeded":
        return Crash(run.summary)
    codes = [task.exit_code for task in run.record.tasks if task.id in run.tasks] if run.record else []
    return Crash(run.summary, codes[0]) if codes and all(codes) else None


def _checks(question: Question, target: Target, copy: Path | None) -> list[Check]:
    if target.run:
        return _check_run(question, target.run, copy)
    if target.local and not copy:
        if target.is_local_folder:
            return check_folder(question, target)
        return [check_file(question, target, target.local[0], None)]
    if not target.versions:
        raise NotRecorded(question, target)
    if not target.by_content:
        return _check_recorded(question, target.current, [], copy)
    # Each content may have been recorded in several places, and one of them will do.
    here_last = sorted(target.versions, key=lambda use: os.path.isfile(use.path or ""))
    return _check_recorded(question, list({use.sha256 or use.uri: use for use in here_last}.values()), [], copy)


def _check_run(question: Question, run_id: str, copy: Path | None) -> list[Check]:
    run = question.store.load_run(run_id)
    replaced = {use.uri for task in run.tasks for use in task.outputs + task.superseded}
    inputs = distinct(use for task in run.tasks for use in task.inputs if use.uri not in replaced)
    return _check_recorded(question, _checkable(run.last_outputs()), _checkable(inputs), copy) + unlisted(run)


def _checkable(uses: list[FileUse]) -> list[FileUse]:
    """Credentials have no hash by design, so they neither pass nor fail a run."""
    return [use for use in uses if use.unhashed != UNHASHED_CREDENTIALS]


def _check_recorded(question: Question, wanted: list[FileUse], inputs: list[FileUse], copy: Path | None) -> list[Check]:
    """What is `wanted` has to be here, unless it never left its pod."""
    uses = [*wanted, *inputs]
    if copy and not copy.is_dir():
        file = local_file(copy)
        likeliest = sorted(uses, key=lambda use: (use.sha256 != file.sha256, os.path.basename(use.uri) != copy.name))
        return [judge(question.index, file, use) for use in likeliest[:1]]
    files = _in_copy(wanted, inputs, copy, list(paths_below(copy))) if copy else _on_this_machine(wanted, inputs)
    # With none of its outputs here, a run is neither verified by its inputs nor shown to differ.
    if wanted and files.keys().isdisjoint(range(len(wanted))) and not any(map(_is_local, wanted)):
        return [Check(use.uri, "absent", None, use) for use in wanted]
    here = {file.sha256 for file in files.values()}
    copies = Counter(_likeness(file) for file in files.values() if copy)
    originals = Counter((_volume(use), _likeness(use)) for use in wanted)

    def is_due(position: int, use: FileUse) -> bool:
        if MASK in use.uri or not question.linker.carries_descent(use):  # A masked name may well be here, whole.
            return False
        if position < len(wanted):
            # One copy stands for a file and its upload, but not for two files of one volume.
            return not use.is_pod_local and copies[_likeness(use)] < originals[_volume(use), _likeness(use)]
        return _is_local(use) and not copy and use.sha256 not in here  # The run may have moved its input.

    checks = []
    for position, use in enumerate(uses):
        if position in files:
            checks.append(judge(question.index, files[position], use))
        else:
            checks.append(Check(use.uri, "missing" if is_due(position, use) else "absent", None, use))
    return checks


def _likeness(use: FileUse) -> tuple[str, str | None]:
    return os.path.basename(use.uri), use.sha256


def _volume(use: FileUse) -> tuple[object, ...]:
    return use.endpoint, *use.uri.split("/")[:3]


def _on_this_machine(wanted: list[FileUse], inputs: list[FileUse]) -> dict[int, FileUse]:
    """By position: at their recorded paths, or else in the current folder."""
    uses = [*wanted, *inputs]
    mounted = {position: Path(use.path) for position, use in enumerate(uses) if use.path and not use.is_pod_local}
    found = {position: local_file(path) for position, path in mounted.items() if os.path.isfile(path)}
    if found or any(map(_is_local, uses)):
        return found
    near = {path for use in uses for path in _endings(use.uri) if os.path.isfile(path)}
    return _in_copy(wanted, inputs, Path(), sorted(near))


def _in_copy(wanted: list[FileUse], inputs: list[FileUse], copy: Path, paths: list[Path]) -> dict[int, FileUse]:
    """An input is not due, so a file is taken for it only if that has its content, or its whole name."""
    read = file_reader()
    found = locate(wanted, paths, read)
    taken = {file.path for file in found.values()}
    spare = [path for path in paths if str(path) not in taken]
    found |= usurpers(wanted, found, copy, spare, read)
    for position, file in locate(inputs, spare, read).items():
        use = inputs[position]
        if use.sha256 == file.sha256 or use.uri.endswith(f"/{os.path.relpath(file.path or '', copy)}"):
            found[len(wanted) + position] = file
    return found


def _endings(uri: str) -> Iterator[Path]:
    parts = [part for part in uri.partition("://")[2].split("/") if part not in ("", "..")]
    return (Path(*parts[start:]) for start in range(len(parts)))


def _is_local(use: FileUse) -> bool:
    return use.endpoint == this_machine()

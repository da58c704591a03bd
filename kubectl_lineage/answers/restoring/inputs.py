"""Which of a step's inputs are no longer what it read, and which cannot be checked from here."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from kubectl_lineage.answers.graph.edges import evidence
from kubectl_lineage.answers.local_files import local_file
from kubectl_lineage.answers.places import current_versions
from kubectl_lineage.answers.question import Question
from kubectl_lineage.answers.reproduction import Step
from kubectl_lineage.model import FileUse
from kubectl_lineage.model.roles import Roles


class Drift(NamedTuple):
    state: Literal["changed", "missing", "unchecked"]
    file: FileUse  # As the step read it.
    now: FileUse | None = None


def changed_settings(step: Step, found: Iterable[Drift], roles: Roles) -> list[FileUse]:
    """Files of configuration that are known to have changed, other than by the step's own hand."""
    written = {use.uri for use in step.run.last_outputs()}
    changed = (drift.file for drift in found if drift.state == "changed")
    return [file for file in changed if roles.of(file) == "config" and file.uri not in written]


def drifts(question: Question, step: Step) -> Iterator[Drift]:
    for file in step.needs:
        if step.is_local and file.path:
            yield from _on_this_machine(file, Path(file.path))
        elif not _comes_with_the_pod(step, file):
            yield _elsewhere(question, file)
    named = {file.sha256 for file in step.needs}
    downloads = (use for use in step.run.last_outputs() if use.fetched and use.sha256 not in named)
    yield from (Drift("unchecked", use) for use in downloads if question.linker.carries_descent(use))
    for rollup in step.run.rollups():
        yield Drift("unchecked", FileUse(f"{rollup.uri.rstrip('/')}/*", rollup.path, None, rollup.size))


def _on_this_machine(file: FileUse, path: Path) -> Iterator[Drift]:
    if not os.path.lexists(path):
        yield Drift("missing", file)
    elif not (path.is_file() and os.access(path, os.R_OK)):
        yield Drift("unchecked", file)
    elif file.size not in (None, path.stat().st_size):
        yield Drift("changed", file)
    elif not file.sha256:
        yield Drift("unchecked", file)
    elif (now := local_file(path)).sha256 != file.sha256:
        yield Drift("changed", file, now)


def _comes_with_the_pod(step: Step, file: FileUse) -> bool:
    """From an image, which is pinned, or a ConfigMap, which is restored. An emptyDir was filled from somewhere else."""
    return file.is_pod_local and file.uri.startswith("file://") and not step.is_local


def _elsewhere(question: Question, file: FileUse) -> Drift:
    """A later run may have seen other bytes there. That none did proves nothing."""
    seen = [use for use in question.index.at(file.uri) if use.is_in_place_of(file)]
    for last in current_versions(question, seen):
        is_comparable = (last.sha256 and file.sha256) or (last.etag and file.etag) or last.size != file.size
        if is_comparable and last.version != file.version and not evidence(file, last):
            return Drift("changed", file, last)
    return Drift("unchecked", file)

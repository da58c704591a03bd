"""How a run was started: the settings in which the runs of a sweep differ."""

from __future__ import annotations

import json
from collections.abc import Sequence
from functools import cached_property

from kubectl_lineage.answers.compare.arguments import inline_script, options_of
from kubectl_lineage.answers.question import Question
from kubectl_lineage.model import Task
from kubectl_lineage.model.summaries import RunSummary
from kubectl_lineage.store.browsing import BulkReader

_DECODER = json.JSONDecoder()


def main_task(tasks: Sequence[Task]) -> Task | None:
    containers = (task for task in tasks if not task.parent)
    return min(containers, key=lambda task: task.is_preparation or not task.command, default=None)


def plain_options(command: list[str]) -> dict[str, str]:
    """Less a shell's variables and arrays, whose values the command does not tell."""
    options = options_of(command)
    if inline_script(command) is None:
        return options
    return {name: value for name, value in options.items() if "$" not in value and not value.startswith("(")}


class Launch:
    """Parsed only as far as it is asked, since a search passes over all runs."""

    def __init__(self, stored: str) -> None:
        self._stored = stored

    @cached_property
    def command(self) -> list[str]:
        command: list[str] = _DECODER.raw_decode(self._stored, 1)[0]
        return command

    @cached_property
    def arguments(self) -> dict[str, str]:
        return plain_options(self.command)

    @property
    def variables(self) -> dict[str, str]:
        variables: dict[str, str] = json.loads(self._stored)[1]
        return variables


def load_launches(question: Question, runs: Sequence[RunSummary]) -> list[Launch]:
    stored = BulkReader(question.index).launches([run.id for run in runs])
    return [Launch(stored.get(run.id) or _masked(question, run)) for run in runs]


def _masked(question: Question, run: RunSummary) -> str:
    task = main_task(question.store.load_run(run.id, files=False, children=()).tasks)
    return json.dumps([task.command, task.environment] if task else [[], {}])

"""The runs as a table that is searched and sorted by any column."""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

from kubectl_lineage.answers.browse.launches import Launch
from kubectl_lineage.answers.browse.memory import Memory
from kubectl_lineage.answers.question import Question
from kubectl_lineage.answers.runs import moment_ago
from kubectl_lineage.answers.tags.stored import stored_tags
from kubectl_lineage.errors import LineageError
from kubectl_lineage.model import Gap, Run, Task
from kubectl_lineage.model.summaries import RunSummary
from kubectl_lineage.model.tags import HeldTag

Value = str | float | None
FIELDS: dict[str, Callable[[RunSummary], Value]] = {
    "name": lambda run: run.reference,
    "status": lambda run: run.status,
    "started": lambda run: run.moment / 1e9,
    "duration": lambda run: (run.finished - run.started) / 1e9 if run.started and run.finished else None,
    "namespace": lambda run: run.workload.namespace,
    "kind": lambda run: run.workload.kind,
    "cluster": lambda run: run.cluster and str(run.cluster),
    "commit": lambda run: run.git_commit,
    "tasks": lambda run: run.tasks,
    "gaps": lambda run: run.gaps,
    "inputs": lambda run: run.inputs,
    "outputs": lambda run: run.outputs,
    "read": lambda run: None if run.unsized_inputs else run.input_bytes,
    "written": lambda run: None if run.unsized_outputs else run.output_bytes,
}
# Other columns are named GROUP.NAME.
GROUPS = ("metric", "label", "tag", "arg", "env")
_CONDITION = re.compile(r"-*([^=<>!]+)(<=|>=|!=|=|<|>)(.*)", re.DOTALL)
_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


@dataclass(frozen=True)
class Trouble:
    """Why a run failed, or is not complete."""

    failed: Sequence[Task]
    gaps: Sequence[Gap]
    tasks: int = 0


@dataclass(frozen=True)
class Table:
    question: Question
    memory: Memory
    runs: Sequence[RunSummary]

    def filtered(self, status: str | None, since: str | None) -> Table:
        """The status may also be "incomplete". `since` is an age."""
        earliest = moment_ago(since, "since") or 0
        runs = (run for run in self.runs if run.moment >= earliest)
        if status == "incomplete":
            return replace(self, runs=[run for run in runs if not run.complete])
        return replace(self, runs=[run for run in runs if status in (None, run.status)])

    def matching(self, search: str) -> Table:
        """Every word must be in a run's names, command or tags, or be a condition that holds, such as loss<0.3."""
        table = self
        for word in re.findall(r'(?:"[^"]*"|\S)+', search):
            table = replace(table, runs=list(compress(table.runs, table._passes(word.replace('"', "")))))
        return table

    def sorted_by(self, column: str, descending: bool) -> Table:
        """Runs without a value come last either way, and equals stay newest first."""
        cells = list(zip(self.column(column), self.runs, strict=True))
        known = [(_order(value), run) for value, run in cells if value is not None]
        known.sort(key=operator.itemgetter(0), reverse=descending)
        return replace(self, runs=[run for _, run in known] + [run for value, run in cells if value is None])

    def part(self, offset: int, limit: int) -> Table:
        return replace(self, runs=self.runs[offset : offset + limit])

    def column(self, column: str) -> list[Value]:
        if column in FIELDS:
            return list(map(FIELDS[column], self.runs))
        group, _, name = column.partition(".")
        if group not in GROUPS:
            raise LineageError(f'there is no column "{column}"', "Choose one under Columns.")
        if group == "tag":
            return [_tag_value(held, name) for held in self._tags_if(name.casefold() in self.tag_keys())]
        return [values.get(name) for values in self.group(group)]

    def group(self, group: str) -> Iterable[Mapping[str, Value]]:
        """Any but the tags."""
        if group in ("metric", "label"):
            return (run.metrics if group == "metric" else run.labels for run in self.runs)
        launches = self.memory.launches(self.question, self.runs)
        return (launch.arguments if group == "arg" else launch.variables for launch in launches)

    def held_tags(self) -> list[Sequence[HeldTag]]:
        return self.memory.tags(self.question, self.runs)

    def tag_keys(self) -> list[str]:
        return list(dict.fromkeys(tag.key.casefold() for tag in stored_tags(self.question.store)))

    def trouble(self, run: RunSummary) -> Trouble:
        if run.status != "Failed" and not run.gaps:
            return Trouble((), ())
        return trouble_of(self.question.store.load_run(run.id, files=False, children=()))

    def _tags_if(self, is_needed: bool) -> list[Sequence[HeldTag]]:
        return self.held_tags() if is_needed else [()] * len(self.runs)

    def _passes(self, word: str) -> Iterable[bool]:
        if condition := _CONDITION.fullmatch(word):
            name, sign, wanted = condition.groups()
            return (_holds(value, sign, wanted) for value in self._named(name))
        word = word.lower()
        tags = self._tags_if(any(word in str(tag).lower() for tag in stored_tags(self.question.store)))
        launches = self.memory.launches(self.question, self.runs)
        return (word in text for text in map(_text, self.runs, launches, tags))

    def _named(self, name: str) -> list[Value]:
        """A bare name means the first group in which any run has it."""
        if name in FIELDS or ("." in name and name.partition(".")[0] in GROUPS):
            return self.column(name)
        for group in GROUPS:
            values = self.column(f"{group}.{name}")
            if any(value is not None for value in values):
                break
        return values


def trouble_of(run: Run) -> Trouble:
    return Trouble([task for task in run.tasks if task.exit_code and run.status == "Failed"], run.gaps, len(run.tasks))


def _text(run: RunSummary, launch: Launch, tags: Sequence[HeldTag]) -> str:
    names = run.id, run.reference, run.workload.namespace, run.status, run.git_commit or ""
    return " ".join((*names, *launch.command, *run.labels.values(), *(str(held.tag) for held in tags))).lower()


def _tag_value(tags: Sequence[HeldTag], key: str) -> str | None:
    return ", ".join(dict.fromkeys(tag.value or "yes" for tag, _ in tags if tag.matches(key))) or None


def as_number(value: Value) -> float | None:
    try:
        number = float(value)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        return None
    return number if math.isfinite(number) else None


def _holds(value: Value, sign: str, wanted: str) -> bool:
    """Numbers are compared as numbers, so 1e-3 equals 0.001."""
    if value is None:
        return sign == "!="
    one, other = as_number(value), as_number(wanted)
    if sign in _ORDERS:
        return one is not None and other is not None and _ORDERS[sign](one, other)
    is_equal = (one is not None and one == other) or wanted.lower() in str(value).lower().split(", ")
    return is_equal == (sign == "=")


def _order(value: Value) -> tuple[bool, Any]:
    """Numbers come before words, and trial-2 before trial-10."""
    if (number := as_number(value)) is not None:
        return False, number
    return True, re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(value))

"""A run as CSV: one row for each file that a task used, each rolled-up directory and each gap."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterable, Iterator
from typing import TextIO

from kubectl_lineage.model import SIDES, Run
from kubectl_lineage.store.store import Files
from kubectl_lineage.views.text import printable, timestamp

_FORMULA = re.compile(r" *[=+@-]")
_TASK_COLUMNS = ["run", "task", "pod", "container", "rank", "attempt"]
_FILE_COLUMNS = ["direction", "uri", "path", "sha256", "size", "modified", "endpoint", "etag", "version_id", "note"]


def write_csv(runs: Iterable[tuple[Run, Files]], output: TextIO) -> None:
    writer = csv.writer(output, lineterminator="\n")
    writer.writerow(_TASK_COLUMNS + _FILE_COLUMNS)
    for run, files in runs:
        writer.writerows(_rows(run, files))


def _rows(run: Run, files: Files) -> Iterator[list[str]]:
    for task in run.tasks:
        who = _cells(run.id, task.id, task.pod, task.container, task.rank, task.attempt)
        for side in SIDES:
            for use in files(task, side):
                version = use.sha256, use.size, timestamp(use.modified), use.endpoint, use.etag, use.version_id
                yield who + _cells(side.removesuffix("s"), use.uri, use.path, *version, use.unhashed)
        for rollups, what in ((task.rollups, "inputs"), (task.output_rollups, "outputs")):
            for rollup in rollups:
                folder = {"direction": "rollup", "uri": rollup.uri, "path": rollup.path, "size": rollup.size}
                yield who + _sparse(_FILE_COLUMNS, **folder, note=f"{rollup.files} {what}, not listed")
    for gap in run.gaps:
        who = _sparse(_TASK_COLUMNS, run=run.id, task=gap.task)
        yield who + _sparse(_FILE_COLUMNS, direction="gap", note=f"{gap.reason}: {gap.message}")


def _sparse(columns: list[str], **values: object) -> list[str]:
    return _cells(*map(values.get, columns))


def _cells(*values: object) -> list[str]:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe leads it."""
    texts = ["" if value is None else printable(str(value)) for value in values]
    return [f"'{text}" if text and _FORMULA.match(text) else text for text in texts]

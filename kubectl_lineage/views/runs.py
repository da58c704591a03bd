"""The list of runs."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

from kubectl_lineage.answers.tags.holders import Tagging
from kubectl_lineage.errors import LineageError
from kubectl_lineage.model import Gap
from kubectl_lineage.model.sizes import total_size
from kubectl_lineage.model.summaries import RunSummary
from kubectl_lineage.views.facts import leading_metrics, number
from kubectl_lineage.views.record import Data, gap_data, summary_data
from kubectl_lineage.views.tags import short_labels
from kubectl_lineage.views.text import age, count, seconds_between, table, took

_HEADER = ("NAME", "ID", "NAMESPACE", "STATUS", "RECORD", "INPUTS", "OUTPUTS", "AGE")
_WIDE_HEADER = ("TASKS", "READ", "WRITTEN", "DURATION", "COMMIT", "CLUSTER")
_OF_TRIALS = 'Where the trials of one run differ, "kubectl lineage show" has the numbers of each.'
# Columns, and what kubectl's users type, as fields of `-o json`.
_FIELDS = {
    "name": "workload.name",
    "namespace": "workload.namespace",
    "inputs": "inputCount",
    "outputs": "outputCount",
    "tasks": "taskCount",
    "read": "inputBytes",
    "written": "outputBytes",
    "commit": "gitCommit",
    "record": "complete",
    "age": "started",
    "creationtimestamp": "started",
    "id": "id",
    "status": "status",
    "cluster": "cluster",
    "duration": "durationSeconds",
}


def runs_table(
    runs: Sequence[RunSummary],
    wide: bool = False,
    headers: bool = True,
    labels: bool = False,
    metric: str = "",
    tags: Tagging | None = None,
) -> list[str]:
    header, rows = list(_HEADER), [_cells(run) for run in runs]

    def add(names: Sequence[str], cells: Callable[[RunSummary], Sequence[object]]) -> None:
        header.extend(names)
        for row, run in zip(rows, runs, strict=True):
            row.extend(cells(run))

    if metric:
        add([metric.upper()], lambda run: [number(run.metrics.get(metric))])
    if wide:
        add(_WIDE_HEADER, _wide_cells)
    if labels:
        add(["LABELS"], lambda run: [_labels(run)])
    if tags is not None:
        add(["TAGS"], lambda run: [short_labels(tags.of_run(run.id))])
    return table(header if headers else None, rows)


def run_item(run: RunSummary, gaps: Sequence[Gap]) -> Data:
    return summary_data(run) | {
        "labels": dict(run.labels),
        "metrics": dict(run.metrics),
        "gaps": list(map(gap_data, gaps)),
        "durationSeconds": seconds_between(run.started, run.finished),
        "taskCount": run.tasks,
        "inputCount": run.inputs,
        "inputBytes": run.input_bytes,
        "unsizedInputs": run.unsized_inputs,
        "outputCount": run.outputs,
        "outputBytes": run.output_bytes,
        "unsizedOutputs": run.unsized_outputs,
    }


def sorted_by(runs: Sequence[RunSummary], field: str) -> list[RunSummary]:
    """Ascending, as kubectl sorts, by a JSONPath such as {.workload.name} or by a column. `runs` are newest first."""
    section, key = _field(field)
    if section == "metrics" and runs and not any(key in run.metrics for run in runs):
        known = leading_metrics({name for run in runs for name in run.metrics})
        raise LineageError(f'no run has the metric "{key}"', f"They have {', '.join(known) or 'none'}. {_OF_TRIALS}")
    if runs and not _has_field(run_item(runs[0], ()), section, key):
        hint = "Name a column, such as name, or a field of -o json, such as .started or .labels.team."
        raise LineageError(f'runs cannot be sorted by "{field}"', hint)

    def order(run: RunSummary) -> tuple[bool, object]:
        item = run_item(run, ())
        value = item[section].get(key) if key else item[section]
        return value is not None, _naturally(value) if isinstance(value, str) else value

    oldest_first = runs[::-1]
    return sorted(oldest_first, key=order)


def metric_in(field: str) -> str:
    section, key = _field(field)
    return key if section == "metrics" else ""


def _field(field: str) -> tuple[str, str]:
    path = field.strip("{}").lstrip(".").removeprefix("metadata.").replace("\\.", ".")
    section, _, key = _FIELDS.get(path.lower(), path).partition(".")
    return section, key


def _has_field(item: Data, section: str, key: str) -> bool:
    if section in ("labels", "metrics"):
        return bool(key)
    if section == "workload":
        return key in item[section]
    return section in item and not key


def _naturally(text: str) -> str:
    """So that trial-2 comes before trial-10."""
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), text)


def _cells(run: RunSummary) -> list[object]:
    record = "complete" if run.complete else "partial"
    if run.gaps:
        record = count(run.gaps, "gap").replace(" ", "-")
    return [run.reference, run.id, run.workload.namespace, run.status, record, run.inputs, run.outputs, age(run.moment)]


def _wide_cells(run: RunSummary) -> list[object]:
    read = total_size(run.input_bytes, run.unsized_inputs)
    written = total_size(run.output_bytes, run.unsized_outputs)
    return [run.tasks, read, written, took(run.started, run.finished), (run.git_commit or "")[:12], run.cluster]


def _labels(run: RunSummary) -> str:
    return ",".join(f"{key}={value}" for key, value in sorted(run.labels.items()))

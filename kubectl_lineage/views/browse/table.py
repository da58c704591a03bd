"""A page of the table of runs, the columns that tell them apart, and a plot."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence

from kubectl_lineage.answers.browse.table import FIELDS, Table, Trouble, Value, as_number
from kubectl_lineage.model.summaries import RunSummary
from kubectl_lineage.views import text
from kubectl_lineage.views.facts import leading_metrics, metric_rank
from kubectl_lineage.views.labels import task_name
from kubectl_lineage.views.record import Data
from kubectl_lineage.views.tags import tags_data

_SAMPLE = 200  # The newest runs that match, from which columns are offered.
_MOST_POINTS = 1000
_AT_FIRST = {"arg": 3, "metric": 2}


def brief_run(run: RunSummary) -> Data:
    state = {"status": run.status, "complete": run.complete, "gaps": run.gaps}
    return {"id": run.id, "name": run.reference, "started": text.timestamp(run.moment), **state}


def reasons(trouble: Trouble, with_gaps: bool = True) -> list[str]:
    lines = []
    if trouble.failed:
        first, *others = trouble.failed
        more = f", and {text.count(len(others), 'more task')} failed" if others else ""
        where = f" in {task_name(first)}" if trouble.tasks > 1 else ""
        lines.append(f"exit code {first.exit_code}{where}{more}")
    if trouble.gaps and with_gaps:
        gap, *rest = trouble.gaps
        lines.append(gap.message + (f" (and {text.count(len(rest), 'more gap')})" if rest else ""))
    return lines


def table_data(matches: Table, shown: Table, columns: Sequence[str] | None, plot: Sequence[str] | None) -> Data:
    offered = _offered(matches.part(0, _SAMPLE))
    if columns is None:
        telling = [column for group, most in _AT_FIRST.items() for column in _telling(offered, group)[:most]]
        columns = [*telling, *([] if telling else ["inputs", "outputs"]), "duration", "started"]
    cells, tags = [shown.column(column) for column in columns], shown.held_tags()
    return {
        "total": len(matches.runs),
        "sampled": _SAMPLE if len(matches.runs) > _SAMPLE else None,
        "offered": [*(name for name in FIELDS if name not in ("name", "status")), *offered],
        "columns": columns,
        "rows": [
            brief_run(run)
            | {"reasons": reasons(shown.trouble(run)), "tags": tags_data(tags[row])}
            | {"cells": [column[row] for column in cells]}
            for row, run in enumerate(shown.runs)
        ],
        "plot": plot and _plot(matches, offered, *plot),
    }


def _offered(sample: Table) -> dict[str, Counter[Value]]:
    """How often each column has each value. In a group, results come first, then what varies and most runs have."""
    offered: dict[str, Counter[Value]] = {f"tag.{key}": Counter() for key in sample.tag_keys()}
    for group in ("metric", "arg", "label", "env"):
        counts: dict[str, Counter[Value]] = defaultdict(Counter)
        for values in sample.group(group):
            for name, value in values.items():
                counts[name][value] += 1
        names = leading_metrics(counts, None) if group == "metric" else list(counts)
        names.sort(key=lambda name: (len(counts[name]) == 1, -counts[name].total()))
        if group == "metric":
            names.sort(key=metric_rank)
        offered |= {f"{group}.{name}": counts[name] for name in names}
    return offered


def _telling(offered: dict[str, Counter[Value]], group: str) -> list[str]:
    """A setting tells something only if it varies. One that is a path mostly says where the results went."""
    columns = [column for column in offered if column.startswith(f"{group}.")]
    if group == "arg":
        varying = (column for column in columns if len(offered[column]) > 1)
        return sorted(varying, key=lambda column: any("/" in str(value) for value in offered[column]))
    return columns


def _plot(matches: Table, offered: dict[str, Counter[Value]], x: str, y: str) -> Data:
    x = x or next(iter(_telling(offered, "arg")), "started")
    y = y or next(iter(_telling(offered, "metric")), "duration")
    cells = zip(matches.runs, matches.column(x), map(as_number, matches.column(y)), strict=True)
    points = [(run, across, up) for run, across, up in cells if across is not None and up is not None]
    return {
        "x": x,
        "y": y,
        "total": len(points),
        "points": [
            {"id": run.id, "name": run.reference, "status": run.status, "x": across, "y": up}
            for run, across, up in points[:_MOST_POINTS]
        ],
    }

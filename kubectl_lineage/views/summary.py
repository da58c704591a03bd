"""A run in a few lines: what `apply`, `attach` and `run` end with, and the parts that `show` shares."""

from __future__ import annotations

from collections.abc import Sequence

from kubectl_lineage.kinds import word_for
from kubectl_lineage.model import Gap, Run, Side
from kubectl_lineage.model.folding import Line, joined, shorten
from kubectl_lineage.model.roles import ROLES, role_by_name
from kubectl_lineage.model.summaries import Overview
from kubectl_lineage.views.labels import HASH_DIGITS, indented, line_size, short_uri, task_name
from kubectl_lineage.views.text import count, printable, table, took

_SUMMARY_LINES = 6


def summary(run: Run, overview: Overview, is_stored: bool) -> list[str]:
    """Printable lines, for stderr."""
    time = took(run.started, run.finished)
    outcome = f"{run.status} in {time}" if time else run.status
    lines = [printable(f"Run {run.id} ({workload_name(run)}): {outcome}, record {completeness(run)}")]
    for side in ("inputs", "outputs"):
        lines += file_section(overview, side, _SUMMARY_LINES)
    lines += gap_section(run, limit=5)
    return [*lines, f"More: kubectl lineage show {run.id}"] if is_stored else lines


def workload_name(run: Run) -> str:
    return f"{word_for(run.workload.api_version, run.workload.kind)}/{run.workload.name}"


def completeness(run: Run) -> str:
    if run.complete:
        return "complete"
    if run.gaps:
        return f"incomplete ({count(len(run.gaps), 'gap')})"
    return "not known to be complete" if run.status == "Unknown" else "so far"


def file_section(overview: Overview, side: Side, limit: int) -> list[str]:
    """Models come first, then data, code and configuration."""
    lines = {
        "inputs": overview.inputs + overview.rollups,
        "outputs": overview.outputs + overview.output_rollups,
        "superseded": overview.superseded,
    }[side]
    clutter = overview.clutter.get(side, [])
    shown = sorted(shorten(lines, limit), key=lambda line: ROLES.index(role_by_name(line.uri)))
    rows = table(None, ((short_uri(line.uri), line_size(line), _about(line)) for line in shown[:limit]))
    if rest := shown[limit:]:
        rows.append(f"and {count(sum(line.files for line in rest), 'more file')}")
    if clutter:
        rows.append(f"Logs, caches and trackers: {count(joined('', clutter).files, 'file')}")
    if side == "outputs" and overview.copies:
        rows.append(_copies_line(overview.copies))
    total = joined("", lines + clutter)
    amount = f"{count(total.files, 'file')}, {line_size(total)}" if total.files else "none"
    return [f"{side.title()}: {amount}", *indented(rows)]


def _copies_line(copies: Sequence[Line]) -> str:
    first, *others = (short_uri(line.uri) for line in shorten(copies, 1))
    where = f"{first}, ..." if others else first
    return printable(f"Scratch copies, gone with their pods: {count(joined('', copies).files, 'file')} at {where}")


def gap_section(run: Run, limit: int) -> list[str]:
    """A gap that many tasks share is one line."""
    names = {task.id: task_name(task) for task in run.tasks}
    alike: dict[tuple[str, str], list[Gap]] = {}
    for gap in run.gaps:
        alike.setdefault((gap.reason, gap.message), []).append(gap)
    lines = []
    for (reason, message), (first, *others) in list(alike.items())[:limit]:
        who = names.get(first.task, first.task) if first.task else ""
        who += f" and {count(len(others), 'more task')}" if others else ""
        lines.append(printable(": ".join(filter(None, (reason, who, message)))))
    if len(alike) > limit:
        lines.append(f"and {len(alike) - limit:,} more")
    return ["Gaps:", *indented(lines)] if lines else []


def _about(line: Line) -> str:
    if line.sha256:
        return line.sha256[:HASH_DIGITS]
    if not line.is_folder:
        return f"ETag {line.etag[:HASH_DIGITS]}" if line.etag else "no hash"
    files = count(line.files, "file")
    if line.rolled_up:
        return f"{files}, rolled up"
    return f"{files}, {line.unhashed:,} with no hash" if line.unhashed else files

"""A comparison with its cause in words, and with its longest lists cut."""

from __future__ import annotations

from collections.abc import Sequence

from kubectl_lineage.answers.browse.files import version_key
from kubectl_lineage.answers.compare.comparison import ContentComparison, RunComparison
from kubectl_lineage.answers.compare.difference import CATEGORIES, Difference, sameness
from kubectl_lineage.model import FileUse
from kubectl_lineage.model.roles import Roles
from kubectl_lineage.views import labels
from kubectl_lineage.views.browse.table import brief_run
from kubectl_lineage.views.compare import CUT_SHORT, content_headline, difference_data, headline
from kubectl_lineage.views.facts import leading_metrics
from kubectl_lineage.views.record import Data

_MOST_ROWS = 200  # Of one category.


def comparison_page_data(top: RunComparison | ContentComparison) -> Data:
    if isinstance(top, ContentComparison):
        content = _section("content", sameness(top.differences), top.differences, top.roles)
        level = {"sections": [content], "metrics": [], "masked": []}
        return {"headline": content_headline(top), "levels": [level], "warnings": []}
    warnings = labels.gap_lines(top.gaps, 10)
    if any(it.is_cut_short for it in top.walk()):
        warnings.append(CUT_SHORT)
    return {"headline": headline(top), "levels": list(map(_level, top.walk())), "warnings": warnings}


def _level(level: RunComparison) -> Data:
    shown = [it for it in level.differences if it.note != "masked"]
    groups = {name: [it for it in shown if it.category == name] for name in CATEGORIES}
    one, other = level.metrics
    return {
        "runs": [brief_run(level.a), brief_run(level.b)],
        "trials": [list(dict.fromkeys(task.pod for task in tasks)) for tasks in level.trials],
        "masked": labels.capped([it.name for it in level.differences if it.note == "masked"], 30),
        "explains": labels.capped([it.name for it in level.explains], 3),
        "metrics": [(name, one.get(name), other.get(name)) for name in leading_metrics({*one, *other}, None)],
        "sections": [
            _section(name, level.verdict(name), found, level.roles)
            for name, found in (*groups.items(), ("outputs", level.outputs))
        ],
    }


def _section(name: str, verdict: str, found: Sequence[Difference], roles: Roles) -> Data:
    return {
        "name": name,
        "verdict": verdict,
        "total": len(found),
        "rows": [_row(it, roles) for it in found[:_MOST_ROWS]],
    }


def _row(difference: Difference, roles: Roles) -> Data:
    row = difference_data(difference, roles)
    for side, value in (("a", difference.a), ("b", difference.b)):
        if isinstance(value, FileUse):
            row[side]["version"] = version_key(value)
    return row

"""A comparison as text and as JSON."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from itertools import starmap, zip_longest
from typing import Any

from kubectl_lineage.answers.comparison import Comparison, verdict_of
from kubectl_lineage.answers.differences import CATEGORIES, Difference
from kubectl_lineage.answers.facts import gaps_of
from kubectl_lineage.model import FileUse
from kubectl_lineage.store.catalog import RunRow
from kubectl_lineage.store.links import Index
from kubectl_lineage.views import labels, text
from kubectl_lineage.views.answer_data import gaps_data, row_data
from kubectl_lineage.views.record import file_data

_LONGEST_VALUE = 60
_MOST_ROWS = 6  # Of one category.


def comparison_lines(index: Index, top: Comparison, folds: bool) -> list[str]:
    rows = _rows(index, top)
    lines = [f"A  {labels.run_label(rows[top.a.id])}", f"B  {labels.run_label(rows[top.b.id])}"]
    lines += ["", _headline(top, rows), *_table(top, folds), "", *_verdicts(top)]
    if masked := [it.name for it in top.differences if folds and it.note == "masked"]:
        lines.append(f"Masked, so not compared: {', '.join(labels.capped(masked, _MOST_ROWS))}")
    for earlier in list(top.walk())[1:]:
        made = labels.folded((_file(it) for it in earlier.explains), 1)
        lines += ["", f"Upstream, {labels.short_uri(made[0].uri)}{' and more' * (len(made) > 1)} came from:"]
        inner = [f"A  {labels.run_label(rows[earlier.a.id])}", f"B  {labels.run_label(rows[earlier.b.id])}"]
        inner += _table(earlier, folds, known_only=True)[1:] or ["Nothing is known to differ between them."]
        lines += [f"  {line}" for line in inner]
    if any(it.cut_short for it in top.walk()):
        lines += ["", "The differences go on further upstream. To follow them, compare the last two runs."]
    gaps = labels.gap_lines(gaps_of(index.store, rows.values()), 6 if folds else None)
    return lines + labels.section("Gaps (more may differ):", gaps)


def comparison_data(index: Index, top: Comparison) -> dict[str, Any]:
    rows = _rows(index, top)

    def level(comparison: Comparison) -> dict[str, Any]:
        return {
            "a": row_data(rows[comparison.a.id]),
            "b": row_data(rows[comparison.b.id]),
            "summary": {category: comparison.verdict(category) for category in (*CATEGORIES, "outputs")},
            "differences": list(map(difference_data, comparison.differences)),
            "outputs": list(map(difference_data, comparison.outputs)),
            "upstream": list(map(level, comparison.upstream)),
        }

    found = top.cause()
    cause = found and {"runs": [found[0].a.id, found[0].b.id], **difference_data(found[1])}
    return {"cause": cause, **level(top), "gaps": gaps_data(gaps_of(index.store, rows.values()))}


def content_lines(content: list[Difference], raw: str) -> list[str]:
    """For two files of which one is raw data."""
    table = [*text.table(["NAME", "A", "B"], map(_row, content)), ""] if content else []
    verdict = f"{verdict_of(content).capitalize()}: content"
    return [*table, verdict, f"No recorded run wrote {raw}, so nothing else can be compared."]


def content_data(content: list[Difference]) -> dict[str, Any]:
    return {"cause": None, "summary": {"data": verdict_of(content)}, "differences": list(map(difference_data, content))}


def difference_data(difference: Difference) -> dict[str, Any]:
    a, b = (file_data(side) if isinstance(side, FileUse) else side for side in (difference.a, difference.b))
    named = {name: getattr(difference, name) for name in ("category", "name", "state")}
    return {**named, "a": a, "b": b, "note": difference.note or None}


def cause_label(difference: Difference) -> str:
    state = {"added": "is only in B", "removed": "is only in A"}.get(difference.state, "changed")
    a, b = _values(difference)
    detail = f" from {a} to {b}" if state == "changed" else f" ({b if difference.b else a})"
    name = labels.short_uri(difference.name)
    return f"{difference.category}: {name} {state}" + detail * isinstance(difference.a or difference.b, str)


def _rows(index: Index, top: Comparison) -> dict[str, RunRow]:
    return {row.id: row for row in index.runs(run.id for it in top.walk() for run in (it.a, it.b))}


def _headline(top: Comparison, rows: dict[str, RunRow]) -> str:
    if top.a.id == top.b.id:
        return "A and B are the same run, or were made by it."
    if found := top.cause():
        where, difference = found
        upstream = f", upstream in {rows[where.b.id].workload}" * (where is not top)
        return f"Likeliest cause{upstream}: {cause_label(difference)}"
    if top.verdict("outputs") == "different":
        return "Only the outputs are known to differ. Suspect what is unknown, randomness, hardware or the network."
    return "Nothing is known to differ."


def _verdicts(comparison: Comparison) -> Iterator[str]:
    for verdict in ("different", "unknown", "same"):
        if names := [name for name in (*CATEGORIES, "outputs") if comparison.verdict(name) == verdict]:
            yield f"{f'{verdict.capitalize()}:':11}{', '.join(names)}"


def _table(comparison: Comparison, folds: bool, known_only: bool = False) -> list[str]:
    groups: dict[tuple[str, bool, bool], list[Difference]] = {}
    for it in comparison.differences:
        if not (folds and it.note == "masked"):
            groups.setdefault((it.category, it.state == "unknown", it.minor), []).append(it)
    if not known_only:
        groups["output", False, False] = comparison.outputs
    rows = []
    for (category, unknown, _), group in groups.items():
        if not (known_only and unknown):
            rows += [[category, *row] for row in (_folded_rows(group) if folds else map(_row, group))]
    return ["", *text.table(["WHAT", "NAME", "A", "B"], rows)] if rows else []


def _folded_rows(group: list[Difference]) -> Iterator[list[str]]:
    if len(group) <= _MOST_ROWS:
        yield from map(_row, group)
        return
    files = [it for it in group if isinstance(it.a or it.b, FileUse)]
    lines = labels.folded(map(_file, files), _MOST_ROWS)
    rows = [_row(it) for it in group if not isinstance(it.a or it.b, FileUse)]
    folders: dict[str, list[Difference]] = {}
    for it in files:
        if folder := labels.folder_of(_file(it), lines):
            folders.setdefault(folder, []).append(it)
        else:
            rows.append(_row(it))
    rows += starmap(_folder_row, folders.items())
    yield from rows[: 2 * _MOST_ROWS]
    if more := len(rows[2 * _MOST_ROWS :]):
        yield [f"... and {more:,} more", "(see --all)", " "]


def _folder_row(folder: str, group: list[Difference]) -> list[str]:
    states: Counter[str] = Counter(it.state for it in group)
    words = {"changed": "changed", "added": "new", "removed": "gone", "unknown": "unknown"}
    before = labels.folded((it.a for it in group if isinstance(it.a, FileUse)), 1)
    name = _renamed(before[0].uri, folder) if len(before) == 1 and before[0].files > 1 else labels.short_uri(folder)
    after = ", ".join(f"{states[state]:,} {word}" for state, word in words.items() if states[state])
    return [name, text.count(len(group) - states["added"], "file"), after]


def _renamed(a: str, b: str) -> str:
    """As git shows it: data/{v1 => v2}/train.csv."""
    old, new = labels.short_uri(a).split("/"), labels.short_uri(b).split("/")
    start: list[str] = []
    end: list[str] = []
    while old[1:] and new[1:] and old[0] == new[0]:
        start.append(old.pop(0))
        del new[0]
    while old[1:] and new[1:] and old[-1] == new[-1]:
        end.insert(0, old.pop())
        del new[-1]
    return "/".join([*start, old[0] if a == b else "{" + " => ".join(map("/".join, (old, new))) + "}", *end])


def _row(difference: Difference) -> list[str]:
    name = _renamed(difference.a.uri if isinstance(difference.a, FileUse) else difference.name, difference.name)
    if difference.state == "unknown":
        return [name, "unknown", f"unknown ({difference.note})"]
    return [name, *_values(difference)]


def _values(difference: Difference) -> list[str]:
    """A long value is cut down to where the two part."""
    a, b = (labels.version_label(it) if isinstance(it, FileUse) else it for it in (difference.a, difference.b))
    alike = next((at for at, pair in enumerate(zip_longest(a or "", b or "")) if pair[0] != pair[1]), 0)
    start = max(alike - 20, 0) if max(len(a or ""), len(b or "")) > _LONGEST_VALUE else 0
    end = start + _LONGEST_VALUE
    return [
        "<none>" if it is None else "..." * bool(start) + (it[start:end] or '""') + "..." * (len(it) > end)
        for it in (a, b)
    ]


def _file(difference: Difference) -> FileUse:
    return next(side for side in (difference.b, difference.a) if isinstance(side, FileUse))

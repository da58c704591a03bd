"""A comparison as text and as JSON."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import starmap
from os.path import commonprefix

from kubectl_lineage.answers.compare.comparison import ContentComparison, RunComparison
from kubectl_lineage.answers.compare.difference import CATEGORIES, Difference, sameness
from kubectl_lineage.answers.compare.files import RENAMED
from kubectl_lineage.model import FileUse, Task
from kubectl_lineage.model.roles import Roles
from kubectl_lineage.views import labels, text
from kubectl_lineage.views.facts import leading_metrics, number
from kubectl_lineage.views.record import Data, file_data, files_data, gaps_data, summary_data

_LONGEST_VALUE = 60
_MOST_ROWS = 6  # Of one category.
_MOST_CHANGES, _LONGEST_LINE = 20, 160  # Of one file.
CUT_SHORT = "The differences go on further upstream. To follow them, compare the last two runs."


def comparison_lines(top: RunComparison, folds: bool) -> list[str]:
    lines = [*_both_runs(top), "", headline(top), *_table(top, folds), *_changes(top, folds)]
    lines += [*_metrics(top, folds), "", *_verdicts(top)]
    if masked := [it.name for it in top.differences if folds and it.note == "masked"]:
        lines.append(f"Masked, so not compared: {', '.join(labels.capped(masked, _MOST_ROWS))}")
    if caches := [labels.short_uri(line.uri) for line in labels.folded(top.caches, 3)]:
        lines.append(f"Caches, compared by what they were made from: {', '.join(caches)}")
    for earlier in list(top.walk())[1:]:
        first, *others = labels.folded((_file(it) for it in earlier.explains), 1)
        lines += ["", f"Upstream, {labels.short_uri(first.uri)}{' and more' if others else ''} came from:"]
        table = _table(earlier, folds, known_only=True)[1:] or ["Nothing is known to differ between them."]
        lines += [f"  {line}" for line in (*_makers(earlier), *table, *_changes(earlier, folds))]
    if any(it.is_cut_short for it in top.walk()):
        lines += ["", CUT_SHORT]
    return lines + labels.section("Gaps (more may differ):", labels.gap_lines(top.gaps, 6 if folds else None))


def comparison_data(top: RunComparison) -> Data:
    def level(comparison: RunComparison) -> Data:
        return {
            "a": summary_data(comparison.a),
            "b": summary_data(comparison.b),
            "summary": {category: comparison.verdict(category) for category in (*CATEGORIES, "outputs")},
            "differences": [difference_data(each, top.roles) for each in comparison.differences],
            "outputs": [difference_data(each, top.roles) for each in comparison.outputs],
            "metrics": dict(zip("ab", map(dict, comparison.metrics), strict=True)),
            "tasks": {
                side: [task.id for task in tasks] or None for side, tasks in zip("ab", comparison.trials, strict=True)
            },
            "caches": list(files_data(comparison.caches, top.roles)),
            "commonAncestor": comparison.common_ancestor and comparison.common_ancestor.id,
            "upstream": list(map(level, comparison.upstream)),
        }

    found = top.cause()
    cause = found and {"runs": [found[0].a.id, found[0].b.id], **difference_data(found[1], top.roles)}
    return {"cause": cause, **level(top), "gaps": gaps_data(top.gaps)}


def content_lines(content: ContentComparison) -> list[str]:
    table = [*text.table(["NAME", "A", "B"], map(_row, content.differences)), ""] if content.differences else []
    return [*table, f"{sameness(content.differences).capitalize()}: content", content_headline(content)]


def content_headline(content: ContentComparison) -> str:
    return f"No run is known to have written {content.raw}, so nothing else can be compared."


def content_data(content: ContentComparison) -> Data:
    differences = [difference_data(each, content.roles) for each in content.differences]
    return {"cause": None, "summary": {"data": sameness(content.differences)}, "differences": differences}


def difference_data(difference: Difference, roles: Roles) -> Data:
    a, b = (file_data(side, roles) if isinstance(side, FileUse) else side for side in (difference.a, difference.b))
    return {
        "category": difference.category,
        "name": difference.name,
        "state": difference.state,
        "a": a,
        "b": b,
        "note": difference.note or None,
        "file": difference.file,
        "diff": list(difference.lines),
    }


def cause_label(difference: Difference) -> str:
    subject = f"{difference.category}: {labels.short_uri(difference.name)}"
    if difference.note == RENAMED and isinstance(difference.a, FileUse):
        return f"{subject} was {labels.short_uri(difference.a.uri)}"
    state = {"added": "is only in B", "removed": "is only in A"}.get(difference.state, "changed")
    if isinstance(difference.a, FileUse) and difference.a.uri != difference.name and state == "changed":
        return f"{difference.category}: {_renamed(difference.a.uri, difference.name)} changed"
    if not isinstance(difference.a or difference.b, str):
        return f"{subject} {state}"
    a, b = _values(difference)
    if difference.file:
        return f"{subject}: {a} → {b}, in {labels.short_uri(difference.file)}"
    if state == "changed":
        return f"{subject} changed from {a} to {b}"
    return f"{subject} {state} ({b if difference.b else a})"


def _both_runs(comparison: RunComparison) -> list[str]:
    sides = zip("AB", (comparison.a, comparison.b), comparison.trials, strict=True)
    return [f"{side}  {labels.run_label(run)}{_trial(tasks)}" for side, run, tasks in sides]


def _makers(comparison: RunComparison) -> list[str]:
    """A common ancestor did not make the files that differ. It is only what their maker is compared with."""
    if not (common := comparison.common_ancestor):
        return _both_runs(comparison)
    a, b = _both_runs(comparison)
    maker, other = (b, a) if common.id == comparison.a.id else (a, b)
    return [maker, "It is compared with the maker of the neighbouring files, which both runs read:", other]


def _trial(tasks: Sequence[Task]) -> str:
    pods = list(dict.fromkeys(task.pod for task in tasks))
    return f"  only {', '.join(labels.capped(pods, 2))}" if pods else ""


def _changes(comparison: RunComparison, folds: bool) -> list[str]:
    changed = [it for it in comparison.differences if it.lines]
    shown = changed[:_MOST_ROWS] if folds else changed
    lines = []
    for file in shown:
        diff = labels.capped([line[:_LONGEST_LINE] for line in file.lines], _MOST_CHANGES) if folds else file.lines
        lines += labels.section(f"{labels.short_uri(file.name)}:", diff)
    if more := len(changed) - len(shown):
        lines += ["", f"--all shows the changes in {text.count(more, 'more file')}."]
    return lines


def _metrics(comparison: RunComparison, folds: bool) -> list[str]:
    one, other = comparison.metrics
    names = leading_metrics((name for name in {*one, *other} if one.get(name) != other.get(name)), None)
    rows = [[name, number(one.get(name)), number(other.get(name))] for name in names]
    if not rows:
        return []
    shown = rows[:_MOST_ROWS] if folds and len(rows) > _MOST_ROWS + 1 else rows
    lines = ["", *text.table(["METRIC", "A", "B"], shown)]
    if more := len(rows) - len(shown):
        lines.append(f"... and {more:,} more (see --all)")
    sides = zip((comparison.a, comparison.b), comparison.metrics, comparison.trials, strict=True)
    for run, metrics, trial in sides:
        if run.tasks > 1 and not trial and any(name not in metrics for name in names):
            lines.append(
                f"If the trials of {run.reference} have numbers of their own, name the model of one to see them."
            )
    return lines


def headline(top: RunComparison) -> str:
    if top.a.id == top.b.id and top.trials[0] == top.trials[1]:
        return "A and B are the same run, or were made by it."
    if found := top.cause():
        where, difference = found
        upstream = "" if where is top else f", upstream in {where.b.reference}"
        return f"Likeliest cause{upstream}: {cause_label(difference)}"
    if top.verdict("outputs") == "different":
        return "Only the outputs are known to differ. Suspect what is unknown, or randomness."
    if any(it.state != "unknown" for it in top.differences):
        return "Nothing that differs is a likely cause."
    return "Nothing is known to differ."


def _verdicts(comparison: RunComparison) -> Iterator[str]:
    for verdict in ("different", "unknown", "same"):
        if names := [name for name in (*CATEGORIES, "outputs") if comparison.verdict(name) == verdict]:
            yield f"{verdict.capitalize()}:".ljust(11) + ", ".join(names)


def _table(comparison: RunComparison, folds: bool, known_only: bool = False) -> list[str]:
    groups: dict[tuple[str, bool, bool], list[Difference]] = {}
    for it in comparison.telling:
        if not (folds and it.note == "masked"):
            groups.setdefault((it.category, it.state == "unknown", it.minor), []).append(it)
    if not known_only:
        groups["output", False, False] = list(comparison.outputs)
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
    if a == b:
        return labels.short_uri(a)
    old, new = labels.short_uri(a).split("/"), labels.short_uri(b).split("/")
    start: list[str] = []
    end: list[str] = []
    while old[1:] and new[1:] and old[0] == new[0]:
        start.append(old.pop(0))
        del new[0]
    while old[1:] and new[1:] and old[-1] == new[-1]:
        end.insert(0, old.pop())
        del new[-1]
    return "/".join([*start, "{" + "/".join(old) + " => " + "/".join(new) + "}", *end])


def _row(difference: Difference) -> list[str]:
    name = _renamed(difference.a.uri if isinstance(difference.a, FileUse) else difference.name, difference.name)
    name = f"{difference.file.rpartition('/')[2]}: {name}" if difference.file else name
    if difference.state == "unknown":
        return [name, "unknown", f"unknown ({difference.note})"]
    if difference.note == RENAMED:
        return [name, _values(difference)[0], "the same bytes, renamed"]
    return [name, *_values(difference)]


def _values(difference: Difference) -> list[str]:
    """A long value is cut down to where the two part."""
    a, b = (labels.version_label(it) if isinstance(it, FileUse) else it for it in (difference.a, difference.b))
    alike = len(commonprefix([a or "", b or ""])) if a != b else 0  # noqa: RUF071
    start = max(alike - 20, 0) if max(len(a or ""), len(b or "")) > _LONGEST_VALUE else 0
    return [_excerpt(a, start), _excerpt(b, start)]


def _excerpt(value: str | None, start: int) -> str:
    if value is None:
        return "<none>"
    end = start + _LONGEST_VALUE
    before, after = "..." if start else "", "..." if len(value) > end else ""
    return before + (value[start:end] or '""') + after


def _file(difference: Difference) -> FileUse:
    return next(side for side in (difference.b, difference.a) if isinstance(side, FileUse))

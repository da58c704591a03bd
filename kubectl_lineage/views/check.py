"""The result of `check` as text and as JSON."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from kubectl_lineage.answers.check.violations import Judgement, Step, Violation
from kubectl_lineage.model import FileUse
from kubectl_lineage.model.tags import HeldTag
from kubectl_lineage.views import labels
from kubectl_lineage.views.record import Data, summary_data
from kubectl_lineage.views.tags import tag_data, tag_label
from kubectl_lineage.views.text import count

_MOST_OF_A_RULE = 3
_MOST_REMARKS = 8
_ENDS_OF_A_PATH = 3  # Of a long path, so many steps are shown at each end.


def judgement_lines(judgement: Judgement, folds: bool) -> list[str]:
    by_rule: dict[str, list[Violation]] = defaultdict(list)
    for violation in judgement.violations:
        by_rule[str(violation.rule)].append(violation)
    lines = []
    for rule, violations in by_rule.items():
        shown = violations[: _MOST_OF_A_RULE if folds else None]
        for violation in shown:
            lines += [*_violation_lines(violation, folds), ""]
        if more := len(violations) - len(shown):
            lines += [f"... and {count(more, 'more violation')} of {rule}. Show them with --all or -o json.", ""]
    accepted = [f"{_where(it)}{it.gap}: {it.message}" for it in judgement.accepted]
    most = _MOST_REMARKS if folds else None
    if accepted:
        lines += ["Accepted gaps:", *labels.indented(labels.capped(accepted, most)), ""]
    lines += labels.capped([f"Note: {note}" for note in judgement.notes], most)
    among = f"{count(len(judgement.runs), 'run')} in its ancestry"
    if judgement.violations:
        return [*lines, f"Failed: {judgement.target} has {count(len(judgement.violations), 'violation')} ({among})."]
    rules = ", ".join(dict.fromkeys(rule.name for rule in judgement.rules if rule.name != "accept-gap"))
    return [*lines, f"Passed: {judgement.target} ({among}). Rules: {rules}."]


def _violation_lines(violation: Violation, folds: bool) -> Iterator[str]:
    yield f"{'UNKNOWN' if violation.is_unknown else 'FAILED'}  {violation.rule}: {violation.message}"
    steps = [_step_line(step, is_first=not number) for number, step in enumerate(violation.path)]
    if folds and (hidden := len(steps) - 2 * _ENDS_OF_A_PATH) > 1:
        steps[_ENDS_OF_A_PATH:-_ENDS_OF_A_PATH] = [f"... {count(hidden, 'more run')}, which --all shows"]
    if violation.file:
        alike = f", and {violation.files - 1:,} more" if violation.files > 1 else ""
        steps.append(f"{'which read ' if violation.path else ''}{_file_label(violation.file)}{alike}")
    if violation.tag:
        steps.append(f"tag: {tag_label(HeldTag(violation.tag, False))}")
    if violation.gap:
        steps.append(f"To accept this: --accept-gap {violation.gap}")
    yield from labels.indented(steps)


def _step_line(step: Step, is_first: bool) -> str:
    run = f"{step.run.reference} {step.run.id}"
    if not step.made:
        return run
    proof = f" ({labels.EVIDENCE[step.by]})" if step.by and step.by != "hash" else ""
    verb = "copied" if step.is_copy else "made"
    return f"{'' if is_first else 'which read '}{_file_label(step.made)}, {verb} by {run}{proof}"


def _file_label(file: FileUse) -> str:
    name = labels.short_uri(file.uri)
    return f"{name} sha256:{file.sha256[: labels.HASH_DIGITS]}" if file.sha256 else name


def _where(violation: Violation) -> str:
    if not violation.path:
        return ""
    run = violation.path[-1].run
    return f"{run.reference} {run.id}: "


def judgement_data(judgement: Judgement) -> Data:
    return {
        "target": judgement.target,
        "passed": not judgement.violations,
        "rules": [{"rule": rule.name, "value": rule.shown_value or None} for rule in judgement.rules],
        "violations": list(map(violation_data, judgement.violations)),
        "accepted": list(map(violation_data, judgement.accepted)),
        "notes": list(judgement.notes),
        "runs": map(summary_data, judgement.runs),
    }


def violation_data(violation: Violation) -> Data:
    path, file = violation.path, violation.file
    return {
        "rule": violation.rule.name,
        "value": violation.rule.shown_value or None,
        "message": violation.message,
        "unknown": violation.is_unknown,
        "gap": violation.gap,
        "run": path[-1].run.id if path else None,
        "uri": file.uri if file else None,
        "files": violation.files if file else 0,
        "tag": tag_data(violation.tag, is_inherited=bool(path)) if violation.tag else None,
        "path": list(_path_data(path, file)),
    }


def _path_data(path: Sequence[Step], last: FileUse | None) -> Iterator[Data]:
    """Files and runs in turn, from the target."""
    for step in path:
        if step.made:
            yield {"uri": step.made.uri, "sha256": step.made.sha256}
        yield {"run": step.run.id, "workload": step.run.reference, "by": step.by, "copier": step.is_copy}
    if last:
        yield {"uri": last.uri, "sha256": last.sha256}

"""The result of `verify` as text and as JSON."""

from __future__ import annotations

from collections.abc import Sequence

from kubectl_lineage.answers.verify.attested import Claims
from kubectl_lineage.answers.verify.checks import Check
from kubectl_lineage.answers.verify.verification import Crash, Verdict
from kubectl_lineage.views import labels, text
from kubectl_lineage.views.lineage_data import doubts_data
from kubectl_lineage.views.record import Data, file_data, gaps_data

_FEW = 5  # Up to this many files that are fine are listed too.
_MOST_WRITERS = 3


def verdict_lines(verdict: Verdict, most: int | None) -> list[str]:
    checks, few = verdict.checks, _FEW if most else None
    missing = [check.recorded for check in checks if check.fails and check.state == "missing" and check.recorded]
    listed, rows = _listed(checks, most), []
    if most and len(missing) > _FEW:
        listed = [check for check in listed if check.state != "missing"]
        rows = [["missing", *label.rsplit("  ", 1)] for label in labels.described(missing, _FEW).values()]
    rows += [[check.state, labels.short_uri(check.name), _explain(check)] for check in listed]
    not_here = (check.recorded for check in checks if check.state == "absent" and check.recorded)
    absent = list(labels.described(not_here, few or 100).values())
    writers = list(map(labels.run_label, verdict.runs))
    rolled_up = [f"{labels.short_uri(doubt.uri)} of run {doubt.run.id}" for doubt in verdict.doubts]
    return [
        *labels.capped(text.table(None, rows), most),
        _total(checks),
        *labels.section("Written by:", labels.capped(writers, _MOST_WRITERS if most else None)),
        *labels.section("Recorded, but not here to check:", labels.capped(absent, few)),
        *labels.section("Gaps:", labels.gap_lines(verdict.gaps, most)),
        *labels.section("Rolled-up inputs, which cannot be checked:", labels.capped(rolled_up, few)),
    ]


def _listed(checks: Sequence[Check], most: int | None) -> list[Check]:
    failed = [check for check in checks if check.fails]
    fine = [check for check in checks if check.state == "ok"]
    return failed + fine if most is None or len(fine) <= _FEW else failed


def verdict_data(verdict: Verdict) -> Data:
    items = (
        {
            "name": check.name,
            "state": check.state,
            "sha256": check.found and check.found.sha256,
            "size": check.found and check.found.size,
            "recorded": check.recorded and file_data(check.recorded, verdict.roles),
        }
        for check in verdict.checks
    )
    return {
        "verified": verdict.passes,
        "items": items,
        "runs": [run.id for run in verdict.runs],
        "gaps": gaps_data(verdict.gaps),
        "rollups": doubts_data(verdict.doubts),
        "warnings": list(map(crash_line, verdict.crashes)),
    }


def crash_line(crash: Crash) -> str:
    run = crash.run
    outcome = (
        f"a task that exited with {crash.exit_code} in" if crash.exit_code else f"a run whose status is {run.status}:"
    )
    return f"written by {outcome} {run.reference} {run.id}, so it may be unfinished"


def attested_lines(checks: Sequence[Check], claims: Claims, key: str, most: int | None) -> list[str]:
    rows = [[check.state, labels.short_uri(check.name), _explain_attested(check)] for check in _listed(checks, most)]
    signed = f"Signed by key sha256:{key[: labels.HASH_DIGITS]}"
    if claims.run:
        signed += f", for run {claims.run}"
    lines = [*labels.capped(text.table(None, rows), most), _total(checks), "", signed]
    for title, is_here in (("Here, but neither signed nor checked:", True), ("Signed, but not here to check:", False)):
        names = [check.name for check in checks if check.state == "absent" and bool(check.found) == is_here]
        lines += labels.section(title, labels.capped(list(map(labels.short_uri, names)), _FEW if most else None))
    return lines


def attested_data(checks: Sequence[Check], claims: Claims, key: str, is_verified: bool) -> Data:
    items = (
        {
            "name": check.name,
            "state": check.state,
            "sha256": check.found and check.found.sha256,
            "size": check.found and check.found.size,
            "subject": check.recorded and check.recorded.uri,
        }
        for check in checks
    )
    return {"verified": is_verified, "key": key, "run": claims.run, "items": items, "warnings": claims.limitations}


def _total(checks: Sequence[Check]) -> str:
    failed = sum(check.fails for check in checks)
    total = text.count(failed + sum(check.state == "ok" for check in checks), "file")
    return f"Not verified: {failed:,} of {total}." if failed else f"Verified: {total}."


def _explain_attested(check: Check) -> str:
    if not check.recorded:
        return "is no subject of the attestation"
    if check.state == "unknown":
        return "was signed without a SHA-256"
    signed = f"signed as {labels.short_uri(check.recorded.uri)}  {labels.version_label(check.recorded)}"
    return f"is {labels.version_label(check.found)}, but {signed}" if check.found and check.fails else signed


def _explain(check: Check) -> str:
    found = labels.version_label(check.found) if check.found else ""
    if not check.recorded:
        return f"{found} is in no record"
    recorded, place = labels.version_label(check.recorded), labels.short_uri(check.recorded.uri)
    is_in_place = check.recorded.uri in (check.name, check.found and check.found.uri)
    if check.state == "ok":
        return recorded if is_in_place else f"{recorded}, recorded as {place}"
    if check.state == "unknown" and not check.found:
        return str(check.recorded.unhashed)
    if check.state == "unknown":
        return f"its size fits, but it was recorded without a hash ({check.recorded.unhashed or 'an object'})"
    expected = f"recorded as {recorded}" if is_in_place else f"{place} was {recorded}"
    return f"is {found}, but {expected}" if found else expected

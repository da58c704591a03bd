"""Label selectors, as kubectl's -l applies them to the objects of a file."""

from __future__ import annotations

import re
from collections.abc import Mapping

from kubectl_lineage.errors import LineageError

_KEY = r"\s*(?P<key>[\w./-]+)"
_FORMS = (
    rf"\s*(?P<operator>!?){_KEY}\s*(?P<values>)",
    rf"{_KEY}\s*(?P<operator>==?|!=|<|>)\s*(?P<values>[\w.-]*)\s*",
    rf"{_KEY}\s+(?P<operator>in|notin)\s*\((?P<values>[\w\s,.-]*)\)\s*",
)


def matches(selector: str, labels: Mapping[str, object]) -> bool:
    requirements = re.split(r",(?![^(]*\))", selector) if selector.strip() else []
    verdicts = [_holds(requirement, labels) for requirement in requirements]  # All are checked for their syntax.
    return all(verdicts)


def _holds(requirement: str, labels: Mapping[str, object]) -> bool:
    match = next(filter(None, (re.fullmatch(form, requirement) for form in _FORMS)), None)
    if not match:
        raise LineageError(f"invalid label selector {requirement!r}", "Write it like app=train or 'tier in (a,b)'.")
    operator, value = match["operator"], labels.get(match["key"])
    if operator in ("", "!"):
        return (match["key"] in labels) != (operator == "!")
    if operator in ("<", ">"):
        if not (str(value).isdecimal() and match["values"].isdecimal()):
            return False
        return int(str(value)) < int(match["values"]) if operator == "<" else int(str(value)) > int(match["values"])
    return (value in [listed.strip() for listed in match["values"].split(",")]) != (operator in ("!=", "notin"))

"""Label selectors, as kubectl's -l applies them to the objects of a file."""

from __future__ import annotations

import re
from collections.abc import Mapping

from kubectl_lineage.errors import LineageError

_KEY = r"\s*(?P<key>[\w./-]+)"
_NUMBER = re.compile(r"[0-9]{1,19}")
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
    operator, key = match["operator"], match["key"]
    value, listed = labels.get(key), [each.strip() for each in match["values"].split(",")]
    match operator:
        case "":
            return key in labels
        case "!":
            return key not in labels
        case "=" | "==" | "in":
            return value in listed
        case "!=" | "notin":
            return value not in listed
    if not (_NUMBER.fullmatch(str(value)) and _NUMBER.fullmatch(match["values"])):
        return False
    number, bound = int(str(value)), int(match["values"])
    return number < bound if operator == "<" else number > bound

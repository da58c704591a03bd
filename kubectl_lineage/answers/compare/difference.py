"""One thing that differs between two runs, or that may."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from kubectl_lineage.model import FileUse
from pod_shim.redaction import MASK, visible_parts

# The likeliest cause first.
CATEGORIES = ("data", "code", "config", "arguments", "packages", "image", "settings", "hardware")
State = Literal["changed", "removed", "added", "unknown"]
Sameness = Literal["same", "different", "unknown"]
_LABEL = re.compile(r"(?i)(?:.*[^a-z])?(?:(?:run|exp|experiment|job|trial|wandb)[._-]?(?:name|id)|notes)")


@dataclass(frozen=True)
class Difference:
    category: str
    name: str
    state: State
    a: str | FileUse | None
    b: str | FileUse | None
    note: str = ""
    minor: bool = False  # Real, but seldom a cause.
    is_aside: bool = False  # Real, and not to be named as the cause.
    file: str | None = None  # The URI of the file that has this key.
    lines: tuple[str, ...] = ()  # What changed in a file, as a unified diff.


def names_a_label(setting: str) -> bool:
    """Such as --run-name, which is new for every run."""
    return _LABEL.fullmatch(setting) is not None


def sameness(found: Iterable[Difference]) -> Sameness:
    states = {difference.state for difference in found}
    if states - {"unknown"}:
        return "different"
    return "unknown" if states else "same"


def between_values(category: str, name: str, a: str | None, b: str | None, minor: bool = False) -> Iterator[Difference]:
    if a is not None and b is not None and MASK in a + b and _may_be_equal(a, b):
        yield Difference(category, name, "unknown", a, b, "masked")
    elif a != b:
        yield Difference(category, name, _state(a, b), a, b, minor=minor)


def _state(a: str | None, b: str | None) -> State:
    if a is None:
        return "added"
    return "removed" if b is None else "changed"


def _may_be_equal(a: str, b: str) -> bool:
    """Whether all that differs between them is withheld, on one side or on both."""
    one, other = sorted((visible_parts(a), visible_parts(b)), key=len)
    if len(one) == 1:  # One side is all there.
        return one[0].startswith(other[0]) and one[0].endswith(other[-1])
    starts_alike = one[0].startswith(other[0]) or other[0].startswith(one[0])
    ends_alike = one[-1].endswith(other[-1]) or other[-1].endswith(one[-1])
    return starts_alike and ends_alike and (len(one) != len(other) or one[1:-1] == other[1:-1])

"""Says what changed within a file, where both runs have a snapshot of it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from kubectl_lineage.answers.compare.contents import changed_lines, settings_in
from kubectl_lineage.answers.compare.difference import Difference, between_values, names_a_label
from kubectl_lineage.answers.compare.sources import Sources
from kubectl_lineage.model import FileUse
from pod_shim.redaction import MASK

_HAS_HASH_COMMENTS = (".py", ".sh", ".R", ".jl")
_COMMENT_OR_BLANK = re.compile(r"[-+]\s*(?:#(?!!).*)?")


def looked_into(found: Iterable[Difference], first: Sources, second: Sources) -> Iterator[Difference]:
    """The keys that changed come before their file."""
    for difference in found:
        a, b = difference.a, difference.b
        if not (isinstance(a, FileUse) and isinstance(b, FileUse)) or a.sha256 == b.sha256:
            yield difference
            continue
        one, other = first.snapshots.get(a.sha256 or ""), second.snapshots.get(b.sha256 or "")
        if one is None or other is None:
            yield difference
            continue
        lines = tuple(changed_lines(one, other))
        in_lines = replace(difference, lines=lines, note="" if lines else "only masked values or line ends differ")
        is_all_seen = MASK not in one + other
        a_settings, b_settings = settings_in(a.uri, one), settings_in(b.uri, other)
        if a_settings is None or b_settings is None:
            yield _as_text(in_lines, is_all_seen)
            continue
        keys = [_ranked(key, difference.name, first, second) for key in _changed_keys(a_settings, b_settings)]
        yield from keys
        minor = difference.minor or (is_all_seen and all(key.minor for key in keys))
        is_aside = is_all_seen and bool(keys) and all(key.is_aside for key in keys)
        yield replace(in_lines, category="config", lines=() if keys else lines, minor=minor, is_aside=is_aside)


def _as_text(difference: Difference, is_all_seen: bool) -> Difference:
    if difference.category == "data" and not difference.name.endswith(".json"):  # Data has no snapshot.
        difference = replace(difference, category="code")
    changed = [line for line in difference.lines if line.startswith(("-", "+"))]
    is_remark = difference.name.endswith(_HAS_HASH_COMMENTS) and all(map(_COMMENT_OR_BLANK.fullmatch, changed))
    return replace(difference, minor=True) if is_all_seen and changed and is_remark else difference


def _changed_keys(a: Mapping[str, str], b: Mapping[str, str]) -> Iterator[Difference]:
    for key in {**a, **b}:
        if a.get(key) != b.get(key):
            yield from between_values("config", key, a.get(key), b.get(key))


def _ranked(key: Difference, file: str, first: Sources, second: Sources) -> Difference:
    is_output = all(side.names_an_output(str(value)) for side, value in ((first, key.a), (second, key.b)) if value)
    return replace(key, file=file, minor=is_output or names_a_label(key.name), is_aside=is_output)

"""Tags as text and as JSON."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from kubectl_lineage.views.labels import HASH_DIGITS, short_uri
from kubectl_lineage.views.text import age, table, timestamp

if TYPE_CHECKING:
    from kubectl_lineage.model.selections import Selection
    from kubectl_lineage.model.tags import HeldTag, Tag


def tags_data(held: Iterable[HeldTag]) -> list[dict[str, Any]]:
    return [tag_data(tag, is_inherited) for tag, is_inherited in held]


def tag_data(tag: Tag, is_inherited: bool = False) -> dict[str, Any]:
    return {
        "key": tag.key,
        "value": tag.value or None,
        "inherited": is_inherited,
        "source": tag.on.name,
        "sourceKind": _kind(tag.on),
        "sourceSha256": _only_hash(tag.on),
        "user": tag.user,
        "time": timestamp(tag.at),
        "reason": tag.reason or None,
    }


def tag_label(held: HeldTag) -> str:
    """With its source, and who put it there and why. It has yet to be made printable."""
    tag = held.tag
    where = "inherited from" if held.is_inherited else "on"
    return f"{tag}  {where} {source_label(tag.on)}  ({_signature(tag)})"


def _signature(tag: Tag) -> str:
    told = f"{tag.user or 'someone'}, {age(tag.at)} ago"
    return f"{told}: {tag.reason}" if tag.reason else told


def short_labels(held: Iterable[HeldTag]) -> str:
    return ", ".join(dict.fromkeys(f"{tag} (inherited)" if is_inherited else str(tag) for tag, is_inherited in held))


def source_label(source: Selection) -> str:
    name, sha256 = short_uri(source.name), _only_hash(source)
    return f"{name} sha256:{sha256[:HASH_DIGITS]}" if sha256 and not name.startswith("sha256:") else name


def tags_table(held: Sequence[HeldTag], of_target: bool) -> list[str]:
    rows = [
        [str(tag), "inherited" if is_inherited else "own", source_label(tag.on), tag.user, age(tag.at), tag.reason]
        for tag, is_inherited in held
    ]
    if of_target:
        return table(["TAG", "HELD", "SOURCE", "BY", "AGE", "REASON"], rows)
    return table(["TAG", "ON", "BY", "AGE", "REASON"], ([row[0], *row[2:]] for row in rows))


def _kind(source: Selection) -> str:
    if source.run:
        return "run"
    return "prefix" if source.place else "content"


def _only_hash(source: Selection) -> str | None:
    return next(iter(source.hashes)) if len(source.hashes) == 1 and not source.place else None

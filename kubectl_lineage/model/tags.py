"""Tags, and the events that they are kept and exchanged as."""

from __future__ import annotations

import json
import re
from hashlib import sha256
from typing import NamedTuple

from kubectl_lineage.model.events import Event
from kubectl_lineage.model.files import STRAY_SURROGATE
from kubectl_lineage.model.places import Endpoint
from kubectl_lineage.model.selections import Selection

_VERSION = "1"
_HASH = re.compile(r"[0-9a-f]{64}")


class Tag(NamedTuple):
    key: str
    value: str  # Empty for a tag such as `recalled`.
    on: Selection
    user: str | None = None
    reason: str = ""
    at: int = 0

    def __str__(self) -> str:
        return f"{self.key}={self.value}" if self.value else self.key

    def matches(self, wanted: str) -> bool:
        """KEY stands for any value. Case does not matter, so that no rule misses a tag for its spelling."""
        key, has_value, value = wanted.casefold().partition("=")
        return key == self.key.casefold() and (not has_value or value == self.value.casefold())

    @property
    def subject(self) -> str:
        """A later tag with the same subject replaces this one."""
        on = self.on
        what = on.run or ([on.place.rstrip("/"), on.endpoint] if on.place else sorted(on.hashes or on.unhashed))
        return sha256(json.dumps([what, self.key.casefold()]).encode()).hexdigest()[:32]


class HeldTag(NamedTuple):
    """A tag as some file or run has it."""

    tag: Tag
    is_inherited: bool  # It is on something that this was made from.


def event_for(tag: Tag, namespaces: list[str], is_removal: bool = False) -> Event:
    on = tag.on
    details = {"version": _VERSION, "key": tag.key, "value": tag.value, "reason": tag.reason, "name": on.name}
    details |= {"run": on.run or "", "place": on.place or "", "removed": "true" if is_removal else ""}
    details["sizes"] = "" if is_removal else " ".join(map(str, sorted(on.sizes)))
    if on.endpoint:
        details |= {f"endpoint.{field}": value or "" for field, value in on.endpoint._asdict().items()}
    items = [] if is_removal else sorted(on.hashes | on.unhashed)
    filled = {name: value for name, value in details.items() if value}
    return Event("tag", tag.subject, namespaces, filled, items, tag.user)


def tag_in(event: Event) -> Tag | None:
    """None for a removal. The event may come from any store, so none of its strings is relied on."""
    details = {name: _text(value) for name, value in event.details.items()}
    if details.get("removed") or not details.get("key"):
        return None
    kind, address, part, cluster_id = (details.get(f"endpoint.{field}", "") for field in Endpoint._fields)
    endpoint = Endpoint._make((kind, address, part, cluster_id or None)) if kind else None
    hashes = frozenset(filter(_HASH.fullmatch, event.items))
    unhashed = frozenset(_text(item) for item in event.items if item not in hashes)
    sizes = frozenset(map(int, re.findall("[0-9]{1,19}", details.get("sizes", ""))))
    run, place = details.get("run") or None, details.get("place") or None
    name = details.get("name", "")
    on = Selection(name, run) if run else Selection(name, None, place, endpoint, hashes, unhashed, sizes)
    user = event.user and _text(event.user)
    return Tag(details["key"], details.get("value", ""), on, user, details.get("reason", ""), event.at)


def _text(told: str) -> str:
    return STRAY_SURROGATE.sub("\ufffd", told)

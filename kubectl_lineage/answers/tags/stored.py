"""The tags that a store holds."""

from __future__ import annotations

from typing import TYPE_CHECKING

from kubectl_lineage.errors import LineageError
from kubectl_lineage.store import Store

if TYPE_CHECKING:
    from kubectl_lineage.model.tags import Tag


def stored_tags(store: Store, wanted: str | None = None) -> list[Tag]:
    """One on a web address comes once for each name that records have for that."""
    return [tag._replace(on=on) for tag in tags_as_given(store, wanted) for on in store.web_names.renamed(tag.on)]


def tags_as_given(store: Store, wanted: str | None = None) -> list[Tag]:
    """Oldest first. `wanted` is KEY or KEY=VALUE. In a store without tags, this is one quick query."""
    return [tag for tag in by_subject(store).values() if wanted is None or tag.matches(wanted)]


def by_subject(store: Store) -> dict[str, Tag]:
    if not (events := store.events.current("tag")):
        return {}
    from kubectl_lineage.model.tags import tag_in

    oldest_first = sorted(events.values(), key=lambda event: event.at)
    return {event.subject: tag for event in oldest_first if (tag := tag_in(event))}


def tag_named(word: str) -> str | None:
    """The KEY or KEY=VALUE of a target such as tag:recalled."""
    return word[len("tag:") :] if word.startswith(("tag:", "tag/")) and not word.startswith("tag://") else None


def valid_tag(word: str) -> str:
    """KEY or KEY=VALUE, as it was given."""
    key = word.partition("=")[0]
    if not (key[:1].isalnum() and key[-1:].isalnum() and all(it.isalnum() or it in "._/-" for it in key)):
        hint = "Write KEY or KEY=VALUE. A key starts and ends with a letter or digit, and may have . _ / - between."
        raise LineageError(f"{word!r} is not a tag", hint)
    return word

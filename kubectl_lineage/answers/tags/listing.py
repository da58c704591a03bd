"""The tags of one target, or of the whole store."""

from __future__ import annotations

from kubectl_lineage.answers.graph.lineage import trace_up, with_tags
from kubectl_lineage.answers.question import Question
from kubectl_lineage.answers.tags.stored import stored_tags, tag_named, tags_as_given
from kubectl_lineage.answers.targets import NotRecorded, resolve
from kubectl_lineage.model.tags import HeldTag


def listed_tags(question: Question, word: str | None, endpoint: str | None) -> list[HeldTag]:
    if word is None or tag_named(word):
        return [HeldTag(tag, False) for tag in tags_as_given(question.store, word and tag_named(word))]
    target = resolve(question, word, endpoint, several=True)
    # What no run has read yet may have tags all the same.
    named = (tag for tag in stored_tags(question.store) if tag.on.name == word or tag.on.has_name(word))
    held = with_tags(question, trace_up(question, target, depth=0)).target_tags()
    if not target.is_recorded:
        held += [HeldTag(tag, False) for tag in named]
    if not (held or target.is_recorded or target.local):
        raise NotRecorded(question, target)
    return list(dict.fromkeys(held))

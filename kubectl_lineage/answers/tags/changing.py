"""Puts tags on a target, and takes them off."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

from kubectl_lineage.answers.graph.starts import readers, writers
from kubectl_lineage.answers.question import Question
from kubectl_lineage.answers.selecting import is_one_file, selection_of, target_of
from kubectl_lineage.answers.tags.stored import by_subject, stored_tags, tag_named, tags_as_given, valid_tag
from kubectl_lineage.answers.targets import NotRecorded, Target, resolve
from kubectl_lineage.errors import LineageError
from kubectl_lineage.model.events import Event
from kubectl_lineage.model.selections import Selection
from kubectl_lineage.model.tags import Tag, event_for
from kubectl_lineage.store import Store
from pod_shim.redaction import Secrets, mask_fields

_LONGEST_TAG, _LONGEST_REASON = 256, 2000
_MOST_FILES = 20_000  # Of a folder that is tagged by its content. Every answer reads their hashes.


class Change(NamedTuple):
    tag: Tag
    outcome: Literal["tagged", "untagged", "unchanged"]
    event: Event | None = None  # Yet to be stored.
    former: Tag | None = None  # One with another value, which it replaces.


class Plan(NamedTuple):
    changes: list[Change]
    warnings: list[str]


def plan_changes(
    question: Question,
    word: str,
    added: Sequence[str],
    removed: Sequence[str],
    reason: str,
    user: str | None,
    endpoint: str | None = None,
) -> Plan:
    """It only reads, so that the store is not locked while a folder is hashed."""
    secrets = Secrets(os.environ)
    pairs = [_masked(secrets, each) for each in added]
    keys = [valid_tag(each).partition("=")[0].casefold() for each in (*added, *removed)]
    if len(set(keys)) < len(keys):
        raise LineageError(f'the key "{max(keys, key=keys.count)}" is given twice', "A key has one value.")
    if len(reason) > _LONGEST_REASON:
        raise LineageError(f"the reason is longer than {_LONGEST_REASON:,} characters", "Link to the rest.")
    blank = Tag("", "", Selection(""), user, secrets.text(reason))
    warnings = [
        f'the value of "{key}" looks like a secret, and was masked'
        for (key, value), given in zip(pairs, added, strict=True)
        if value != given.partition("=")[2]
    ]
    try:
        selections, caveats = _selections(question, word, endpoint)
    except NotRecorded:
        if added or not any(_is_called(tag.on, word) for tag in stored_tags(question.store)):
            raise
        selections, caveats = [], []  # A tag outlives the records of what it is on.
    changes = [change for wanted in removed for change in _removals(question, word, selections, wanted, blank)]
    if not added:
        return Plan(changes, [])
    for selection in selections:
        namespaces = _namespaces(question, selection)
        tags = (blank._replace(key=key, value=value, on=selection) for key, value in pairs)
        changes += [_addition(question, tag, namespaces) for tag in tags]
    return Plan(changes, warnings + caveats)


def save_changes(store: Store, changes: Sequence[Change]) -> list[Change]:
    """Returns them with the times that the store gave them."""
    saved = []
    with store.transaction():
        for change in changes:
            at = store.events.add(change.event).at if change.event else change.tag.at
            saved.append(change._replace(tag=change.tag._replace(at=at)))
    return saved


def _masked(secrets: Secrets, word: str) -> tuple[str, str]:
    if len(word) > _LONGEST_TAG:
        raise LineageError(f"a tag is longer than {_LONGEST_TAG} characters", "Put the details in --reason.")
    key, _, value = valid_tag(word).partition("=")
    if secrets.text(key) != key:
        raise LineageError("a tag's key looks like a secret", "Tags are shared with the team. Choose another key.")
    return key, value and mask_fields({key: secrets.text(value)})[key]


def _selections(question: Question, word: str, endpoint: str | None) -> tuple[list[Selection], list[str]]:
    """With warnings for whoever adds a tag to them."""
    wanted = tag_named(word)
    if wanted and (tags := tags_as_given(question.store, wanted)):
        return list(dict.fromkeys(tag.on for tag in tags)), []
    target = resolve(question, word, endpoint)
    selection = selection_of(question, target)
    if len(selection.hashes | selection.unhashed) > _MOST_FILES:
        if not selection.place:
            raise LineageError(f"{word} has more than {_MOST_FILES:,} files", "Tag the prefix that runs read it from.")
        selection = replace(selection, hashes=frozenset(), unhashed=frozenset(), sizes=frozenset())
    warnings = []
    if not target.is_recorded:
        warnings.append(f"no record lists {target.name} yet; the tag holds for any run that reads it")
    elif is_one_file(target) and (others := _other_versions(target, selection)):
        remedy = f'for the {others:,} before it and any later, tag "{target.name}*"'
        warnings.append(f"only the last version is tagged; {remedy}")
    return [selection], warnings


def _other_versions(target: Target, selection: Selection) -> int:
    return len({use.version for use in target.versions if not selection.covers(use)})


def _addition(question: Question, tag: Tag, namespaces: list[str]) -> Change:
    former = by_subject(question.store).get(tag.subject)
    if former and (former.value, former.on) == (tag.value, tag.on) and tag.reason in ("", former.reason):
        return Change(former, "unchanged")
    return Change(tag, "tagged", event_for(tag, namespaces), former if former and former.value != tag.value else None)


def _removals(question: Question, word: str, selections: list[Selection], wanted: str, blank: Tag) -> list[Change]:
    """A target is also known by the name that it is listed under, as long as nothing else has this tag there."""
    stored = {subject: tag for subject, tag in by_subject(question.store).items() if tag.matches(wanted)}
    own = {subject: tag for subject, tag in stored.items() if any(_is_same(tag.on, it) for it in selections)}
    own = own or {
        subject: tag for subject, tag in stored.items() if _is_called(tag.on, word, *(it.name for it in selections))
    }
    if not own:
        sources = ", ".join(list(dict.fromkeys(tag.on.name for tag in stored.values()))[:5])
        hint = 'List the tags with "kubectl lineage tag".'
        if sources:
            hint = f"A tag is removed where it was put. This one is on {sources}."
        raise LineageError(f'{word} has no tag "{wanted}" of its own', hint)
    changes = []
    for subject, tag in own.items():
        removal = tag._replace(user=blank.user, reason=blank.reason)
        last = question.store.events.last("tag", subject)
        # It must reach everyone whom the tag reached.
        event = event_for(removal, last.namespaces if last else [], is_removal=True)
        changes.append(Change(removal, "untagged", replace(event, subject=subject)))
    return changes


def _is_called(selection: Selection, *names: str) -> bool:
    return selection.name in names or selection.name.removeprefix("file://") in names


def _is_same(one: Selection, other: Selection) -> bool:
    if one.run or other.run:
        return one.run == other.run
    if one.place and other.place:
        return one.place.rstrip("/") == other.place.rstrip("/") and one.is_on(other.endpoint)
    if one.hashes and other.hashes:
        return one.hashes == other.hashes
    return bool(one.unhashed) and one.unhashed <= other.unhashed


def _namespaces(question: Question, selection: Selection) -> list[str]:
    """Of the runs that it is, or that read or wrote it."""
    target = target_of(question, selection)
    catalog = question.store.catalog

    def namespaces_of(runs: Iterable[str]) -> set[str]:
        return {run.workload.namespace for run in catalog.among(set(runs)).values()}

    reads = [part for member in target.of_files for part in readers(question, member)]
    found = namespaces_of([*target.runs, *(part.batch.actor.run for part in reads)])
    if found != catalog.namespaces():  # Finding the writers of a large prefix takes seconds.
        found |= namespaces_of(write.actor.run for member in target.of_files for write in writers(question, member))
    return sorted(found)

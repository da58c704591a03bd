"""The rules that something is not among the ancestors: not-from, not-read and not-tagged."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from kubectl_lineage.answers.check.ancestry import Ancestry, keys_of
from kubectl_lineage.answers.check.policy import Rule
from kubectl_lineage.answers.check.violations import Violation
from kubectl_lineage.answers.graph.finding import Finder
from kubectl_lineage.answers.question import Question
from kubectl_lineage.answers.selecting import place_named, selection_of
from kubectl_lineage.answers.tags.stored import stored_tags, tag_named
from kubectl_lineage.answers.targets import Target, distinctive, resolve
from kubectl_lineage.model import FileUse
from kubectl_lineage.model.batches import Key
from kubectl_lineage.model.selections import Selection
from kubectl_lineage.model.tags import Tag


class Ban(NamedTuple):
    rule: Rule
    selection: Selection
    tag: Tag | None = None

    @property
    def what(self) -> str:
        name = self.selection.name.removeprefix("file://")
        return f"{name}, which is tagged {self.tag}" if self.tag else name


def bans_of(question: Question, rule: Rule, notes: list[str]) -> list[Ban]:
    """A name that means nothing is a mistake. A place or a tag that nothing has yet is not, and gets a note."""
    word = rule.value
    if wanted := tag_named(word) or (word if rule.name == "not-tagged" else None):
        if not (tags := stored_tags(question.store, wanted)):
            notes.append(f"{rule}: nothing in this store has that tag")
        return [Ban(rule, tag.on, tag) for tag in tags]
    if "://" in word:
        places = [place_named(question, name) for name in question.store.web_names.of(word)]
        if not any(any(map(it.has_name, question.index.entries.names_starting(it.stem))) for it in places):
            notes.append(f"{rule}: no record lists a file there")
        return [Ban(rule, place) for place in places]
    beside = rule.folder / os.path.expanduser(word)
    target = resolve(question, str(beside) if os.path.exists(beside) else word, several=True)
    if tag_named(target.name):
        return [Ban(rule, tag.on, tag) for tag in stored_tags(question.store, word)]
    if target.run:
        return [Ban(rule, Selection(f"run/{run}", run)) for run in _runs_called(question, word, target.run)]
    return [Ban(rule, replace(selection_of(question, target, every_version=True), name=word, endpoint=None))]


def _runs_called(question: Question, word: str, latest: str) -> list[str]:
    """A workload's name bans all of its runs."""
    catalog = question.store.catalog
    reference = catalog.among([latest])[latest].reference
    return [run.id for run in catalog.named(word.rpartition("/")[2]) if run.reference == reference] or [latest]


def banned_sources(ancestry: Ancestry, target: Target, bans: Sequence[Ban]) -> Iterator[Violation]:
    finder = Finder(ancestry.question, (ban.selection for ban in bans))
    by_selection: dict[Selection, list[Ban]] = defaultdict(list)
    for ban in bans:
        by_selection[ban.selection].append(ban)
    yield from _in_target(ancestry.question, target, finder, [ban for ban in bans if ban.rule.name != "not-read"])
    of_runs = {selection.run: selection for selection in by_selection if selection.run}
    for run in ancestry.visits:
        for ban in (ban for ban in bans if ban.selection.run == run):
            message = f"the run is tagged {ban.tag}" if ban.tag else "it comes from that run"
            yield ancestry.violation(ban.rule, run, message)._replace(tag=ban.tag)
        reads: dict[Selection, list[Key]] = defaultdict(list)
        for part in ancestry.reads(run):
            for selection, found in finder.within(part).items():
                reads[selection] += keys_of([found])
        # A read that has no hash, or of a version that was missed, is known only by its writer's record.
        for flow in ancestry.flows_into(run):
            writer = flow.write.actor.run
            if writer in of_runs and writer not in ancestry.visits:
                reads[of_runs[writer]] += keys_of([flow.reads])
            if flow.by in ("hash", "folder"):
                continue
            for selection, found in finder.within(flow.writes).items():
                reads[selection] += [(flow.read, pair.read) for pair in flow.pairs if pair.write in found.positions]
        for selection, keys in reads.items():
            for ban in by_selection[selection]:
                violation = ancestry.read_violation(ban.rule, keys, "")
                yield violation._replace(message=_read_message(ban, violation.file), tag=ban.tag)


def _read_message(ban: Ban, read: FileUse | None) -> str:
    """A ban on content has the name that it was given by, where no run need have read it."""
    if not read or ban.selection.run or ban.selection.has_name(read.uri):
        return f"a run read from {ban.what}"
    name = read.uri.removeprefix("file://")
    if ban.tag:
        return f"a run read {name}, which is tagged {ban.tag}"
    return f"a run read {name}, which matches {ban.what}"


def _in_target(question: Question, target: Target, finder: Finder, bans: Sequence[Ban]) -> Iterator[Violation]:
    own = [*target.files, *(use for file in target.local for use in target.objects_of(file))]
    holding = [(file, finder.holding(file)) for file in distinctive(question.roles, own)] if bans else []
    for ban in bans:
        copies = [file for file, selections in holding if ban.selection in selections]
        if files := list(filter(ban.selection.covers, own)) or copies:
            message = f"it is itself tagged {ban.tag}" if ban.tag else f"it is itself, or is in, {ban.what}"
            yield Violation(ban.rule, message, (), files[0], len(files), tag=ban.tag)

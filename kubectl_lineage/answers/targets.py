"""What a word on the command line means: a local file or folder, a URI or prefix, a hash prefix, a run or a tag."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from kubectl_lineage.answers.graph.deleted import deleted_maker
from kubectl_lineage.answers.local_files import is_paperwork, local_files, records_of
from kubectl_lineage.answers.places import current_versions, versions_named
from kubectl_lineage.answers.question import Question
from kubectl_lineage.answers.runs import (
    ambiguous,
    candidate_line,
    find_run,
    match_runs,
    one_line,
    refuse_run_elsewhere,
)
from kubectl_lineage.answers.tags.stored import stored_tags, tag_named
from kubectl_lineage.errors import LineageError
from kubectl_lineage.model import FileUse
from kubectl_lineage.model.roles import Roles
from pod_shim.redaction import without_credentials

_MOST_HINTS = 10
_HASH = re.compile(r"(?:sha256:)?([0-9a-f]{4,64})", re.IGNORECASE)


@dataclass(frozen=True)
class Target:
    name: str
    run: str | None = None
    local: list[FileUse] = field(default_factory=list)  # Files on this machine, as they are now.
    versions: list[FileUse] = field(default_factory=list)  # What the store holds of them, or of the name.
    by_content: bool = False  # Else by place, which may have held several versions.
    place: str | None = None  # The URI or prefix that was asked for.
    current: list[FileUse] = field(default_factory=list)  # By place, the last version of each file.
    is_local_folder: bool = False
    records: dict[str, list[FileUse]] = field(default_factory=dict)  # The versions, by the URI of each local file.
    members: list[Target] = field(default_factory=list)  # Of a tag that is on several things, unless all are contents.

    @property
    def is_recorded(self) -> bool:
        return bool(self.run or self.versions or self.members)

    @property
    def runs(self) -> list[str]:
        return [member.run for member in self.members or [self] if member.run]

    @property
    def of_files(self) -> list[Target]:
        return [member for member in self.members or [self] if not member.run]

    @property
    def uris(self) -> list[str]:
        """Where it is or was. A prefix ends in a slash."""
        prefixes = [f"{self.place.rstrip('/')}/"] if self.place else []
        return [use.uri for use in (*self.versions, *self.local)] + prefixes

    @property
    def files(self) -> list[FileUse]:
        return self.local or self.current or self.versions[:1]

    def objects_of(self, file: FileUse) -> list[FileUse]:
        """A local file may be known only as objects whose ETag is its MD5."""
        return [use for use in self.records.get(file.uri, ()) if use.etag and not use.sha256]


class NotRecorded(LineageError):
    def __init__(self, question: Question, target: Target) -> None:
        what = f"the content of {target.name}" if target.local else f'a file, folder, hash or run "{target.name}"'
        hints = ['Name a local file, a URI, a hash prefix or a run from "kubectl lineage runs".']
        if wanted := tag_named(target.name):
            what, hints = f'what is tagged "{wanted}"', ['No recorded run used it. See "kubectl lineage tag".']
        if target.local:
            store = one_line(str(question.store.folder))
            hints = [f'It was changed, or its run is not in the store {store}: see "kubectl lineage attach --help".']
        if len(target.local) == 1 and question.index.at(uri := target.local[0].uri):
            hints = [f"It has changed since it was recorded. For the recorded version, name {one_line(uri)}."]
        place = f"{target.place}/" if "://" in (target.place or "") else None
        for folder in question.index.vaguely_read if place else question.index.rolled_up:
            if (not place or folder.may_hold(place)) and len(hints) < _MOST_HINTS:
                hints.append(f"It may be among the rolled-up inputs of run {folder.run} in {one_line(folder.uri)}.")
        hints += _possible_makers(question, target)
        where = "" if target.local else question.scope
        super().__init__(f"no record holds {one_line(what)}{where}", "\n".join(hints))


class RawData(LineageError):
    def __init__(self, question: Question, target: Target) -> None:
        name = one_line(target.name)
        if maker := deleted_maker(question, target.current or target.versions):
            hint = 'Bring it back with "kubectl lineage ingest" or "kubectl lineage attach", or name another target.'
            super().__init__(f"{name} was made by run {maker}, which was deleted from this store", hint)
        elif hints := _possible_makers(question, target):
            super().__init__(f"no recorded run lists {name} as an output", "\n".join(hints))
        else:
            super().__init__(f"no recorded run wrote {name}", "It is raw data. Name a run, or a file that a run wrote.")


class UnrecordedWeights(LineageError):
    """An answer about only the files around them would seem to be about the model."""

    def __init__(self, target: Target, weights: FileUse) -> None:
        hint = f'See "kubectl lineage verify {one_line(target.name)}".'
        super().__init__(f"no recorded run wrote {one_line(weights.path or weights.uri)}", hint)


def _possible_makers(question: Question, target: Target) -> list[str]:
    folders = [folder for folder in question.index.vaguely_written if any(map(folder.may_hold, target.uris))]
    return [
        f"It may be among the rolled-up outputs of run {run} in {one_line(uri)}."
        for uri, run, _ in folders[:_MOST_HINTS]
    ]


def resolve(question: Question, word: str | None, endpoint: str | None = None, several: bool = False) -> Target:
    """A target that the store knows nothing of has neither a run nor versions. Only with `several` has it members."""
    if word is None:
        run = find_run(question.store, None, question.scope).id
        return Target(run, run)
    if not word:
        raise LineageError("the target is empty", "Name a file, a folder, a URI, a hash prefix or a run.")
    if "\0" in word:
        raise LineageError("the target has a NUL character", "No file or run is named so.")
    if (wanted := tag_named(word)) is not None and not os.path.exists(word):
        return _tagged(question, wanted, several)
    runs = match_runs(question.store, word, question.scope)
    if os.path.exists(word):
        target = _local(question, word)
        if target.versions or not target.is_local_folder:
            return target
        # A folder that holds nothing recorded may just share its name with a workload, or with one in a container.
        if not runs and not (word.startswith("/") and _by_name(question, word, endpoint).versions):
            return target
    digits = _HASH.fullmatch(word)
    contents = question.index.with_hash(digits[1]) if digits else []
    candidates = list(map(candidate_line, runs))
    candidates += {use.sha256: f"sha256:{use.sha256}   {use.uri}" for use in contents}.values()
    if len(candidates) > 1:
        raise ambiguous(word, candidates, "Name one of them.")
    if runs:
        return Target(word, runs[0].id)
    if contents:
        return Target(word, versions=contents, by_content=True)
    target = _by_name(question, word, endpoint)
    if not target.is_recorded:
        refuse_run_elsewhere(question.store, word, question.scope)
        if stored_tags(question.store, word):
            return _tagged(question, word, several)
    return target


def _local(question: Question, path: str) -> Target:
    local = local_files(Path(path))
    records = records_of(question.index, local)
    return Target(
        path,
        local=local,
        versions=[version for file in local for version in records[file.uri]],
        by_content=True,
        is_local_folder=os.path.isdir(path),
        records=records,
    )


def _tagged(question: Question, wanted: str, several: bool) -> Target:
    """What has the tag as its own."""
    from kubectl_lineage.answers.selecting import joined, target_of

    if not (selections := dict.fromkeys(tag.on for tag in stored_tags(question.store, wanted))):
        raise LineageError(f'nothing is tagged "{one_line(wanted)}"', 'List the tags with "kubectl lineage tag".')
    target = joined(f"tag:{wanted}", [target_of(question, selection) for selection in selections])
    if target.members and not several:
        raise ambiguous(target.name, [selection.name for selection in selections], "Name one of them.")
    return target


def resolve_recorded(question: Question, word: str | None, endpoint: str | None = None) -> Target:
    target = resolve(question, word, endpoint)
    if not target.is_recorded:
        raise NotRecorded(question, target)
    return target


def distinctive(roles: Roles, files: Sequence[FileUse]) -> list[FileUse]:
    """Beside a model, less the tokenizer, settings, requirements and papers that unrelated models share."""
    if not any(roles.of(file) == "model" for file in files):
        return list(files)
    others = (file for file in files if not (is_paperwork(file) or file.uri.endswith("/requirements.txt")))
    return [file for file in others if roles.of(file) != "config"]


def _by_name(question: Question, word: str, endpoint: str | None) -> Target:
    place, versions = versions_named(question, word, endpoint)
    current = current_versions(question, versions)
    return Target(without_credentials(word), versions=versions, place=place, current=current)

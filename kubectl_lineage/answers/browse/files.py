"""Finds files by any part of their names, and tells who made and who read one version."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from kubectl_lineage.answers.graph import starts
from kubectl_lineage.answers.graph.deleted import deleted_maker
from kubectl_lineage.answers.graph.doubts import doubts_downstream, doubts_of_makers
from kubectl_lineage.answers.graph.lineage import Lineage, trace_up, with_tags
from kubectl_lineage.answers.places import current_versions
from kubectl_lineage.answers.question import Question
from kubectl_lineage.answers.tags.stored import stored_tags
from kubectl_lineage.answers.targets import Target, resolve_recorded
from kubectl_lineage.errors import LineageError
from kubectl_lineage.model import FileUse
from kubectl_lineage.model.batches import Part, parts_of
from kubectl_lineage.model.summaries import RunSummary
from kubectl_lineage.model.tags import HeldTag
from kubectl_lineage.store.browsing import BulkReader

_DIGITS = re.compile(r"(?:sha256:)?([0-9a-f]{4,64})", re.IGNORECASE)
MOST_VERSIONS = 100
_MOST_LETTERS = 4096
_LARGEST_FOLDER = 50_000  # One of a million files would take most of a minute.


class Found(NamedTuple):
    uri: str
    file: FileUse | None = None  # The version that matched, or the last. None for what is known only from a rollup.
    versions: int = 1


class ChosenFile(NamedTuple):
    target: Target
    as_read: Target  # By its place if that never held another version, since its readers are then found sooner.
    versions: Sequence[FileUse]  # Those that were seen under its name, the newest first.
    older_versions: int = 0  # Beyond those.


class User(NamedTuple):
    run: RunSummary
    tasks: Sequence[str]  # Their names.
    uri: str  # Under which it used the content.
    is_copy: bool


@dataclass(frozen=True)
class FileStory:
    target: Target
    versions: Sequence[FileUse]
    version_count: int
    copies: Sequence[FileUse]  # The other names of its content.
    makers: Sequence[User]  # A page of them, as of the readers.
    maker_count: int
    readers: Sequence[User]
    reader_count: int
    tags: Sequence[HeldTag]
    lineage: Lineage  # Of no depth, for its doubts.


def version_key(file: FileUse) -> str:
    """Tells apart the versions of one URI."""
    return file.sha256 or f"{file.etag or file.modified}:{file.size}@{file.endpoint or ''}"


def search_files(question: Question, search: str, offset: int, limit: int) -> list[Found]:
    if len(search) > _MOST_LETTERS:
        raise LineageError(f"the search is longer than {_MOST_LETTERS:,} characters", "Search for a part of the name.")
    found: dict[str, Found] = {}
    for match in _matches(question, search.strip()):
        found.setdefault(match.uri, match)
        if len(found) == offset + limit:
            break
    page = list(found.values())[offset:]
    return [it if it.file else Found(it.uri, *BulkReader(question.index).last_version(it.uri)) for it in page]


def _matches(question: Question, search: str) -> Iterator[Found]:
    """By content first, then by name. A later way is tried only if the page is not full."""
    index, words = question.index, search.split()[:16]
    if not words:
        return
    digits = _DIGITS.fullmatch(search)
    by_hash = index.with_hash(digits[1]) if digits else []
    by_etag = index.with_etag(search.strip('"')) if search.isascii() else []
    yield from (Found(file.uri, file) for file in (*by_hash, *by_etag))
    in_containers = sorted(index.uris_of(search)) if search.startswith("/") else []
    for wanted in (words, *([uri] for uri in in_containers)):
        yield from (Found(uri) for uri in BulkReader(index).uris_holding(wanted))
    for folder in BulkReader(index).rolled_up_folders():
        uris = [folder.file.uri, *sorted(folder.file.uri + name for name in folder.names)]
        yield from (Found(uri) for uri in uris if all(word.lower() in uri.lower() for word in words))
        if folder.holds(search):
            yield Found(search)


def choose_file(question: Question, uri: str, version: str | None) -> ChosenFile:
    """One version of a file, by default the last. A folder, or a file of a rollup, stands for its place."""
    reader = BulkReader(question.index)
    if not version and not reader.is_every_version_timed(uri):
        # Objects may lack a time of their own, and then their writes tell which is the last.
        version = version_key(current_versions(question, question.index.at(uri))[0])
    seen, older = reader.newest_versions(uri, MOST_VERSIONS, version)
    if not seen and version and _DIGITS.fullmatch(version):  # The name is masked in an older record.
        seen = [file for file in question.index.with_hash(version) if file.uri == uri]
    if not seen:
        if "://" not in uri:
            raise LineageError(f'"{uri}" is not a URI', "Search for a part of the file's name.")
        if reader.has_more_below(uri.removesuffix("*"), _LARGEST_FOLDER):
            hint = 'Open a file or a smaller folder in it, or follow it all with "kubectl lineage trace --down".'
            raise LineageError(f"{uri} holds more than {_LARGEST_FOLDER:,} files", hint)
        place = resolve_recorded(question, uri)
        return ChosenFile(place, place, [])
    versions = _newest_first(seen)
    wanted = version or version_key(versions[0])
    if not (chosen := [file for file in seen if version_key(file) == wanted]):
        raise LineageError(f"no record holds that version of {uri}", "Its run may be deleted. Search for its name.")
    target = Target(uri, versions=chosen, by_content=True, current=chosen[:1])
    return ChosenFile(target, replace(target, by_content=len(versions) > 1), versions, older)


def file_story(question: Question, chosen: ChosenFile, offset: int, limit: int) -> FileStory:
    target = chosen.target
    writes = starts.telling_writes(question, target)
    copied = starts.copies_among(question, writes)
    writes.sort(key=lambda write: (write.key in copied, write.file.uri != target.name))
    made = _by_run(parts_of(write.key for write in writes))
    copiers = made.keys() - {write.actor.run for write in writes if write.key not in copied}
    read = _by_run(sorted(starts.readers(question, chosen.as_read), key=lambda part: -part.batch.actor.started))
    file = target.files[0]
    hashes = [file.sha256] if target.by_content and file.sha256 and file.size else []
    twins = [twin for it in question.index.under_several_names(hashes) for twin in question.index.with_hash(it)]
    doubts, deleted = doubts_downstream(question, target, []), None
    if not made:
        doubts += doubts_of_makers(question, target, {})
        deleted = deleted_maker(question, target.files)
    return FileStory(
        target,
        chosen.versions,
        len(chosen.versions) + chosen.older_versions,
        list({twin.uri: twin for twin in twins if twin.uri != file.uri}.values()),
        [user._replace(is_copy=user.run.id in copiers) for user in _users(question, made, 0, limit)],
        len(made),
        _users(question, read, offset, limit),
        len(read),
        _tags(question, target),
        Lineage(target, True, 0, {}, {}, doubts, question.roles, question.exclusion, deleted_maker=deleted),
    )


def _tags(question: Question, target: Target) -> list[HeldTag]:
    if not stored_tags(question.store):
        return []
    return with_tags(question, trace_up(question, target, depth=0)).target_tags()


def _by_run(parts: Iterable[Part]) -> dict[str, list[Part]]:
    by_run = defaultdict(list)
    for part in parts:
        by_run[part.batch.actor.run].append(part)
    return by_run


def _users(question: Question, by_run: Mapping[str, list[Part]], offset: int, limit: int) -> list[User]:
    runs = list(by_run)[offset : offset + limit]
    summaries = question.store.catalog.among(runs)
    users = []
    for run in runs:
        batch, positions = by_run[run][0]
        names = []
        if summaries[run].tasks > 1:
            ids = {part.batch.actor.task for part in by_run[run]}
            tasks = [it for it in question.store.load_run(run, files=False, children=ids).tasks if it.id in ids]
            names = [it.name or (it.pod if it.rank is None else f"rank {it.rank}") for it in tasks]
        users.append(User(summaries[run], names, batch.uses([min(positions)])[0].file.uri, False))
    return users


def _newest_first(files: Iterable[FileUse]) -> list[FileUse]:
    latest = {version_key(file): file for file in sorted(files, key=lambda file: file.modified or 0)}
    return sorted(latest.values(), key=lambda file: file.modified or 0)[::-1]

"""From a target to the selection that it stands for from now on, and back."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from kubectl_lineage.answers.graph.edges import is_marker
from kubectl_lineage.answers.graph.starts import with_aliases
from kubectl_lineage.answers.local_files import local_uri, this_machine
from kubectl_lineage.answers.places import at_or_below, current_versions
from kubectl_lineage.answers.question import Question
from kubectl_lineage.answers.targets import NotRecorded, Target, distinctive
from kubectl_lineage.errors import LineageError
from kubectl_lineage.model import FileUse
from kubectl_lineage.model.selections import ON_HUB, Selection, version_name
from kubectl_lineage.redacting import is_credentials
from pod_shim.redaction import mask_name

_HEX = "0123456789abcdef"


def selection_of(question: Question, target: Target, every_version: bool = False) -> Selection:
    """The name of one file stands for the content that is there now, unless `every_version` is meant."""
    if target.run:
        return Selection(f"run/{target.run}", target.run)
    if target.is_local_folder:
        return _local_folder(question, target, every_version)
    if target.local:
        name = next((use.uri for use in target.versions if not use.is_pod_local), target.local[0].uri)
        contents = _contents(question, name, [*target.local, *target.versions])
        return replace(contents, place=mask_name(target.local[0].uri)) if every_version else contents
    if target.by_content:
        return _contents(question, target.versions[0].uri, target.versions)
    digits = target.name.lower().removeprefix("sha256:")
    if len(digits) == 64 and not digits.strip(_HEX):
        return Selection(f"sha256:{digits}", hashes=frozenset([digits]))
    if not target.place or "://" not in target.place:
        raise NotRecorded(question, target)
    if is_one_file(target) and not every_version:
        return _contents(question, target.current[0].uri, target.current)
    # One bucket is often reached by several addresses, but a claim's name means another volume in each namespace.
    endpoints = (use.endpoint for use in target.versions if use.endpoint and use.endpoint.kind in ("cluster", "host"))
    return replace(place_named(question, target.place), endpoint=next(endpoints, None))


def is_one_file(target: Target) -> bool:
    """A file that is known only as part of a rollup has no version."""
    place = target.place or ""
    if len(target.current) != 1 or place.endswith(("/", "*")) or target.current[0].size is None:
        return False
    return target.current[0].uri.rpartition("/")[2] == place.rpartition("/")[2]


def place_named(question: Question, uri: str) -> Selection:
    """As in a target, half a name stands for all that start so, if nothing has that whole name."""
    place = exact_place(uri)
    names = question.index.entries.names_starting(place.stem)
    if not uri.endswith(("/", "*")) and not any(map(place.has_name, names)):
        wider = exact_place(f"{uri}*")
        return wider if any(map(wider.has_name, question.index.entries.names_starting(wider.stem))) else place
    return place


def exact_place(uri: str) -> Selection:
    """Refuses what looks as if it named files, and never could."""
    scheme, _, rest = uri.partition("://")
    name = mask_name(f"{scheme.lower()}://{rest}")
    if "*" in uri.removesuffix("*").replace("***", ""):
        raise LineageError(f'"{name}" has a * within it', "Name a prefix. Only its last character may be a *.")
    if (on_hub := ON_HUB.fullmatch(uri)) and (on_hub[2] or "").rstrip("*").strip(_HEX):
        raise LineageError(f'"{on_hub[2]}" is not a commit of {on_hub[1]}', "Give its digits, or no revision for all.")
    return Selection(name, place=name)


def target_of(question: Question, selection: Selection) -> Target:
    """All that the store holds of it now."""
    index = question.index
    if selection.run:
        return Target(selection.name, selection.run if question.store.catalog.get(selection.run) else None)
    versions = [use for uses in index.with_hashes(selection.hashes).values() for use in uses]
    versions += [use for uri in sorted(selection.unhashed_uris) for use in index.at(uri) if selection.covers(use)]
    if not selection.place:
        return _by_content(selection.name, versions)
    there = [use for use in at_or_below(index, selection.place) if selection.covers(use)]
    current = current_versions(question, there)
    by_place = Target(selection.name, versions=there, place=selection.place, current=current)
    elsewhere = _by_content(selection.name, [it for it in versions if not selection.has_name(it.uri)])
    return joined(selection.name, [by_place, elsewhere])


def _by_content(name: str, versions: list[FileUse]) -> Target:
    each_once = {use.sha256 or use.version: use for use in reversed(versions)}
    return Target(name, versions=versions, by_content=True, current=list(each_once.values()))


def joined(name: str, targets: Sequence[Target]) -> Target:
    members = [member for target in targets for member in target.members or [target] if member.is_recorded]
    if len(members) <= 1:
        return replace(members[0] if members else targets[0], name=name)
    versions = [use for member in members for use in member.versions]
    current = [use for member in members for use in member.files]
    is_alike = all(member.by_content for member in members)
    return Target(name, versions=versions, by_content=True, current=current, members=[] if is_alike else members)


def _local_folder(question: Question, target: Target, every_version: bool) -> Selection:
    """Its files as they are now. A data set that runs use in this very folder may grow, but a model is replaced."""
    roles = {question.roles.of(file) for file in target.local}
    files = [file for file in target.local if file.size and not is_marker(file)]
    telling = [file for file in distinctive(question.roles, files) if question.roles.of(file) != "bookkeeping"] or files
    hashes = {file.sha256 for file in telling}
    folder = f"{local_uri(Path(target.name))}/"
    unhashed = [use for use in target.versions if not use.sha256 and use.size]
    selection = _contents(
        question, folder, [*telling, *unhashed, *(it for it in target.versions if it.sha256 in hashes)]
    )
    is_used = any(question.index.entries.names_starting(folder)) or question.index.folders.around([folder], False)
    if is_used and (every_version or "model" not in roles):
        return replace(selection, place=selection.name, endpoint=this_machine())
    if not (selection.hashes or selection.unhashed):
        raise LineageError(f"{os.path.normpath(target.name)} holds no files", "Name a file, or a prefix by its URI.")
    return replace(selection, name=_recorded_folder(target, telling) or selection.name)


def _recorded_folder(target: Target, files: Sequence[FileUse]) -> str | None:
    """Where a record has its largest file. A path on one laptop means nothing to a teammate."""
    largest = max(files, key=lambda file: file.size or 0, default=None)
    if largest is None:
        return None
    inside = os.path.relpath(largest.path or "", target.name)
    uris = (use.uri for use in target.versions if use.sha256 == largest.sha256 and not use.is_pod_local)
    return next((uri.removesuffix(inside) for uri in uris if uri.endswith(f"/{inside}")), None)


def _contents(question: Question, name: str, files: list[FileUse]) -> Selection:
    """Empty files are all alike, and a hash of credentials would let them be guessed, so those go by their place."""
    hashes, unhashed = set(), set()
    for file in with_aliases(question.index, files):
        if file.sha256 and file.size != 0 and not is_credentials(file.path or file.uri):
            hashes.add(file.sha256)
        else:
            unhashed.add(version_name(replace(file, uri=mask_name(file.uri))))
    sizes = frozenset(file.size for file in files if file.size)
    return Selection(mask_name(name), hashes=frozenset(hashes), unhashed=frozenset(unhashed), sizes=sizes)

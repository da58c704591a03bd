"""What a word on the command line means: a local file or folder, a URI or prefix, a hash prefix, or a run."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from kubectl_lineage.answers.edges import SECOND, Linker, evidence, same_place
from kubectl_lineage.answers.facts import is_pod_local
from kubectl_lineage.errors import LineageError
from kubectl_lineage.model import FileUse
from kubectl_lineage.store import catalog
from kubectl_lineage.store.folders import folder_sample, folder_totals
from kubectl_lineage.store.links import Index, Use

END_OF_TIME = 2**63
_MOST_CANDIDATES = 10
_HASH = re.compile(r"(?:sha256:)?([0-9a-f]{4,64})", re.IGNORECASE)
_BOOKKEEPING = {".git", ".lineage", "__pycache__"}


@dataclass
class Target:
    name: str
    run: str | None = None
    local: list[FileUse] = field(default_factory=list)  # Files on this machine, as they are now.
    versions: list[FileUse] = field(default_factory=list)  # What the store holds of them, or of the name.
    by_content: bool = False  # Else by place, which may have held several versions.
    place: str | None = None  # The URI or prefix that was asked for.
    current: list[FileUse] = field(default_factory=list)  # By place, the last version of each file.
    whole: tuple[int, int] | None = None  # Files and bytes, if the versions are only a sample of a folder.


class NotRecorded(LineageError):
    def __init__(self, index: Index, target: Target) -> None:
        what = f"the content of {target.name}" if target.local else f'a file, folder, hash or run "{target.name}"'
        hints = ['Name a local file, a URI, a hash prefix or a run from "kubectl lineage runs".']
        if target.local:
            store = _one_line(str(index.store.folder))
            hints = [f'It was changed, or its run is not in the store {store}: see "kubectl lineage attach --help".']
        if len(target.local) == 1 and index.at(uri := target.local[0].uri):
            hints = [f"It has changed since it was recorded. For the recorded version, name {_one_line(uri)}."]
        place = f"{target.place}/" if "://" in (target.place or "") else None
        for uri, run, _ in index.rollups():
            if (not place or place.startswith(f"{uri}/") or uri.startswith(place)) and len(hints) < _MOST_CANDIDATES:
                hints.append(f"It may be among the rolled-up inputs of run {run} in {_one_line(uri)}.")
        super().__init__(f"no record holds {_one_line(what)}", "\n".join(hints))


class RawData(LineageError):
    def __init__(self, target: Target) -> None:
        hint = "It is raw data. Name a run, or a file that a run wrote."
        super().__init__(f"no recorded run wrote {_one_line(target.name)}", hint)


def resolve(
    index: Index, word: str | None, namespace: str | None = None, endpoint: str | None = None, most: int | None = None
) -> Target:
    """A target that the store knows nothing of has neither a run nor versions. Past `most` files, it is a sample."""
    if word is None:
        run = index.store.find_run(None, namespace)
        return Target(run, run)
    if not word:
        raise LineageError("the target is empty", "Name a file, a folder, a URI, a hash prefix or a run.")
    digits = _HASH.fullmatch(word)
    runs = catalog.match_runs(index.db, word, namespace)
    # A folder that holds nothing recorded may just share its name with a workload, or with a folder in a container.
    if os.path.exists(word):
        target = Target(word, local=local_files(Path(word)), by_content=True)
        target.versions = [version for file in target.local for version in recorded_as(index, file)]
        if target.versions or os.path.isfile(word):
            return target
        if not runs and not (word.startswith("/") and _by_name(index, word, namespace, endpoint, most).versions):
            return target
    contents = index.with_hash(digits[1]) if digits else []
    candidates = [f"run/{run.id}   {run.workload} in {run.namespace}" for run in runs]
    candidates += {use.sha256: f"sha256:{use.sha256}   {use.uri}" for use in contents}.values()
    if len(candidates) > 1:
        raise _ambiguous(word, candidates, "Name one of them.")
    if runs:
        return Target(word, runs[0].id)
    if contents:
        return Target(word, versions=contents, by_content=True)
    return _by_name(index, word, namespace, endpoint, most)


def _ambiguous(word: str, candidates: list[str], hint: str) -> LineageError:
    lines = list(map(_one_line, candidates[:_MOST_CANDIDATES]))
    lines += [f"and {len(candidates) - len(lines):,} more"] * (len(candidates) > len(lines))
    return LineageError("\n  ".join([f'"{word}" is ambiguous; it matches:', *lines]), hint)


def _one_line(name: str) -> str:
    """A name must not pose as a further line of a message."""
    return "\\n".join(name.splitlines())


def _by_name(index: Index, word: str, namespace: str | None, endpoint: str | None, most: int | None) -> Target:
    sampled: dict[str, tuple[int, int]] = {}

    def at_or_below(uri: str) -> list[FileUse]:
        return index.at(uri) or below(uri, uri if uri.endswith("/") else f"{uri}/")

    def below(place: str, prefix: str) -> list[FileUse]:
        if most is None or (totals := folder_totals(index.db, prefix))[0] <= most:
            return index.below(prefix)
        sampled[place] = totals
        return index.at_any(folder_sample(index.db, prefix, totals[0]))

    if "://" in word:
        places = {word: at_or_below(word) or below(word, word.removesuffix("*"))}
    elif word.startswith("/"):
        inside = f"{word.rstrip('/')}/"
        places = {
            uri: [use for use in at_or_below(uri) if f"{use.path}/".startswith(inside)] for uri in index.uris_of(word)
        }
    else:
        places = {}
        # A local file that has been deleted, or else the end of a name.
        for use in index.at(local_uri(Path(word))) or index.ending_with(f"/{word.removeprefix('./')}"):
            places.setdefault(use.uri, []).append(use)
    places = {uri: uses for uri, uses in places.items() if uses}
    if len(places) > 1:
        raise _ambiguous(word, sorted(places), "Name one by its URI.")
    place, versions = next(iter(places.items()), (word, []))
    if namespace:
        versions = [
            use for use in versions if not use.uri.startswith("pvc:") or f"{use.endpoint}".endswith(f"/{namespace}")
        ]
    versions = _on_one_endpoint(word, versions, endpoint)
    current = current_versions(index, versions)
    return Target(word, versions=versions, place=place, current=current, whole=sampled.get(place))


def _on_one_endpoint(word: str, versions: list[FileUse], chosen: str | None) -> list[FileUse]:
    def endpoint_of(use: FileUse) -> str | None:
        return None if is_pod_local(use) else use.endpoint or (None if use.path else "aws")

    endpoints = sorted({endpoint for use in versions if (endpoint := endpoint_of(use))})
    wanted = [chosen] if chosen in endpoints else [it for it in endpoints if (chosen or "") in it]
    if len(wanted) > 1:
        raise _ambiguous(word, [f"{word} on {it}" for it in wanted], "Choose one with --endpoint; a part will do.")
    if endpoints and not wanted:
        raise LineageError(f'"{word}" is not recorded on {chosen}', f"Use one of {', '.join(endpoints)}.")
    return [use for use in versions if endpoint_of(use) in (None, *wanted)]


def this_machine() -> str:
    return f"host/{os.uname().nodename}"


def local_uri(path: Path) -> str:
    return f"file://{os.path.realpath(path)}"


def local_files(path: Path) -> list[FileUse]:
    """Hashes a file, or all below a folder. Each one's `path` is as the user would type it."""
    if not path.is_dir():
        return [local_file(path)]
    from concurrent.futures import ThreadPoolExecutor

    def fail(error: OSError) -> None:
        raise error

    paths = []
    for folder, folders, names in os.walk(path, onerror=fail):
        folders[:] = set(folders) - _BOOKKEEPING
        paths += [file for name in names if (file := Path(folder, name)).is_file()]
    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(local_file, sorted(paths)))


def local_file(path: Path) -> FileUse:
    if not path.is_file():
        raise LineageError(f"{path} is not a regular file", "Name a file or a folder.")
    status = path.stat()
    sha256 = _hash(path, "sha256")
    return FileUse(local_uri(path), str(path), sha256, status.st_size, status.st_mtime_ns, endpoint=this_machine())


def _hash(path: Path, algorithm: str) -> str:
    digest = hashlib.new(algorithm, usedforsecurity=False)
    with path.open("rb", buffering=0) as file:
        while block := file.read(1 << 18):
            digest.update(block)
    return digest.hexdigest()


def recorded_as(index: Index, file: FileUse) -> list[FileUse]:
    """The recorded versions that a local file is. Empty files are alike, so they are known only in their place."""
    if file.size and (versions := index.with_hash(file.sha256 or "")):
        return versions
    in_place = [use for use in index.at(file.uri) if same_place(use, file) and use.size == file.size]
    if versions := [use for use in in_place if not file.size or (not use.sha256 and use.modified == file.modified)]:
        return versions
    if not file.size or file.size not in index.unhashed_object_sizes:
        return []
    # An ETag need not be the MD5 of the bytes, but one that equals it is.
    return [use for use in index.with_etag(_hash(Path(file.path or ""), "md5")) if not use.sha256]


def with_aliases(index: Index, versions: list[FileUse]) -> list[FileUse]:
    """Adds the records of the same objects that lack a hash, or that have the hash which these lack."""
    objects = [use for use in versions if use.etag or use.version_id]
    return versions + [other for use in objects for other in index.at(use.uri) if other != use and evidence(use, other)]


def writers(linker: Linker, target: Target) -> list[Use]:
    """The writes that made the target: the newest first."""
    index = linker.index
    if target.by_content:
        # A local file that is still where a run left it was written by that run, whoever else made the same bytes.
        found = [link.write for link in linker.links_to(_as_read_now(target.local)) if _is_untouched(*link[:2])]
        settled = {write.file.sha256 for write in found}
        versions = [use for use in target.versions if use.size != 0 and use.sha256 not in settled - {None}]
        found += index.writes_with_hashes({use.sha256 for use in versions if use.sha256})
        hashed = {(write.file.uri, write.file.sha256) for write in found}
        rest = [use for use in versions if use.etag or (use.uri, use.sha256) not in hashed or not use.sha256]
    else:
        found, rest = [], target.current
    found += [link.write for link in linker.links_to(_as_read_now(rest))]
    unjoinable = [use for use in rest + target.versions * target.by_content if not use.size]
    found += _own_writes(index, unjoinable)
    return sorted({write.key: write for write in found}.values(), key=lambda write: -write.at)


def current_versions(index: Index, versions: list[FileUse]) -> list[FileUse]:
    """The last version seen in each place."""
    by_uri: dict[str, list[FileUse]] = {}
    for use in versions:
        by_uri.setdefault(use.uri, []).append(use)
    contested = [uri for uri, uses in by_uri.items() if len(uses) > 1]
    writes = sorted((write for uri in contested for write in index.last_writes_at(uri)), key=lambda write: write.at)
    written = {_identity(write.file): write.at for write in writes}
    return [
        max(uses, key=lambda use: written.get(_identity(use)) or (use.modified or 0) - SECOND)
        for uses in by_uri.values()
    ]


def _identity(use: FileUse) -> tuple[object, ...]:
    return use.uri, use.endpoint, use.sha256, use.size, use.modified, use.etag, use.version_id


def _own_writes(index: Index, versions: list[FileUse]) -> Iterable[Use]:
    """An empty file joins nothing, but whoever asks about it is told who left it there."""
    wanted = set(map(_identity, versions))
    writes = sorted(index.writes_at({use.uri for use in versions}), key=lambda write: write.at)
    return {write.file.uri: write for write in writes if _identity(write.file) in wanted}.values()


def _as_read_now(files: Iterable[FileUse]) -> list[Use]:
    return [Use("", "", file, END_OF_TIME) for file in files]


def _is_untouched(write: Use, read: Use) -> bool:
    return same_place(write.file, read.file) and write.file.modified == read.file.modified

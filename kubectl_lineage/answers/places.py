"""The recorded versions that a URI, a prefix, a path in a container or the end of a name means."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from kubectl_lineage.answers.graph.writes import SECOND
from kubectl_lineage.answers.local_files import local_uri
from kubectl_lineage.answers.question import Question
from kubectl_lineage.answers.runs import ambiguous, cluster_test
from kubectl_lineage.errors import LineageError
from kubectl_lineage.model import Endpoint, FileUse
from kubectl_lineage.model.selections import ON_HUB
from kubectl_lineage.store.folders import folder_of
from kubectl_lineage.store.index import FileIndex

_AWS = Endpoint("server", "aws")
_MANY_VERSIONS = 10


def current_versions(question: Question, versions: list[FileUse]) -> list[FileUse]:
    """The last version seen in each place."""
    if len({use.uri for use in versions}) == len(versions):
        return versions
    by_uri: dict[str, list[FileUse]] = defaultdict(list)
    for use in versions:
        by_uri[use.uri].append(use)
    for uri, uses in by_uri.items():
        if len(uses) > _MANY_VERSIONS and (last := _plainly_last(question.index, uses)):
            by_uri[uri] = [last]
    contested = question.linker.writes.at([uri for uri, uses in by_uri.items() if len(uses) > 1])
    written = {identity(write.file): write.at for timeline in contested.values() for write in timeline.writes}
    return [
        max(uses, key=lambda use: written.get(identity(use)) or (use.modified or 0) - SECOND)
        for uses in by_uri.values()
    ]


def _plainly_last(index: FileIndex, versions: list[FileUse]) -> FileUse | None:
    """A short cut: the version that was last written in their place, if no other was modified after that."""
    write = index.last_write_at(versions[0].uri)
    if not write or any((use.modified or 0) - SECOND >= write.at for use in versions):
        return None
    alike = (use for use in versions if use.sha256 == write.file.sha256)
    return next((use for use in alike if identity(use) == identity(write.file)), None)


def identity(use: FileUse) -> tuple[object, ...]:
    return use.uri, use.endpoint, use.sha256, use.size, use.modified, use.etag, use.version_id


def at_or_below(index: FileIndex, uri: str) -> list[FileUse]:
    if uri.endswith("*") and not index.at(uri):
        return [*index.below(uri[:-1]), *_folders_below(index, uri[:-1])] or _in_folders(index, uri[:-1])
    if (on_hub := ON_HUB.fullmatch(uri)) and (versions := _in_repository(index, *on_hub.groups(""))):
        return versions
    prefix = uri if uri.endswith("/") else f"{uri}/"
    return index.at(uri) or [*index.below(prefix), *_folders_below(index, prefix)] or _in_folders(index, uri)


def versions_named(question: Question, word: str, endpoint: str | None) -> tuple[str, list[FileUse]]:
    """The one place that the word means, and the versions that were seen there."""
    index = question.index
    if "://" in word:
        word = question.store.web_names.of(word)[0]
        places = {word: at_or_below(index, word) or ([] if ON_HUB.fullmatch(word) else index.below(word))}
    elif word.startswith("/"):
        inside = f"{word.rstrip('/')}/"
        places = {
            uri: [use for use in at_or_below(index, uri) if f"{use.path}/".startswith(inside)]
            for uri in index.uris_of(word)
        }
    else:
        places = {}
        # A local file that has been deleted, or else the end of a name.
        for use in index.at(local_uri(Path(word))) or index.ending_with(f"/{word.removeprefix('./')}"):
            places.setdefault(use.uri, []).append(use)
    places = {uri: within for uri, uses in places.items() if (within := _in_scope(question, uses))}
    if len(places) > 1:
        raise ambiguous(word, sorted(places), "Name one by its URI.")
    place, versions = next(iter(places.items()), (word, []))
    return place, _on_one_endpoint(word, versions, endpoint)


def _folders_below(index: FileIndex, prefix: str) -> list[FileUse]:
    uses = (use for written in (False, True) for use in index.folders.below(prefix[:-1], written))
    return [replace(use.file, used=None) for use in uses if use.file.uri.startswith(prefix)]


def _in_folders(index: FileIndex, uri: str) -> list[FileUse]:
    """A file that is known only as part of rollups, once for each endpoint."""
    uses = (use for written in (False, True) for use in index.folders.around([uri], written))
    holders = {use.file.endpoint: use.file for use in uses if folder_of(use).holds(uri)}.values()
    return [replace(it, uri=uri, path=it.path and it.path + uri[len(it.uri) :], size=None, used=None) for it in holders]


def _in_repository(index: FileIndex, repository: str, revision: str, path: str) -> list[FileUse]:
    """Of any revision that starts so."""
    files = ((use, use.uri[len(repository) :].partition("/")[2]) for use in index.below(f"{repository}@{revision}"))
    return [use for use, name in files if f"/{name}/".startswith(f"{path.rstrip('/')}/")]


def _in_scope(question: Question, versions: list[FileUse]) -> list[FileUse]:
    """Only volumes are in a cluster, and only claims in a namespace."""
    scope = question.scope
    is_on_cluster = cluster_test(question.store, scope.cluster) if scope.cluster else None

    def is_within(use: FileUse) -> bool:
        if not (use.endpoint and use.endpoint.cluster):
            return True
        if scope.namespace and use.uri.startswith("pvc:") and use.endpoint.part != scope.namespace:
            return False
        return not is_on_cluster or is_on_cluster(use.endpoint.cluster)

    return list(filter(is_within, versions)) if scope.namespace or scope.cluster else versions


def _on_one_endpoint(word: str, versions: list[FileUse], chosen: str | None) -> list[FileUse]:
    def endpoint_of(use: FileUse) -> Endpoint | None:
        if use.is_pod_local:
            return None
        return use.endpoint or (None if use.path else _AWS)

    seen = set(map(endpoint_of, versions))
    endpoints = sorted(filter(None, seen), key=str)
    wanted = [it for it in endpoints if str(it) == chosen] or [it for it in endpoints if (chosen or "") in str(it)]
    if endpoints and not wanted:
        raise LineageError(f'"{word}" is not recorded on {chosen}', f"Use one of {', '.join(map(str, endpoints))}.")
    # A cluster that is made anew at the same address cannot be chosen by its name.
    if any(not it.matches(wanted[0]) and str(it) != str(wanted[0]) for it in wanted):
        raise ambiguous(word, [f"{word} on {it}" for it in wanted], "Choose one with --endpoint; a part will do.")
    accepted = {None, *(it for it in endpoints if any(map(it.matches, wanted)))}
    return versions if seen <= accepted else [use for use in versions if endpoint_of(use) in accepted]

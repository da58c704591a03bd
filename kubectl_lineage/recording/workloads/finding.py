"""Finds the workloads that a command line names."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from kubectl_lineage.cluster.api import Api
from kubectl_lineage.cluster.resources import ApiError, resource_path
from kubectl_lineage.errors import LineageError
from kubectl_lineage.kinds import KINDS, find_kind, kind_named, kind_of, label_of, supported_kind
from kubectl_lineage.kinds.base import Kind
from kubectl_lineage.kinds.labels import RUN_LABEL
from kubectl_lineage.model.objects import Object, find_all, items_at


def path_of(workload: Object) -> str:
    """Where the API serves a live workload."""
    metadata = workload["metadata"]
    plural = supported_kind(workload).plural
    return resource_path(workload["apiVersion"], plural, metadata["namespace"], metadata["name"])


def finishes(workload: Object) -> bool:
    kind = kind_of(workload)
    return bool(kind and kind.finishes(workload))


def is_scheduled(workload: Object) -> bool:
    """Whether it is one of the runs of a schedule."""
    return any(kind.starts for kind, _ in _owners(workload))


def kind_from_word(word: str) -> Kind:
    if kind := kind_named(word):
        return kind
    supported = ", ".join(kind.word for kind in KINDS)
    raise LineageError(f'"{word}" is not a kind of workload that can be recorded', f"Use one of {supported}.")


def parse_names(words: Sequence[str]) -> list[tuple[Kind | None, str]]:
    """Reads `job/a job/b` and `job a b`. A bare word has no kind, and a kind alone has no name."""
    if flag := next((word for word in words if word.startswith("-")), None):
        raise LineageError(f"unknown flag: {flag.partition('=')[0]}", "Add --help for the list.")
    if words and "/" not in words[0] and (kind := kind_named(words[0])):
        return [(kind, name) for name in words[1:] or [""]]
    parts = [word.removeprefix("run/").rpartition("/") for word in words]
    if any(not name for _, _, name in parts):
        raise LineageError("a workload's name is missing", "Name it as in job/train.")
    return [(kind_from_word(kind) if slash else None, name) for kind, slash, name in parts]


def list_kind(api: Api, kind: Kind, namespace: str | None, **selector: str | None) -> list[Object]:
    """Empty if the cluster does not have the kind."""
    for api_version in kind.api_versions:
        try:
            return list(api.items(resource_path(api_version, kind.plural, namespace), **selector))
        except ApiError as error:
            if error.status != 404:
                raise
    return []


def find_named(api: Api, kind: Kind, namespace: str | None, name: str) -> list[Object]:
    """A pod or child of a workload stands for that workload."""
    escaped = name.replace("\\", "\\\\").replace(",", "\\,").replace("=", "\\=")
    return [_top(api, found) for found in list_kind(api, kind, namespace, fieldSelector=f"metadata.name={escaped}")]


def find_recorded(api: Api, kinds: Sequence[Kind], namespace: str | None, selector: str | None) -> list[Object]:
    """The workloads that were submitted with lineage. Kinds that the user may not list are left out."""

    def of_kind(kind: Kind) -> list[Object] | ApiError:
        narrowed = ",".join(filter(None, [selector, RUN_LABEL if kind.is_pod else None]))
        try:
            return list_kind(api, kind, namespace, labelSelector=narrowed or None)
        except ApiError as error:
            if error.status != 403:
                raise
            return error

    with ThreadPoolExecutor(len(kinds)) as pool:
        answers = list(pool.map(of_kind, kinds))
    listed = [item for answer in answers if isinstance(answer, list) for item in answer]
    if not listed and isinstance(answers[0], ApiError):
        raise answers[0]
    return [workload for workload in listed if label_of(workload) and not _parent(workload)]


def unfinished_workloads(api: Api, namespace: str | None) -> Iterator[Object]:
    """Pods are among them, and so are suspended workloads and CronJobs, which never finish."""
    for kind in KINDS:
        if api_version := _served_version(api, kind):
            listed = api.items(resource_path(api_version, kind.plural, namespace))
            yield from (workload for workload in listed if kind.outcome(workload) is None)


def _served_version(api: Api, kind: Kind) -> str | None:
    """By discovery, since listing a kind that is not installed is refused to most users like any other."""
    for api_version in kind.api_versions:
        served = api.find(resource_path(api_version, "").rstrip("/")) or {}
        if any(resource["name"] == kind.plural for resource in served.get("resources", ())):
            return api_version
    return None


def runs_of(api: Api, workload: Object) -> list[Object]:
    """The workload itself, or the Jobs of a CronJob, each of which is a run of its own."""
    kind = kind_of(workload)
    if not (kind and kind.starts):
        return [workload]
    uid, started = workload["metadata"]["uid"], list_kind(api, kind.starts, workload["metadata"]["namespace"])
    return [each for each in started if label_of(each) and uid in find_all(each, "metadata.ownerReferences.*.uid")]


def _owners(workload: Object) -> list[tuple[Kind, Object]]:
    owners = items_at(workload, "metadata.ownerReferences")
    return [(kind, owner) for owner in owners if (kind := find_kind(owner["apiVersion"], owner["kind"]))]


def _parent(workload: Object) -> tuple[Kind, Object] | None:
    """The workload whose run it is a part of."""
    return next(((kind, owner) for kind, owner in _owners(workload) if not kind.starts), None)


def _top(api: Api, workload: Object) -> Object:
    if not (parent := _parent(workload)):
        return workload
    kind, owner = parent
    found = api.find(resource_path(owner["apiVersion"], kind.plural, workload["metadata"]["namespace"], owner["name"]))
    is_its_parent = found and found["metadata"]["uid"] == owner["uid"] and label_of(found) == label_of(workload)
    return _top(api, found) if found and is_its_parent else workload

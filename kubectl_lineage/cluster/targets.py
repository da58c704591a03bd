"""Finds the workloads that a command line names."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from kubectl_lineage.cluster.api import Api, ApiError, Object, resource_path
from kubectl_lineage.errors import LineageError
from kubectl_lineage.manifest.fields import find, find_all, items_at
from kubectl_lineage.manifest.kinds import (
    CRON_JOB,
    JOB,
    KINDS,
    POD,
    RUN_LABEL,
    Kind,
    find_kind,
    kind_named,
    kind_of,
    label_of,
)


def typed_name(kind: Kind, name: str) -> str:
    """The shortest way to name it on a command line."""
    short = kind.kind.lower()
    return f"{short if kind_named(short) is kind else kind.resource}/{name}"


def finishes(workload: Object) -> bool:
    """Whether it can be waited for: a CronJob, a Ray cluster and a pod that always restarts cannot."""
    kind = kind_of(workload)
    return bool(kind and kind.finishes) and find(workload, "spec.restartPolicy") != "Always"


def known_kind(word: str) -> Kind:
    if kind := kind_named(word):
        return kind
    supported = ", ".join(typed_name(kind, "")[:-1] for kind in KINDS)
    raise LineageError(f'"{word}" is not a kind of workload that can be recorded', f"Use one of {supported}.")


def parse_names(words: Sequence[str]) -> list[tuple[Kind | None, str]]:
    """Reads `job/a job/b` and `job a b`. A bare word has no kind, and a kind alone has no name."""
    for flag in (word for word in words if word.startswith("-")):
        raise LineageError(f"unknown flag: {flag.partition('=')[0]}", "Add --help for the list.")
    if words and "/" not in words[0] and (kind := kind_named(words[0])):
        return [(kind, name) for name in words[1:] or [""]]
    parts = [word.removeprefix("run/").rpartition("/") for word in words]
    if any(not name for _, _, name in parts):
        raise LineageError("a workload's name is missing", "Name it as in job/train.")
    return [(known_kind(kind) if slash else None, name) for kind, slash, name in parts]


def list_kind(api: Api, kind: Kind, namespace: str | None, **selector: str | None) -> list[Object]:
    """Empty if the cluster does not have the kind."""
    for version in kind.versions:
        try:
            return list(
                api.items(resource_path(f"{kind.group}/{version}".lstrip("/"), kind.plural, namespace), **selector)
            )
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
        narrowed = ",".join(filter(None, [selector, RUN_LABEL if kind is POD else None]))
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


def runs_of(api: Api, workload: Object) -> list[Object]:
    """The workload itself, or the Jobs of a CronJob, each of which is a run of its own."""
    if kind_of(workload) is not CRON_JOB:
        return [workload]
    uid, jobs = workload["metadata"]["uid"], list_kind(api, JOB, workload["metadata"]["namespace"])
    return [job for job in jobs if label_of(job) and uid in find_all(job, "metadata.ownerReferences.*.uid")]


def _parent(workload: Object) -> tuple[Kind, Object] | None:
    for owner in items_at(workload, "metadata.ownerReferences"):
        if (kind := find_kind(owner["apiVersion"], owner["kind"])) and kind is not CRON_JOB:
            return kind, owner
    return None


def _top(api: Api, workload: Object) -> Object:
    if not (parent := _parent(workload)):
        return workload
    kind, owner = parent
    found = api.find(resource_path(owner["apiVersion"], kind.plural, workload["metadata"]["namespace"], owner["name"]))
    is_its_parent = found and found["metadata"]["uid"] == owner["uid"] and label_of(found) == label_of(workload)
    return _top(api, found) if found and is_its_parent else workload

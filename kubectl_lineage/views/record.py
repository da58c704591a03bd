"""A run as `show -o json` prints it. This is a public contract: add fields, but keep those that are here."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

from kubectl_lineage.answers.details import RunDetails
from kubectl_lineage.answers.tags.holders import Tagging
from kubectl_lineage.model import SIDES, Cluster, Endpoint, FileUse, Gap, Rollup, Task, Workload
from kubectl_lineage.model.roles import Roles
from kubectl_lineage.model.summaries import RunGap, RunSummary
from kubectl_lineage.views.facts import facts_data
from kubectl_lineage.views.tags import tags_data
from kubectl_lineage.views.text import timestamp

Data = dict[str, Any]


def run_data(details: RunDetails) -> Data:
    """The lists of files are iterators, for `print_data`."""
    run = details.record
    origin = run.origin
    return {
        "id": run.id,
        "workload": _workload_data(run.workload) | {"uid": run.workload.uid or None},
        **cluster_data(run.cluster),
        "labels": run.labels,
        "status": run.status,
        "complete": run.complete,
        "gaps": list(map(gap_data, run.gaps)),
        "started": timestamp(run.started),
        "finished": timestamp(run.finished),
        "origin": {
            "command": origin.command,
            "manifest": origin.manifest,
            "gitCommit": origin.git_commit,
            "gitDirty": origin.git_dirty,
            "gitRemote": origin.git_remote,
            "user": origin.user,
        },
        "metrics": run.metrics,
        "links": [{"tracker": link.tracker, "id": link.id, "url": link.url} for link in run.links],
        "tags": tags_data(details.tags.of_run(run.id)),
        "tasks": [_task_data(task, details) for task in run.tasks],
    }


def _workload_data(workload: Workload) -> Data:
    return {
        "apiVersion": workload.api_version or None,
        "kind": workload.kind,
        "namespace": workload.namespace,
        "name": workload.name,
    }


def cluster_data(cluster: Cluster | None) -> Data:
    address, cluster_id = cluster or (None, None)
    return {"cluster": address, "clusterId": cluster_id}


def summary_data(run: RunSummary) -> Data:
    return {
        "id": run.id,
        "workload": _workload_data(run.workload),
        **cluster_data(run.cluster),
        "status": run.status,
        "complete": run.complete,
        "started": timestamp(run.started),
        "finished": timestamp(run.finished),
        "gitCommit": run.git_commit,
    }


def gaps_data(gaps: Iterable[RunGap]) -> list[Data]:
    return [{"run": run.id, **gap_data(gap)} for run, gap in gaps]


def gap_data(gap: Gap) -> Data:
    return {"reason": gap.reason, "message": gap.message, "task": gap.task}


def files_data(uses: Iterable[FileUse], roles: Roles) -> Iterator[Data]:
    return (file_data(use, roles) for use in uses)


def tagged_files_data(uses: Iterable[FileUse], roles: Roles, tags: Tagging, run: str) -> Iterator[Data]:
    """Only a file that has tags has that field."""
    for use in uses:
        data = file_data(use, roles)
        if held := tags.of_file(use, run):
            data["tags"] = tags_data(held)
        yield data


def file_data(use: FileUse, roles: Roles) -> Data:
    data: Data = {"uri": use.uri, "path": use.path, "sha256": use.sha256, "size": use.size}
    data["endpoint"], data["role"] = _text(use.endpoint), roles.of(use)
    data["modified"], data["used"] = _precise(use.modified), _precise(use.used)
    if use.path is None:
        data["etag"] = use.etag
    optional = {
        "versionId": use.version_id,
        "checksums": use.checksums,
        "byteRanges": use.byte_ranges,
        "byteRangesWidened": use.byte_ranges_widened,
        "unhashed": use.unhashed,
        "ambiguousWriter": use.ambiguous_writer,
        "fetched": use.fetched,
        "reused": use.reused,
    }
    if any(optional.values()):
        data.update((name, value) for name, value in optional.items() if value)
    return data


def _task_data(task: Task, details: RunDetails) -> Data:
    return {
        "id": task.id,
        "pod": task.pod,
        "podUid": task.pod_uid,
        "container": task.container,
        "rank": task.rank,
        "attempt": task.attempt,
        "exitCode": task.exit_code,
        "role": task.role,
        "parent": task.parent,
        "name": task.name,
        "node": task.node,
        "image": task.image,
        "imageDigest": task.image_digest,
        "command": task.command,
        "programs": task.programs,
        "workingDirectory": task.working_directory,
        "environment": task.environment,
        "started": timestamp(task.started),
        "finished": timestamp(task.finished),
        "mounts": ({"path": mount.path, "uri": mount.uri, "endpoint": _text(mount.endpoint)} for mount in task.mounts),
        **facts_data(task),
        **{
            side: tagged_files_data(details.files(task, side), details.roles, details.tags, details.record.id)
            for side in SIDES
        },
        "rollups": map(_rollup_data, task.rollups),
        "outputRollups": map(_rollup_data, task.output_rollups),
    }


def _rollup_data(rollup: Rollup) -> Data:
    where = {"uri": rollup.uri, "path": rollup.path}
    known = {"whole": rollup.is_whole, "named": rollup.is_named}
    return where | {"files": rollup.files, "size": rollup.size, "treeDigest": rollup.tree_digest} | known


@lru_cache(maxsize=256)
def _text(endpoint: Endpoint | None) -> str | None:
    return str(endpoint) if endpoint else None


def _precise(moment: int | None) -> str | None:
    return None if moment is None else f"{_second(moment // 10**9)}.{moment % 10**9:09}Z"


@lru_cache(maxsize=4096)
def _second(second: int) -> str:
    return str(timestamp(second * 10**9)).removesuffix("Z")

"""A run as OpenLineage events: one as it starts and one as it ends."""

from __future__ import annotations

import re
import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime, timezone
from typing import Any

from kubectl_lineage import __version__
from kubectl_lineage.export.materials import Json
from kubectl_lineage.model import FileUse, Run
from kubectl_lineage.model.files import distinct
from kubectl_lineage.model.roles import Roles
from kubectl_lineage.views import labels
from kubectl_lineage.views.text import printable

_PRODUCER = f"pkg:generic/kubectl-lineage@{__version__}"
_SPEC = "https://openlineage.io/spec"
_CORE = f"{_SPEC}/2-0-2/OpenLineage.json#/$defs"
_SCHEMAS = {  # By a facet's key: its schema's version and name.
    "parent": ("1-2-0", "ParentRunFacet"),
    "errorMessage": ("1-0-1", "ErrorMessageRunFacet"),
    "extractionError": ("1-1-2", "ExtractionErrorRunFacet"),
    "tags": ("1-0-0", "TagsRunFacet"),
    "jobType": ("2-0-4", "JobTypeJobFacet"),
    "sourceCodeLocation": ("1-1-0", "SourceCodeLocationJobFacet"),
    "version": ("1-0-1", "DatasetVersionDatasetFacet"),
    "datasetType": ("1-0-1", "DatasetTypeDatasetFacet"),
    "symlinks": ("1-0-1", "SymlinksDatasetFacet"),
    "inputStatistics": ("1-0-0", "InputStatisticsInputDatasetFacet"),
    "outputStatistics": ("1-0-2", "OutputStatisticsOutputDatasetFacet"),
}
_ENDINGS = {"Succeeded": "COMPLETE", "Failed": "FAIL", "Running": "RUNNING"}
_MOST_DATASETS = 50
_MOST_DIGESTS = 1000  # In one facet, so that an event stays small enough to post.


def events(run: Run, moment: int, roles: Roles, environment: Mapping[str, str]) -> list[Json]:
    """`moment` stands in for times that were not recorded."""
    job_type = {"processingType": "BATCH", "integration": "KUBERNETES", "jobType": run.workload.kind.upper()}
    url = run.origin.git_url
    source = url and run.origin.git_commit and {"type": "git", "url": url, "version": run.origin.git_commit}
    job = {
        "namespace": environment.get("OPENLINEAGE_NAMESPACE") or run.workload.namespace or "local",
        "name": printable(run.workload.name),
        "facets": _facets(jobType=job_type, sourceCodeLocation=source),
    }
    run_id = str(uuid.uuid5(uuid.NAMESPACE_URL, f"urn:kubectl-lineage:run:{run.id}"))
    code: list[FileUse] = []
    data: list[FileUse] = []
    for use in distinct(use for task in run.tasks for use in task.inputs):
        if roles.of(use) == "code":
            code.append(use)
        else:
            data.append(use)

    def event(kind: str, at: int, facets: Json, inputs: Iterable[Json] = (), outputs: Iterable[Json] = ()) -> Json:
        return {
            "eventType": kind,
            "eventTime": datetime.fromtimestamp(at / 1e9, timezone.utc).isoformat(timespec="milliseconds"),
            "producer": _PRODUCER,
            "schemaURL": f"{_CORE}/RunEvent",
            "run": {"runId": run_id, "facets": facets | _facets(parent=_parent(environment))},
            "job": job,
            "inputs": list(inputs),
            "outputs": list(outputs),
        }

    return [
        event("START", moment, {}),
        event(
            _ENDINGS.get(run.status, "OTHER"),
            run.finished or moment,
            _run_facets(run, code),
            [*_datasets(data, "input"), *_rolled_up(run)],
            _datasets(run.last_outputs(), "output"),
        ),
    ]


def _facets(**facets: Any) -> Json:
    """Those that are not empty. Our own follow only the base schema."""

    def schema(key: str) -> str:
        version, name = _SCHEMAS.get(key, ("", ""))
        return f"{_SPEC}/facets/{version}/{name}.json#/$defs/{name}" if name else f"{_CORE}/BaseFacet"

    return {key: {"_producer": _PRODUCER, "_schemaURL": schema(key), **it} for key, it in facets.items() if it}


def _parent(environment: Mapping[str, str]) -> Json | None:
    """The orchestrator's task that runs this command, as Airflow and others name it."""
    parent = re.fullmatch(r"(.+)/([^/]+)/([0-9a-fA-F-]{36})", environment.get("OPENLINEAGE_PARENT_ID", ""))
    return {"job": {"namespace": parent[1], "name": parent[2]}, "run": {"runId": parent[3]}} if parent else None


def _run_facets(run: Run, code: list[FileUse]) -> Json:
    exits = [f"{labels.task_label(task)} exited with {task.exit_code}" for task in run.tasks if task.exit_code]
    failure = {"message": "; ".join(exits[:10]) or "the workload failed", "programmingLanguage": "unknown"}
    errors = [{"errorMessage": printable(f"{gap.reason}: {gap.message}")} for gap in run.gaps]
    failed_tasks = len({gap.task for gap in run.gaps})
    extraction = {"totalTasks": max(len(run.tasks), failed_tasks), "failedTasks": failed_tasks, "errors": errors}
    tasks = [
        {"pod": task.pod, "container": task.container, "rank": task.rank, "attempt": task.attempt}
        | {"image": task.image, "imageDigest": task.image_digest, "exitCode": task.exit_code}
        for task in run.tasks
        if not task.parent
    ]
    return _facets(
        errorMessage=run.status == "Failed" and failure,
        extractionError=errors and extraction,
        tags=run.labels and {"tags": [{"key": key, "value": value} for key, value in run.labels.items()]},
        kubectlLineage_run={"id": run.id, "complete": run.complete, "tasks": tasks},
        kubectlLineage_code=code and _digests(code),
    )


def _datasets(uses: list[FileUse], side: str) -> Iterator[Json]:
    folders = [line for line in labels.folded(uses, _MOST_DATASETS) if line.is_folder]
    groups = defaultdict(list)
    for use in uses:
        groups[labels.folder_of(use, folders) or use.uri].append(use)
    for uri, files in groups.items():
        first = files[0]
        alone = len(files) == 1 and first.uri == uri
        mount = alone and first.path and not uri.startswith("file:") and printable(first.path)
        version = alone and (first.sha256 or first.version_id or first.etag)
        statistics = {"fileCount": len(files)}
        if all(use.size is not None for use in files):
            statistics["size"] = sum(use.size or 0 for use in files)
        facets = _facets(
            version=version and {"datasetVersion": version},
            datasetType={"datasetType": "FILE"},
            symlinks=mount and {"identifiers": [{"namespace": "file", "name": mount, "type": "LOCATION"}]},
            kubectlLineage_digests=_digests(files),
        )
        yield _name(uri) | {"facets": facets, f"{side}Facets": _facets(**{f"{side}Statistics": statistics})}


def _rolled_up(run: Run) -> Iterator[Json]:
    for rollup in run.rollups():
        facets = _facets(kubectlLineage_digests={"files": [], "omitted": rollup.files, "tree": rollup.tree_digest})
        statistics = _facets(inputStatistics={"size": rollup.size, "fileCount": rollup.files})
        yield _name(rollup.uri) | {"facets": facets, "inputFacets": statistics}


def _digests(uses: list[FileUse]) -> Json:
    files = [{"uri": printable(it.uri), "sha256": it.sha256, "size": it.size} for it in uses[:_MOST_DIGESTS]]
    return {"files": files, "omitted": len(uses) - len(files)}


def _name(uri: str) -> Json:
    """OpenLineage's names: an object is its key within its bucket, and a file is its path."""
    scheme, _, rest = printable(uri).partition("://")
    authority, _, path = rest.partition("/")
    if scheme == "file":
        return {"namespace": f"file://{authority}" if authority else "file", "name": f"/{path.rstrip('/')}"}
    return {"namespace": f"{scheme}://{authority}", "name": path.rstrip("/") or "/"}

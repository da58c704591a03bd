"""A target's provenance as an in-toto statement with an SLSA predicate."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from urllib.parse import unquote

from kubectl_lineage import __version__
from kubectl_lineage.answers.provenance import Provenance, Stage
from kubectl_lineage.answers.verify.attested import Claims
from kubectl_lineage.errors import LineageError
from kubectl_lineage.export.materials import Json, encoded, folded, images, limitations, package_url, present, sources
from kubectl_lineage.model import FileUse, Run, Task
from kubectl_lineage.model.objects import find, find_all, items_at, mapping_at
from kubectl_lineage.model.roles import Roles
from kubectl_lineage.views.text import printable, timestamp

PAYLOAD_TYPE = "application/vnd.in-toto+json"
_STATEMENT = "https://in-toto.io/Statement/v1"
_MOST_LISTED = 10_000  # Of the files that an earlier run read.
_MOST_FOLDED = 100


def statement(provenance: Provenance) -> Json:
    run = provenance.maker
    subjects = list({it["name"]: it for it in map(_descriptor, provenance.files) if "digest" in it}.values())
    if not subjects:
        raise LineageError(
            f"run {run.id} has no output with a digest here, and an in-toto statement needs one",
            "Export it with --format cyclonedx, openlineage or csv.",
        )
    attested = {use.version for use in provenance.files if use.sha256 or use.etag}
    others = (use for task in run.tasks for use in (*task.outputs, *task.superseded) if use.version not in attested)
    parameters = {"workload": _workload(run), "command": run.origin.command, "manifest": run.origin.manifest}
    metadata = {"invocationId": run.id, "startedOn": timestamp(run.started), "finishedOn": timestamp(run.finished)}
    latest_first = sorted(provenance.stages, key=lambda stage: (stage.run.id != run.id, -stage.summary.moment))
    dependencies = (it for stage in latest_first for it in _dependencies(stage, provenance))
    return {
        "_type": _STATEMENT,
        "subject": subjects,
        "predicateType": "https://slsa.dev/provenance/v1",
        "predicate": {
            "buildDefinition": {
                "buildType": "urn:kubectl-lineage:run:v1",
                "externalParameters": present(parameters),
                "internalParameters": {
                    **_outcome(run),
                    "ancestors": [_ancestor(stage) for stage in latest_first if stage.run.id != run.id],
                    "ancestryComplete": provenance.is_complete,
                    "limitations": list(map(printable, limitations(provenance))),
                },
                "resolvedDependencies": _distinct(dependencies),
            },
            "runDetails": {
                "builder": {"id": "urn:kubectl-lineage:recorder", "version": {"kubectl-lineage": __version__}},
                "metadata": present(metadata),
                "byproducts": _distinct(map(_descriptor, others)),
            },
        },
    }


def claims(payload: bytes, name: str) -> Claims:
    """What a statement says, whoever wrote it."""
    try:
        data = json.loads(payload)
    except (ValueError, RecursionError):
        data = None
    subjects = list(map(_subject, items_at(data, "subject")))
    if not str(find(data, "_type")).startswith("https://in-toto.io/Statement/") or not subjects:
        raise LineageError(f"{name} is signed, but holds no in-toto statement with subjects", "Ask its signer.")
    stated = find_all(data, "predicate.buildDefinition.internalParameters.limitations.*")
    run = find(data, "predicate.runDetails.metadata.invocationId")
    return Claims(subjects, run and str(run), list(map(str, stated)))


def _subject(descriptor: Json) -> FileUse:
    digest, size = mapping_at(descriptor, "digest").get("sha256"), find(descriptor, "annotations.size")
    uri = unquote(str(descriptor.get("uri") or ""), errors="surrogateescape") or str(descriptor.get("name"))
    return FileUse(uri, None, str(digest).lower() if digest else None, size if isinstance(size, int) else None)


def _workload(run: Run) -> Json:
    return {"kind": run.workload.kind, "namespace": run.workload.namespace, "name": run.workload.name}


def _outcome(run: Run) -> Json:
    gaps = [{"reason": gap.reason, "message": gap.message} for gap in run.gaps]
    return {"status": run.status, "complete": run.complete, "gaps": gaps, "tasks": list(map(_task, run.tasks))}


def _ancestor(stage: Stage) -> Json:
    run = stage.run
    times = {"startedOn": timestamp(run.started), "finishedOn": timestamp(run.finished)}
    read_from = sorted(maker for maker in stage.inputs if maker and maker != run.id)
    facts = {"id": run.id, "workload": _workload(run), "gitCommit": run.origin.git_commit, "readFrom": read_from}
    return present(facts | times) | _outcome(run)


def _dependencies(stage: Stage, provenance: Provenance) -> Iterator[Json]:
    run = stage.run
    for source in sources(run):
        commit = {"name": source.path or "source", "uri": source.url and f"git+{source.url}"}
        notes = present({"uncommittedChanges": source.is_dirty})
        yield present(commit | {"digest": {"gitCommit": source.commit}, "annotations": notes})
    for image, image_hash in images(run):
        algorithm, _, digest = (image_hash or "").partition(":")
        yield present({"name": image, "uri": f"docker://{image}", "digest": digest and {algorithm: digest}})
    for maker, files in stage.inputs.items():
        if run.id == provenance.maker.id or len(files) <= _MOST_LISTED:
            yield from (_descriptor(file, maker) for file in files)
        else:
            yield from _folders(files, provenance.lineage.roles, maker)
    for rollup in run.rollups():
        notes = {"files": rollup.files, "size": rollup.size, "rolledUp": True, "treeDigest": rollup.tree_digest}
        yield _named(rollup.uri, {}, notes)
    for package in run.packages():
        notes = {"edited": True} if package.edited else {}
        yield present({"name": printable(package.name), "uri": package_url(package), "annotations": notes})


def _folders(files: Iterable[FileUse], roles: Roles, maker: str | None) -> Iterator[Json]:
    for material in folded(files, roles, _MOST_FOLDED):
        line = material.line
        if line.is_folder:
            notes = {"files": line.files, "size": line.exact_size, "madeBy": maker}
            yield _named(line.uri, present({"dirHash": material.folder_digest()}), notes)
        else:
            yield _descriptor(material.files[0], maker)


def _descriptor(use: FileUse, maker: str | None = None) -> Json:
    # An ETag identifies a version but is no hash of the content, so it goes under a name of its own.
    digest = {"sha256": use.sha256} if use.sha256 else present({"s3ETag": use.etag})
    notes = {
        "size": use.size,
        "endpoint": use.endpoint and str(use.endpoint),
        "versionId": use.version_id,
        "unhashed": use.unhashed,
        "madeBy": maker,
    }
    return _named(use.uri, digest, notes)


def _named(uri: str, digest: Json, notes: Json) -> Json:
    return present({"name": printable(uri), "uri": encoded(uri), "digest": digest, "annotations": present(notes)})


def _task(task: Task) -> Json:
    return present({"id": task.id, "pod": task.pod, "command": task.command, "exitCode": task.exit_code})


def _distinct(descriptors: Iterable[Json]) -> list[Json]:
    return list({repr(descriptor): descriptor for descriptor in descriptors}.values())

"""A target's provenance as a CycloneDX 1.6 bill of materials for machine learning."""

from __future__ import annotations

import math
import re
import uuid
from collections.abc import Sequence

from kubectl_lineage import __version__
from kubectl_lineage.answers.provenance import Provenance, Stage
from kubectl_lineage.export import materials
from kubectl_lineage.export.materials import Json, Material, Source, encoded, present
from kubectl_lineage.model import Package
from kubectl_lineage.model.tags import HeldTag
from kubectl_lineage.views.tags import source_label
from kubectl_lineage.views.text import printable, timestamp

_MOST_ENTRIES = 20  # Of one role, in one run.
_TARGET = "target"
_TYPES = {"model": "machine-learning-model", "data": "data"}


def bill_of_materials(provenance: Provenance) -> Json:
    used = {stage.run.id: _used_by(stage, provenance) for stage in provenance.stages}
    components = {part["bom-ref"]: part for parts in used.values() for part, _ in parts}
    # What a run made depends on all that the run used.
    makers: dict[str, set[str]] = {reference: set() for reference in components}
    makers[_TARGET] = {provenance.maker.id, *provenance.lineage.target_uses}
    for part, maker in (each for parts in used.values() for each in parts):
        makers[part["bom-ref"]].update([maker] if maker else [])
    dependencies = [
        {"ref": ref, "dependsOn": sorted({part["bom-ref"] for run in runs for part, _ in used.get(run, ())} - {ref})}
        for ref, runs in makers.items()
    ]
    workflows = [_workflow(stage, used[stage.run.id]) for stage in provenance.stages]
    tool = {"type": "application", "name": "kubectl-lineage", "version": __version__}
    metadata = {
        "timestamp": timestamp(provenance.maker.finished),
        "tools": {"components": [tool]},
        "component": _target(provenance, [ref for ref, part in components.items() if part["type"] == "data"]),
    }
    body = {
        "metadata": present(metadata),
        "components": list(components.values()),
        "dependencies": dependencies,
        "compositions": [
            {"aggregate": "complete" if provenance.is_complete else "incomplete", "assemblies": [_TARGET]}
        ],
        "formulation": [{"bom-ref": "runs", "workflows": workflows}],
    }
    serial = uuid.uuid5(uuid.NAMESPACE_URL, repr(body))  # The same record gives the same document.
    return {"bomFormat": "CycloneDX", "specVersion": "1.6", "serialNumber": serial.urn, "version": 1, **body}


def _target(provenance: Provenance, datasets: list[str]) -> Json:
    parts = list(materials.folded(provenance.files, provenance.lineage.roles, _MOST_ENTRIES))
    roles = {part.role for part in parts}
    kind = next((kind for role, kind in _TYPES.items() if role in roles), "file")
    limitations = list(map(printable, materials.limitations(provenance)))
    metrics = [
        {"type": printable(name), "value": str(value)}
        for name, value in materials.target_metrics(provenance).items()
        if math.isfinite(value)
    ]
    card = {
        "modelParameters": present({"datasets": [{"ref": reference} for reference in datasets]}),
        "quantitativeAnalysis": present({"performanceMetrics": metrics}),
        "considerations": present({"technicalLimitations": limitations}),
    }
    files = [_material(part, provenance) for part in parts]
    tags = materials.target_tags(provenance)
    return present(
        {
            "bom-ref": _TARGET,
            "type": kind,
            "name": printable(provenance.name),
            "version": provenance.maker.id,
            "hashes": _hashes(parts[0].line.sha256) if len(parts) == 1 else [],
            "components": [file | {"bom-ref": f"{_TARGET}:{file['bom-ref']}"} for file in files],
            "modelCard": present(card) if "model" in roles else None,
            "licenses": _licences(materials.target_licences(provenance)),
            "properties": _tags(tags) + [it for limitation in limitations for it in _properties(gap=limitation)],
        }
    )


def _used_by(stage: Stage, provenance: Provenance) -> list[tuple[Json, str | None]]:
    """Each component, and the other run that made it."""
    run, files = stage.run, materials.materials(stage, provenance.lineage.roles, _MOST_ENTRIES)
    software = [
        *map(_source, materials.sources(run)),
        *(_image(*image) for image in materials.images(run)),
        *map(_package, run.packages()),
    ]
    read = [(_material(file, provenance), None if file.maker == run.id else file.maker) for file in files]
    return [*read, *((part, None) for part in software)]


def _material(material: Material, provenance: Provenance) -> Json:
    tags = materials.own_tags(material, provenance)
    line, folder_digest = material.line, material.folder_digest()
    name, revision = material.hub or (line.uri, None)
    url = f"pkg:huggingface/{encoded(name)}@{encoded(revision)}" if revision and material.role == "model" else None
    facts = _properties(
        uri=line.uri,
        role=material.role,
        files=line.files,
        size=line.exact_size,
        etag=line.etag,
        dirHash=folder_digest,
        filesWithoutHash=line.unhashed or None,
        rolledUp=line.rolled_up or None,
        madeBy=material.maker,
    )
    dataset = {"type": "dataset", "name": printable(name), "contents": {"url": encoded(line.uri)}}
    return present(
        {
            "bom-ref": f"{encoded(line.uri)}#{line.sha256 or folder_digest or line.etag or line.size}",
            "type": _TYPES.get(material.role, "file"),
            "name": printable(name),
            "version": revision and printable(revision),
            "purl": url,
            "hashes": _hashes(line.sha256),
            "data": [dataset] if material.role == "data" else [],
            "licenses": _licences(materials.licences(tags)),
            "properties": facts + _tags(tags),
        }
    )


def _source(source: Source) -> Json:
    return present(
        {
            "bom-ref": f"git:{source.commit}{'+edits' if source.is_dirty else ''}",
            "type": "application",
            "name": printable(source.url or source.path or "source"),
            "version": source.commit,
            "externalReferences": [{"type": "vcs", "url": encoded(source.url)}] if source.url else [],
            "properties": _properties(uncommittedChanges=source.is_dirty),
        }
    )


def _image(name: str, digest: str | None) -> Json:
    fields = {"bom-ref": f"image:{encoded(name)}#{digest}", "type": "container", "name": printable(name)}
    return present(fields | {"version": digest, "hashes": _hashes(digest and digest.removeprefix("sha256:"))})


def _package(package: Package) -> Json:
    url = materials.package_url(package)
    return present(
        {
            "bom-ref": f"{url}#edited-{package.build}" if package.edited else url,
            "type": "library",
            "name": printable(package.name),
            "version": package.version and printable(package.version),
            "purl": url,
            "properties": _properties(edited=package.edited or None),
        }
    )


def _workflow(stage: Stage, used: list[tuple[Json, str | None]]) -> Json:
    run = stage.run
    facts = _properties(status=run.status, complete=run.complete, namespace=run.workload.namespace or None)
    return present(
        {
            "bom-ref": f"run:{run.id}",
            "uid": run.id,
            "name": printable(stage.summary.reference),
            "taskTypes": ["build"],
            "resourceReferences": [{"ref": ref} for ref in dict.fromkeys(part["bom-ref"] for part, _ in used)],
            "timeStart": timestamp(run.started),
            "timeEnd": timestamp(run.finished),
            "properties": facts,
        }
    )


def _licences(names: Sequence[str]) -> list[Json]:
    return [{"license": {"name": printable(name)}} for name in names]


def _tags(held: Sequence[HeldTag]) -> list[Json]:
    own = dict.fromkeys(str(tag) for tag, is_inherited in held if not is_inherited)
    inherited = dict.fromkeys(f"{tag} from {source_label(tag.on)}" for tag, is_inherited in held if is_inherited)
    return [
        *(it for tag in own for it in _properties(tag=tag)),
        *(it for tag in inherited for it in _properties(inheritedTag=tag)),
    ]


def _hashes(sha256: str | None) -> list[Json]:
    return [{"alg": "SHA-256", "content": sha256}] if re.fullmatch(r"[0-9a-f]{64}", sha256 or "") else []


def _properties(**facts: object) -> list[Json]:
    known = ((name, value) for name, value in facts.items() if value is not None)
    return [{"name": f"kubectl-lineage:{name}", "value": _text(value)} for name, value in known]


def _text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else printable(str(value))

"""Instruments a TrainJob, whose pod templates are in a runtime and can only be overridden.

Variables go into `spec.trainer` and `spec.initializer`, and volumes into one of three lists, by release.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from kubectl_lineage.kinds.pod_groups import PodGroup, earliest
from kubectl_lineage.kinds.tracer import Tracer, Untraceable
from kubectl_lineage.model.objects import (
    Object,
    add_named,
    all_containers,
    ensure_list,
    ensure_mapping,
    find,
    items_at,
    mapping_at,
    named,
    unshared,
)

SCHEMAS = {"2.0": "podSpecOverrides", "2.1": "podTemplateOverrides", "2.2": "runtimePatches"}
MANAGER = "kubectl-lineage/recorder"
_MOST_PATCHES = 16
_ENDING_FIELDS = ("activeDeadlineSeconds", "terminationGracePeriodSeconds")
_MPI_RUNTIME = re.compile(r"(?<![a-z])(open)?mpi|deepspeed|mlx")
_STEP_LABEL = "trainer.kubeflow.org/trainjob-ancestor-step"


class _Step(NamedTuple):
    name: str  # Its label in the runtime.
    field: str  # Where the TrainJob sets its variables.
    container: str


_TRAINER = _Step("trainer", "spec.trainer", "node")
_STEPS = (
    _Step("dataset-initializer", "spec.initializer.dataset", "dataset-initializer"),
    _Step("model-initializer", "spec.initializer.model", "model-initializer"),
    _TRAINER,
)
# An override may not give variables to containers of these names.
STEP_CONTAINERS = tuple(step.container for step in _STEPS)


def schema_of_spec(spec_fields: Object) -> str:
    """The release that a TrainJob's `spec`, or the properties of `spec` in its CRD, belongs to. Empty if unknown."""
    return next((release for release, name in reversed(SCHEMAS.items()) if name in spec_fields), "")


def runtime_reference(trainjob: Object) -> tuple[str, str]:
    """The kind and name of its runtime."""
    reference = mapping_at(trainjob, "spec.runtimeRef")
    return str(reference.get("kind") or "ClusterTrainingRuntime"), str(reference.get("name"))


def overrides(trainjob: Object) -> Iterator[tuple[str, Object]]:
    """Each job that the TrainJob overrides, with the override as a pod template."""
    for entry in items_at(trainjob, "spec.podSpecOverrides"):
        yield from ((str(job.get("name")), {"spec": entry}) for job in items_at(entry, "targetJobs"))
    for entry in items_at(trainjob, "spec.podTemplateOverrides"):
        yield from ((str(job.get("name")), entry) for job in items_at(entry, "targetJobs"))
    for job in items_at(trainjob, "spec.runtimePatches.*.trainingRuntimeSpec.template.spec.replicatedJobs"):
        yield str(job.get("name")), mapping_at(job, "template.spec.template")


def variable_holders(trainjob: Object) -> list[Object]:
    return [mapping_at(trainjob, step.field) for step in _STEPS]


def instrument_trainjob(trainjob: Object, tracer: Tracer) -> bool:
    """Changes `trainjob` in place, and returns whether any of its containers is now traced."""
    runtime = tracer.runtime
    schema = schema_of_spec(mapping_at(trainjob, "spec")) or tracer.schema or "2.2"
    additions: dict[str, Object] = defaultdict(lambda: {"metadata": {}, "spec": {}})
    ours = [pod for _, pod in overrides(trainjob) if tracer.has_our_volumes(pod)]
    for step in _STEPS:
        if ours and not any(named(pod, "spec.containers", step.container) for pod in ours):
            continue
        pods = {job: _pod(trainjob, runtime, job, step.container, step.field) for job in _jobs(trainjob, runtime, step)}
        places = [(pod, pod["spec"]["containers"][0]) for pod in pods.values()]
        reasons = [
            tracer.why_untraced(container, pod, trainjob)
            for pod, container in places
            if not tracer.is_traced(container)
        ]
        if step is _TRAINER and _needs_trainer_field(trainjob, runtime):
            reasons.append(
                "adding spec.trainer would change how its runtime starts it (write `trainer: {}` to allow that)"
            )
        for reason in filter(None, reasons):
            tracer.notice(f"container {step.container} is not traced: {reason}")
        if not pods or any(reason is not None for reason in reasons):
            continue
        add_named(ensure_mapping(trainjob, step.field), "env", tracer.variables(places))
        for job, pod in pods.items():
            tracer.add_to_override(additions[job], pod, "containers", {"name": step.container})
    if not additions:
        return False
    if not ours:
        _instrument_other_containers(trainjob, tracer, additions)
        entries = ensure_list(trainjob["spec"], SCHEMAS[schema])
        if schema == "2.2" and len(entries) >= _MOST_PATCHES:
            raise Untraceable(f"it already has the {_MOST_PATCHES} runtimePatches that a TrainJob may have")
        entries += _entries(schema, additions)
    if runtime is None:
        kind, name = runtime_reference(trainjob)
        tracer.notice(f"{kind} {name} was not read, so its jobs are taken to be: {', '.join(additions)}")
    if tracer.adds_containers:
        tracer.notice("a TrainJob cannot add containers, so --runtime-image and --s3-proxy do not apply")
    return True


def _instrument_other_containers(trainjob: Object, tracer: Tracer, additions: dict[str, Object]) -> None:
    """The runtime's containers that belong to no step get their variables from the override."""
    runtime = tracer.runtime
    for job, entry in _runtime_jobs(runtime).items():
        template = mapping_at(entry, "template.spec.template")
        for group in ("initContainers", "containers"):
            for written in items_at(template, f"spec.{group}"):
                name = str(written.get("name"))
                if name in STEP_CONTAINERS or tracer.why_untraced(written, template) == "":
                    continue
                pod = _pod(trainjob, runtime, job, name)
                container = pod["spec"]["containers"][0]
                if reason := tracer.why_untraced(container, pod, trainjob):
                    tracer.notice(f"container {name} is not traced: {reason}")
                elif reason is None:
                    variables = tracer.variables([(pod, container)])
                    tracer.add_to_override(additions[job], pod, group, {"name": name, "env": variables})


def _entries(schema: str, additions: dict[str, Object]) -> list[Object]:
    if schema == "2.2":
        jobs = [{"name": job, "template": {"spec": {"template": pod}}} for job, pod in additions.items()]
        return [{"manager": MANAGER, "trainingRuntimeSpec": {"template": {"spec": {"replicatedJobs": jobs}}}}]
    return [
        {"targetJobs": [{"name": job}], **(pod if schema == "2.1" else pod["spec"])} for job, pod in additions.items()
    ]


def _runtime_jobs(runtime: Object | None) -> dict[str, Object]:
    return {str(job.get("name")): job for job in items_at(runtime, "spec.template.spec.replicatedJobs")}


def _jobs(trainjob: Object, runtime: Object | None, step: _Step) -> list[str]:
    """Every job that gets the step's variables. Each must get the volumes too, or LD_AUDIT would name no file."""
    if runtime is None:
        return _stock_jobs(trainjob, step)
    is_mpi_trainer = step is _TRAINER and find(runtime, "spec.mlPolicy.mpi") is not None
    jobs = []
    for name, job in _runtime_jobs(runtime).items():
        is_labelled = mapping_at(job, "template.metadata.labels").get(_STEP_LABEL) == step.name
        has_container = named(job, "template.spec.template.spec.containers", step.container)
        if has_container and (is_labelled or (is_mpi_trainer and name == "node")):
            jobs.append(name)
    return jobs


def _stock_jobs(trainjob: Object, step: _Step) -> list[str]:
    """Those of the runtimes that come with the operator, for a runtime that could not be read."""
    if step is not _TRAINER:
        return [step.name] if find(trainjob, step.field) is not None else []
    _, runtime_name = runtime_reference(trainjob)
    is_mpi = "launcher" in dict(overrides(trainjob)) or _MPI_RUNTIME.search(runtime_name)
    return ["launcher", "node"] if is_mpi else ["node"]


def _needs_trainer_field(trainjob: Object, runtime: Object | None) -> bool:
    """Most frameworks get their rendezvous variables only when `spec.trainer` exists."""
    is_indifferent = runtime is not None and mapping_at(runtime, "spec.mlPolicy").keys() <= {"numNodes", "mpi"}
    return find(trainjob, _TRAINER.field) is None and not is_indifferent


def _pod(trainjob: Object, runtime: Object | None, job: str, name: str, field: str = "") -> Object:
    """As much of the job's pod as the rewrite looks at, with only one container, which `field` adds variables to."""
    job_spec = mapping_at(_runtime_jobs(runtime).get(job), "template.spec")
    layers = [mapping_at(job_spec, "template")]
    layers += [pod for target, pod in overrides(trainjob) if target == job]
    containers = [each for layer in layers for each in all_containers(layer) if each.get("name") == name]
    containers += [mapping_at(trainjob, field)] if field else []
    container = _merged(containers) | {"name": name}
    for key in ("env", "envFrom", "volumeMounts"):
        container[key] = items_at(containers, f"*.{key}")
    annotations = _merged(mapping_at(layer, "metadata.annotations") for layer in layers)
    volumes = {str(volume.get("name")): volume for volume in items_at(layers, "*.spec.volumes")}
    whole_spec = _merged(mapping_at(layer, "spec") for layer in layers)
    spec = {key: whole_spec[key] for key in _ENDING_FIELDS if key in whole_spec}
    deadlines = PodGroup(layers[0], (trainjob, mapping_at(trainjob, "spec"), job_spec)).deadlines
    spec["activeDeadlineSeconds"] = earliest([*deadlines, spec.get("activeDeadlineSeconds")])
    spec |= {"containers": [container], "volumes": list(volumes.values())}
    pod: Object = unshared({"metadata": {"annotations": annotations}, "spec": spec})
    return pod


def _merged(mappings: Iterable[Object]) -> Object:
    return {key: value for mapping in mappings for key, value in mapping.items()}

"""The one rewrite that apply, prepare, diff and the webhook share. It works on plain data, and only ever adds."""

from __future__ import annotations

from dataclasses import dataclass, replace

from kubectl_lineage.kinds import description, kind_of
from kubectl_lineage.kinds.base import Kind
from kubectl_lineage.kinds.labels import RUN_LABEL, SKIP_ANNOTATION
from kubectl_lineage.kinds.pod_groups import earliest
from kubectl_lineage.kinds.tracer import Untraceable
from kubectl_lineage.manifest.rewrite.injection import (
    SESSION_ANNOTATIONS,
    SHIM_VOLUME,
    STAGING_CONTAINER,
    WORKLOAD_ANNOTATIONS,
    Injection,
    Session,
)
from kubectl_lineage.manifest.rewrite.pods import is_sidecar, is_traced, opts_out, why_untraced
from kubectl_lineage.manifest.rewrite.proxy import is_proxy
from kubectl_lineage.manifest.rewrite.tracer import PodTracer
from kubectl_lineage.model.objects import (
    Object,
    WrongShape,
    all_containers,
    ensure_mapping,
    find_all,
    items_at,
    mapping_at,
    named,
    unshared,
)
from pod_shim.protocol.layout import CONFIG_VARIABLE, RecorderConfig

_OF_ONE_CONTAINER = (
    *("container", "mounts", "hold", "grace", "message_file"),
    *("secret_paths", "secret_variables", "plain_variables", "secrets_in_command"),
)


@dataclass(frozen=True)
class Rewrite:
    original: Object
    rewritten: Object  # Equal to `original` if that is untraceable or instrumented already.
    label: str = ""  # An instrumented workload keeps its own.
    notices: tuple[str, ...] = ()
    untraceable: str = ""  # The reason, worded to follow "job/train is not traced: ".

    @property
    def changed(self) -> bool:
        return self.rewritten is not self.original


def rewrite(workload: Object, injection: Injection) -> Rewrite:
    """Never changes its argument."""
    kind = kind_of(workload)
    if kind is None:
        problem = f"{workload.get('kind')} of {workload.get('apiVersion')} is not a supported kind"
        return Rewrite(workload, workload, untraceable=problem)
    # A merge patch or an edit can leave part of an earlier rewrite, which is then completed.
    if present := injection_of(workload):
        injection = replace(present, runtime=injection.runtime)
    rewritten: Object = unshared(workload)
    try:
        notices = _instrument(kind, rewritten, injection)
        if rewritten == workload:
            return Rewrite(workload, workload, injection.config.label)
        for place in kind.label_places(rewritten):
            ensure_mapping(rewritten, place)[RUN_LABEL] = injection.config.label
        for name, value in injection.annotations.items():
            ensure_mapping(rewritten, kind.run_annotations)[name] = value
    except (Untraceable, WrongShape) as reason:
        if present:
            return Rewrite(workload, workload, present.config.label)
        return Rewrite(workload, workload, untraceable=str(reason))
    return Rewrite(workload, rewritten, injection.config.label, notices)


def _instrument(kind: Kind, workload: Object, injection: Injection) -> tuple[str, ...]:
    """Returns the notices for the user."""
    if opts_out(workload):
        raise Untraceable(f"it is annotated {SKIP_ANNOTATION}")
    # An injection that was read back stays as it is: a deadline may change on a live Job, but its template may not.
    is_new = not injection.config.workload
    if is_new:
        config = injection.config._replace(
            workload=injection.schedule or description(workload),
            deadline=0,
            tasks=_tasks_to_succeed(kind, workload),
            pods=_pods(kind, workload),
            no_retries=kind.never_retries(workload),
        )
        injection = replace(injection, config=config)
    tracer = PodTracer(workload, injection, reads_deadlines=is_new)
    is_any_traced = kind.instrument(workload, tracer)
    notices = tuple(dict.fromkeys(tracer.notices))
    if not is_any_traced:
        raise Untraceable("; ".join(notices) or "it has no container that can be traced")
    return notices


def _tasks_to_succeed(kind: Kind, workload: Object) -> int:
    """How many containers must exit 0, or 0 if success cannot be told from the traced ones alone.

    A record that is read after its workload is gone is checked against this, so that pods that are missing show.
    """
    total = 0
    for pods, template in kind.pods_to_succeed(workload):
        containers = [container for container in all_containers(template) if not is_sidecar(container, template)]
        if pods is None or any(why_untraced(container, template, workload) is not None for container in containers):
            return 0
        total += pods * len(containers)
    return total


def _pods(kind: Kind, workload: Object) -> int:
    """Of a workload that has several, all of one template."""
    counts = [pods or 0 for pods, _ in kind.pods_to_succeed(workload)]
    return counts[0] if len(counts) == 1 and counts[0] > 1 else 0


def pods_and_containers(workload: Object) -> tuple[list[Object], list[Object]]:
    """Where the rewrite puts volumes, and where it puts variables."""
    kind = kind_of(workload)
    return kind.instrumented_parts(workload) if kind else ([], [])


def has_deadline(instrumented: Object) -> bool:
    return any(config.deadline for config in _configs(pods_and_containers(instrumented)[1]))


def injection_of(workload: Object) -> Injection | None:
    """What an instrumented workload was given. Rewriting its manifest with this gives the same pod templates."""
    pods, containers = pods_and_containers(workload)
    volume = next(filter(None, (named(pod, "spec.volumes", SHIM_VOLUME) for pod in pods)), None)
    configs = _configs(containers)
    kind = kind_of(workload)
    if not (kind and volume and configs):
        return None
    secrets = [mapping_at(source, "secret") for source in items_at(volume, "projected.sources") if "secret" in source]
    staging = next((container for container in containers if container.get("name") == STAGING_CONTAINER), {})
    proxy = next((container for container in containers if is_proxy(str(container.get("name")))), {})
    shim, *shim_parts = [*map(str, find_all(volume, "projected.sources.*.configMap.name"))] or [""]
    annotations = mapping_at(workload, kind.run_annotations)
    return Injection(
        configs[0]._replace(
            bundle_dir=max(config.bundle_dir for config in configs),
            deadline=earliest([config.deadline for config in configs]),
        ),
        shim=shim,
        shim_parts=tuple(shim_parts),
        key_secret=next((str(secret.get("name")) for secret in secrets if secret.get("items")), ""),
        session_secret=next((str(secret.get("name")) for secret in secrets if not secret.get("items")), ""),
        runtime_image=str(staging.get("image", "")),
        s3_proxy=str(proxy.get("image", "")),
        s3_upstream=next((word for word in proxy.get("command", ()) if "://" in word), ""),
        schema=kind.schema_of(workload),
        session=next(filter(None, map(_session_of, pods)), None),
        annotations={name: str(annotations[name]) for name in WORKLOAD_ANNOTATIONS if name in annotations},
    )


def _session_of(pod: Object) -> Session | None:
    token, authority = (str(mapping_at(pod, "metadata.annotations").get(name) or "") for name in SESSION_ANNOTATIONS)
    return Session(token, authority) if token else None


def _configs(containers: list[Object]) -> list[RecorderConfig]:
    return [config for container in containers if is_traced(container) and (config := _config_of(container))]


def _config_of(container: Object) -> RecorderConfig | None:
    try:
        config = RecorderConfig.loads(named(container, "env", CONFIG_VARIABLE)["value"])
        config = config._replace(include=tuple(config.include), exclude=tuple(config.exclude))
        config = config._replace(bundle_dir=str(config.bundle_dir), deadline=earliest([config.deadline]))
    except (AttributeError, KeyError, TypeError, ValueError):
        return None
    return config._replace(**{name: RecorderConfig._field_defaults[name] for name in _OF_ONE_CONTAINER})

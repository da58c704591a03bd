"""What an update to an instrumented workload needs.

Applying the original manifest again drops all, some or none of what we added, depending on how it is merged.
Most templates are immutable, so exactly the same must be put back.
"""

from __future__ import annotations

from dataclasses import replace
from itertools import zip_longest

from kubectl_lineage.manifest.fields import Object, add_named, items_at, named, unshared
from kubectl_lineage.manifest.injection import SHIM_VOLUME, STATE_VOLUME, Injection, shim_mount, state_mount
from kubectl_lineage.manifest.kinds import CRON_JOB, Kind
from kubectl_lineage.manifest.pods import add_volumes, all_containers, is_traced, why_untraced
from kubectl_lineage.manifest.rewrite import Rewrite, rewrite
from pod_shim.layout import CONFIG_VARIABLE

_VARIABLES = ("LD_AUDIT", CONFIG_VARIABLE)


def restored(kind: Kind, workload: Object, old: Object, injection: Injection) -> Rewrite | None:
    """`injection` is what `old` was given. None if nothing is missing."""
    result: Object = unshared(rewrite(workload, injection).rewritten)
    pods = kind.pod_templates(result)
    for pod, old_pod in zip_longest(pods, kind.pod_templates(old)[: len(pods)], fillvalue=Object()):
        traced_before = {container["name"]: container for container in filter(is_traced, all_containers(old_pod))}
        for container in all_containers(pod):
            before = traced_before.get(container["name"], {})
            if before and why_untraced(container, pod, result) is None:
                add_named(container, "env", [named(before, "env", name) for name in _VARIABLES])
            if is_traced(container):  # LD_AUDIT must never be left without its module.
                add_named(container, "volumeMounts", [shim_mount(), state_mount()])
                add_volumes(pod, injection)
                if container["volumeMounts"] == before.get("volumeMounts"):
                    _copy_config(before, container)
    if kind is CRON_JOB:
        _refresh(result, injection)
    return None if result == workload else Rewrite(workload, result)


def _refresh(cron_job: Object, injection: Injection) -> None:
    """Its template may have changed to mount other volumes and Secrets, which the recorder must be told."""
    bare = unshared(cron_job)
    for container in filter(is_traced, _containers(bare)):
        for field, ours in {"env": _VARIABLES, "volumeMounts": (SHIM_VOLUME, STATE_VOLUME)}.items():
            container[field] = [item for item in items_at(container, field) if item["name"] not in ours]
    anew = replace(injection, config=injection.config._replace(workload=""), runtime_image="", s3_proxy="")
    for container, model in zip(_containers(cron_job), _containers(rewrite(bare, anew).rewritten), strict=True):
        if is_traced(container):
            _copy_config(model, container)


def _copy_config(source: Object, container: Object) -> None:
    named(container, "env", CONFIG_VARIABLE).update(named(source, "env", CONFIG_VARIABLE))


def _containers(cron_job: Object) -> list[Object]:
    return [container for pod in CRON_JOB.pod_templates(cron_job) for container in all_containers(pod)]

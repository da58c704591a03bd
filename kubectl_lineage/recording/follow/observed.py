"""What the cluster knows of a run: its workload, which pods are its own, and their tasks."""

from __future__ import annotations

import re
from typing import Literal

from kubectl_lineage.cluster.attempts import Attempt, image_digest
from kubectl_lineage.kinds import label_of
from kubectl_lineage.kinds.base import Kind
from kubectl_lineage.kinds.labels import COMPLETION_INDEX
from kubectl_lineage.manifest.rewrite.pods import is_traced, why_untraced
from kubectl_lineage.manifest.rewrite.proxy import is_proxy
from kubectl_lineage.manifest.secret_sources import secret_sources
from kubectl_lineage.model import Cluster, Run, Task, Workload, run_id, task_id
from kubectl_lineage.model.objects import (
    Object,
    all_containers,
    container_named,
    find,
    find_all,
    items_at,
    mapping_at,
    moment,
    named,
)
from pod_shim.protocol.layout import RANK_VARIABLES
from pod_shim.redaction import SecretSources, mask_arguments, mask_fields, mask_text

# "traced" and "untraced" containers are tasks. A proxy sends frames for another, and "output" is only shown.
Purpose = Literal["traced", "untraced", "proxy", "output"]

# How long pods that outlive their workload are waited for. After a failure they may well hang for good.
DRAIN_SECONDS = {"Succeeded": 600, "Failed": 30, "Unknown": 60}
_KEEP_NOTHING = {"emptyDir", "configMap", "secret", "projected", "downwardAPI", "image"}  # Kinds of volume.


def new_run(kind: Kind, workload: Object, cluster: Cluster) -> Run:
    metadata, label = workload["metadata"], label_of(workload) or ""
    return Run(
        run_id(label, metadata["uid"]),
        label,
        Workload(kind.kind, metadata["namespace"], metadata["name"], workload["apiVersion"], metadata["uid"]),
        cluster=cluster,
        labels=mask_fields(mapping_at(metadata, "labels")),
        started=moment(metadata.get("creationTimestamp")),
    )


def finish_time(kind: Kind, workload: Object) -> int | None:
    """When the workload ended, by the cluster's clock."""
    if not kind.outcome(workload):
        return None
    for path in kind.end_times:
        if times := [when for found in find_all(workload, path) if (when := moment(found))]:
            return max(times)
    return None


def exits(kind: Kind, task: Task) -> bool:
    """Whether it is expected to, once the work is done."""
    return kind.pods_exit and task.role not in kind.endless_roles


def failure_reason(kind: Kind, workload: Object) -> str:
    failed = [item for item in items_at(workload, "status.conditions") if item.get("type") == "Failed"]
    messages = [find(failed, "*.message"), *(find(workload, path) for path in kind.messages)]
    return mask_text(str(next(filter(None, messages), "")))


def purposes(pod: Object, kind: Kind, workload: Object) -> dict[str, Purpose]:
    """The containers that matter. Those left out opted out, or were added by an operator or a mesh."""
    found = {container["name"]: _purpose(container, pod, kind, workload) for container in all_containers(pod)}
    return {name: purpose for name, purpose in found.items() if purpose}


def _purpose(container: Object, pod: Object, kind: Kind, workload: Object) -> Purpose | None:
    name = container["name"]
    if is_proxy(name):
        return "proxy"
    if is_traced(container):
        return "traced"
    if kind.only_relays_output(pod, name):
        return "output"
    if not kind.is_users_container(workload, name):
        return None
    if not kind.label_of(workload):
        return "output" if container.get("restartPolicy") == "Always" else "untraced"
    has_opted_out = why_untraced(container, pod, workload) == ""
    return None if has_opted_out else "untraced"


def new_task(pod: Object, attempt: Attempt, kind: Kind) -> Task:
    metadata = pod["metadata"]
    container = container_named(pod, attempt.container)
    marks = mapping_at(metadata, "annotations") | mapping_at(metadata, "labels")
    index = _number(marks.get(COMPLETION_INDEX))
    variables = (_number(named(container, "env", name).get("value")) for name in RANK_VARIABLES)
    ranks = (index, *variables, _number(marks.get(kind.rank_label)))
    return Task(
        task_id(metadata["uid"], attempt.container, index, attempt.number),
        metadata["name"],
        metadata["uid"],
        attempt.container,
        attempt.number,
        rank=next((rank for rank in ranks if rank is not None), None),
        role=marks.get(kind.role_label),
        node=pod["spec"].get("nodeName"),
        image=container.get("image"),
        image_digest=image_digest(attempt.image_id),
        command=mask_arguments([*container.get("command", ()), *container.get("args", ())]),
        started=attempt.started,
        finished=attempt.finished,
        exit_code=attempt.exit_code,
        is_preparation=_is_preparation(pod, container),
    )


def _is_preparation(pod: Object, container: Object) -> bool:
    if not named(pod, "spec.initContainers", container["name"]) or container.get("restartPolicy") == "Always":
        return False
    writable = (mount for mount in items_at(container, "volumeMounts") if not mount.get("readOnly"))
    volumes = [named(pod, "spec.volumes", mount["name"]) for mount in writable]
    return not container.get("volumeDevices") and all(
        volume.keys() & _KEEP_NOTHING or find(volume, "*.readOnly") for volume in volumes
    )


def secret_sources_of(pod: Object, container: str) -> SecretSources:
    """The live pod also has what an edit, an operator or a webhook added after the rewrite."""
    return secret_sources([container_named(pod, container)], is_of_pod=True)


def _number(text: object) -> int | None:
    return int(text) if isinstance(text, str) and re.fullmatch(r"[0-9]{1,9}", text) else None

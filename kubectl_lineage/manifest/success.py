"""How many containers must exit 0 for a workload to succeed.

A record that is read after its workload is gone is checked against this, so that one with pods missing is not
taken for whole.
"""

from __future__ import annotations

from kubectl_lineage.manifest.fields import Object, find, items_at, mapping_at
from kubectl_lineage.manifest.kinds import CRON_JOB, JOB, JOB_SET, POD, Kind
from kubectl_lineage.manifest.pods import all_containers, is_sidecar, why_untraced


def tasks_to_succeed(kind: Kind, workload: Object) -> int:
    """0 if success cannot be told from the traced containers alone."""
    total = 0
    for pods, template in _groups(kind, workload):
        containers = [container for container in all_containers(template) if not is_sidecar(container, template)]
        if pods is None or any(why_untraced(container, template, workload) is not None for container in containers):
            return 0
        total += pods * len(containers)
    return total


def never_retries(kind: Kind, workload: Object) -> bool:
    """Whether success shows that no pod failed and was replaced."""
    spec = mapping_at(workload, "spec.jobTemplate.spec" if kind is CRON_JOB else "spec")
    excuses = spec.get("podFailurePolicy") or spec.get("backoffLimitPerIndex")
    return kind is POD or (kind in (JOB, CRON_JOB) and spec.get("backoffLimit") == 0 and not excuses)


def _groups(kind: Kind, workload: Object) -> list[tuple[int | None, Object]]:
    """Each pod template, after the number of its pods that must succeed."""
    spec = mapping_at(workload, "spec.jobTemplate.spec" if kind is CRON_JOB else "spec")
    if kind is POD:
        return [(1, workload)]
    # A restarted JobSet runs again what had succeeded.
    if spec.get("successPolicy") or spec.get("elasticPolicy") or find(spec, "failurePolicy.maxRestarts"):
        return []
    if kind in (JOB, CRON_JOB):
        return [(_completions(spec), mapping_at(spec, "template"))]
    if kind is JOB_SET:
        return [
            (_times(job.get("replicas", 1), _completions(job_spec)), mapping_at(job_spec, "template"))
            for job in items_at(spec, "replicatedJobs")
            for job_spec in [mapping_at(job, "template.spec")]
        ]
    if kind.kind in ("PyTorchJob", "XGBoostJob", "JAXJob"):  # The others have pods that never exit.
        roles = items_at(workload, kind.templates[0].removesuffix(".*.template"))
        return [(_times(role.get("replicas", 1), 1), mapping_at(role, "template")) for role in roles]
    return []


def _completions(job_spec: Object) -> int | None:
    if job_spec.get("successPolicy"):
        return None
    return _times(job_spec.get("completions") or (1 if job_spec.get("parallelism") in (None, 1) else None), 1)


def _times(count: object, each: int | None) -> int | None:
    return count * each if isinstance(count, int) and count >= 0 and each else None

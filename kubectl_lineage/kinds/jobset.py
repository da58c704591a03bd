"""JobSet, whose pods belong to Jobs that it makes."""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING

from kubectl_lineage.cluster.resources import ApiError, resource_path
from kubectl_lineage.kinds.base import Kind, Needed
from kubectl_lineage.kinds.batch import JOB, completions
from kubectl_lineage.kinds.labels import COMPLETION_INDEX
from kubectl_lineage.kinds.pod_groups import whole_number
from kubectl_lineage.kinds.status import conditions, ended_pods, phases
from kubectl_lineage.model.objects import Object, find, find_all, items_at, mapping_at

if TYPE_CHECKING:
    from kubectl_lineage.cluster.api import Api

_ORDERING_FIELDS = ("spec.replicatedJobs.*.dependsOn", "spec.startupPolicy.startupPolicyOrder")


class MadeOfJobs(Kind):
    """A JobSet, or a kind that is run as one."""

    name_label = "jobset.sigs.k8s.io/jobset-name"
    role_label = "jobset.sigs.k8s.io/replicatedjob-name"
    rank_label = COMPLETION_INDEX

    def _ended_pods(self, api: Api, workload: Object) -> int:
        """Its own status counts Jobs, each of which had a pod at least."""
        metadata, counted = workload["metadata"], super()._ended_pods(api, workload)
        path = resource_path(JOB.api_version, JOB.plural, metadata["namespace"])
        with contextlib.suppress(ApiError):
            jobs = api.items(path, labelSelector=f"{self.name_label}={metadata['name']}")
            return max(counted, sum(ended_pods(job, JOB.pod_counters) for job in jobs))
        return counted


class JobSet(MadeOfJobs):
    kind, group, versions = "JobSet", "jobset.x-k8s.io", ("v1alpha2",)
    templates = ("spec.replicatedJobs.*.template.spec.template",)
    uid_labels = ("jobset.sigs.k8s.io/jobset-uid",)
    succeeded = (*conditions("Completed"), *phases("status.terminalState", "Completed"))
    failed = (*conditions("Failed"), *phases("status.terminalState", "Failed"))
    pod_counters = "status.replicatedJobsStatus.*"
    deleting_fields = (
        "spec.ttlSecondsAfterFinished",
        "spec.replicatedJobs.*.template.spec.ttlSecondsAfterFinished",
        "spec.replicatedJobs.*.template.spec.activeDeadlineSeconds",
    )

    def deletes_pods(self, workload: Object) -> str:
        restarts = find(workload, "spec.failurePolicy.maxRestarts")
        return super().deletes_pods(workload) or (f"maxRestarts: {restarts}" if restarts else "")

    def deletes_on_failure(self, workload: Object) -> str:
        """As a Job, but OnFailure is the default."""
        if any(find(pod, "spec.restartPolicy") != "Never" for pod in self.pod_templates(workload)):
            return "restartPolicy: OnFailure"
        return self._deletes_other_pods(workload)

    def has_own_domain(self, workload: Object) -> bool:
        return not find(workload, "spec.network.subdomain")

    def pods_to_succeed(self, workload: Object) -> Needed:
        # A restarted JobSet runs again what had succeeded.
        if find(workload, "spec.successPolicy") or find(workload, "spec.failurePolicy.maxRestarts"):
            return []
        needed: Needed = []
        for job in items_at(workload, "spec.replicatedJobs"):
            replicas, each = whole_number(job.get("replicas", 1)), completions(mapping_at(job, "template.spec"))
            pods = None if replicas is None or each is None else replicas * each
            needed.append((pods, mapping_at(job, "template.spec.template")))
        return needed

    def pods_that_ran(self, api: Api, workload: Object) -> int:
        return super().pods_that_ran(api, workload) + int(find(workload, "status.restarts") or 0)

    def _pods_started_together(self, workload: Object) -> int:
        is_ordered = any(found != "AnyOrder" for path in _ORDERING_FIELDS for found in find_all(workload, path))
        return 0 if is_ordered else super()._pods_started_together(workload)


JOB_SET = JobSet()

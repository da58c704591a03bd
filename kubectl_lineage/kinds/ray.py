"""KubeRay's kinds. Their pods go on running after the work is done."""

from __future__ import annotations

from typing import TYPE_CHECKING

from kubectl_lineage.kinds.base import Kind
from kubectl_lineage.kinds.batch import JOB
from kubectl_lineage.kinds.pod_groups import groups_at, traced_replicas
from kubectl_lineage.kinds.status import phases
from kubectl_lineage.kinds.tracer import Tracer, Untraceable
from kubectl_lineage.model.objects import Object, find

if TYPE_CHECKING:
    from kubectl_lineage.cluster.api import Api

_SUBMITTER_RESOURCES = {"requests": {"cpu": "500m", "memory": "200Mi"}, "limits": {"cpu": "1", "memory": "1Gi"}}
_JOB_WORKERS = "spec.rayClusterSpec.workerGroupSpecs.*.template"


class _RayKind(Kind):
    group, versions = "ray.io", ("v1", "v1alpha1")
    role_label = "ray.io/node-type"
    address_variables = (
        "(FQ_)?RAY_IP",
        "RAY_((DASHBOARD_)?ADDRESS|CLUSTER_NAME|CLOUD_INSTANCE_ID|JOB_SUBMISSION_ID)",
        "KUBERAY_GEN_RAY_START_CMD",
    )
    pods_exit = False
    is_editable = True


class RayCluster(_RayKind):
    kind = "RayCluster"
    templates = ("spec.headGroupSpec.template", "spec.workerGroupSpecs.*.template")
    name_label = "ray.io/cluster"
    deleting_fields = ("spec.enableInTreeAutoscaling",)


class RayJob(_RayKind):
    kind = "RayJob"
    templates = ("spec.rayClusterSpec.headGroupSpec.template", _JOB_WORKERS)
    extra_pod = (_SUBMITTER_RESOURCES, "spec.submitterPodTemplate")
    succeeded = ({"status.jobDeploymentStatus": "Complete", "status.jobStatus": "SUCCEEDED"},)
    failed = phases("status.jobDeploymentStatus", "Complete", "Failed", "ValidationFailed")
    end_times = ("status.endTime",)
    states = ("status.jobDeploymentStatus",)
    deleting_fields = ("spec.shutdownAfterJobFinishes", "spec.deletionStrategy")

    def deletes_on_failure(self, workload: Object) -> str:
        """Each attempt gets a new cluster."""
        retries = find(workload, "spec.backoffLimit")
        return f"backoffLimit: {retries}" if retries else ""

    def instrument(self, workload: Object, tracer: Tracer) -> bool:
        if find(workload, "spec.clusterSelector") and not self.pod_groups(workload):
            raise Untraceable("it runs on an existing Ray cluster (submit that RayCluster with lineage instead)")
        return super().instrument(workload, tracer)

    def pod_selectors(self, workload: Object) -> list[dict[str, str]]:
        """The submitter is a Job of the same name. Before 1.7, KubeRay puts no label of its own on its pods."""
        selectors = super().pod_selectors(workload)
        if find(workload, "spec.submissionMode") in (None, "K8sJobMode"):
            selectors.append({"labelSelector": f"{JOB.name_label}={workload['metadata']['name']}"})
        return selectors

    def only_relays_output(self, pod: Object, name: str) -> bool:
        return name == "ray-job-submitter" or find(pod, "metadata.ownerReferences.*.kind") == JOB.kind

    def pods_that_ran(self, api: Api, workload: Object) -> int:
        """It counts attempts, each with a cluster of its own."""
        earlier_heads = max(self._ended_pods(api, workload) - 1, 0)
        if find(workload, "status.jobStatus") not in ("RUNNING", "SUCCEEDED", "FAILED", "STOPPED"):
            return earlier_heads
        return earlier_heads + 1 + traced_replicas(groups_at(workload, _JOB_WORKERS))


RAY_JOB = RayJob()
RAY_CLUSTER = RayCluster()

"""The kinds of Kubeflow's training operator and MPI operator. TrainJob has a module of its own."""

from __future__ import annotations

from kubectl_lineage.kinds.base import Kind, Needed
from kubectl_lineage.kinds.pod_groups import whole_number
from kubectl_lineage.kinds.status import conditions
from kubectl_lineage.model.objects import Object, find, find_all, items_at, mapping_at


class KubeflowJob(Kind):
    group = "kubeflow.org"
    versions: tuple[str, ...] = ("v1",)
    name_label = "training.kubeflow.org/job-name"
    role_label = "training.kubeflow.org/replica-type"
    rank_label = "training.kubeflow.org/replica-index"
    address_variables = ("(PET_)?MASTER_ADDR", "PET_RDZV_(ENDPOINT|ID)", "TF_CONFIG", "COORDINATOR_ADDRESS")
    succeeded = conditions("Succeeded")
    failed = conditions("Failed")
    suspend = "spec.runPolicy.suspend"
    pod_counters = "status.replicaStatuses.*"
    deleting_fields = ("spec.runPolicy.ttlSecondsAfterFinished", "spec.runPolicy.cleanPodPolicy")
    is_editable = True

    def __init__(self, kind: str, roles: str) -> None:
        self.kind, self._roles = kind, f"spec.{roles}"
        self.templates = (f"{self._roles}.*.template",)

    def pods_to_succeed(self, workload: Object) -> Needed:
        has_endless_pods = self.endless_roles or not self.pods_exit
        if has_endless_pods or find(workload, "spec.successPolicy") or find(workload, "spec.elasticPolicy"):
            return []
        roles = items_at(workload, self._roles)
        return [(whole_number(role.get("replicas", 1)), mapping_at(role, "template")) for role in roles]

    def deletes_on_failure(self, workload: Object) -> str:
        policies = find_all(workload, f"{self._roles}.*.restartPolicy")
        return "restartPolicy: ExitCode" if "ExitCode" in policies else ""


class TFJob(KubeflowJob):
    endless_roles = ("ps",)


class MPIJob(KubeflowJob):
    versions = ("v2beta1", "v1")
    role_label = "training.kubeflow.org/job-role"
    pods_exit = False

    def deletes_on_failure(self, workload: Object) -> str:
        """Its launcher is a Job, whose policy is OnFailure by default."""
        if find(workload, f"{self._roles}.Launcher.restartPolicy") in (None, "OnFailure"):
            return "restartPolicy: OnFailure"
        return super().deletes_on_failure(workload)


KUBEFLOW_JOBS = (
    KubeflowJob("PyTorchJob", "pytorchReplicaSpecs"),
    TFJob("TFJob", "tfReplicaSpecs"),
    KubeflowJob("XGBoostJob", "xgbReplicaSpecs"),
    KubeflowJob("JAXJob", "jaxReplicaSpecs"),
    MPIJob("MPIJob", "mpiReplicaSpecs"),
)

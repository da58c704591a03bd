"""Kubeflow Trainer's TrainJob, which is run as a JobSet made from the templates of a runtime."""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING

from kubectl_lineage.cluster.resources import ApiError, resource_path
from kubectl_lineage.kinds import trainjob_overrides as overriding
from kubectl_lineage.kinds.jobset import JOB_SET, MadeOfJobs
from kubectl_lineage.kinds.status import conditions
from kubectl_lineage.kinds.tracer import Tracer
from kubectl_lineage.model.objects import Object, all_containers, find_all, mapping_at

if TYPE_CHECKING:
    from kubectl_lineage.cluster.api import Api


class TrainJob(MadeOfJobs):
    kind, group, versions = "TrainJob", "trainer.kubeflow.org", ("v1alpha1",)
    runtime_kinds = ("TrainingRuntime", "ClusterTrainingRuntime")
    override_lists = tuple(overriding.SCHEMAS.values())
    succeeded = conditions("Complete")
    failed = conditions("Failed")
    pod_counters = "status.jobsStatus.*"
    deleting_fields = ("spec.activeDeadlineSeconds",)

    def deletes_on_failure(self, workload: Object) -> str:
        """Its runtime decides, and a JobSet's defaults do delete them."""
        return "when one of its Jobs fails"

    def instrument(self, workload: Object, tracer: Tracer) -> bool:
        return overriding.instrument_trainjob(workload, tracer)

    def instrumented_parts(self, workload: Object) -> tuple[list[Object], list[Object]]:
        pods = [pod for _, pod in overriding.overrides(workload)]
        containers = [container for pod in pods for container in all_containers(pod)]
        return pods, [*overriding.variable_holders(workload), *containers]

    def runtime_reference(self, workload: Object) -> tuple[str, str]:
        return overriding.runtime_reference(workload)

    def installed_runtime(self, api: Api, workload: Object, namespace: str) -> Object | None:
        kind, name = self.runtime_reference(workload)
        scope = None if kind.startswith("Cluster") else namespace
        with contextlib.suppress(ApiError):
            return api.get(resource_path(workload["apiVersion"], f"{kind.lower()}s", scope, name))
        return None

    def schema_of(self, workload: Object) -> str:
        return overriding.schema_of_spec(mapping_at(workload, "spec"))

    def installed_schema(self, api: Api) -> str:
        """From the CRD, or else from the OpenAPI document, which every user may read but which can lag behind."""
        crd = resource_path("apiextensions.k8s.io/v1", "customresourcedefinitions", name=f"{self.plural}.{self.group}")
        places = {
            crd: "spec.versions.*.schema.openAPIV3Schema.properties.spec.properties",
            f"/openapi/v3/apis/{self.api_version}": "components.schemas.*.properties.spec.properties",
        }
        for path, fields in places.items():
            with contextlib.suppress(ApiError):
                return max(map(overriding.schema_of_spec, find_all(api.get(path), fields)), default="")
        return ""

    def pod_maker(self, workload: Object, runtime: Object | None) -> Object | None:
        if not runtime:
            return None
        identity = {"apiVersion": JOB_SET.api_version, "kind": JOB_SET.kind, "metadata": workload["metadata"]}
        return {**identity, "spec": mapping_at(runtime, "spec.template.spec")}

    def is_users_container(self, workload: Object, name: str) -> bool:
        """Without the runtime, only its steps are known to be."""
        return name in overriding.STEP_CONTAINERS


TRAIN_JOB = TrainJob()

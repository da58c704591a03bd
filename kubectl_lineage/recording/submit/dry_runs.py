"""Creates objects as dry runs, which pass through all of the cluster's policies."""

from __future__ import annotations

from kubectl_lineage.cluster.api import Api
from kubectl_lineage.cluster.resources import ApiError, resource_path
from kubectl_lineage.kinds import supported_kind
from kubectl_lineage.model.objects import Object, mapping_at

# They name objects that the same manifest may be about to create.
_REFERENCES = ("serviceAccountName", "serviceAccount", "priorityClassName", "runtimeClassName")


def pod_from(template: Object, workload_name: str) -> Object:
    metadata = {key: mapping_at(template, f"metadata.{key}") for key in ("labels", "annotations")}
    metadata_with_name = {**metadata, "name": f"{workload_name[:50].rstrip('.-')}-dry-run"}
    spec = mapping_at(template, "spec")
    if spec.get("restartPolicy") not in ("Always", "OnFailure"):  # Kubeflow has policies that pods do not.
        spec = spec | {"restartPolicy": "Never"}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata_with_name, "spec": spec}


def admitted(api: Api, namespace: str, workload: Object) -> Object:
    """The workload as the cluster would store it. Raises ApiError."""
    kind = supported_kind(workload)
    metadata = {key: value for key, value in mapping_at(workload, "metadata").items() if key != "resourceVersion"}
    try:
        path = resource_path(workload["apiVersion"], kind.plural, namespace)
        return api.create(path, workload | {"metadata": metadata}, dryRun="All")
    except ApiError as error:
        spec = mapping_at(workload, "spec")
        if error.is_refusal and kind.is_pod and "found" in str(error) and spec.keys() & _REFERENCES:
            return admitted(api, namespace, workload | {"spec": {key: spec[key] for key in spec.keys() - _REFERENCES}})
        if error.status == 409:  # That it exists is found only after admission.
            return workload
        raise


def is_over_quota(error: ApiError) -> bool:
    return "exceeded quota" in str(error)

"""What the rewrite of a TrainJob needs from the cluster."""

from __future__ import annotations

import contextlib

from kubectl_lineage.cluster.api import Api, ApiError, Object, resource_path
from kubectl_lineage.manifest.fields import find_all
from kubectl_lineage.manifest.kinds import TRAIN_JOB
from kubectl_lineage.manifest.trainjob import runtime_reference, schema_of


def installed_runtime(api: Api, trainjob: Object, namespace: str) -> Object | None:
    kind, name = runtime_reference(trainjob)
    scope = None if kind.startswith("Cluster") else namespace
    with contextlib.suppress(ApiError):
        return api.get(resource_path(trainjob["apiVersion"], f"{kind.lower()}s", scope, name))
    return None


def installed_schema(api: Api) -> str:
    """From the CRD, or else from the OpenAPI document, which every user may read but which can lag behind."""
    crd = resource_path("apiextensions.k8s.io/v1", "customresourcedefinitions", name=f"trainjobs.{TRAIN_JOB.group}")
    places = {
        crd: "spec.versions.*.schema.openAPIV3Schema.properties.spec.properties",
        f"/openapi/v3/apis/{TRAIN_JOB.api_version}": "components.schemas.*.properties.spec.properties",
    }
    for path, fields in places.items():
        with contextlib.suppress(ApiError):
            return max(map(schema_of, find_all(api.get(path), fields)), default="")
    return ""

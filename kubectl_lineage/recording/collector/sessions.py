"""The life of a submission's session Secret, which must not outlast its workload.

A ConfigMap of the same name owns it. Whatever is refused here is left for `gc`.
"""

from __future__ import annotations

import contextlib

from kubectl_lineage.cluster.api import Api
from kubectl_lineage.cluster.resources import ApiError, resource_path
from kubectl_lineage.manifest.rewrite.support_objects import owner_reference
from kubectl_lineage.manifest.rewrite.workloads import injection_of
from kubectl_lineage.model.objects import Object


def owned_session(api: Api, secret: Object) -> Object:
    """Creates an empty ConfigMap to own a session Secret, so that `gc` can remove that with no right on Secrets."""
    metadata = secret["metadata"]
    path = resource_path("v1", "configmaps", metadata["namespace"])
    try:
        owner = api.create(path, {"metadata": metadata})
    except ApiError as error:
        if error.status != 409:
            raise
        owner = api.get(f"{path}/{metadata['name']}")
    return secret | {"metadata": metadata | {"ownerReferences": [owner_reference(owner)]}}


def provide_session(api: Api, secret: Object, may_exist: bool) -> None:
    """A CronJob that is applied again has one already, which may be from an earlier installation of the collector."""
    namespace, name = secret["metadata"]["namespace"], secret["metadata"]["name"]
    if may_exist:
        with contextlib.suppress(ApiError):
            api.patch(resource_path("v1", "secrets", namespace, name), {"data": secret["data"]})
            return
    api.ensure(resource_path("v1", "secrets", namespace), secret)


def tie_session(api: Api, name: str, namespace: str, workload: Object | None) -> None:
    """It goes with the workload, or now if that was not created with it."""
    path, injection = resource_path("v1", "configmaps", namespace, name), injection_of(workload or {})
    with contextlib.suppress(ApiError):
        if workload and injection and injection.session_secret == name:
            api.patch(path, {"metadata": {"ownerReferences": [owner_reference(workload)]}})
        else:
            api.delete(path, {"propagationPolicy": "Background"})

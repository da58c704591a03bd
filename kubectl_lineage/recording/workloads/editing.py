"""Edits a live object that others write to as well."""

from __future__ import annotations

from kubectl_lineage.cluster.api import Api
from kubectl_lineage.cluster.resources import ApiError
from kubectl_lineage.manifest.rewrite.patch import replacing_patch
from kubectl_lineage.model.objects import Object

TRIES = 8  # Its controller and its kubelet write to a workload too.


def change_to(api: Api, path: str, live: Object, wanted: Object, **query: object) -> bool:
    """False if it has changed since it was read."""
    if wanted == live:
        return True
    unchanged = {"op": "add", "path": "/metadata/resourceVersion", "value": live["metadata"]["resourceVersion"]}
    try:
        api.patch(path, [*replacing_patch(live, wanted), unchanged], **query)
    except ApiError as error:
        if error.status != 409:
            raise
        return False
    return True

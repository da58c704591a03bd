"""Edits a live workload, which its controller and its kubelet write to as well."""

from __future__ import annotations

from collections.abc import Callable

from kubectl_lineage.cluster.api import Api
from kubectl_lineage.cluster.resources import ApiError
from kubectl_lineage.manifest.rewrite.patch import replacing_patch
from kubectl_lineage.model.objects import Object
from kubectl_lineage.recording.workloads.finding import path_of

_TRIES = 8


class KeptChanging(ApiError):
    def __init__(self) -> None:
        super().__init__(409, "it kept changing")


def edit(
    api: Api,
    workload: Object,
    change: Callable[[Object], Object],
    manager_of: Callable[[Object], str | None],
    dry_run: bool = False,
) -> bool:
    """Both functions are given the workload as it is now. Returns False if it is gone, and raises ApiError."""
    path = path_of(workload)
    for _ in range(_TRIES):
        live = api.find(path)
        if not live or live["metadata"]["uid"] != workload["metadata"]["uid"]:
            return False
        if not (patch := replacing_patch(live, change(live))):
            return True
        unchanged = {"op": "add", "path": "/metadata/resourceVersion", "value": live["metadata"]["resourceVersion"]}
        try:
            api.patch(path, [*patch, unchanged], fieldManager=manager_of(live), dryRun="All" if dry_run else None)
            return True
        except ApiError as error:
            if error.status != 409:
                raise
    raise KeptChanging

"""What `strip` does: take our additions out of live workloads."""

from __future__ import annotations

from kubectl_lineage.cluster.api import Api
from kubectl_lineage.cluster.resources import ApiError, resource_path
from kubectl_lineage.kinds import is_child, kind_of
from kubectl_lineage.manifest.rewrite.additions import without_additions
from kubectl_lineage.manifest.rewrite.workloads import injection_of
from kubectl_lineage.model.objects import Object
from kubectl_lineage.recording.gc import live_workloads
from kubectl_lineage.recording.workloads.editing import TRIES, change_to

FIELD_MANAGER = "kubectl-lineage-strip"  # By this the webhook knows not to put them back.


def find_instrumented(api: Api, namespace: str | None) -> list[Object]:
    """Unfinished workloads and CronJobs, in every namespace if `namespace` is None."""
    return [each for each in live_workloads(api, namespace) if injection_of(each) and not is_child(each)]


def why_left_alone(workload: Object, edits_running: bool) -> str:
    kind = kind_of(workload)
    assert kind
    if not kind.is_editable:
        return "its pods cannot be edited"
    return "" if kind.starts or edits_running else "an edit might restart its pods; --running makes it all the same"


def strip(api: Api, workload: Object, dry_run: bool) -> bool:
    """False if it is gone. Raises ApiError."""
    kind, metadata = kind_of(workload), workload["metadata"]
    assert kind
    path = resource_path(workload["apiVersion"], kind.plural, metadata["namespace"], metadata["name"])
    for _ in range(TRIES):
        if not (live := api.find(path)):
            return False
        if change_to(
            api, path, live, without_additions(live), fieldManager=FIELD_MANAGER, dryRun="All" if dry_run else None
        ):
            return True
    raise ApiError(409, "it kept changing")

"""What `strip` does: take our additions out of live workloads."""

from __future__ import annotations

from kubectl_lineage.cluster.api import Api
from kubectl_lineage.kinds import is_child, supported_kind
from kubectl_lineage.manifest.rewrite.additions import without_additions
from kubectl_lineage.manifest.rewrite.workloads import injection_of
from kubectl_lineage.model.objects import Object
from kubectl_lineage.recording.workloads.editing import edit
from kubectl_lineage.recording.workloads.finding import unfinished_workloads

FIELD_MANAGER = "kubectl-lineage-strip"  # By this the webhook knows not to put them back.


def find_instrumented(api: Api, namespace: str | None) -> list[Object]:
    """Unfinished workloads and CronJobs, in every namespace if `namespace` is None."""
    return [each for each in unfinished_workloads(api, namespace) if injection_of(each) and not is_child(each)]


def why_left_alone(workload: Object, edits_running: bool) -> str:
    kind = supported_kind(workload)
    if not kind.is_editable:
        return "its pods cannot be edited"
    return "" if kind.starts or edits_running else "an edit might restart its pods; --running makes it all the same"


def strip(api: Api, workload: Object, dry_run: bool) -> bool:
    """False if it is gone. Raises ApiError."""
    return edit(api, workload, without_additions, lambda _: FIELD_MANAGER, dry_run)

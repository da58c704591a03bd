"""Leaves a submitted workload as a webhook would have, so that plain kubectl can apply its manifest again."""

from __future__ import annotations

from functools import partial

from kubectl_lineage.cluster.api import Api
from kubectl_lineage.cluster.resources import ApiError
from kubectl_lineage.kinds import reference
from kubectl_lineage.kinds.labels import LAST_APPLIED
from kubectl_lineage.manifest.rewrite.additions import additions_of, with_additions, without_additions
from kubectl_lineage.manifest.rewrite.declared import metadata_forgetting
from kubectl_lineage.manifest.rewrite.workloads import injection_of
from kubectl_lineage.model.objects import Object, items_at, mapping_at
from kubectl_lineage.recording.submit.plan import Plan
from kubectl_lineage.recording.workloads.editing import KeptChanging, edit


def settle(api: Api, plan: Plan, submitted: Object) -> None:
    """Whoever may not patch the workload cannot apply it again either, so a refusal goes unmentioned."""
    if not plan.name or injection_of(plan.rewrite.original) or not injection_of(submitted):
        return
    try:
        edit(api, submitted, partial(_settled, plan), _annotations_manager)
    except ApiError as error:
        if isinstance(error, KeptChanging) or not error.is_refusal:
            name = reference(submitted)
            plan.warnings.append(f"plain kubectl may fail to apply {name} again, until this command has: {error}")


def _settled(plan: Plan, live: Object) -> Object:
    if plan.replaces_additions:  # kubectl has no memory of the earlier ones, and so has removed none.
        live = with_additions(without_additions(live), additions_of(plan.rewrite.rewritten))
    return live | {"metadata": metadata_forgetting(plan.kind, plan.rewrite, live)} if plan.rewrite.changed else live


def _annotations_manager(live: Object) -> str | None:
    """It must keep the annotation: by that, a later `apply --server-side` knows whose fields to take over."""
    for entry in items_at(live, "metadata.managedFields"):
        if f"f:{LAST_APPLIED}" in mapping_at(entry, "fieldsV1.f:metadata.f:annotations"):
            return str(entry["manager"])
    return None

"""Makes kubectl's memory of a workload that of the user's own manifest.

kubectl removes whatever it once applied and the manifest no longer has. It remembers that in an annotation, and for
--server-side in `managedFields`. Additions that it does not remember are left alone, as those of a webhook are.
"""

from __future__ import annotations

import json
from typing import Any

from kubectl_lineage.kinds.base import Kind
from kubectl_lineage.kinds.labels import LAST_APPLIED
from kubectl_lineage.manifest.rewrite.additions import Addition, additions_of, lacking, trail, without_additions
from kubectl_lineage.manifest.rewrite.injection import SHIM_VOLUME, STATE_VOLUME
from kubectl_lineage.manifest.rewrite.ownership import are_separable, disowned
from kubectl_lineage.manifest.rewrite.patch import items_before
from kubectl_lineage.manifest.rewrite.pods import is_traced
from kubectl_lineage.manifest.rewrite.workloads import Rewrite, pods_and_containers
from kubectl_lineage.model.objects import Object, ensure_mapping, mapping_at, named, unshared

_ESCAPED_BY_GO = {ord(character): f"\\u{ord(character):04x}" for character in "<>&\u2028\u2029"}


def least_to_apply(kind: Kind, change: Rewrite, live: Object, server_side: bool) -> Object:
    """What kubectl must be given so that `live`, which has our additions, keeps them."""
    has_forgotten = metadata_forgetting(kind, change, live) == live["metadata"]
    if not has_forgotten or (server_side and not _can_be_disowned(kind, change, live)):
        return change.rewritten
    return _declared(kind, change, server_side)


def _declared(kind: Kind, change: Rewrite, server_side: bool) -> Object:
    """The original, with those of our additions that applying it would overwrite."""
    least: Object = _overwritten(change.original, change.rewritten, merges_lists=kind.merges_lists or server_side)
    if not server_side and _is_torn_by_original(kind, change):
        return least | {"spec": change.rewritten["spec"]}  # Remembered, they are all removed together.
    return least


def _overwritten(original: Any, rewritten: Any, merges_lists: bool) -> Any:
    if isinstance(original, dict) and isinstance(rewritten, dict):
        return {key: _overwritten(value, rewritten[key], merges_lists) for key, value in original.items()}
    if merges_lists and isinstance(original, list) and isinstance(rewritten, list):
        theirs = rewritten[items_before(original, rewritten) :]
        return [_overwritten(item, other, merges_lists) for item, other in zip(original, theirs, strict=False)]
    return rewritten


def _is_torn_by_original(kind: Kind, change: Rewrite) -> bool:
    """Whether plain kubectl would take our volumes, and leave a container or a variable that needs them."""
    if kind.merges_lists:
        return False
    pods, containers = pods_and_containers(_merge_patched(change.rewritten, change.original))
    has_lost_volumes = _with_our_volumes(pods) < _with_our_volumes(pods_and_containers(change.rewritten)[0])
    return has_lost_volumes and any(is_traced(each) or named(each, "volumeMounts", STATE_VOLUME) for each in containers)


def _with_our_volumes(pods: list[Object]) -> int:
    return len([pod for pod in pods if named(pod, "spec.volumes", SHIM_VOLUME)])


def _merge_patched(target: Any, patch: Any) -> Any:
    if isinstance(target, dict) and isinstance(patch, dict):
        return target | {key: _merge_patched(target.get(key), value) for key, value in patch.items()}
    return patch


def metadata_forgetting(kind: Kind, change: Rewrite, live: Object) -> Object:
    """The metadata of `live`, with kubectl's memory of our additions taken out. Equal to it if it has none."""
    metadata: Object = unshared(live["metadata"])
    declared, applied = _declared(kind, change, server_side=False), _last_applied(live)
    needless = lacking(declared, additions_of(applied))
    is_missing_some = _is_torn_by_original(kind, change) and lacking(applied, additions_of(declared))
    if needless or is_missing_some:
        # kubectl's own metadata, since it adds the namespace, and labels for some of its flags.
        applied = without_additions(applied, needless) or declared
        applied = applied | {"metadata": {"annotations": {}, **applied["metadata"]}, "spec": declared["spec"]}
        ensure_mapping(metadata, "annotations")[LAST_APPLIED] = _as_kubectl_writes(applied)
    if "managedFields" in metadata and _can_be_disowned(kind, change, live):
        metadata["managedFields"] = disowned(live, _undeclared(kind, change, live))
    return metadata


def _undeclared(kind: Kind, change: Rewrite, live: Object) -> list[Addition]:
    declared = _declared(kind, change, server_side=True)
    return [each for each in additions_of(live) if trail(declared, each.path)[-1] is None]


def _can_be_disowned(kind: Kind, change: Rewrite, live: Object) -> bool:
    """All or none, so that a variable never outlives the volume that it names."""
    return kind.merges_lists or are_separable(live, change.original, _undeclared(kind, change, live))


def is_unchanged(before: Object, after: Object) -> bool:
    """In all that a manifest can say."""

    def stated(workload: Object) -> list[object]:
        annotations = mapping_at(workload, "metadata.annotations") | {LAST_APPLIED: None}
        return [workload["metadata"]["uid"], mapping_at(workload, "metadata.labels"), annotations, workload.get("spec")]

    return stated(before) == stated(after)


def _last_applied(live: Object) -> Object:
    try:
        return dict(json.loads(mapping_at(live, "metadata.annotations")[LAST_APPLIED]))
    except (KeyError, TypeError, ValueError):
        return {}


def _as_kubectl_writes(applied: Object) -> str:
    """To the byte, or its next apply would change the annotation."""
    text = json.dumps(applied, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return f"{text.translate(_ESCAPED_BY_GO)}\n"

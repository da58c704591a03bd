"""Finds traces of pods that no status counts: those removed by suspending or scaling, or that a policy ignores."""

from __future__ import annotations

import contextlib
from collections.abc import Collection

from kubectl_lineage.cluster.api import Api
from kubectl_lineage.cluster.resources import ApiError
from kubectl_lineage.kinds import Kind
from kubectl_lineage.model.objects import Object, find, items_at
from kubectl_lineage.recording.follow.waiting import events_about


def pods_created(
    api: Api, kind: Kind, first_seen: Object, workload: Object, counted: int, creation_times: Collection[int]
) -> int:
    """At least this many, if its status has `counted` and the pods that are known were created at these times."""
    ignores = kind.ignores_failures(workload)
    if not ignores and find(first_seen, "metadata.generation") in (None, 1):  # Every change since has been watched.
        return counted
    created = pods_in_events(api, workload["metadata"]["namespace"], workload["metadata"]["uid"])
    # Events are rationed, and last an hour. One that is created suspended and then started has changed only once.
    was_resumed = any(
        (each.get("type"), each.get("status")) == ("Suspended", "False")
        for each in items_at(workload, "status.conditions")
    )
    interrupted = counted + 1 if counted and was_resumed and workload["metadata"]["generation"] > 2 else counted
    inferred = kind.pods_with_replaced(workload, creation_times) if ignores and not created else 0
    return max(created, interrupted, inferred)


def pods_in_events(api: Api, namespace: str, uid: str) -> int:
    """They outlive the workload."""
    with contextlib.suppress(ApiError):
        events = events_about(api, namespace, uid, "SuccessfulCreate", "SuccessfulCreatePod")
        return sum(event.get("count") or 1 for event in events)
    return 0

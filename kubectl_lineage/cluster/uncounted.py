"""Finds traces of pods that no status counts: those removed by suspending or scaling, or that a policy ignores."""

from __future__ import annotations

import contextlib
from collections.abc import Collection

from kubectl_lineage.cluster.api import Api, ApiError, Object
from kubectl_lineage.cluster.attempts import moment
from kubectl_lineage.cluster.waiting import events_about
from kubectl_lineage.manifest.fields import find, find_all, items_at

_FIRST_BACKOFF = 10 * 10**9  # A failed pod is replaced no sooner, so a pod this late is taken for a replacement.


def pods_created(api: Api, first_seen: Object, workload: Object, counted: int, creation_times: Collection[int]) -> int:
    """At least this many, if its status has `counted` and the pods that are known were created at these times."""
    ignores = "Ignore" in find_all(workload, "spec.podFailurePolicy.rules.*.action")
    if not ignores and find(first_seen, "metadata.generation") in (None, 1):  # Every change since has been watched.
        return counted
    created = pods_in_events(api, workload["metadata"]["namespace"], workload["metadata"]["uid"])
    # Events are rationed, and last an hour. One that is created suspended and then started has changed only once.
    was_resumed = any(
        (each.get("type"), each.get("status")) == ("Suspended", "False")
        for each in items_at(workload, "status.conditions")
    )
    interrupted = counted + 1 if counted and was_resumed and workload["metadata"]["generation"] > 2 else counted
    return max(created, interrupted, _with_replaced(workload, creation_times) if ignores and not created else 0)


def pods_in_events(api: Api, namespace: str, uid: str) -> int:
    """They outlive the workload."""
    with contextlib.suppress(ApiError):
        events = events_about(api, namespace, uid, "SuccessfulCreate", "SuccessfulCreatePod")
        return sum(event.get("count") or 1 for event in events)
    return 0


def _with_replaced(job: Object, creation_times: Collection[int]) -> int:
    """In a Job whose pods all start together, each late one stands for an earlier one."""
    together, started = find(job, "spec.parallelism") or 1, moment(find(job, "status.startTime"))
    completions = find(job, "spec.completions") or together
    if not started or completions > together:
        return 0
    late = sum(created - started >= _FIRST_BACKOFF for created in creation_times)
    return int(completions + late) if late else 0

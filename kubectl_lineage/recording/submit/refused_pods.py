"""Takes back a Job whose pods a policy refuses, for users whose rights do not let a dry run show that in advance."""

from __future__ import annotations

import contextlib
import re
import time

from kubectl_lineage.cluster.api import Api
from kubectl_lineage.cluster.resources import ApiError, resource_path
from kubectl_lineage.model.objects import Object, find, mapping_at
from kubectl_lineage.recording.follow.waiting import events_about
from kubectl_lineage.recording.workloads.finding import path_of

_PATIENCE = 30  # Seconds for the controller to try a first pod, which it normally does at once.
_EVENT_PATIENCE = 5  # The same for the event that follows a failure.
# By a webhook, an admission policy or OpenShift. Quotas and Pod Security judge our additions as they do the original.
_BY_POLICY = re.compile(r"denied (the )?request|security context constraint")
_POD_COUNTS = ("active", "succeeded", "failed", "terminating", "uncountedTerminatedPods")


def may_create_pods(api: Api, namespace: str) -> bool:
    question = {"spec": {"resourceAttributes": {"namespace": namespace, "verb": "create", "resource": "pods"}}}
    with contextlib.suppress(ApiError):
        answer = api.create(resource_path("authorization.k8s.io/v1", "selfsubjectaccessreviews"), question)
        return bool(answer["status"]["allowed"])
    return False


def refusal_of_first_pod(api: Api, job: Object) -> str:
    """Waits for the verdict. Empty if a pod is admitted, if something else holds it, or if that cannot be seen."""
    deadline = time.monotonic() + _PATIENCE
    with contextlib.suppress(ApiError):
        while time.monotonic() < deadline and (live := _without_pods(api, job)):
            if find(live, "status.startTime") or find(live, "spec.managedBy"):
                deadline = min(deadline, time.monotonic() + _EVENT_PATIENCE)
            if failures := events_about(api, job["metadata"]["namespace"], job["metadata"]["uid"], "FailedCreate"):
                message = str(failures[-1].get("message"))
                return message if _BY_POLICY.search(message) else ""
            time.sleep(0.1)
    return ""


def withdraw(api: Api, job: Object) -> bool:
    """Deletes it, unless it has had a pod after all. Raises ApiError."""
    if not (live := _without_pods(api, job)) or live["metadata"].get("finalizers"):
        return False
    unchanged = {name: live["metadata"][name] for name in ("uid", "resourceVersion")}
    api.delete(path_of(job), {"preconditions": unchanged, "propagationPolicy": "Background"})
    return True


def _without_pods(api: Api, job: Object) -> Object | None:
    live = api.get(path_of(job))
    has_had_pods = any(mapping_at(live, "status").get(name) for name in _POD_COUNTS)
    return None if has_had_pods or live["metadata"]["uid"] != job["metadata"]["uid"] else live

"""The kinds that Kubernetes itself has: Pod, Job and CronJob."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from kubectl_lineage.kinds.base import Kind, Needed
from kubectl_lineage.kinds.labels import COMPLETION_INDEX
from kubectl_lineage.kinds.pod_groups import whole_number
from kubectl_lineage.kinds.status import conditions, phases
from kubectl_lineage.model import Workload
from kubectl_lineage.model.objects import Object, find, find_all, mapping_at, moment

if TYPE_CHECKING:
    from kubectl_lineage.cluster.api import Api

_CONTROLLER_UID = "batch.kubernetes.io/controller-uid"
_FIRST_BACKOFF = 10 * 10**9  # A failed pod is replaced no sooner, so a pod this late is taken for a replacement.


def completions(job_spec: Object) -> int | None:
    """How many pods must succeed. None where any one of several will do."""
    if job_spec.get("successPolicy"):
        return None
    if job_spec.get("completions"):
        return whole_number(job_spec["completions"])
    return 1 if job_spec.get("parallelism") in (None, 1) else None


class Pod(Kind):
    kind, group, versions = "Pod", "", ("v1",)
    short_names = ("po",)
    templates = ("",)
    is_pod = True
    succeeded = phases("status.phase", "Succeeded")
    failed = phases("status.phase", "Failed")
    end_times = ("status.containerStatuses.*.state.terminated.finishedAt", *Kind.end_times)
    merges_lists = True

    def finishes(self, workload: Object) -> bool:
        return bool(find(workload, "spec.restartPolicy") != "Always")

    def may_have_many_pods(self, workload: Object) -> bool:
        return False

    def pods_to_succeed(self, workload: Object) -> Needed:
        return [(1, workload)]

    def never_retries(self, workload: Object) -> bool:
        return True

    def pod_selectors(self, workload: Object) -> list[dict[str, str]]:
        return [{"fieldSelector": f"metadata.name={workload['metadata']['name']}"}]

    def owns(self, workload: Object, pod: Object) -> bool:
        return bool(pod["metadata"]["uid"] == workload["metadata"]["uid"])

    def run_of_pod(self, submitted: Workload, pod: str, pod_uid: str, labels: Mapping[str, str]) -> Workload:
        return replace(submitted, name=pod, uid=pod_uid)


class Job(Kind):
    kind, group, versions = "Job", "batch", ("v1",)
    templates = ("spec.template",)
    name_label = "job-name"
    uid_labels = (_CONTROLLER_UID, "controller-uid")
    rank_label = COMPLETION_INDEX
    succeeded = conditions("Complete")
    failed = conditions("Failed")
    deleting_fields = ("spec.ttlSecondsAfterFinished", "spec.activeDeadlineSeconds")
    merges_lists = True
    can_be_taken_back = True

    def may_have_many_pods(self, workload: Object) -> bool:
        return any((find(workload, f"spec.{name}") or 1) > 1 for name in ("parallelism", "completions"))

    def pods_to_succeed(self, workload: Object) -> Needed:
        return [(completions(mapping_at(workload, "spec")), mapping_at(workload, "spec.template"))]

    def never_retries(self, workload: Object) -> bool:
        spec = mapping_at(workload, "spec")
        return spec.get("backoffLimit") == 0 and not (spec.get("podFailurePolicy") or spec.get("backoffLimitPerIndex"))

    def deletes_on_failure(self, workload: Object) -> str:
        """A Job that fails deletes its active pods, and one that restarts in place is still active."""
        if find(workload, "spec.template.spec.restartPolicy") == "OnFailure":
            return "restartPolicy: OnFailure"
        return self._deletes_other_pods(workload)

    def label_places(self, workload: Object) -> list[str]:
        """A Job without labels inherits those of its template, and would lose them to a label of its own."""
        return ["metadata.labels"] if find(workload, "metadata.labels") else []

    def pod_selectors(self, workload: Object) -> list[dict[str, str]]:
        if uid := mapping_at(workload, "spec.selector.matchLabels").get(_CONTROLLER_UID):
            return [{"labelSelector": f"{_CONTROLLER_UID}={uid}"}]
        return super().pod_selectors(workload)

    def pods_that_ran(self, api: Api, workload: Object) -> int:
        return 0 if find(workload, "spec.completions") == 0 else super().pods_that_ran(api, workload)

    def ignores_failures(self, workload: Object) -> bool:
        return "Ignore" in find_all(workload, "spec.podFailurePolicy.rules.*.action")

    def pods_with_replaced(self, workload: Object, creation_times: Collection[int]) -> int:
        """Where all pods start together, each late one stands for an earlier one."""
        together, started = find(workload, "spec.parallelism") or 1, moment(find(workload, "status.startTime"))
        needed = find(workload, "spec.completions") or together
        if not started or needed > together:
            return 0
        late = sum(created - started >= _FIRST_BACKOFF for created in creation_times)
        return int(needed + late) if late else 0

    def run_of_pod(self, submitted: Workload, pod: str, pod_uid: str, labels: Mapping[str, str]) -> Workload:
        named = replace(submitted, name=labels.get(self.name_label, submitted.name))
        return super().run_of_pod(named, pod, pod_uid, labels)


POD = Pod()
JOB = Job()


class CronJob(Kind):
    """Each Job that it starts is a run of its own."""

    kind, group, versions = "CronJob", "batch", ("v1",)
    short_names = ("cj",)
    templates = ("spec.jobTemplate.spec.template",)
    rank_label = COMPLETION_INDEX
    starts = JOB
    deleting_fields = ("spec.jobTemplate.spec.ttlSecondsAfterFinished",)
    always_deletes = "its history limits"
    run_annotations = "spec.jobTemplate.metadata.annotations"
    merges_lists = True
    is_editable = True

    def one_run(self, workload: Object) -> Object:
        return {"apiVersion": JOB.api_version, "kind": JOB.kind, **mapping_at(workload, "spec.jobTemplate")}

    def pods_to_succeed(self, workload: Object) -> Needed:
        return JOB.pods_to_succeed(self.one_run(workload))

    def never_retries(self, workload: Object) -> bool:
        return JOB.never_retries(self.one_run(workload))

    def label_places(self, workload: Object) -> list[str]:
        of_jobs = JOB.label_places(self.one_run(workload))
        return ["metadata.labels", *(f"spec.jobTemplate.{place}" for place in of_jobs)]

    def run_of_pod(self, submitted: Workload, pod: str, pod_uid: str, labels: Mapping[str, str]) -> Workload:
        return JOB.run_of_pod(submitted, pod, pod_uid, labels)


CRON_JOB = CronJob()

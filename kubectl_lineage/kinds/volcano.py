"""Volcano's Job."""

from kubectl_lineage.kinds.base import Kind
from kubectl_lineage.kinds.status import phases
from kubectl_lineage.model.objects import Object, find_all


class VolcanoJob(Kind):
    kind, group, versions = "Job", "batch.volcano.sh", ("v1alpha1",)
    short_names = ("vcjob", "vj")
    needs_group = True
    templates = ("spec.tasks.*.template",)
    name_label = "volcano.sh/job-name"
    role_label = "volcano.sh/task-spec"
    rank_label = "volcano.sh/task-index"
    address_variables = (r"VC_\w+_HOSTS",)
    succeeded = phases("status.state.phase", "Completed")
    failed = phases("status.state.phase", "Failed", "Terminated", "Aborted")
    end_times = ("status.state.lastTransitionTime", *Kind.end_times)
    messages = ("status.state.message",)
    states = ("status.state.phase",)
    deleting_fields = ("spec.ttlSecondsAfterFinished",)

    def deletes_on_failure(self, workload: Object) -> str:
        """A restart deletes pods, and so does an end that leaves some unfinished."""
        for path in ("spec.policies.*.action", "spec.tasks.*.policies.*.action"):
            for action in find_all(workload, path):
                if str(action).startswith("Restart"):
                    return f"action: {action}"
        return self._deletes_other_pods(workload)


VOLCANO_JOB = VolcanoJob()

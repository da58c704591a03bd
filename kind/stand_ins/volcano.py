"""Volcano's Job, with its `env` plugin. The default scheduler places the pods."""

from copy import deepcopy

from kind.stand_ins.api import Api, Object, add_labels, add_variables, ended_counts, name_of, now, phase_of


def reconcile(api: Api, job: Object) -> None:
    pods = api.children(job, "v1", "pods")
    if job["status"].get("state", {}).get("phase") in ("Completed", "Failed"):
        api.delete(*(pod for pod in pods.values() if phase_of(pod) in ("Pending", "Running")))
        return
    phases, completed = set(), False
    for task in job["spec"]["tasks"]:
        names = [f"{name_of(job)}-{task['name']}-{index}" for index in range(task["replicas"])]
        for index, name in enumerate(names):
            if name not in pods:
                api.create(job, "v1", "Pod", name, _pod(job, task, index))
        own = {phase_of(pods.get(name)) for name in names}
        phases |= own
        ends_job = {"event": "TaskCompleted", "action": "CompleteJob"} in task.get("policies", [])
        completed |= ends_job and own == {"Succeeded"}
    if completed or phases == {"Succeeded"}:
        phase = "Completed"
    elif phases <= {"Succeeded", "Failed"}:
        phase = "Failed"
    else:
        phase = "Running" if "Running" in phases else "Pending"
    if phase != job["status"].get("state", {}).get("phase"):
        api.set_status(job, state={"phase": phase, "lastTransitionTime": now()}, **ended_counts(pods.values()))


def _pod(job: Object, task: Object, index: int) -> Object:
    pod: Object = deepcopy(task["template"])
    labels = {"job-name": name_of(job), "task-spec": task["name"], "task-index": str(index)}
    add_labels(pod, {f"volcano.sh/{key}": value for key, value in labels.items()})
    if "env" in job["spec"].get("plugins", {}):
        add_variables(pod["spec"]["containers"], VC_TASK_INDEX=index, VK_TASK_INDEX=index)
    return pod

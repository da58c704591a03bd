"""JobSet: one Indexed Job for each replica, all of them recreated at a restart."""

from copy import deepcopy

from kind.stand_ins.api import Api, Object, add_labels, has_condition, name_of

PREFIX = "jobset.sigs.k8s.io/"


def reconcile(api: Api, jobset: Object) -> None:
    spec, restarts = jobset["spec"], jobset["status"].get("restarts", 0)
    jobs = api.children(jobset, "batch/v1", "jobs")
    stale = [job for job in jobs.values() if job["metadata"]["labels"][PREFIX + "restart-attempt"] != str(restarts)]
    if jobset["status"].get("terminalState"):
        api.delete(*(job for job in jobs.values() if not has_condition(job, "Complete", "Failed")))
        if spec.get("ttlSecondsAfterFinished") == 0:
            api.delete(jobset)
    elif spec.get("suspend"):
        api.delete(*jobs.values())
        api.set_condition(jobset, "Suspended", "jobset is suspended")
    elif stale:
        api.delete(*stale)
    elif any(has_condition(job, "Failed") for job in jobs.values()):
        if restarts < spec.get("failurePolicy", {}).get("maxRestarts", 0):
            api.set_status(jobset, restarts=restarts + 1)
        else:
            api.set_condition(jobset, "Failed", terminalState="Failed")
    else:
        api.set_status(jobset, conditions=None)
        _advance(api, jobset, jobs)


def _advance(api: Api, jobset: Object, jobs: dict[str, Object]) -> None:
    groups = jobset["spec"]["replicatedJobs"]
    names = {
        group["name"]: [f"{name_of(jobset)}-{group['name']}-{index}" for index in range(group.get("replicas", 1))]
        for group in groups
    }

    def reached(group: str, status: str = "Complete") -> bool:
        members = [jobs.get(name, {"status": {}}) for name in names[group]]
        return all(
            has_condition(job, "Complete") or (status == "Ready" and job["status"].get("ready")) for job in members
        )

    if all(map(reached, jobset["spec"].get("successPolicy", {}).get("targetReplicatedJobs") or names)):
        api.set_condition(jobset, "Completed", terminalState="Completed")
        return
    if not jobs:
        api.create_service(jobset, name_of(jobset), {PREFIX + "jobset-name": name_of(jobset)})
    for group in groups:
        if all(reached(need["name"], need["status"]) for need in group.get("dependsOn", [])):
            for index, name in enumerate(names[group["name"]]):
                if name not in jobs:
                    api.create(jobset, "batch/v1", "Job", name, _job(jobset, group, index))


def _job(jobset: Object, group: Object, index: int) -> Object:
    job: Object = deepcopy(group["template"])
    labels = {
        "jobset-name": name_of(jobset),
        "jobset-uid": jobset["metadata"]["uid"],
        "replicatedjob-name": group["name"],
        "job-index": index,
        "restart-attempt": jobset["status"].get("restarts", 0),
    }
    for template in (job, job["spec"]["template"]):
        add_labels(template, {PREFIX + key: str(value) for key, value in labels.items()})
    job["spec"].setdefault("completionMode", "Indexed")
    job["spec"]["template"]["spec"].setdefault("restartPolicy", "OnFailure")
    job["spec"]["template"]["spec"]["subdomain"] = name_of(jobset)
    return job

"""TrainJob, in all three schemas: a JobSet made of the runtime's template, the overrides and the trainer."""

from typing import Any

from kind.stand_ins.api import Api, Object, add_variables, has_condition, name_of

STEP_LABEL = "trainer.kubeflow.org/trainjob-ancestor-step"
STEP_CONTAINERS = ("node", "dataset-initializer", "model-initializer")


class Refused(Exception):
    """The operator's webhook would not have admitted this TrainJob."""


def reconcile(api: Api, trainjob: Object) -> None:
    jobset = api.children(trainjob, "jobset.x-k8s.io/v1alpha2", "jobsets").get(name_of(trainjob))
    if has_condition(jobset, "Completed", "Failed"):
        api.set_condition(trainjob, "Complete" if has_condition(jobset, "Completed") else "Failed")
    elif trainjob["spec"].get("suspend"):
        api.set_condition(trainjob, "Suspended", "TrainJob is suspended")
    elif jobset is None and not has_condition(trainjob, "Failed"):
        try:
            api.create(trainjob, "jobset.x-k8s.io/v1alpha2", "JobSet", name_of(trainjob), _jobset(api, trainjob))
            api.set_status(trainjob, conditions=None)
        except Refused as refusal:
            api.set_condition(trainjob, "Failed", str(refusal))


def _jobset(api: Api, trainjob: Object) -> Object:
    spec, reference = trainjob["spec"], trainjob["spec"]["runtimeRef"]
    if reference.get("kind") == "TrainingRuntime":
        runtimes = api.collection(trainjob["apiVersion"], "trainingruntimes")
    else:
        runtimes = f"/apis/{trainjob['apiVersion']}/clustertrainingruntimes"
    runtime = api.call("GET", f"{runtimes}/{reference['name']}")["spec"]
    jobs = {group["name"]: group["template"] for group in runtime["template"]["spec"]["replicatedJobs"]}
    for name, patch in _pod_patches(spec):
        if name not in jobs:
            raise Refused(f"the runtime has no job {name}")
        _check(jobs[name]["spec"]["template"]["spec"], patch.get("spec", {}))
        _merge(jobs[name]["spec"]["template"], patch)
    steps = {job.get("metadata", {}).get("labels", {}).get(STEP_LABEL): job for job in jobs.values()}
    for kind, initializer in spec.get("initializer", {}).items():
        step = f"{kind}-initializer"
        if step not in steps:
            raise Refused(f"the runtime has no {step}")
        storage = [{"name": "STORAGE_URI", "value": initializer["storageUri"]}] if "storageUri" in initializer else []
        _merge(_container(steps[step], step), {"env": storage + initializer.get("env", [])})
    _configure_trainer(trainjob, runtime.get("mlPolicy", {}), steps["trainer"])
    if runtime.get("mlPolicy", {}).get("mpi", {}).get("runLauncherAsNode"):
        _merge(_container(jobs["node"], "node"), {"env": spec.get("trainer", {}).get("env", [])})
    return {"metadata": {"labels": spec.get("labels", {})}, "spec": runtime["template"]["spec"]}


def _configure_trainer(trainjob: Object, policy: Object, job: Object) -> None:
    trainer, name, node = trainjob["spec"].get("trainer", {}), name_of(trainjob), _container(job, "node")
    nodes = trainer.get("numNodes", policy.get("numNodes", 1))
    if "mpi" not in policy:  # There the trainer is the one launcher.
        job["spec"] |= {"parallelism": nodes, "completions": nodes}
    _merge(node, {key: trainer[key] for key in ("image", "command", "args", "env") if key in trainer})
    if "torch" in policy and "trainer" in trainjob["spec"]:
        add_variables([node], PET_NNODES=nodes, PET_NPROC_PER_NODE=trainer.get("numProcPerNode", 1))
        add_variables([node], PET_MASTER_ADDR=f"{name}-node-0-0.{name}", PET_MASTER_PORT=29500)
        index = {"fieldPath": "metadata.annotations['batch.kubernetes.io/job-completion-index']"}
        node["env"].append({"name": "PET_NODE_RANK", "valueFrom": {"fieldRef": index}})


def _pod_patches(spec: Object) -> list[tuple[str, Object]]:
    """Each override as the name of a job and a patch to its pod template."""
    older = [{"targetJobs": entry.pop("targetJobs"), "spec": entry} for entry in spec.get("podSpecOverrides", [])]
    patches = []
    for entry in older + spec.get("podTemplateOverrides", []):
        patches += [(target["name"], entry) for target in entry.pop("targetJobs")]
    for entry in spec.get("runtimePatches", []):
        for group in entry["trainingRuntimeSpec"]["template"].get("spec", {}).get("replicatedJobs", []):
            patches.append((group["name"], group["template"]["spec"]["template"]))
    return patches


def _check(pod: Object, patch: Object) -> None:
    for field in ("initContainers", "containers"):
        for container in patch.get(field, []):
            if container["name"] not in (known["name"] for known in pod.get(field, [])):
                raise Refused(f"the runtime has no container {container['name']}")
            if container["name"] in STEP_CONTAINERS and container.get("env"):
                raise Refused(f"an override may not set the env of {container['name']}")


def _container(job: Object, name: str) -> Object:
    containers: list[Object] = job["spec"]["template"]["spec"]["containers"]
    return next(container for container in containers if container["name"] == name)


def _merge(target: Object, patch: Object) -> None:
    """A strategic merge, as far as pod templates need it."""
    for field, value in patch.items():
        key = {"volumeMounts": "mountPath", "containers": "name", "initContainers": "name"}.get(field)
        if field in ("env", "volumes"):
            target[field] = list({item["name"]: item for item in target.get(field, []) + value}.values())
        elif key:
            known: dict[Any, Object] = {item[key]: item for item in target.get(field, [])}
            for item in value:
                _merge(known.setdefault(item[key], {}), item)
            target[field] = list(known.values())
        elif isinstance(value, dict):
            _merge(target.setdefault(field, {}), value)
        else:
            target[field] = value

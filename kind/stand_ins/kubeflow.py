"""PyTorchJob, TFJob, XGBoostJob and JAXJob: bare pods whose names recur when one is replaced."""

import json
from collections.abc import Iterable
from copy import deepcopy

from kind.stand_ins.api import Api, Object, add_labels, add_variables, ended_counts, has_condition, name_of, phase_of

PREFIX = "training.kubeflow.org/"
PORT = 23456
RETRIED_FROM = 128  # Under `restartPolicy: ExitCode`, lower codes are permanent failures.


def reconcile(api: Api, job: Object) -> None:
    specs = next(value for field, value in job["spec"].items() if field.endswith("ReplicaSpecs"))
    replicas = {
        f"{name_of(job)}-{role.lower()}-{index}": (role, index)
        for role in sorted(specs)  # Chief and Master come before Worker.
        for index in range(specs[role].get("replicas", 1))
    }
    pods = api.children(job, "v1", "pods")
    if apply_run_policy(api, job, pods.values()):
        return
    counts = {role: ended_counts(pods.get(name) for name in replicas if replicas[name][0] == role) for role in specs}
    leaders = [name for name, (role, _) in replicas.items() if role in ("Master", "Chief")]
    if all(phase_of(pods.get(name)) == "Succeeded" for name in leaders or replicas):
        api.set_condition(job, "Succeeded", replicaStatuses=counts)
        return
    for name, (role, index) in replicas.items():
        if name not in pods:
            pod = replica_pod(job, specs[role], role, index)
            add_variables(pod["spec"]["containers"], **_variables(job["kind"], replicas, name))
            if job["kind"] == "PyTorchJob" and leaders and name not in leaders:
                _wait_for_master(pod["spec"], leaders[0])
            api.create(job, "v1", "Pod", name, pod)
            api.create_service(job, name, pod["metadata"]["labels"])
        elif phase_of(pods[name]) == "Failed":
            states = [status["state"] for status in pods[name]["status"]["containerStatuses"]]
            code = max(state.get("terminated", {}).get("exitCode", 0) for state in states)
            if specs[role].get("restartPolicy") != "ExitCode" or code < RETRIED_FROM:
                api.set_condition(job, "Failed", f"{name} exited with {code}", replicaStatuses=counts)
                return
            api.delete(pods[name])
    api.set_condition(job, "Running" if "Running" in map(phase_of, pods.values()) else "Created")


def apply_run_policy(api: Api, job: Object, pods: Iterable[Object]) -> bool:
    """Cleans up after a job that has finished or is suspended, and says whether it is either."""
    policy = job["spec"].get("runPolicy", {})
    if has_condition(job, "Succeeded", "Failed"):
        clean = policy.get("cleanPodPolicy")
        api.delete(
            *(p for p in pods if clean == "All" or (clean == "Running" and phase_of(p) in ("Pending", "Running")))
        )
        if policy.get("ttlSecondsAfterFinished") == 0:
            api.delete(job)
        return True
    if policy.get("suspend"):
        api.delete(*pods)
        api.set_condition(job, "Suspended", f"{job['kind']} {name_of(job)} is suspended.")
    return bool(policy.get("suspend"))


def replica_pod(job: Object, replica: Object, role: str, index: int) -> Object:
    pod: Object = deepcopy(replica["template"])
    role_label = "job-role" if job["kind"] == "MPIJob" else "replica-type"
    labels = {"job-name": name_of(job), role_label: role.lower(), "replica-index": str(index)}
    add_labels(pod, {PREFIX + key: value for key, value in labels.items()})
    policy = replica.get("restartPolicy", "OnFailure" if job["kind"] == "PyTorchJob" else "Never")
    pod["spec"]["restartPolicy"] = "Never" if policy == "ExitCode" else policy
    return pod


def _wait_for_master(pod_spec: Object, master: str) -> None:
    command = ["sh", "-c", f"until getent hosts {master}; do sleep 0.2; done"]
    waiter = {"name": "init-pytorch", "image": pod_spec["containers"][0]["image"], "command": command}
    pod_spec.setdefault("initContainers", []).append(waiter)


def _variables(kind: str, replicas: dict[str, tuple[str, int]], name: str) -> dict[str, object]:
    first, rank, size = next(iter(replicas)), list(replicas).index(name), len(replicas)
    if kind == "JAXJob":
        return {"COORDINATOR_ADDRESS": first, "COORDINATOR_PORT": PORT, "NUM_PROCESSES": size, "PROCESS_ID": rank}
    if kind == "TFJob":
        cluster: dict[str, list[str]] = {}
        for peer, (role, _) in replicas.items():
            cluster.setdefault(role.lower(), []).append(f"{peer}:{PORT}")
        task = {"type": replicas[name][0].lower(), "index": replicas[name][1]}
        return {"TF_CONFIG": json.dumps({"cluster": cluster, "task": task})}
    master: dict[str, object] = {"MASTER_ADDR": first, "MASTER_PORT": PORT, "WORLD_SIZE": size, "RANK": rank}
    if kind == "XGBoostJob":
        return master
    torchrun = {"PET_MASTER_ADDR": first, "PET_MASTER_PORT": PORT, "PET_NODE_RANK": rank}
    return {"PYTHONUNBUFFERED": 1, "PET_NNODES": size, **(master | torchrun if replicas[first][0] == "Master" else {})}

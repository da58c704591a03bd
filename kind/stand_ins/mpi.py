"""MPIJob v2beta1: workers that run sshd, and a launcher Job with a host file and the key to reach them."""

import subprocess
import tempfile
from pathlib import Path

from kind.stand_ins.api import Api, Object, add_volume, has_condition, name_of
from kind.stand_ins.kubeflow import PREFIX, apply_run_policy, replica_pod


def reconcile(api: Api, job: Object) -> None:
    name, specs = name_of(job), job["spec"]["mpiReplicaSpecs"]
    if apply_run_policy(api, job, api.children(job, "v1", "pods").values()):
        return
    launcher = api.children(job, "batch/v1", "jobs").get(f"{name}-launcher")
    if has_condition(launcher, "Complete", "Failed"):
        outcome = "Succeeded" if has_condition(launcher, "Complete") else "Failed"
        api.set_condition(job, outcome, replicaStatuses={"Launcher": {outcome.lower(): 1}})
    if launcher:
        return
    workers = [f"{name}-worker-{index}" for index in range(specs["Worker"].get("replicas", 1))]
    hostfile = "".join(f"{worker}.{name}.{api.namespace}.svc slots=1\n" for worker in workers)
    api.create(job, "v1", "ConfigMap", f"{name}-config", {"data": {"hostfile": hostfile}})
    api.create(job, "v1", "Secret", f"{name}-ssh", {"stringData": _ssh_files()})
    api.create_service(job, name, {PREFIX + "job-name": name})
    for index, worker in enumerate(workers):
        pod = _pod(job, "Worker", index, worker)
        if not {"command", "args"} & pod["spec"]["containers"][0].keys():
            pod["spec"]["containers"][0]["command"] = ["/usr/sbin/sshd", "-De"]
        api.create(job, "v1", "Pod", worker, pod)
    template = _pod(job, "Launcher", 0, f"{name}-launcher")
    del template["metadata"]["labels"][PREFIX + "replica-index"]
    add_volume(template["spec"], "mpi-job-config", "/etc/mpi", configMap={"name": f"{name}-config"})
    api.create(job, "batch/v1", "Job", f"{name}-launcher", {"spec": {"template": template, "backoffLimit": 0}})
    api.set_condition(job, "Running")


def _pod(job: Object, role: str, index: int, hostname: str) -> Object:
    pod = replica_pod(job, job["spec"]["mpiReplicaSpecs"][role], role, index)
    pod["spec"] |= {"hostname": hostname, "subdomain": name_of(job)}
    secret = {"secretName": f"{name_of(job)}-ssh", "defaultMode": 0o600}
    add_volume(pod["spec"], "ssh-auth", job["spec"].get("sshAuthMountPath", "/root/.ssh"), secret=secret)
    return pod


def _ssh_files() -> dict[str, str]:
    with tempfile.TemporaryDirectory() as folder:
        key = Path(folder, "key")
        subprocess.run(["ssh-keygen", "-q", "-t", "ecdsa", "-N", "", "-f", key], check=True)
        public = key.with_suffix(".pub").read_text()
        return {"id_rsa": key.read_text(), "id_rsa.pub": public, "authorized_keys": public}

"""Small manifests of each kind, and readers of their records. Every pod has the claim `data` at /data."""

import hashlib
import json
from pathlib import Path

from tests.support.cluster import PACKAGES_MOUNT, PACKAGES_VOLUME, PYTHON_IMAGE

PROGRAMS = Path(__file__).with_name("programs")
JOBSETS = "jobsets.jobset.x-k8s.io"
PYTORCHJOBS = "pytorchjobs.kubeflow.org"


def container(name, script, **fields):
    mounts = [{"name": "data", "mountPath": "/data"}, PACKAGES_MOUNT]
    command = {"command": ["bash", "-ec", script], "workingDir": "/data"} if script else {}
    resources = {"requests": {"cpu": "25m"}}  # With none, another test's busy pod can starve its recorder.
    return {"name": name, "image": PYTHON_IMAGE, "volumeMounts": mounts, "resources": resources, **command, **fields}


def template(*containers, **spec):
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}, PACKAGES_VOLUME]
    return {"spec": {"restartPolicy": "Never", "containers": list(containers), "volumes": volumes, **spec}}


def workload(api_version, kind, name, **spec):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec}


def job_spec(pod, pods=1, **spec):
    return {"template": pod, "parallelism": pods, "completions": pods, "backoffLimit": 0, **spec}


def jobset(name, jobs, **spec):
    groups = [{"name": role, "template": {"spec": job}} for role, job in jobs.items()]
    return workload("jobset.x-k8s.io/v1alpha2", "JobSet", name, replicatedJobs=groups, **spec)


def kubeflow(kind, name, replicas, restart="Never", **spec):
    """`replicas` maps each role to its count and its pod template."""
    prefix = "xgb" if kind == "XGBoostJob" else kind.removesuffix("Job").lower()
    specs = {role: {"replicas": n, "restartPolicy": restart, "template": pod} for role, (n, pod) in replicas.items()}
    version = "v2beta1" if kind == "MPIJob" else "v1"
    return workload(f"kubeflow.org/{version}", kind, name, **{f"{prefix}ReplicaSpecs": specs}, **spec)


def manifest(*objects):
    return "\n---\n".join(json.dumps(item, indent=2) for item in objects)


def sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()


def names(task, side):
    """The files of one side that are on the claim."""
    return sorted(use["path"].removeprefix("/data/") for use in task[side] if use["uri"].startswith("pvc://data/"))


def written_by_role(record):
    """What was written, by role and rank."""
    written = {}
    for task in record["tasks"]:
        written.setdefault((task["role"], task["rank"]), []).extend(names(task, "outputs"))
    return {key: sorted(files) for key, files in written.items()}


def assert_complete(record, status="Succeeded"):
    assert (record["status"], record["gaps"], record["complete"]) == (status, [], True), record["gaps"] or record
    assert [it for task in record["tasks"] for it in task["connections"] or () if not it["explained"]] == []


def assert_hashes_match(namespace, folder, record):
    """Checks every input and output on the claim against sha256sum."""
    uses = [use for task in record["tasks"] for use in task["inputs"] + task["outputs"]]
    lines = [f"{use['sha256']}  {folder}{use['path'][5:]}\n" for use in uses if use["uri"].startswith("pvc://data/")]
    namespace.on_node("sha256sum", "--check", "--strict", "--quiet", stdin="".join(lines))

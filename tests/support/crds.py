"""Installs the operators' CRDs on the test cluster. Safe to call from many test processes at once."""

import contextlib
import fcntl
import gzip
import json
import tempfile
from pathlib import Path

from tests.support.cluster import eventually
from tests.support.plugin import shared

# Marks the CRDs that the tests installed. One without it came with a real operator, and is left alone.
MARK = "lineage-test-crd"
TRAINJOBS = "trainjobs.trainer.kubeflow.org"
# Each release of TrainJob, and the list in `spec` that tells it from the others.
TRAINJOB_RELEASES = {"v2.0.1": "podSpecOverrides", "v2.1.0": "podTemplateOverrides", "v2.3.0": "runtimePatches"}
PUBLISHED = {
    "jobsets.jobset.x-k8s.io": "jobset-v0.12.0",
    "pytorchjobs.kubeflow.org": "pytorchjob-v1.9.4",
    "rayclusters.ray.io": "raycluster-v1.7.0",
    "rayjobs.ray.io": "rayjob-v1.7.0",
    "clustertrainingruntimes.trainer.kubeflow.org": "clustertrainingruntime-v2.3.0",
    "trainingruntimes.trainer.kubeflow.org": "trainingruntime-v2.3.0",
    TRAINJOBS: "trainjob-v2.3.0",
}
SCHEMALESS = {  # Name to kind, versions and short names.
    "tfjobs.kubeflow.org": ("TFJob", ["v1"], []),
    "xgboostjobs.kubeflow.org": ("XGBoostJob", ["v1"], []),
    "jaxjobs.kubeflow.org": ("JAXJob", ["v1"], []),
    "mpijobs.kubeflow.org": ("MPIJob", ["v2beta1", "v1"], []),
    "jobs.batch.volcano.sh": ("Job", ["v1alpha1"], ["vcjob", "vj"]),
    "cronjobs.batch.volcano.sh": ("CronJob", ["v1alpha1"], ["cronvcjob", "cronvj"]),
    "leaderworkersets.leaderworkerset.x-k8s.io": ("LeaderWorkerSet", ["v1"], ["lws"]),
}


def install_crds(cluster):
    """Installs the CRDs that the cluster lacks. Returns the names of those that a real operator brought."""
    with _lock("crds"):
        present = _installed(cluster)
        missing = [name for name in [*PUBLISHED, *SCHEMALESS] if name not in present]
        for name in missing:
            _put(cluster, _published(PUBLISHED[name]) if name in PUBLISHED else _schemaless(name))
        if missing:
            cluster.kubectl("wait", "--for=condition=Established", *(f"crd/{name}" for name in missing))
    return {name for name, marked in present.items() if not marked}


@contextlib.contextmanager
def trainjob_release(cluster, release="v2.3.0"):
    """Makes the cluster serve one release of TrainJob. All share one name, so every use of a TrainJob goes in here.

    Yields False if a real operator of another release is installed.
    """
    real = TRAINJOBS in install_crds(cluster)
    with _lock("trainjobs"):
        if not real and not _serves(cluster, release):
            _put(cluster, _published(f"trainjob-{release}"))
            eventually(lambda: _serves(cluster, release))
        yield _serves(cluster, release)


def _serves(cluster, release):
    schema = cluster.kubectl("get", "--raw", "/openapi/v3/apis/trainer.kubeflow.org/v1alpha1", check=False)
    return f'"{TRAINJOB_RELEASES[release]}":' in schema


@contextlib.contextmanager
def _lock(name):
    with Path(tempfile.gettempdir(), f"lineage-test-{name}.lock").open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def _installed(cluster):
    """Whether each CRD is marked, by name. The table form spares fetching megabytes of schemas."""
    rows = cluster.kubectl("get", "crd", "--no-headers", "--show-labels").splitlines()
    return {row.split()[0]: MARK in row for row in rows}


def _put(cluster, text):
    cluster.kubectl("apply", "--server-side", "--force-conflicts", "-f", "-", stdin=text)


def _published(stem):
    text = gzip.decompress(shared(f"crds/{stem}.yaml.gz").read_bytes()).decode()
    return text.replace("\nmetadata:\n", f"\nmetadata:\n  labels: {{{MARK}: 'true'}}\n", 1)


def _schemaless(name):
    kind, versions, short_names = SCHEMALESS[name]
    plural, group = name.split(".", 1)
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    common = {"served": True, "schema": schema, "subresources": {"status": {}}}
    spec = {
        "group": group,
        "scope": "Namespaced",
        "names": {"kind": kind, "plural": plural, "shortNames": short_names},
        "versions": [{"name": version, "storage": version == versions[0], **common} for version in versions],
    }
    header = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
    return json.dumps({**header, "metadata": {"name": name, "labels": {MARK: "true"}}, "spec": spec})

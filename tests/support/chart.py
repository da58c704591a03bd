"""Installs the packaged chart for a few namespaces, so that no other test meets its collector or webhook."""

import contextlib
import json
import subprocess
from functools import cached_property

import pytest

from kubectl_lineage.cluster.api import Api
from kubectl_lineage.cluster.arguments import Flag, KubectlArguments
from kubectl_lineage.cluster.resources import resource_path
from kubectl_lineage.kinds.labels import RUN_LABEL
from kubectl_lineage.recording.collector.client import Span, find_collector
from tests.support.cluster import Namespace, eventually, job
from tests.support.plugin import ROOT
from tests.support.project_image import project_image

CHART = ROOT / "charts" / "kubectl-lineage"
OPT_IN = "kubectl-lineage/inject=enabled"
ON_A_VOLUME = {"collector": {"persistence": {"existingClaim": "frames"}}}
OPENSHIFT_IDS = range(1000680000, 1000690000)  # As in a project's annotation openshift.io/sa.scc.uid-range.


def helm(cluster, *arguments, values=None, check=True):
    command = ["helm", *map(str, arguments), *["--values=-"] * (values is not None)]
    result = subprocess.run(command, env=cluster.env, input=json.dumps(values), text=True, capture_output=True)
    assert not check or result.returncode == 0, result.stderr
    return result.stdout + result.stderr * (not check)


def create_traced(namespace, name, *command, stdin=""):
    """Creates a Job that waits for a word. On a busy machine the webhook may give up, and then it is made again."""

    def is_traced():
        if "LD_AUDIT" in namespace.kubectl(*command, "-oyaml", stdin=stdin):
            return True
        namespace.kubectl("delete", "job", name, "--cascade=foreground", "--ignore-not-found")
        return False

    eventually(is_traced)


def await_deletion(namespace, name):
    eventually(lambda: not namespace.kubectl("get", "jobs,pods", f"--selector=job-name={name}", "-oname"))


class Release:
    """It runs in `home`, under restricted Pod Security. It serves `team`, which opts in, and two that do not."""

    def __init__(self, cluster, folder):
        self.cluster, self.folder = cluster, folder
        self.namespaces, self.spares, self.installed = [], [], None
        self.home, self.team, self.unlabelled, self.strict = (self.new_namespace() for _ in range(4))
        cluster.kubectl("label", "namespace", self.home.name, "pod-security.kubernetes.io/enforce=restricted")
        cluster.kubectl("label", "namespace", self.team.name, OPT_IN)
        helm(cluster, "package", CHART, "--destination", folder)
        self.archive = next(folder.glob("*.tgz"))

    def new_namespace(self):
        """A spare one, or else one that only the next installation serves."""
        if self.spares:
            return self.spares.pop()
        (folder := self.folder / f"namespace-{len(self.namespaces)}").mkdir()
        self.namespaces.append(Namespace(self.cluster, folder))
        return self.namespaces[-1]

    def install(self, **values):
        """Does nothing if it is installed just so."""
        repository, _, tag = project_image(self.cluster).partition(":")
        served = [each.name for each in self.namespaces[1:]]
        values = {"image": {"repository": repository, "tag": tag}, "namespaces": served} | values
        if values != self.installed:
            self.has_webhook = values.get("webhook", {}).get("enabled", True)
            self.notes = helm(self.home, "upgrade", "--install", "lineage", self.archive, values=values)
            self.await_ready()
            self.installed = values
        return self.notes

    def await_ready(self):
        """Until the API server reaches each part, which is later than the pods are ready."""
        self.home.kubectl("rollout", "status", "deployment", "--timeout=200s")
        eventually(lambda: self.collector("readyz") == "ok")
        eventually(lambda: not self.has_webhook or self.instruments())

    def collector(self, path, port="https:lineage-collector:https"):
        url = f"/api/v1/namespaces/{self.home.name}/services/{port}/proxy/{path}"
        return self.cluster.kubectl("get", "--raw", url, check=False)

    def metric(self, name):
        lines = self.collector("metrics", "lineage-collector:metrics").splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith(name))

    def instruments(self, namespace=None):
        probe = json.dumps(job("probe", ""))
        namespace = namespace or self.team
        return "LD_AUDIT" in namespace.kubectl("create", "--dry-run=server", "-f-", "-oyaml", stdin=probe)

    def api(self, *flags):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("PATH", self.team.path)
            return Api.connect(KubectlArguments((Flag("kubeconfig", self.team.kubeconfig), *flags)))

    @cached_property
    def admin(self):
        """An administrator's API, and their client of the collector."""
        return (api := self.api()), find_collector(api)

    def heard_pods(self, namespace, name):
        """The names of the Job's running pods of which the collector has a frame.

        On a busy machine, a pod that ends sooner may not reach the collector in time, and then has only its log.
        """
        (api, collector), path = self.admin, resource_path("v1", "pods", namespace.name)
        running = api.items(path, labelSelector=f"job-name={name}", fieldSelector="status.phase=Running")
        labels = {pod["metadata"]["name"]: pod["metadata"]["labels"][RUN_LABEL] for pod in running}
        return {pod for pod, label in labels.items() if any(collector.frames(namespace.name, label, pod, Span()))}

    def delete(self):
        helm(self.home, "uninstall", "lineage", check=False)
        for namespace in self.namespaces:
            namespace.delete()


@contextlib.contextmanager
def release(cluster, folder):
    made = Release(cluster, folder)
    try:
        yield made
    finally:
        made.delete()

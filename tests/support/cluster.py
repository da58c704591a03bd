"""The throw-away cluster, through kind/testbed, and a namespace in it."""

import json
import os
import shlex
import subprocess
import sysconfig
import time
import uuid

from tests.support.plugin import ROOT

TESTBED = ROOT / "kind" / "testbed"
PYTHON_IMAGE = "localhost/python:3.11"
BUSYBOX_IMAGE = "localhost/busybox:static"
# The test environment's packages (torch, Ray, boto3) are mounted into pods, not copied into an image.
PACKAGES_VOLUME = {"name": "packages", "hostPath": {"path": sysconfig.get_path("purelib")}}
PACKAGES_MOUNT = {"name": "packages", "mountPath": "/usr/local/lib/python3.11/dist-packages", "readOnly": True}
# A container's security context under `restricted` Pod Security, as a user that no image has.
RESTRICTED = {
    "runAsNonRoot": True,
    "runAsUser": 54321,
    "allowPrivilegeEscalation": False,
    "readOnlyRootFilesystem": True,
    "capabilities": {"drop": ["ALL"]},
    "seccompProfile": {"type": "RuntimeDefault"},
}


def eventually(probe, timeout=120, interval=0.25):
    """Waits until `probe` returns something true, and returns that."""
    deadline = time.monotonic() + timeout
    while not (result := probe()):
        assert time.monotonic() < deadline, f"still false after {timeout} s"
        time.sleep(interval)
    return result


def job(name, script, *, image=PYTHON_IMAGE, claims=(), packages=False, container=None, pod=None, **spec):
    """A Job that runs Python source, or a command given as a list. Each claim is mounted at /CLAIM."""
    mounts = [{"name": claim, "mountPath": f"/{claim}"} for claim in claims]
    volumes = [{"name": claim, "persistentVolumeClaim": {"claimName": claim}} for claim in claims]
    if packages:
        mounts.append(PACKAGES_MOUNT)
        volumes.append(PACKAGES_VOLUME)
    command = ["python3", "-c", script] if isinstance(script, str) else script
    main = {"name": "main", "image": image, "command": command, "volumeMounts": mounts, **(container or {})}
    template = {"restartPolicy": "Never", "containers": [main], "volumes": volumes}
    spec = {"backoffLimit": 0, "template": {"spec": template | (pod or {})}, **spec}
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": spec}


class Cluster:
    def __init__(self):
        script = f'eval "$({shlex.quote(str(TESTBED))} env)"; printf "%s\\n" "$KUBECONFIG" "$PATH"'
        self.kubeconfig, self.path = subprocess.check_output(["bash", "-c", script], text=True).splitlines()
        self.env = {**os.environ, "KUBECONFIG": self.kubeconfig, "PATH": self.path}

    def kubectl(self, *arguments, stdin="", check=True):
        command = ["kubectl", *map(str, arguments)]
        result = subprocess.run(command, env=self.env, input=stdin, text=True, capture_output=True, timeout=280)
        assert not check or result.returncode == 0, result.stderr
        return result.stdout

    def apply(self, *objects):
        manifest = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
        return self.kubectl("apply", "-f", "-", stdin=manifest)

    def get(self, *arguments):
        return json.loads(self.kubectl("get", *arguments, "-o", "json"))

    def on_node(self, *command, stdin=""):
        return subprocess.check_output([TESTBED, "exec", *map(str, command)], input=stdin, text=True)

    def image(self, name, folder, *options):
        """Makes a folder an image. Options: --base, --entrypoint, --cmd, --env, --user, --workdir."""
        subprocess.run([TESTBED, "image", name, folder, *options], check=True)
        return name


class Namespace(Cluster):
    """A fresh namespace, and a kubeconfig whose context points at it."""

    def __init__(self, cluster, folder):
        self.name = f"test-{uuid.uuid4().hex[:8]}"
        cluster.kubectl("create", "namespace", self.name)
        config = json.loads(cluster.kubectl("config", "view", "--minify", "--flatten", "-o", "json"))
        config["contexts"][0]["context"]["namespace"] = self.name
        self.kubeconfig, self.path = str(folder / "kubeconfig"), cluster.path
        (folder / "kubeconfig").write_text(json.dumps(config))
        self.env = cluster.env | {"KUBECONFIG": self.kubeconfig}
        eventually(lambda: self.kubectl("get", "serviceaccount/default", "--ignore-not-found"))

    def claim(self, name, files=None):
        """Makes a claim that any user may write, with these text files in it. Returns its folder on the node."""
        volume = f"{self.name}-{name}"
        folder = f"/var/lib/volumes/{volume}"
        self.on_node("install", "-dm777", folder)
        for relative, text in (files or {}).items():
            self.on_node("sh", "-c", 'mkdir -p "${0%/*}" && cat >"$0"', f"{folder}/{relative}", stdin=text)
        common, size = {"accessModes": ["ReadWriteMany"], "storageClassName": ""}, {"storage": "1Gi"}
        owner = {"namespace": self.name, "name": name}
        self.apply(
            {
                "apiVersion": "v1",
                "kind": "PersistentVolume",
                "metadata": {"name": volume, "labels": {"test-namespace": self.name}},
                "spec": {**common, "capacity": size, "hostPath": {"path": folder}, "claimRef": owner},
            },
            {
                "apiVersion": "v1",
                "kind": "PersistentVolumeClaim",
                "metadata": {"name": name},
                "spec": {**common, "resources": {"requests": size}, "volumeName": volume},
            },
        )
        return folder

    def delete(self):
        self.kubectl("delete", "namespace", self.name, "--wait=false")
        self.kubectl("delete", "pv", "-l", f"test-namespace={self.name}", "--wait=false")

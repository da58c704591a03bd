"""A real MinIO: on loopback for `run`, or on the node for pods."""

import contextlib
import os
import random
import shutil
import socket
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

import pytest

from tests.support.cluster import TESTBED, eventually

NODE_ADDRESS = "10.244.0.1"
USER, PASSWORD = "lineage-test", "lineage-test-password"
CLIENT = "import boto3\ns3 = boto3.client('s3')\n"


def program(name):
    """A program that the test cluster installs."""
    script = 'eval "$("$0" env 2>/dev/null)"; command -v "$1"'
    found = subprocess.run(["bash", "-c", script, TESTBED, name], capture_output=True, text=True).stdout.strip()
    return found or pytest.skip(f"needs {name}: run kind/testbed install")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Minio:
    def __init__(self, url, prefix):
        self.url, self.prefix = url, prefix
        self.credentials = {
            "AWS_ACCESS_KEY_ID": USER,
            "AWS_SECRET_ACCESS_KEY": PASSWORD,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        self.env = {**self.credentials, "AWS_ENDPOINT_URL": url}
        self.pod_env = [{"name": name, "value": value} for name, value in self.env.items()]

    def python(self, script):
        """Runs a script, unrecorded, in which `s3` is a boto3 client of this server. Returns its output."""
        command = [*self.prefix, "env", *(f"{name}={value}" for name, value in self.env.items()), sys.executable, "-"]
        return subprocess.check_output(command, input=CLIENT + script, text=True)

    def client(self):
        """For a server on loopback."""
        import boto3

        assert not self.prefix, "a server on the node is reached through python()"
        keys = {"aws_access_key_id": USER, "aws_secret_access_key": PASSWORD}
        return boto3.Session(**keys, region_name="us-east-1").client("s3", endpoint_url=self.url)

    def bucket(self, objects=None, versioned=False, name=None):
        """Makes a bucket that holds these bytes by key, and returns its name."""
        name = name or f"bucket-{uuid.uuid4().hex[:8]}"
        calls = [("create_bucket", {})]
        calls += [("put_bucket_versioning", {"VersioningConfiguration": {"Status": "Enabled"}})] * versioned
        calls += [("put_object", {"Key": key, "Body": body}) for key, body in (objects or {}).items()]
        script = f"for call, options in {calls!r}: getattr(s3, call)(Bucket={name!r}, **options)"
        if self.prefix:
            self.python(script)
        else:
            exec(script, {"s3": self.client()})
        return name


@contextlib.contextmanager
def running_minio(on_node=False):
    prefix = [str(TESTBED), "exec"] if on_node else []
    host = NODE_ADDRESS if on_node else "127.0.0.1"
    port = random.SystemRandom().randrange(20000, 27000) if on_node else free_port()
    folder = Path(tempfile.mkdtemp(prefix="minio-"))
    settings = [f"MINIO_ROOT_USER={USER}", f"MINIO_ROOT_PASSWORD={PASSWORD}", "MINIO_UPDATE=off", "MINIO_BROWSER=off"]
    command = ["env", *settings, program("minio"), "server", "--address", f"{host}:{port}", "--certs-dir"]
    with open(folder / "log", "wb") as log:
        server = subprocess.Popen([*prefix, *command, folder / "certs", folder / "data"], stdout=log, stderr=log)
    url = f"http://{host}:{port}"

    def is_ready():
        assert server.poll() is None, (folder / "log").read_text()
        check = ["curl", "-fs", "--noproxy", "*", "-o", os.devnull, f"{url}/minio/health/cluster"]
        return subprocess.run([*prefix, *check]).returncode == 0

    try:
        eventually(is_ready)
        yield Minio(url, prefix)
    finally:
        server.terminate()
        server.wait()
        shutil.rmtree(folder, ignore_errors=True)

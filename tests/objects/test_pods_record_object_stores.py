"""Real pods, against a real MinIO on the node."""

import contextlib
import hashlib
import json
import shutil
import subprocess

import pytest

from tests.support.cluster import BUSYBOX_IMAGE, PYTHON_IMAGE, TESTBED, eventually, job
from tests.support.minio import CLIENT, running_minio
from tests.support.plugin import files
from tests.support.project_image import project_image

DATA = bytes(range(100))


@pytest.fixture(scope="module")
def node_minio(cluster):
    with running_minio(on_node=True) as server:
        yield server


def apply(klineage, workload, *flags):
    klineage("apply", "-f", "-", *flags, stdin=json.dumps(workload))
    return klineage.json("show", f"job/{workload['metadata']['name']}")


def objects(shown, side, bucket):
    prefix = f"s3://{bucket}/"
    uses = [use for task in shown["tasks"] for use in task[side] if use["uri"].startswith(prefix)]
    assert len({use["uri"] for use in uses}) == len(uses), uses
    return {use["uri"].removeprefix(prefix): use for use in uses}


@contextlib.contextmanager
def mounted(server, bucket, folder, cluster):
    """The bucket, through FUSE, at a folder of the node."""
    s3fs = shutil.which("s3fs") or pytest.skip("needs s3fs-fuse")
    options = f"url={server.url},use_path_request_style,allow_other,umask=0022"
    keys = [f"{name}={value}" for name, value in server.credentials.items()]
    with subprocess.Popen([TESTBED, "exec", "env", *keys, s3fs, "-f", bucket, folder, "-o", options]) as daemon:
        try:
            eventually(lambda: daemon.poll() is not None or folder in cluster.on_node("cat", "/proc/mounts"))
            assert daemon.poll() is None, "s3fs could not mount"
            yield
        finally:
            subprocess.run([TESTBED, "exec", "umount", "--lazy", folder])
            daemon.terminate()


def test_what_boto3_wrote_and_a_mount_read_is_one_edge(klineage, namespace, node_minio):
    bucket = node_minio.bucket({"raw": DATA, "by s3fs": DATA}, versioned=True)
    script = f"""{CLIENT}
import s3fs
from botocore.config import Config
for offset in range(0, 90, 3):
    s3.get_object(Bucket={bucket!r}, Key="raw", Range=f"bytes={{offset}}-{{offset + 2}}")["Body"].read()
s3fs.S3FileSystem().cat({bucket!r} + "/by s3fs")
s3 = boto3.client("s3", config=Config(s3={{"payload_signing_enabled": False}}))
open("/tmp/model", "wb").write(b"weights")
s3.upload_file("/tmp/model", {bucket!r}, "out/model")
s3.put_object(Bucket={bucket!r}, Key="out/unhashed", Body=b"from memory")
"""
    writer = apply(klineage, job("write", script, packages=True, container={"env": node_minio.pod_env}))
    inputs, outputs = objects(writer, "inputs", bucket), objects(writer, "outputs", bucket)
    assert writer["complete"]
    assert (inputs["raw"]["byteRanges"], inputs["by s3fs"]["size"]) == ([[0, 89]], 100)
    assert outputs["out/model"]["sha256"] == hashlib.sha256(b"weights").hexdigest()
    assert outputs["out/model"]["versionId"]
    assert outputs["out/unhashed"]["sha256"] is None

    folder = namespace.claim("data")
    with mounted(node_minio, bucket, folder, namespace):
        script = "open('/tmp/{0}.out', 'w').write(open('/data/out/{0}').read() * 2)"
        readers = [job(name, script.format(name), claims=["data"]) for name in ("model", "unhashed")]
        klineage.apply({"apiVersion": "v1", "kind": "List", "items": readers}, "--mount-map", f"/data=s3://{bucket}")
        for name in ("model", "unhashed"):
            reader = klineage.json("show", f"job/{name}")
            assert files(reader, "inputs")[f"/data/out/{name}"]["uri"] == f"s3://{bucket}/out/{name}"
            made = files(reader, "outputs")[f"/tmp/{name}.out"]["sha256"]
            assert writer["id"] in klineage("trace", made, "-o", "json").stdout


def test_the_proxy_records_native_clients_and_the_job_finishes(klineage, namespace, node_minio):
    rclone = shutil.which("rclone") or pytest.skip("needs rclone")
    bucket = node_minio.bucket({"for arrow": DATA, "for rclone": DATA, "for both": DATA, "for wget": DATA})
    script = f"""{CLIENT}
import os, subprocess, pyarrow, pyarrow.fs, pyarrow.parquet
system, _ = pyarrow.fs.FileSystem.from_uri("s3://{bucket}/?region=us-east-1")
assert system.open_input_file("{bucket}/for arrow").read_at(10, 90) == bytes(range(90, 100))
pyarrow.parquet.write_table(pyarrow.table({{"a": [1]}}), "{bucket}/table.parquet", filesystem=system)
assert len(system.open_input_file("{bucket}/for both").read_at(10, 0)) == 10
s3.get_object(Bucket="{bucket}", Key="for both", Range="bytes=10-19")["Body"].read()
rclone = ["/rclone", "--config=", "--s3-endpoint", os.environ["AWS_ENDPOINT_URL_S3"], "--s3-env-auth"]
rclone += ["--s3-provider=Minio", "--s3-chunk-size=5M"]
assert len(subprocess.check_output([*rclone, "cat", ":s3:{bucket}/for rclone"])) == 100
subprocess.run([*rclone, "rcat", ":s3:{bucket}/by rclone"], input=bytes(6 << 20), check=True)
"""
    secret = {"metadata": {"name": "aws"}, "stringData": node_minio.credentials}
    namespace.apply({"apiVersion": "v1", "kind": "Secret", **secret})
    credentials = {"envFrom": [{"secretRef": {"name": "aws"}}]}
    static = {"name": "static", "image": BUSYBOX_IMAGE, **credentials}
    static["command"] = ["sh", "-c", f'wget -qO /dev/null "$AWS_ENDPOINT_URL_S3/{bucket}/for%20wget"']
    workload = job("native", script, packages=True, container=credentials, pod={"initContainers": [static]})
    pod = workload["spec"]["template"]["spec"]
    pod["volumes"].append({"name": "rclone", "hostPath": {"path": rclone}})
    pod["containers"][0]["volumeMounts"].append({"name": "rclone", "mountPath": "/rclone"})

    shown = apply(klineage, workload, "--s3-proxy", project_image(namespace), "--s3-upstream", node_minio.url)
    assert shown["status"] == "Succeeded"
    tasks = {task["container"]: {"tasks": [task]} for task in shown["tasks"]}
    assert set(tasks) == {"static", "main"}
    assert set(objects(tasks["static"], "inputs", bucket)) == {"for wget"}
    inputs, outputs = objects(tasks["main"], "inputs", bucket), objects(tasks["main"], "outputs", bucket)
    assert {key: use.get("byteRanges") for key, use in inputs.items()} == {
        "for arrow": [[90, 99]],
        "for both": [[0, 19]],
        "for rclone": None,
    }
    assert (set(outputs), outputs["by rclone"]["size"]) == ({"table.parquet", "by rclone"}, 6 << 20)
    assert {use["endpoint"] for use in (inputs | outputs).values()} == {node_minio.url}
    # The proxy sees what these two programs send to S3. The files of rclone stay unseen.
    assert {gap["reason"] for gap in shown["gaps"]} == {"ProgramNotTraced"}


def test_a_proxy_that_cannot_read_its_configuration_still_serves_and_leaves_a_gap(klineage, namespace, node_minio):
    bucket = node_minio.bucket({"data": DATA})
    script = (
        f"import os, urllib.request as web; web.urlopen(os.environ['AWS_ENDPOINT_URL_S3'] + '/{bucket}/data').read()"
    )
    credentials = [{"name": name, "value": value} for name, value in node_minio.credentials.items()]
    flags = ("--s3-proxy", project_image(namespace), "--s3-upstream", node_minio.url, "--dry-run=client", "-o=json")
    manifest = json.dumps(job("unread", script, container={"env": credentials}))
    rewritten = json.loads(klineage("apply", "-f", "-", *flags, stdin=manifest).stdout)
    rewritten["spec"]["template"]["spec"]["initContainers"][0]["env"][-1]["value"] = '["of a later release"]'

    shown = apply(klineage, rewritten)

    assert (shown["status"], [gap["reason"] for gap in shown["gaps"]]) == ("Succeeded", ["RecorderFailed"])


def test_an_endpoint_in_the_image_a_secret_or_a_mounted_configuration_wins(klineage, namespace, node_minio, tmp_path):
    bucket, nowhere = node_minio.bucket({"data": DATA}), "http://127.0.0.1:27099"  # Nothing listens there.
    configuration = f"[default]\nendpoint_url = {node_minio.url}\n"
    (tmp_path / "file/root/.aws").mkdir(parents=True)
    (tmp_path / "file/root/.aws/config").write_text(configuration)
    (tmp_path / "variable").mkdir()
    options = {"file": [], "variable": ["--env", f"AWS_ENDPOINT_URL={node_minio.url}"]}
    images = {
        name: namespace.image(f"localhost/{namespace.name}:{name}", tmp_path / name, "--base", PYTHON_IMAGE, *flags)
        for name, flags in options.items()
    }
    namespace.kubectl("create", "configmap", "aws", f"--from-literal=config={configuration}")
    script = f"{CLIENT}print(s3.meta.endpoint_url); assert 'amazonaws' not in s3.meta.endpoint_url\n"
    script += f"s3.get_object(Bucket={bucket!r}, Key='data')['Body'].read()"
    credentials = [{"name": name, "value": value} for name, value in node_minio.credentials.items()]
    workload = job("own", script, packages=True, container={"env": credentials})
    pod = workload["spec"]["template"]["spec"]
    mounted, *_ = pod["containers"]
    pod["containers"] += [mounted | {"name": name, "image": image} for name, image in images.items()]
    namespace.apply({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "aws"}, "stringData": node_minio.env})
    pod["containers"].append(mounted | {"name": "secret", "env": [], "envFrom": [{"secretRef": {"name": "aws"}}]})
    pod["volumes"].append({"name": "aws", "configMap": {"name": "aws"}})
    mounted["volumeMounts"] = [*mounted["volumeMounts"], {"name": "aws", "mountPath": "/root/.aws"}]

    shown = apply(klineage, workload, "--s3-proxy", project_image(namespace), "--s3-upstream", nowhere)
    assert shown["complete"] and len(shown["tasks"]) == 4
    assert "AWS_ENDPOINT_URL" in namespace.kubectl("logs", "job/own", "-c", "lineage-s3-proxy-3")
    for task in shown["tasks"]:
        assert objects({"tasks": [task]}, "inputs", bucket)["data"]["endpoint"] == node_minio.url
        log, is_in_image = namespace.kubectl("logs", "job/own", "-c", task["container"]), task["container"] in images
        assert (node_minio.url in log, "the proxy is not used" in log) == (is_in_image, is_in_image)

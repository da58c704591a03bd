import json
import sys

from tests.support.cluster import PYTHON_IMAGE, job
from tests.support.minio import CLIENT, running_minio


def edges(plugin, *target):
    answer = plugin.json("trace", *target)
    names = {item["id"]: item["workload"]["name"] for item in answer["items"]}
    return {(names[edge["from"]], names[edge["to"]], edge["by"]) for edge in answer["edges"]}


def test_objects_link_through_uploads_copies_downloads_and_mounts(lineage):
    mount = lineage.cwd / "mount"
    mount.mkdir()
    with running_minio() as minio:
        minio.bucket(name="bucket")

        def run(name, script, *flags):
            lineage("run", "--name", name, *flags, "--", sys.executable, "-c", CLIENT + script, env=minio.env)

        run("put", "s3.put_object(Bucket='bucket', Key='raw', Body=b'raw data ' * 99)")
        # A folder and a mount map stand in for a bucket mount.
        minio.client().download_file("bucket", "raw", str(mount / "raw"))
        run("copy", "s3.copy_object(Bucket='bucket', Key='copy', CopySource='bucket/raw')")
        train = "open('model', 'wb').write(s3.get_object(Bucket='bucket', Key='copy')['Body'].read().upper())"
        run("train", f"{train}; s3.upload_file('model', 'bucket', 'model')")
        run("mounted", "open('mount/raw').read()", "--mount-map", f"{mount}=s3://bucket", "--hash", "none")
        (lineage.cwd / "model").unlink()
        minio.client().download_file("bucket", "model", str(lineage.cwd / "downloaded"))
    assert {edge[:2] for edge in edges(lineage, "downloaded")} == {("put", "copy"), ("copy", "train")}
    assert edges(lineage, "local/mounted") == {("put", "mounted", "uri-size-time")}
    lineage("verify", "s3://bucket/model", "--in", "downloaded")


def test_containers_and_ranks_of_one_job_link(klineage, namespace):
    namespace.claim("data", {"raw": "raw data " * 99})
    script = """
import os, time
if os.environ['JOB_COMPLETION_INDEX'] == '1':
    open('/data/part.tmp', 'w').write(open('/scratch/fetched').read().upper())
    os.rename('/data/part.tmp', '/data/part')
else:
    while not os.path.exists('/data/part'):
        time.sleep(0.01)
    open('/data/model', 'w').write(open('/data/part').read() + '!')
"""
    manifest = job("train", script, claims=["data"], completions=2, parallelism=2, completionMode="Indexed")
    pod = manifest["spec"]["template"]["spec"]
    mounts = pod["containers"][0]["volumeMounts"]
    pod["volumes"].append({"name": "scratch", "emptyDir": {}})
    mounts.append({"name": "scratch", "mountPath": "/scratch"})
    fetch = ["cp", "/data/raw", "/scratch/fetched"]
    pod["initContainers"] = [{"name": "fetch", "image": PYTHON_IMAGE, "command": fetch, "volumeMounts": mounts}]
    klineage("apply", "-f", "-", stdin=json.dumps(manifest))

    tasks = {task["id"]: (task["container"], task["rank"]) for task in klineage.json("show")["tasks"]}
    found = {(tasks[it["fromTask"]], tasks[it["toTask"]]) for it in klineage.json("trace", "/data/model")["edges"]}
    assert found == {(("fetch", 1), ("main", 1)), (("main", 1), ("main", 0))}

"""Real Ray, with a head and a worker."""

import base64
import io
import json
import sys
import zipfile

import pytest

from tests.cluster.stored import shown
from tests.operators.images import ray_image
from tests.operators.workloads import (
    PROGRAMS,
    assert_complete,
    assert_hashes_match,
    container,
    manifest,
    names,
    sha256,
    template,
    workload,
    written_by_role,
)
from tests.support.cluster import eventually
from tests.support.minio import running_minio
from tests.support.plugin import files

RAY = ("rayjobs.ray.io", "rayclusters.ray.io")
# Each of these calls is named after the file it reads and writes.
CALLS = ("copy", "in_child_process", "in_thread", "in_native_library", "generator", "stream")
OVERLAPPING_CALLS = ("threaded-a", "threaded-b", "async-a", "async-b")
PROGRAM = (PROGRAMS / "ray_environment.py").read_text()
MODULE = "import os\nWORD = 'world'\ndef set_up(): os.environ['SETUP_HOOK_RAN'] = 'yes'"
WHEEL = {
    "from_pip.py": "WORD = 'hello, '",
    "from_pip-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: from-pip\nVersion: 1\n",
    "from_pip-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    "from_pip-1.dist-info/RECORD": "",
}


@pytest.fixture
def rayjob(namespace, operators, tmp_path):
    operators(*RAY)
    image = ray_image(namespace, tmp_path / "image")

    def group(name, cpus):
        parameters = {"num-cpus": str(cpus), "object-store-memory": "80000000"}
        main = container(name, None, image=image, resources={"requests": {"cpu": "300m"}})
        pod = template(main, terminationGracePeriodSeconds=1)
        return {"rayStartParams": parameters, "template": pod}

    workers = {"groupName": "workers", "replicas": 1, "minReplicas": 1, "maxReplicas": 1, **group("ray-worker", 1)}
    cluster = {"headGroupSpec": group("ray-head", 0), "workerGroupSpecs": [workers]}
    # The default submitter would lack the mount that holds Ray.
    common = {"rayClusterSpec": cluster, "submitterPodTemplate": template(container("submitter", None, image=image))}
    return lambda **spec: manifest(workload("ray.io/v1", "RayJob", "train", **common, **spec))


def calls(record):
    return sorted((t["name"], names(t, "inputs"), names(t, "outputs")) for t in record["tasks"] if t["parent"])


@pytest.fixture
def minio(cluster):
    with running_minio(on_node=True) as server:
        yield server


def put_archive(namespace, path, files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    namespace.on_node("sh", "-c", f"base64 -d >{path}", stdin=base64.b64encode(content.getvalue()).decode())


def test_each_call_that_touches_data_is_a_child_task_and_the_runtime_environment_is_untouched(
    namespace, rayjob, klineage, new_machine, minio
):
    """Two Ray jobs share one cluster, which takes far longer to start than they take to run."""
    inputs = (*CALLS, *OVERLAPPING_CALLS, "in_native_pool", "partial", "retried", "constructor", "driver")
    texts = {f"in/{name}": f"text of {name}\n" for name in inputs}
    texts["calls.py"] = (PROGRAMS / "ray_calls.py").read_text()
    texts["modules/from_pythonpath.py"] = MODULE
    folder = namespace.claim("data", texts)
    put_archive(namespace, f"{folder}/code.zip", {"code/job.py": PROGRAM, "code/unused.txt": "never read"})
    put_archive(namespace, f"{folder}/from_pip-1-py3-none-any.whl", WHEEL)
    environment = {
        "working_dir": "file:///data/code.zip",
        "pip": ["/data/from_pip-1-py3-none-any.whl"],
        "worker_process_setup_hook": "from_pythonpath.set_up",
        "env_vars": {"PYTHONPATH": "/data/modules", "BUCKET": namespace.name, **minio.env},
    }
    without_environment = "env -u RAY_JOB_CONFIG_JSON_ENV_VAR -u PYTHONPATH"
    entrypoint = f"sh -c 'python job.py && {without_environment} python /data/calls.py /data'"

    klineage("apply", "-f", "-", stdin=rayjob(entrypoint=entrypoint, runtimeEnvYAML=json.dumps(environment)))

    record = shown(klineage, "rayjob/train")
    assert_complete(record)
    assert_hashes_match(namespace, folder, record)
    assert_each_call_has_its_own_files(record)
    assert_the_job_with_an_environment_is_recorded(record, f"s3://{namespace.name}/greeting")
    assert [pod["status"]["phase"] for pod in namespace.get("pods", "-l", "ray.io/cluster")["items"]] == ["Running"] * 2
    elsewhere = new_machine()
    elsewhere("attach", "rayjob/train")
    assert_complete(shown(elsewhere))
    assert calls(shown(elsewhere)) == calls(record)


def assert_each_call_has_its_own_files(record):
    assert [call for call in calls(record) if call[0] not in ("fetch", "save")] == sorted(
        [
            *((name, [f"in/{name}"], [f"out/{name}"]) for name in CALLS + OVERLAPPING_CALLS),
            ("in_native_pool", ["in/in_native_pool"], ["out/in_native_pool0"]),
            ("flaky", ["calls.py", "in/partial"], ["out/partial"]),  # Python reads the source to show a traceback.
            ("Async.fail", ["calls.py"], []),
            ("flaky", ["in/retried"], ["out/retried"]),
            ("Threaded.__init__", ["in/constructor"], ["out/constructor"]),
            ("again", ["out/copy"], []),
        ]
    )
    by_id = {task["id"]: task for task in record["tasks"]}
    assert {by_id[task["parent"]]["role"] for task in record["tasks"] if task["name"] in CALLS[:5]} == {"worker"}
    (head,) = (task for task in record["tasks"] if task["container"] == "ray-head" and not task["parent"])
    of_the_environment = {"code.zip", "from_pip-1-py3-none-any.whl", "modules/from_pythonpath.py"}
    assert set(names(head, "inputs")) - of_the_environment == {"calls.py", "in/driver"}
    assert names(head, "outputs") == ["out/driver"]


def assert_the_job_with_an_environment_is_recorded(record, greeting):
    tasks = {task["name"]: task for task in record["tasks"]}
    assert [use["uri"] for use in tasks["fetch"]["outputs"]] == [greeting]
    assert [use["uri"] for use in tasks["save"]["inputs"]] == [greeting]
    saved = [(use["path"], use["sha256"]) for use in tasks["save"]["outputs"]]
    assert saved == [("/data/greeting", sha256("hello, world"))]
    assert {path for path in files(record, "outputs") if not path.startswith("/data/out/")} == {
        greeting,
        "/data/greeting",
    }
    off_the_claim = {
        path.rpartition("/")[2]: use["sha256"]
        for path, use in files(record, "inputs").items()
        if not path.startswith(("/data/", greeting, "/home/ray/ray_bootstrap_config.yaml"))
    }
    assert off_the_claim == {"job.py": sha256(PROGRAM)}


def test_a_rayjob_that_deletes_its_cluster_loses_nothing_and_a_raycluster_is_recorded_so_far(
    namespace, operators, klineage
):
    """Their heads run a shell in the place of Ray."""
    operators(*RAY)
    namespace.claim("data", {"input": "rows"})

    def head_group(output):
        head = template(
            container("ray-head", f"cp input {output}; exec sleep infinity"), terminationGracePeriodSeconds=1
        )
        head["metadata"] = {"annotations": {"ray.io/overwrite-container-cmd": "true"}}
        return {"headGroupSpec": {"rayStartParams": {}, "template": head}}

    submitter = container("submitter", "until [ -s of-job -a -s of-cluster ]; do sleep 0.2; done; echo loss is 0.1")
    spec = {"entrypoint": "true", "submitterPodTemplate": template(submitter), "shutdownAfterJobFinishes": True}
    job = workload("ray.io/v1", "RayJob", "train", rayClusterSpec=head_group("of-job"), **spec)
    cluster = workload("ray.io/v1", "RayCluster", "shared", **head_group("of-cluster"))

    klineage("apply", "-f", "-", stdin=manifest(job, cluster))

    record = shown(klineage, "rayjob/train")
    assert_complete(record)
    assert written_by_role(record) == {("head", None): ["of-job"]}
    eventually(lambda: len(namespace.get("pods", "-l", "ray.io/cluster")["items"]) == 1)
    # The submitter's pod has no label of KubeRay's.
    assert namespace.get("pods", "-l", "ray.io/originated-from-cr-name")["items"] == []
    assert "loss is 0.1" in klineage("logs", "rayjob/train").stdout

    def recorded():
        klineage("attach", "--no-wait", "raycluster/shared")
        record = shown(klineage, "raycluster/shared")
        return record if files(record, "outputs") else None

    record = eventually(recorded, interval=2)
    assert (record["status"], record["complete"]) == ("Running", False)
    assert [(task["role"], names(task, "inputs"), names(task, "outputs")) for task in record["tasks"]] == [
        ("head", ["input"], ["of-cluster"])
    ]


def test_a_ray_that_defeats_attribution_leaves_the_files_with_the_worker_and_a_gap(lineage):
    (lineage.cwd / "ray.py").write_text("__version__ = '9.0'")
    (lineage.cwd / "worker.py").write_text("import ray\nopen('model', 'w').write('weights')")

    lineage("run", "--", sys.executable, "-B", "worker.py", "--raylet-name=/tmp/raylet")

    record = shown(lineage)
    (task,), (gap,) = record["tasks"], record["gaps"]
    assert [use["sha256"] for use in task["outputs"]] == [sha256("weights")]
    assert gap["reason"] == "RayTasksNotAttributed"
    assert "Ray 9.0" in gap["message"]

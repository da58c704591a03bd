"""`--runtime-image` and `--bundle-dir` in real pods."""

import hashlib
import json
import os
import re
import shutil
import subprocess
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from kubectl_lineage.shim import native_library
from tests.support.cluster import RESTRICTED, job
from tests.support.plugin import files
from tests.support.project_image import project_image

ROWS = hashlib.sha256(b"rows").hexdigest()


@pytest.fixture
def copy_job(cluster, namespace, tmp_path):
    """A Job whose image holds `cp` and its libraries, and nothing else: no Python and no shell."""
    program, root = shutil.which("cp"), tmp_path / "image"
    for path in (program, *re.findall(r"(/\S+) \(", subprocess.check_output(["ldd", program], text=True))):
        (root / path[1:]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, root / path[1:])
    image = cluster.image(f"localhost/only-cp:{namespace.name}", root)
    namespace.claim("data", {"input": "rows"})

    def make(name, **options):
        command = [program, "-v", "/data/input", f"/data/{name}"]
        return json.dumps(job(name, command, image=image, claims=["data"], **options))

    return make


def with_foreign_program(cluster, folder, place, *options):
    program = folder / place
    program.parent.mkdir(parents=True)
    shutil.copy(native_library("boot", "aarch64" if os.uname().machine == "x86_64" else "x86_64"), program)
    program.chmod(0o755)
    return cluster.image(f"localhost/foreign:{uuid.uuid4().hex}", folder, *options)


def test_an_image_with_no_python_is_recorded_or_else_runs_once_untraced(
    cluster, namespace, klineage, copy_job, tmp_path
):
    good = project_image(cluster)
    images = {
        "staged": good,
        "foreign-python": with_foreign_program(cluster, tmp_path / "a", "opt/lineage/runtime/python", "--base", good),
        "foreign-image": with_foreign_program(cluster, tmp_path / "b", "bin/sh"),
        "no-image": "localhost/malformed::",  # No registry is asked for such a name.
    }
    cluster.kubectl("label", "namespace", namespace.name, "pod-security.kubernetes.io/enforce=restricted")

    def apply(name):
        manifest = copy_job(name, container={"securityContext": RESTRICTED})
        warnings = klineage("apply", "-f-", "--runtime-image", images[name], stdin=manifest).stderr
        assert ("going on without --runtime-image" in warnings) == name.endswith("image")
        assert namespace.kubectl("logs", f"job/{name}", "-c", "main").count(f"-> '/data/{name}'") == 1
        return klineage.json("show", f"job/{name}")

    with ThreadPoolExecutor(len(images)) as pool:
        staged, *untraced = pool.map(apply, images)
    assert (staged["gaps"], len(staged["tasks"])) == ([], 1)
    assert files(staged, "inputs")["/data/input"]["sha256"] == ROWS
    assert files(staged, "outputs")["/data/staged"]["sha256"] == ROWS
    for record in untraced:
        assert (record["status"], [gap["reason"] for gap in record["gaps"]]) == ("Succeeded", ["NoPython"])
    assert len(namespace.get("pods")["items"]) == len(images)


def test_bundles_outlive_the_pod_and_overlap_changes_nothing(namespace, klineage):
    folder = namespace.claim("data", {"input": "rows"})
    manifest = job("bundled", "open('/data/copy', 'w').write(open('/data/input').read())", claims=["data"])
    klineage("apply", "-f-", "--detach", "--bundle-dir=/data/lineage", stdin=json.dumps(manifest))
    namespace.kubectl("wait", "job/bundled", "--for=condition=Complete", "--timeout=200s")
    assert namespace.kubectl("logs", "job/bundled") == ""
    pod = namespace.get("pods")["items"][0]["metadata"]["name"]
    namespace.kubectl("delete", "job/bundled")

    (name,) = namespace.on_node("ls", "-A", f"{folder}/lineage").split()
    assert name.startswith(f"{pod}_main_0_")
    (klineage.cwd / "bundles").mkdir()
    for copy in (f"bundles/{name}", "saved.log"):
        (klineage.cwd / copy).write_text(namespace.on_node("cat", f"{folder}/lineage/{name}"))
    klineage("ingest", "bundles")
    record = klineage.json("show")
    assert {path: use["sha256"] for path, use in files(record, "outputs").items()} == {"/data/copy": ROWS}
    klineage("ingest", "bundles", "saved.log")
    assert klineage.json("show") == record

"""`--runtime-image` and `--bundle-dir` in real pods."""

import hashlib
import json
import os
import re
import shutil
import subprocess

import pytest

from kubectl_lineage.shim import native_library
from tests.support.cluster import job
from tests.support.plugin import files
from tests.support.project_image import project_image

ROWS = hashlib.sha256(b"rows").hexdigest()
RESTRICTED = {
    "runAsNonRoot": True,
    "runAsUser": 1234,
    "allowPrivilegeEscalation": False,
    "readOnlyRootFilesystem": True,
    "capabilities": {"drop": ["ALL"]},
    "seccompProfile": {"type": "RuntimeDefault"},
}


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


def test_a_staged_interpreter_records_an_image_that_has_none(cluster, namespace, klineage, copy_job):
    cluster.kubectl("label", "namespace", namespace.name, "pod-security.kubernetes.io/enforce=restricted")
    manifest = copy_job("staged", container={"securityContext": RESTRICTED})
    klineage("apply", "-f-", "--runtime-image", project_image(cluster), stdin=manifest)
    record = klineage.json("show")
    assert (record["gaps"], len(record["tasks"])) == ([], 1)
    assert (
        files(record, "inputs")["/data/input"]["sha256"] == files(record, "outputs")["/data/staged"]["sha256"] == ROWS
    )


@pytest.mark.parametrize("fault", ["foreign interpreter", "foreign image", "absent image"])
def test_broken_staging_runs_the_job_once_and_untraced(cluster, namespace, klineage, copy_job, tmp_path, fault):
    image = f"localhost/broken-runtime:{namespace.name}"
    if fault == "absent image":
        image += "::"  # No registry is asked for a name that is malformed.
    else:
        place, *options = ["opt/lineage/runtime/python", "--base", project_image(cluster)]
        if fault == "foreign image":
            place, options = "bin/sh", []
        foreign = tmp_path / "foreign" / place
        foreign.parent.mkdir(parents=True)
        shutil.copy(native_library("boot", "aarch64" if os.uname().machine == "x86_64" else "x86_64"), foreign)
        foreign.chmod(0o755)
        cluster.image(image, tmp_path / "foreign", *options)
    applied = klineage("apply", "-f-", "--runtime-image", image, stdin=copy_job("copy"))
    assert ("going on without --runtime-image" in applied.stderr) == fault.endswith("image")
    record = klineage.json("show")
    assert (record["status"], [gap["reason"] for gap in record["gaps"]]) == ("Succeeded", ["NoPython"])
    (pod,) = namespace.kubectl("get", "pods", "-oname").split()
    assert namespace.kubectl("logs", pod, "-c", "main").count("-> '/data/copy'") == 1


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

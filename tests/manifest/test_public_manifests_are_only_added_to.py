import json
import subprocess
from dataclasses import replace

import pytest

from kubectl_lineage.manifest.rewrite.workloads import injection_of, rewrite
from kubectl_lineage.manifest.yaml.load import join, runtime_of
from kubectl_lineage.manifest.yaml.splice import splice
from tests.support.crds import install_crds, trainjob_release
from tests.support.manifests import INJECTION, as_kubectl_reads, extends, is_subsequence, read, spliced
from tests.support.plugin import shared

EVERYTHING = replace(
    INJECTION, session_secret="lineage-session-0a1b2c", runtime_image="lineage:1", s3_proxy="lineage:1"
)
# Runtimes, kinds that are not supported, and a RayJob with no pods of its own.
UNCHANGED = ("runtime-", "lws-", "cronjob-volcano", "rayjob-cluster-selector")


@pytest.fixture(scope="module")
def manifests():
    found = {path.name: read(path.read_bytes()) for path in sorted(shared("manifests").glob("*.yaml"))}
    assert len(found) >= 52
    return found


def test_whole_lines_are_inserted_and_a_second_rewrite_changes_nothing(manifests):
    for name, manifest in manifests.items():
        text, workloads = spliced(manifest.text)
        assert (text == manifest.text) == name.startswith(UNCHANGED), name
        assert is_subsequence(manifest.text.splitlines(keepends=True), text.splitlines(keepends=True)), name
        assert read(text).workloads == workloads, name
        assert spliced(text, EVERYTHING)[0] == text, name


@pytest.mark.parametrize("injection", [INJECTION, EVERYTHING], ids=["default", "every option"])
def test_an_injection_that_is_read_back_gives_the_same_workload(manifests, injection):
    for name, manifest in manifests.items():
        for workload in manifest.workloads:
            if (first := rewrite(workload, injection)).changed:
                assert rewrite(workload, injection_of(first.rewritten)).rewritten == first.rewritten, name


def test_kubectl_reads_the_same_objects_apart_from_our_additions(manifests, cluster):
    before = as_kubectl_reads(cluster, join(manifest.text for manifest in manifests.values()))
    after = as_kubectl_reads(cluster, join(spliced(manifest.text)[0] for manifest in manifests.values()))
    for old, new in zip(before, after, strict=True):
        assert extends(old, new)
        assert new == rewrite(old, INJECTION).rewritten


def accepted(namespace, workloads):
    """The names that the API server accepts under strict validation."""
    command = ["kubectl", "create", "--dry-run=server", "--validate=strict", "-o", "name", "-f", "-"]
    stream = "\n".join(map(json.dumps, workloads))
    result = subprocess.run(command, input=stream, env=namespace.env, capture_output=True, text=True)
    return {line.rpartition("/")[2] for line in result.stdout.split()}, result.stderr


def check_accepted_alike(namespace, manifests, is_chosen, injection):
    originals, rewritten = [], []
    for manifest in manifests.values():
        for workload in filter(is_chosen, manifest.workloads):
            metadata = workload["metadata"] | {"name": f"workload-{len(originals)}", "namespace": namespace.name}
            renamed = read(json.dumps(workload | {"metadata": metadata}))
            own = replace(injection, runtime=runtime_of(manifest.runtimes, workload))
            originals += renamed.workloads
            rewritten += read(splice(renamed, [rewrite(renamed.workloads[0], own)])).workloads
    expected, _ = accepted(namespace, originals)
    found, errors = accepted(namespace, rewritten)
    assert found >= expected, errors
    return len(expected)


@pytest.mark.parametrize("injection", [INJECTION, EVERYTHING], ids=["default", "every option"])
def test_the_api_server_accepts_the_rewrite_wherever_it_accepts_the_original(manifests, namespace, injection):
    install_crds(namespace)
    assert check_accepted_alike(namespace, manifests, lambda item: item["kind"] != "TrainJob", injection) >= 35


@pytest.mark.parametrize(("release", "schema"), [("v2.0.1", "2.0"), ("v2.1.0", "2.1"), ("v2.3.0", "2.2")])
def test_each_release_of_trainjob_accepts_the_rewrite(manifests, namespace, release, schema):
    with trainjob_release(namespace, release) as served:
        if not served:
            pytest.skip("another release of the operator is installed")
        injection = replace(EVERYTHING, schema=schema)
        assert check_accepted_alike(namespace, manifests, lambda item: item["kind"] == "TrainJob", injection) >= 3

import pytest

from kubectl_lineage.manifest.rewrite.workloads import injection_of, rewrite
from kubectl_lineage.manifest.yaml.load import join
from tests.manifest.public import EVERYTHING, check_accepted_alike, public_manifests
from tests.support.crds import install_crds
from tests.support.manifests import INJECTION, as_kubectl_reads, extends, is_subsequence, read, spliced

# Runtimes, kinds that are not supported, and a RayJob with no pods of its own.
UNCHANGED = ("runtime-", "lws-", "cronjob-volcano", "rayjob-cluster-selector")


@pytest.fixture
def manifests():
    return public_manifests()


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


@pytest.mark.parametrize("injection", [INJECTION, EVERYTHING], ids=["default", "every option"])
def test_the_api_server_accepts_the_rewrite_wherever_it_accepts_the_original(namespace, injection):
    install_crds(namespace)
    assert check_accepted_alike(namespace, lambda item: item["kind"] != "TrainJob", injection) >= 35

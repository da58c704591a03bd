from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubectl_lineage.errors import LineageError
from kubectl_lineage.model import Cluster, Endpoint
from kubectl_lineage.sync.addresses import address_of
from kubectl_lineage.sync.names import RunName, in_a_name
from pod_shim.protocol.layout import WorkloadReference

PIECES = [
    "a",
    "pod",
    "host",
    "s3",
    "file",
    ":",
    "/",
    "://",
    "@",
    "?",
    "~",
    ".",
    "..",
    " ",
    "\0",
    "\n",
    "\udcff",
    "6443",
]
noise = st.lists(st.sampled_from(PIECES), max_size=7).map("".join)
words = st.sampled_from(["a", "pod", "host", "kube-system", "node.example"])
addresses = st.sampled_from(
    ["10.0.0.1:6443", "[::1]:6443", "host:443", "rancher.example/k8s/clusters/c-1", "host/k8s/c"]
)


@given(addresses, st.none() | words, words, st.just("") | words)
def test_a_place_is_read_back_from_its_text(address, cluster_id, name, part):
    cluster = Cluster(address, cluster_id)
    places = Endpoint("server", f"http://{address}"), Endpoint("host", name), Endpoint("pod", name, part)
    for place in (*places, Endpoint.in_cluster(cluster, part)):
        assert Endpoint.parse(str(place), cluster) == place


@given(noise)
def test_any_text_is_some_place_and_some_workload(text):
    place, workload = Endpoint.parse(text, None), WorkloadReference.parse(text)
    assert place.matches(place) and str(place).rstrip("/") == text.rstrip("/")
    assert str(workload).rstrip(" ") == text.rstrip(" ")
    assert WorkloadReference.parse(f"batch/v1 Job {text}") == ("batch/v1", "Job", text)


@given(noise, st.booleans(), st.integers(0, 2**63 // 10**9))
def test_an_entrys_name_is_read_back_whatever_its_namespace(text, has_parts, seconds):
    name = RunName(has_parts, in_a_name(text), seconds, "0123abcd", "f" * 32)
    assert RunName.parse(str(name)) == name and "/" not in str(name)
    assert not RunName.parse(text) and not RunName.parse(f"{name}\n")


@given(noise)
def test_any_word_for_a_remote_is_refused_or_means_the_same_from_every_folder(word):
    try:
        address = address_of(word, Path("/project"))
    except LineageError:
        return
    assert address_of(address, Path("/elsewhere")) == address and "\0" not in address


def test_remotes_are_named_as_people_write_them():
    meant = {
        "../team/": "/team",
        "file:///team": "/team",
        "s3://b/x/": "s3://b/x",
        "sftp://me@h:22/x": "sftp://me@h:22/x",
    }
    assert {word: address_of(word, Path("/project")) for word in meant} == meant
    with pytest.raises(LineageError, match="no bucket"):
        address_of("s3:///lineage", Path("/project"))
    for word in ("sftp://me:hun/ter2@host/x", "https://host/x?signature=1"):
        with pytest.raises(LineageError, match="no password") as refusal:
            address_of(word, Path("/project"))
        assert "host" not in str(refusal.value)

import json
from dataclasses import replace
from random import Random

from hypothesis import given
from hypothesis import strategies as st

from kubectl_lineage.kinds import kind_of
from kubectl_lineage.kinds.labels import LAST_APPLIED
from kubectl_lineage.manifest.rewrite.additions import additions_of, without_additions
from kubectl_lineage.manifest.rewrite.declared import least_to_apply, metadata_forgetting
from kubectl_lineage.manifest.rewrite.reapplying import outdates_additions, restored
from kubectl_lineage.manifest.rewrite.workloads import injection_of, rewrite
from kubectl_lineage.manifest.yaml.splice import splice
from tests.support.manifests import INJECTION, Writer, extends, random_workload, read
from tests.support.plugin import shared

WITH_CONTAINERS = replace(INJECTION, runtime_image="lineage:1", s3_proxy="lineage:1")


def assert_round_trip(manifest, workload, injection):
    kind, change = kind_of(workload), rewrite(workload, injection)
    bare = without_additions(change.rewritten)
    assert additions_of(bare) == []
    assert restored(workload, change.rewritten) == change.rewritten
    assert not outdates_additions(kind, workload, change.rewritten, injection_of(change.rewritten))

    applied = {"annotations": {LAST_APPLIED: json.dumps(change.rewritten)}}
    live = change.rewritten | {"metadata": change.rewritten["metadata"] | applied}
    live["metadata"] = metadata_forgetting(kind, change, live)
    assert metadata_forgetting(kind, change, live) == live["metadata"]
    for server_side in (False, True):
        least = least_to_apply(kind, change, live, server_side)
        assert extends(workload, least) and extends(least, change.rewritten)
        assert least in read(splice(manifest, [replace(change, rewritten=least)])).workloads


@given(st.integers(0, 2**32), st.sampled_from([INJECTION, WITH_CONTAINERS]))
def test_whatever_the_shape_of_the_manifest(seed, injection):
    manifest = read(Writer(Random(seed)).document(random_workload(Random(seed))))
    assert_round_trip(manifest, manifest.workloads[0], injection)


def test_for_every_public_manifest():
    for path in sorted(shared("manifests").glob("*.yaml")):
        manifest = read(path.read_bytes())
        for workload in manifest.workloads:
            if rewrite(workload, WITH_CONTAINERS).changed:
                assert_round_trip(manifest, workload, WITH_CONTAINERS)

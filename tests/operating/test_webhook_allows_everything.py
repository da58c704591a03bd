"""The webhook as a local process, which creates its objects in the real cluster."""

import base64
import copy
import json

import jsonpatch
import pytest
from hypothesis import given
from hypothesis import strategies as st
from ruamel.yaml import YAML

from kubectl_lineage.manifest.kinds import TRAIN_JOB, kind_of
from kubectl_lineage.manifest.rewrite import injection_of, rewrite
from tests.support.cluster import eventually, job
from tests.support.plugin import shared
from tests.support.servers import Server


@pytest.fixture(scope="module")
def webhook(cluster, tmp_path_factory):
    with Server(
        "webhook", tmp_path_factory.mktemp("webhook"), cluster.env, "--collector-url=https://x.invalid"
    ) as server:
        yield server


def admit(webhook, workload, namespace="absent", old=None, dry_run=True):
    """The object as admitted, and the warnings."""
    request = {"uid": "1", "namespace": namespace, "object": workload, "oldObject": old, "dryRun": dry_run}
    review = json.dumps({"request": request | {"operation": "UPDATE" if old else "CREATE"}})
    response = json.loads(webhook.call("POST", webhook.mutate_path, review)[1])["response"]
    assert (response["uid"], response["allowed"]) == ("1", True)
    patch = json.loads(base64.b64decode(response.get("patch", "W10=")))
    assert {operation["op"] for operation in patch} <= {"add"}
    return jsonpatch.apply_patch(workload, patch), " ".join(response.get("warnings", ()))


def ours(namespace):
    return sorted(namespace.kubectl("get", "configmaps,secrets", "-l=kubectl-lineage/component", "-oname").split())


def test_every_kind_gets_the_plugins_rewrite_once_and_again_on_a_reapply(webhook):
    kinds = set()
    for path in sorted(shared("manifests").rglob("*.yaml")):
        for workload in YAML(typ="safe").load_all(path):
            if not isinstance(workload, dict) or kind_of(workload) in (None, TRAIN_JOB):
                continue
            workload = json.loads(json.dumps(workload, default=str)) | {"fieldOfALaterRelease": {"a/b": [1]}}
            admitted, warnings = admit(webhook, workload)
            if admitted == workload:
                assert "is not traced" in warnings, path
                continue
            kinds.add(kind_of(workload))
            assert admitted == rewrite(workload, injection_of(admitted)).rewritten, path
            assert admit(webhook, admitted) == (admitted, "")
            assert admit(webhook, workload, old=admitted) == (admitted, "")
    assert len(kinds) >= 4


@given(st.lists(st.booleans(), min_size=5, max_size=5))
def test_whichever_lists_a_merge_resets_the_same_template_comes_back(webhook, choices):
    def lists(workload):
        pod = workload["spec"]["template"]["spec"]
        return [(pod, "volumes"), *((part, name) for part in pod["containers"] for name in ("env", "volumeMounts"))]

    container = {"image": "x", "env": [{"name": "A"}], "volumeMounts": [{"name": "data", "mountPath": "/data"}]}
    original = job("train", "", claims=["data"], pod={"containers": [container | {"name": name} for name in "ab"]})
    admitted = admit(webhook, json.loads(json.dumps(original)))[0]
    merged = copy.deepcopy(admitted)
    for is_reset, (holder, name), (source, _) in zip(choices, lists(merged), lists(original), strict=True):
        if is_reset:
            holder[name] = copy.deepcopy(source[name])
    assert admit(webhook, merged, old=admitted) == (admitted, "")


def test_children_opted_out_and_running_workloads_are_left_alone(webhook):
    plain = job("train", "")
    child, skipped, of_a_workflow = (copy.deepcopy(plain) for _ in range(3))
    child["metadata"]["ownerReferences"] = [{"apiVersion": "ray.io/v1", "kind": "RayJob", "controller": True}]
    of_a_workflow["metadata"]["ownerReferences"] = [{"apiVersion": "a.test/v1", "kind": "Flow", "controller": True}]
    skipped["metadata"]["annotations"] = {"kubectl-lineage/skip": "true"}
    assert admit(webhook, child) == (child, "")
    assert admit(webhook, skipped) == (skipped, "")
    assert admit(webhook, plain, old=plain) == (plain, "")
    assert injection_of(admit(webhook, of_a_workflow)[0])
    cron_job = plain | {"kind": "CronJob", "spec": {"jobTemplate": {"spec": plain["spec"]}}}
    assert injection_of(admit(webhook, cron_job, old=cron_job)[0])


def test_objects_are_created_only_for_a_real_patch_and_again_after_gc(webhook, namespace):
    windows = job("windows", "", pod={"os": {"name": "windows"}})
    assert "Windows" in admit(webhook, windows, namespace.name, dry_run=False)[1]
    assert injection_of(admit(webhook, job("train", ""), namespace.name)[0])
    assert ours(namespace) == []

    injection = injection_of(admit(webhook, job("train", ""), namespace.name, dry_run=False)[0])
    session, shim = injection.session_secret, f"configmap/{injection.shim}"
    assert ours(namespace) == [f"configmap/{session}", shim, "secret/lineage-key", f"secret/{session}"]
    key = namespace.get("secret/lineage-key")["data"]
    namespace.kubectl("delete", shim)
    eventually(lambda: admit(webhook, job("train", ""), namespace.name, dry_run=False) and shim in ours(namespace))
    assert namespace.get("secret/lineage-key")["data"] == key


def test_a_session_that_cannot_be_made_is_told_and_leaves_the_log(webhook, namespace):
    namespace.kubectl("create", "quota", "secrets", "--hard=secrets=1")
    eventually(lambda: namespace.get("quota/secrets")["status"].get("used"))
    admitted, warning = admit(webhook, job("train", ""), namespace.name, dry_run=False)
    assert injection_of(admitted)
    assert "goes to its pods' logs" in warning


def test_its_own_failures_allow_with_a_warning(webhook):
    plain = job("train", "")
    assert admit(webhook, plain, dry_run=False) == (plain, 'lineage: not traced: namespaces "absent" not found')
    assert admit(webhook, None) == (None, "lineage: not traced: the webhook failed")
    trainjob = {"apiVersion": TRAIN_JOB.api_version, "kind": "TrainJob", "spec": {"runtimeRef": {"name": "absent"}}}
    admitted, warning = admit(webhook, trainjob)
    assert admitted == trainjob
    assert "not traced" in warning
    assert webhook.call("POST", webhook.mutate_path, "[]")[0] == 400
    assert webhook.call("POST", "/mutate/wrong", "{}")[0] == 404

"""The webhook as a local process, which creates its objects in the real cluster."""

import copy
import json
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st
from ruamel.yaml import YAML

from kubectl_lineage.kinds import kind_of
from kubectl_lineage.kinds.trainjob import TRAIN_JOB
from kubectl_lineage.manifest.rewrite.workloads import injection_of, rewrite
from kubectl_lineage.shim import shim_name
from tests.operators.workloads import kubeflow
from tests.support.admission import admit, as_cron_job, ours
from tests.support.cluster import eventually, job
from tests.support.manifests import as_first_release_rewrote
from tests.support.plugin import shared
from tests.support.rights import policy, quota
from tests.support.servers import Server


@pytest.fixture(scope="module")
def webhook(cluster, tmp_path_factory):
    with Server(
        "webhook", tmp_path_factory.mktemp("webhook"), cluster.env, "--collector-url=https://x.invalid"
    ) as server:
        yield server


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
    shim = f"configmap/{injection.shim}"
    assert ours(namespace) == ["configmap/lineage-key", shim, "secret/lineage-key"]
    key = namespace.get("secret/lineage-key")["data"]
    namespace.kubectl("delete", shim)
    eventually(lambda: admit(webhook, job("train", ""), namespace.name, dry_run=False) and shim in ours(namespace))
    assert namespace.get("secret/lineage-key")["data"] == key


def test_even_in_a_burst_the_first_workload_to_meet_a_policy_is_left_untraced(webhook, namespace):
    plain, refused = job("train", ""), job("refused", "")
    with policy(namespace, "", "pods", "!request.name.startsWith('refused') || size(object.spec.volumes) < 2"):
        assert injection_of(admit(webhook, plain, namespace.name, dry_run=False)[0])
        admitted, warning = admit(webhook, refused, namespace.name, dry_run=False)
    assert admitted == refused
    assert "house rules" in warning


def test_the_sidecar_is_left_out_where_the_ranks_would_not_all_fit_with_it(namespace, tmp_path):
    quota(namespace, "limits.memory=1Gi")
    memory = {"resources": {"limits": {"memory": "512Mi"}}}
    with Server("webhook", tmp_path, namespace.env, "--s3-proxy=proxy:1") as webhook:
        alone, _ = admit(webhook, job("train", "", container=memory), namespace.name)
        pair, warning = admit(webhook, job("train", "", container=memory, parallelism=2), namespace.name)
    assert (injection_of(alone).s3_proxy, injection_of(pair).s3_proxy) == ("proxy:1", "")
    assert "going on without --s3-proxy" in warning


def test_only_a_workload_with_one_deadline_is_told_when_it_was_submitted(webhook):
    def submitted(workload):
        return injection_of(admit(webhook, workload)[0]).config.submitted

    timed, before = job("train", "", activeDeadlineSeconds=60), int(time.time())
    assert before <= submitted(timed) <= time.time()
    assert submitted(job("train", "")) == submitted(as_cron_job(timed)) == 0


def test_an_update_keeps_what_the_first_release_added_until_the_pods_are_edited(webhook):
    probed = job("train", "", container={"livenessProbe": {"tcpSocket": {"port": 80}}})
    for original in (probed, as_cron_job(probed)):
        live = as_first_release_rewrote(original)
        assert admit(webhook, original, old=live) == (live, "")
    suspended = live | {"spec": live["spec"] | {"suspend": True}}
    assert admit(webhook, suspended, old=live) == (suspended, "")

    edited = copy.deepcopy(live)
    del edited["spec"]["jobTemplate"]["spec"]["backoffLimit"]
    renewed = injection_of(admit(webhook, edited, old=live)[0])
    assert (renewed.shim, renewed.config.no_retries) == (shim_name(), False)


def test_what_kueue_or_an_autoscaler_changes_is_no_reason_to_touch_the_pods(webhook):
    template = job("", "", container={"livenessProbe": {"tcpSocket": {"port": 80}}})["spec"]["template"]
    live = as_first_release_rewrote(kubeflow("PyTorchJob", "train", {"Worker": (2, template)}))
    admitted = copy.deepcopy(live)
    workers = admitted["spec"]["pytorchReplicaSpecs"]["Worker"]
    workers["replicas"], workers["template"]["spec"]["nodeSelector"] = 4, {"flavor": "spot"}
    assert admit(webhook, admitted, old=live) == (admitted, "")


def test_a_trainjob_that_is_replaced_by_its_original_keeps_kueues_entry(webhook):
    spec = {"runtimeRef": {"name": "torch"}, "trainer": {}}
    original = {"apiVersion": TRAIN_JOB.api_version, "kind": "TrainJob", "metadata": {"name": "a"}, "spec": spec}
    queued = original | {"spec": spec | {"runtimePatches": [{"manager": "kueue.x-k8s.io/manager"}]}}
    live = as_first_release_rewrote(queued)
    assert admit(webhook, original, old=live) == (live, "")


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

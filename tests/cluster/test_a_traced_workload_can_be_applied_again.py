import copy
import json

import pytest

from kubectl_lineage.kinds import label_of
from kubectl_lineage.manifest.rewrite.pods import EVICTABLE_VOLUMES
from kubectl_lineage.manifest.rewrite.workloads import injection_of
from kubectl_lineage.model.objects import find, named
from kubectl_lineage.shim import shim_name
from tests.cluster.live_objects import assert_plain_kubectl_changes_nothing, live, stated, text, written
from tests.operators.workloads import jobset, kubeflow, workload
from tests.support.cluster import job
from tests.support.crds import install_crds
from tests.support.manifests import INJECTION, as_first_release_rewrote

CONTAINER = {
    "env": [{"name": "NOTE", "value": "<a & é>"}],
    "livenessProbe": {"tcpSocket": {"port": 80}},
    "resources": {"limits": {"cpu": "500m"}},
}
SERVER_SIDE = "--server-side"
PROXY = "--s3-proxy=localhost/proxy:1"  # No pod is scheduled, and so the image is not tried.


def template(**container):
    pod = {"nodeSelector": {"node": "none-such"}}
    return job("", "", claims=["data"], container=CONTAINER | container, pod=pod)["spec"]["template"]


def cron_job(**container):
    return workload(
        "batch/v1",
        "CronJob",
        "nightly",
        schedule="0 0 1 1 *",
        jobTemplate={"spec": {"template": template(**container)}},
    )


def built_in_kinds():
    evictable = {"metadata": {"labels": {"app": "a"}, "annotations": {EVICTABLE_VOLUMES: "data"}}}
    return [
        workload("batch/v1", "Job", "train", suspend=True, activeDeadlineSeconds=900, template=template()),
        job("empty-lists", "", suspend=True, pod={"nodeSelector": {"node": "none-such"}}),
        workload("batch/v1", "Job", "evictable", suspend=True, template=template() | evictable),
        workload("v1", "Pod", "bare", **template()["spec"]),
        cron_job(),
    ]


def assert_plain_kubectl_leaves_no_container_without_its_volumes(namespace, objects):
    namespace.kubectl("apply", "-f-", stdin=text(objects))
    for item in live(namespace, objects):
        assert "lineage-" not in json.dumps(find(item, "spec.*.Worker.template.spec"))
        assert label_of(item)  # By which its run is still found.


@pytest.mark.parametrize("command", ["apply", f"apply {SERVER_SIDE}", "create", "create --save-config"])
def test_neither_lineage_nor_plain_kubectl_finds_anything_to_change(cluster, namespace, apply, command):
    install_crds(cluster)
    verb, *flags = command.split()
    built_in = built_in_kinds()
    with_null = job("null", "", suspend=True, container={"env": None})  # Plain kubectl would delete that list.
    replaced_lists = [kubeflow(kind, "train", {"Worker": (1, template())}) for kind in ("PyTorchJob", "TFJob")]
    objects = [*built_in, with_null, *replaced_lists]
    apply(objects, *flags, PROXY, "--detach", verb=verb)
    assert all(injection_of(item).s3_proxy for item in live(namespace, built_in))

    if verb == "apply":
        before = stated(namespace, objects), written(namespace, [*built_in, with_null])
        again = apply(objects, *flags, PROXY, "--detach")
        assert (stated(namespace, objects), written(namespace, [*built_in, with_null])) == before
        assert set(again.stdout.split()[1::2]) == {"serverside-applied" if flags else "unchanged"}
    elif not flags:
        before = stated(namespace, replaced_lists)
        apply(replaced_lists, "--detach")
        assert stated(namespace, replaced_lists) == before

    if SERVER_SIDE in flags:
        merged_lists = [
            jobset("set", {"workers": {"template": template()}}),
            kubeflow("PyTorchJob", "torch", {"Master": (1, template(name="pytorch"))}),
        ]
        apply(merged_lists, SERVER_SIDE, "--detach")
        assert_plain_kubectl_changes_nothing(namespace, [*built_in, *merged_lists], SERVER_SIDE)
    assert_plain_kubectl_changes_nothing(namespace, built_in)
    before = stated(namespace, built_in)
    namespace.kubectl("apply", "-f-", SERVER_SIDE, stdin=text(built_in))
    assert stated(namespace, built_in) == before
    assert_plain_kubectl_leaves_no_container_without_its_volumes(namespace, replaced_lists)


@pytest.mark.parametrize("flags", [[], [SERVER_SIDE]])
def test_what_the_first_release_added_is_kept_as_it_is(cluster, namespace, apply, flags):
    install_crds(cluster)
    roles = {"Worker": (2, template(name="pytorch", env=[])), "Master": (1, template(name="pytorch"))}
    train, empty_lists, evictable, pod, _ = built_in_kinds()  # A CronJob takes the new recorder.
    objects = [train, empty_lists, evictable, pod, kubeflow("PyTorchJob", "torch", roles)]
    namespace.kubectl("apply", "-f-", *flags, stdin=text(map(as_first_release_rewrote, objects)))
    before = stated(namespace, objects)

    again = apply(objects, *flags, "--detach")

    assert stated(namespace, objects) == before
    assert "configured" not in again.stdout
    assert_plain_kubectl_changes_nothing(namespace, [train, empty_lists, pod], *flags)


@pytest.mark.parametrize("flags", [[], [SERVER_SIDE]])
def test_a_cronjob_loses_the_additions_that_it_no_longer_gets(namespace, apply, flags):
    second = cron_job() | {"metadata": {"name": "second"}}
    skipped = cron_job() | {"metadata": {"name": "second", "annotations": {"kubectl-lineage/skip": "true"}}}
    apply([cron_job(), second], *flags, PROXY, "--detach")

    apply([cron_job(env=[{"name": "EDITED"}]), skipped], *flags, "--hash=none", "--detach")

    edited = namespace.get("cronjob/nightly")
    assert injection_of(edited).config.hash == "none"
    assert not [word for word in ("s3-proxy", "AWS_ENDPOINT", "NOTE") if word in json.dumps(edited["spec"])]
    assert "lineage" not in json.dumps(stated(namespace, [skipped]))


def test_a_job_that_force_replaces_is_a_new_run_and_one_that_it_keeps_is_not(namespace, apply):
    kept = job("kept", "", suspend=True)
    apply([kept, job("train", "", suspend=True)], "--detach")
    kept_before, before = namespace.get("job/kept", "job/train")["items"]
    edited = job("train", "edited", suspend=True, activeDeadlineSeconds=60)

    apply([kept, edited], "--force", "--detach")

    kept_after, after = namespace.get("job/kept", "job/train")["items"]
    assert kept_after["metadata"]["uid"] == kept_before["metadata"]["uid"]
    assert (injection_of(after).config.deadline, label_of(after) != label_of(before)) == (60, True)
    assert_plain_kubectl_changes_nothing(namespace, [edited])


def test_an_edited_template_of_a_live_workload_gets_a_configuration_that_its_shim_can_read(cluster, namespace, apply):
    install_crds(cluster)
    original = kubeflow("PyTorchJob", "torch", {"Master": (1, template(name="pytorch"))})
    namespace.apply(as_first_release_rewrote(original))
    edited = copy.deepcopy(original)
    find(edited, "spec.*.Master.template.spec")["volumes"] = [{"name": "data", "secret": {"secretName": "login"}}]

    apply([edited], "--detach")

    after = namespace.get("pytorchjob/torch")
    config = json.loads(
        named(find(after, "spec.*.Master.template.spec.containers.*"), "env", "LINEAGE_RECORDER")["value"]
    )
    assert (config["secret_paths"], config["label"]) == (["/data"], INJECTION.config.label)
    assert injection_of(after).shim == shim_name()

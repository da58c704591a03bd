import json
import shutil

import pytest

from kubectl_lineage.kinds import label_of
from tests.cluster.stored import gap_reasons, listed, shown
from tests.support.cluster import job
from tests.support.plugin import files
from tests.support.rights import RUN_JOBS, USE_CONFIG_MAPS, policy, user

COUNT = "open('/data/count', 'a').write('ran\\n')"


def test_an_editor_is_traced_and_one_who_may_not_touch_secrets_gets_a_key_of_their_own(namespace, new_machine):
    namespace.claim("data")
    editor = user(namespace, "editor", cluster_role="edit")
    modest = user(namespace, "modest", [*RUN_JOBS, USE_CONFIG_MAPS])
    laptop, other = new_machine(), new_machine()
    # On one file, a store that has both runs would tell that they may have written it at once.
    scripts = {"shared": "open('/data/other', 'w').write('ran')", "own": COUNT}
    manifests = {name: json.dumps(job(name, script, claims=["data"])) for name, script in scripts.items()}

    assert "Warning" not in other("apply", "-f", "-", editor, "--detach", stdin=manifests["shared"]).stderr
    submitted = laptop("apply", "-f", "-", modest, "--require-complete", stdin=manifests["own"])

    assert "sealed to your own key" in submitted.stderr
    assert files(shown(laptop), "outputs")["/data/count"]["uri"] == "pvc://data/count"
    other("attach", "job/shared", editor, "--require-complete")
    assert "Get read access" in laptop("attach", "job/shared", modest, code=1).stderr
    assert "submitter's own key" in other("attach", "job/own", code=1).stderr
    other("attach", "job/own", "--key-file", f"{laptop.env['XDG_CONFIG_HOME']}/kubectl-lineage/key")
    assert shown(other, "job/own") == shown(laptop)


def test_one_who_may_not_create_our_objects_still_trains_once_and_learns_the_outcome(namespace, klineage, apply):
    volume = namespace.claim("data")
    failing = job("", f"{COUNT}; raise SystemExit(7)", claims=["data"]) | {"metadata": {"generateName": "train-"}}

    result = apply([failing], user(namespace, "bare", RUN_JOBS), verb="create", code=1)

    assert "is submitted unchanged and is not traced" in result.stderr and "forbidden" in result.stderr
    assert namespace.on_node("cat", f"{volume}/count") == "ran\n"
    record = shown(klineage)
    assert (gap_reasons(record), record["tasks"][0]["exitCode"]) == (["NotTraced"], 7)


@pytest.mark.parametrize(
    ("group", "resource", "allowed"),
    [
        pytest.param("", "pods", "!object.spec.volumes.exists(v, has(v.emptyDir))", id="pods"),
        pytest.param("batch", "jobs", "size(object.spec.template.spec.volumes) == 1", id="job"),
        pytest.param("batch", "jobs", "request.dryRun || size(object.spec.template.spec.volumes) == 1", id="late"),
    ],
)
def test_when_a_policy_refuses_the_rewrite_the_original_is_submitted_once(namespace, apply, group, resource, allowed):
    manifest = job("", COUNT, claims=["data"], suspend=True) | {"metadata": {"generateName": "train-"}}
    settings = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}}
    with policy(namespace, group, resource, allowed):
        result = apply([settings, manifest], "--detach", verb="create")

    (live,) = namespace.get("jobs")["items"]
    assert not label_of(live)
    assert result.stdout == f"configmap/settings created\njob.batch/{live['metadata']['name']} created\n"
    assert result.stderr.startswith("Warning: ") and "house rules" in result.stderr


def test_one_who_may_not_try_a_pod_has_a_job_with_refused_pods_replaced_by_the_original(namespace, klineage, apply):
    volume = namespace.claim("data")
    events = {"apiGroups": [""], "resources": ["events"], "verbs": ["list"]}
    as_user = user(namespace, "modest", [*RUN_JOBS, RUN_JOBS[0] | {"verbs": ["delete"]}, USE_CONFIG_MAPS, events])
    manifest = job("", COUNT, claims=["data"]) | {"metadata": {"generateName": "train-"}}
    with policy(namespace, "", "pods", "!object.spec.volumes.exists(v, has(v.emptyDir))"):
        result = apply([manifest], as_user, verb="create")

    (live,) = namespace.get("jobs")["items"]
    assert result.stdout.startswith(f"job.batch/{live['metadata']['name']} created\nRun ")
    assert "is submitted unchanged" in result.stderr and "house rules" in result.stderr
    assert namespace.on_node("cat", f"{volume}/count") == "ran\n"
    assert [run["status"] for run in listed(klineage)] == ["Succeeded"]


def test_a_time_out_is_not_a_refusal(namespace, klineage, apply, tmp_path):
    wrapper = tmp_path / "bin" / "kubectl"
    wrapper.parent.mkdir()
    wrapper.write_text(
        f'#!/bin/sh\n[ "$1" = create ] || exec {shutil.which("kubectl", path=namespace.path)} "$@"\n'
        f"echo >>{tmp_path}/calls; echo 'Error from server (Timeout): request did not complete' >&2; exit 5\n"
    )
    wrapper.chmod(0o755)

    result = apply([job("train", "")], verb="create", code=5, env={"PATH": f"{wrapper.parent}:{klineage.env['PATH']}"})

    assert result.stderr == "Error from server (Timeout): request did not complete\n"
    assert (tmp_path / "calls").read_text() == "\n"


def test_applying_again_changes_nothing_whoever_submitted_first(namespace, apply):
    ours, theirs = job("ours", "", suspend=True), job("theirs", "", suspend=True)
    assert apply([ours, ours], "--detach").stdout == "job.batch/ours created\njob.batch/ours unchanged\n"
    namespace.apply(theirs)

    again = apply([ours, theirs], "--detach", "--hash=none")

    assert again.stdout.startswith("job.batch/ours unchanged\n") and "job/ours exists, and keeps" in again.stderr
    assert "job/theirs is submitted unchanged and is not traced: it already exists" in again.stderr
    assert [item["metadata"]["generation"] for item in namespace.get("jobs")["items"]] == [1, 1]
    assert "delete it first" in apply([job("ours", "edited", suspend=True)], code=1).stderr
    refused = apply([ours], verb="create", code=1)
    assert "AlreadyExists" in refused.stderr and "Warning" not in refused.stderr


def test_without_the_shim_the_job_runs_and_the_gap_says_why(namespace, klineage, apply):
    apply([job("train", "print('fine')", suspend=True)], "--detach")
    namespace.kubectl("delete", "configmaps", "-l", "kubectl-lineage/component=shim")
    namespace.kubectl("patch", "job", "train", "-p", '{"spec": {"suspend": false}}')

    klineage("attach")

    assert gap_reasons(shown(klineage)) == ["NoShim"]
    assert klineage("logs").stdout == "fine\n"

"""The packaged chart on the real cluster. The tests share one release, and leave it working."""

import hashlib
import json
import subprocess
import time

import pytest

from kubectl_lineage.cluster.arguments import Flag
from kubectl_lineage.kinds import kind_named
from kubectl_lineage.kinds.batch import CRON_JOB, JOB, POD
from kubectl_lineage.kinds.jobset import JOB_SET
from kubectl_lineage.kinds.trainjob import TRAIN_JOB
from kubectl_lineage.recording.collector.client import CollectorError, find_collector
from kubectl_lineage.shim import shim_name
from tests.support import chart
from tests.support.chart import await_deletion, create_traced
from tests.support.cluster import TESTBED, eventually, job
from tests.support.crds import TRAINJOB_RELEASES, install_crds, trainjob_release
from tests.support.minio import NODE_ADDRESS
from tests.support.plugin import files
from tests.support.servers import postgresql, write_certificate

# Writes one file, keeps frames flowing until the test's word, and writes another.
TWO_STEPS = """
import os, time
name = os.environ["NAME"] + os.environ.get("JOB_COMPLETION_INDEX", "")
open(f"/data/{name}.first", "w").write(open("/data/input").read() + name)
while not os.access(f"/data/{os.environ['NAME']}.go", os.F_OK):
    open(f"/tmp/{time.time()}", "w").write("step")
    time.sleep(0.2)
open(f"/data/{name}.second", "w").write(name)
"""


@pytest.fixture(scope="module")
def release(shared_release):
    shared_release.data = shared_release.team.claim("data", {"input": "rows"})
    shared_release.install(
        collector={"sessionLifetime": "3s", "persistence": {"enabled": False}},
        gc={"enabled": True, "minAge": "0s"},
        rewrite={"exclude": ["/data/*.go"], "hashBudget": 34359738368, "hooks": False},
        podSecurityContext=dict.fromkeys(("runAsUser", "fsGroup"), chart.OPENSHIFT_IDS[0]),
    )
    return shared_release


@pytest.fixture
def namespace(release):
    return release.team


def two_steps(name, **spec):
    return job(name, TWO_STEPS, claims=["data"], container={"env": [{"name": "NAME", "value": name}]}, **spec)


def let_finish(release, name):
    release.team.on_node("touch", f"{release.data}/{name}.go")


def assert_whole(record, *names):
    written = {
        f"/data/{name}.{step}": text + name for name in names for step, text in [("first", "rows"), ("second", "")]
    }
    hashes = {path: use["sha256"] for path, use in files(record, "outputs").items() if path.startswith("/data")}
    assert hashes == {path: hashlib.sha256(text.encode()).hexdigest() for path, text in written.items()}
    assert "/data/input" in files(record, "inputs")
    assert (record["status"], record["gaps"], record["complete"]) == ("Succeeded", [], True)


def test_plain_kubectl_is_recorded_past_the_session_the_pods_and_gc(release, namespace, klineage):
    manifest = two_steps("ttl", ttlSecondsAfterFinished=0, completionMode="Indexed", completions=2, parallelism=2)
    create_traced(namespace, "ttl", "apply", "-f-", stdin=json.dumps(manifest))
    template = namespace.get("job/ttl")["spec"]["template"]
    namespace.apply(manifest)
    namespace.kubectl("apply", "--server-side", "--field-manager=gitops", "-f-", stdin=json.dumps(manifest))
    assert namespace.get("job/ttl")["spec"]["template"] == template
    assert '"hooks":false' in template["spec"]["containers"][0]["env"][-1]["value"]

    assert namespace.kubectl("get", "secrets", "-oname") == "secret/lineage-key\n"
    shim = f"configmap/{shim_name()}"
    assert shim not in klineage("gc", "--min-age=0").stdout
    eventually(lambda: release.metric("lineage_collector_renewals_total") >= 3)  # Each pod's first, and an expiry.
    eventually(lambda: len(release.heard_pods(namespace, "ttl")) == 2)
    let_finish(release, "ttl")
    await_deletion(namespace, "ttl")

    assert f"{shim} deleted (dry run)" in klineage("gc", "--min-age=0", "--dry-run").stdout
    assert namespace.kubectl("get", shim)
    release.home.kubectl("create", "job", "gc", "--from=cronjob/lineage-gc")
    eventually(lambda: not namespace.kubectl("get", shim, "--ignore-not-found"))
    assert namespace.kubectl("get", "secret/lineage-key")

    namespace.kubectl("create", "rolebinding", "editor", "--clusterrole=edit", "--user=editor")
    klineage("attach", "job/ttl", "--as=editor")
    assert_whole(klineage.json("show"), "ttl0", "ttl1")


def test_the_deleted_firings_of_a_live_cronjob_are_recovered(release, namespace, klineage, new_machine):
    firing = two_steps("nightly", ttlSecondsAfterFinished=0)["spec"]
    spec = {"schedule": "0 0 1 1 *", "suspend": True, "jobTemplate": {"spec": firing}}
    namespace.apply({"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "nightly"}, "spec": spec})
    names = ["manual", "manual-2"]
    for name in names:
        create_traced(namespace, name, "create", "job", name, "--from=cronjob/nightly")
    eventually(lambda: all(release.heard_pods(namespace, name) for name in names))
    let_finish(release, "nightly")
    for name in names:
        await_deletion(namespace, name)
    assert "(job/manual)" in klineage("attach", "job/manual").stdout
    elsewhere = new_machine()
    elsewhere("attach", "cronjob/nightly", "--require-complete")
    assert sorted(run["workload"]["name"] for run in elsewhere.json("runs")["items"]) == names
    namespace.kubectl("delete", "cronjob/nightly")


def test_reading_takes_rights_in_the_namespace_and_the_chart_reads_no_secret(release, namespace):
    release.unlabelled.kubectl("create", "rolebinding", "neighbour", "--clusterrole=edit", "--user=neighbour")
    api = release.api(Flag("as", "neighbour"))
    collector = find_collector(api, release.unlabelled.name)
    assert collector.runs(release.unlabelled.name, "absent") == []
    expiry = time.monotonic() + 3
    with pytest.raises(CollectorError, match="forbidden"):
        collector.runs(namespace.name, "ttl")
    assert find_collector(api, "default") is None

    for part in ("webhook", "collector", "gc"):
        account = f"--as=system:serviceaccount:{release.home.name}:lineage-{part}"
        rights = [line.split() for line in namespace.kubectl("auth", "can-i", "--list", account).splitlines()]
        assert [right[-1] for right in rights if right[0] == "secrets"] == ["[create]"] * (part == "webhook")

    time.sleep(max(expiry - time.monotonic(), 0))  # Its access has now expired, and is renewed.
    assert collector.runs(release.unlabelled.name, "absent") == []


def test_the_servers_run_as_a_user_such_as_openshift_assigns(release):
    for server in ("collector", "webhook"):
        user = release.home.kubectl("exec", f"deployment/lineage-{server}", "--", "id", "-u")
        assert int(user) in chart.OPENSHIFT_IDS


def test_the_webhook_may_create_workloads_only_as_a_dry_run(release, namespace):
    command = [
        "kubectl",
        "run",
        "thief",
        "--image=x",
        f"--as=system:serviceaccount:{release.home.name}:lineage-webhook",
    ]
    subprocess.run([*command, "--dry-run=server"], env=namespace.env, check=True)
    assert "only as a dry run" in subprocess.run(command, env=namespace.env, capture_output=True, text=True).stderr


def test_a_workload_that_a_policy_would_refuse_with_our_additions_runs_untraced(cluster, release):
    namespace = release.strict
    about = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": namespace.name}}
    match = {
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace.name}},
        "resourceRules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]}],
    }
    rule = {"expression": "!object.spec.volumes.exists(volume, has(volume.emptyDir))", "message": "no emptyDir"}
    policy = about | {"kind": "ValidatingAdmissionPolicy", "spec": {"matchConstraints": match, "validations": [rule]}}
    bound = {"policyName": namespace.name, "validationActions": ["Deny"]}
    cluster.apply(policy, about | {"kind": "ValidatingAdmissionPolicyBinding", "spec": bound})
    try:
        scratch = '--overrides={"spec": {"volumes": [{"name": "scratch", "emptyDir": {}}]}}'
        eventually(lambda: not namespace.kubectl("run", "x", "--image=x", scratch, "--dry-run=server", check=False))
        cluster.kubectl("label", "namespace", namespace.name, chart.OPT_IN)
        manifest = json.dumps(job("plain", "print('trained')"))

        def warnings(*flags):
            command = ["kubectl", "create", "-f-", *flags]
            return subprocess.run(command, input=manifest, env=namespace.env, capture_output=True, text=True).stderr

        eventually(lambda: "no emptyDir" in warnings("--dry-run=server"))
        assert "lineage" in warnings()
        namespace.kubectl("wait", "job/plain", "--for=condition=Complete", "--timeout=200s")
    finally:
        cluster.kubectl("delete", "validatingadmissionpolicy,validatingadmissionpolicybinding", namespace.name)


def test_apply_finds_the_collector_and_loses_nothing_when_it_is_killed(release, namespace, klineage, new_machine):
    """It has no volume, so the frames that it had acknowledged go with it."""
    manifest = json.dumps(two_steps("killed", ttlSecondsAfterFinished=0))

    def finds_it_in_time():
        namespace.kubectl("delete", "job/killed", "--cascade=foreground", "--ignore-not-found")
        return "without the collector" not in klineage("apply", "--detach", "-f-", stdin=manifest).stderr

    eventually(finds_it_in_time)
    eventually(lambda: release.heard_pods(namespace, "killed"))
    release.home.kubectl("delete", "pod", "--selector=app.kubernetes.io/component=collector", "--force")
    release.await_ready()
    eventually(lambda: release.metric("lineage_collector_frames_total"))
    let_finish(release, "killed")
    await_deletion(namespace, "killed")
    elsewhere = new_machine()
    elsewhere("attach", "job/killed")
    assert_whole(elsewhere.json("show"), "killed")


def test_training_and_its_record_go_on_with_the_collector_or_the_webhook_down(release, namespace, klineage):
    assert "LD_AUDIT" not in release.unlabelled.kubectl(
        "create", "job", "plain", "--image=x", "--dry-run=server", "-oyaml"
    )
    try:
        release.home.kubectl("scale", "deployment/lineage-collector", "--replicas=0")
        eventually(lambda: release.collector("healthz") != "ok")
        create_traced(namespace, "admitted", "create", "-f-", stdin=json.dumps(two_steps("admitted")))
        for name in ("admitted", "applied"):
            let_finish(release, name)
        applied = klineage("apply", "-f-", stdin=json.dumps(two_steps("applied")))
        assert "going on without the collector" in applied.stderr
        assert_whole(klineage.json("show", "job/applied"), "applied")
        klineage("attach", "job/admitted")
        assert_whole(klineage.json("show", "job/admitted"), "admitted")

        release.home.kubectl("scale", "deployment/lineage-webhook", "--replicas=0")
        eventually(lambda: not release.instruments())
        namespace.apply(job("untraced", "print('trained')"))
        namespace.kubectl("wait", "job/untraced", "--for=condition=Complete", "--timeout=200s")
        assert namespace.kubectl("logs", "job/untraced") == "trained\n"
    finally:
        release.home.kubectl("scale", "deployment", "--all", "--replicas=1")
        release.await_ready()


def assert_survives_reapplying(namespace, manifest, reference):
    def apply(*flags):
        namespace.kubectl("apply", "-f-", *flags, stdin=manifest)
        return json.dumps(namespace.get(reference)["spec"], indent=1)

    deadline = time.monotonic() + 60
    while "LD_AUDIT" not in (first := apply()):
        assert time.monotonic() < deadline
        namespace.kubectl("delete", reference)  # On a busy machine the webhook may give up.
    assert namespace.kubectl("diff", "-f-", stdin=manifest) == ""
    assert apply() == first
    assert apply("--server-side", "--force-conflicts") == first
    namespace.kubectl("delete", reference)


def test_gitops_can_apply_the_original_of_any_kind_again(cluster, namespace):
    install_crds(cluster)
    spec = job("again", "")["spec"]
    specs = {
        JOB: spec | {"suspend": True, "activeDeadlineSeconds": 900},
        POD: spec["template"]["spec"] | {"nodeSelector": {"node": "none-such"}},
        JOB_SET: {"replicatedJobs": [{"name": "workers", "template": {"spec": spec}}]},
        kind_named("pytorchjob"): {"pytorchReplicaSpecs": {"Master": {"template": spec["template"]}}},
        CRON_JOB: {"schedule": "0 0 1 1 *", "suspend": True, "jobTemplate": {"spec": spec}},
    }
    for kind, fields in specs.items():
        workload = {"apiVersion": kind.api_version, "kind": kind.kind, "metadata": {"name": "again"}, "spec": fields}
        assert_survives_reapplying(namespace, json.dumps(workload), f"{kind.resource}/again")

    namespace.apply(workload)
    spec["template"]["spec"]["volumes"] = [{"name": "login", "secret": {"secretName": "login"}}]
    spec["template"]["spec"]["containers"][0]["volumeMounts"] = [{"name": "login", "mountPath": "/login"}]
    namespace.apply(workload)
    variable = namespace.kubectl("get", "cronjob/again", '-ojsonpath={..env[?(@.name=="LINEAGE_RECORDER")].value}')
    assert json.loads(variable)["secret_paths"] == ["/login"]
    namespace.kubectl("delete", "cronjob/again")


@pytest.mark.parametrize("trainer_release", TRAINJOB_RELEASES)
def test_a_trainjob_is_instrumented_by_its_installed_schema_and_runtime(cluster, namespace, trainer_release):
    about = {"apiVersion": TRAIN_JOB.api_version, "metadata": {"name": "again"}}
    template = {
        "metadata": {"labels": {"trainer.kubeflow.org/trainjob-ancestor-step": "trainer"}},
        "spec": job("again", "", container={"name": "node"})["spec"],
    }
    jobs = {"replicatedJobs": [{"name": "unusual", "template": template}]}
    trainjob = about | {"kind": "TrainJob", "spec": {"runtimeRef": {"name": "again", "kind": "TrainingRuntime"}}}
    install_crds(cluster)
    with trainjob_release(cluster, trainer_release) as served:
        if served:
            namespace.apply(about | {"kind": "TrainingRuntime", "spec": {"template": {"spec": jobs}}})
            admitted = namespace.kubectl("create", "-f-", "--dry-run=server", "-ojson", stdin=json.dumps(trainjob))
            assert "unusual" in json.dumps(json.loads(admitted)["spec"][TRAINJOB_RELEASES[trainer_release]])
            assert_survives_reapplying(namespace, json.dumps(trainjob), "trainjob/again")


def test_an_upgrade_to_a_volume_keeps_what_was_generated(release):
    def generated():
        return [release.home.get(f"secret/lineage-{name}")["data"] for name in ("tls", "signing", "admission")]

    before = generated()
    release.install(**chart.ON_A_VOLUME)
    assert generated() == before


def supply_certificate(release, folder):
    write_certificate(folder, f"lineage-collector.{release.home.name}.svc")
    pair = {name: (folder / name).read_text() for name in ("tls.crt", "tls.key")}
    release.home.apply({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "ours"}, "stringData": pair})
    return pair["tls.crt"]


def test_two_replicas_share_postgresql_behind_a_supplied_certificate_that_rotates(cluster, tmp_path, lineage):
    with postgresql(NODE_ADDRESS, [TESTBED, "exec"]) as url, chart.release(cluster, tmp_path) as own:
        certificate = supply_certificate(own, tmp_path)
        own.home.kubectl("create", "secret", "generic", "database", "--from-file=url=/dev/stdin", stdin=url)
        tls = {"mode": "secret", "secretName": "ours", "caBundle": certificate}
        own.install(tls=tls, collector={"replicas": 2, "databaseSecret": "database"}, webhook={"enabled": False})
        own.data = own.team.claim("data", {"input": "rows"})
        let_finish(own, "shared")
        lineage.env |= {"KUBECONFIG": own.team.kubeconfig, "PATH": own.team.path}

        def needs_no_log():
            """On a busy machine the collector may answer too late."""
            lineage("apply", "-f-", stdin=json.dumps(two_steps("shared")))
            log = own.team.kubectl("logs", "job/shared")
            own.team.kubectl("delete", "job/shared", "--cascade=foreground")
            return log == ""

        eventually(needs_no_log)
        followed = lineage.json("show")
        assert_whole(followed, "shared")
        lineage.env["KUBECTL_LINEAGE_STORE"] = str(tmp_path / "empty-store")
        lineage("attach", "job/shared")
        assert_whole(lineage.json("show", followed["id"]), "shared")

        rotated = supply_certificate(own, tmp_path)
        own.home.kubectl("annotate", "pods", "--all", "touched=yes")  # The kubelet then updates their volumes at once.
        script = "import ssl; print(ssl.get_server_certificate(('127.0.0.1', 10250)), end='')"
        served = ("exec", "deployment/lineage-collector", "--", "python3", "-c", script)
        eventually(lambda: own.home.kubectl(*served) == rotated)

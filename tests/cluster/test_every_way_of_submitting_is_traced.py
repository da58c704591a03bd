import json

from kubectl_lineage.kinds import label_of
from tests.cluster.stored import gap_reasons, shown
from tests.support.cluster import PYTHON_IMAGE, eventually, job
from tests.support.plugin import files

WRITE = "open('/tmp/out', 'w').write('x')"


def idle_job(name, labels=None, **spec):
    """It starts no pod."""
    suspended = job(name, WRITE, suspend=True, **spec)
    return suspended | {"metadata": {"name": name, **({"labels": labels} if labels else {})}}


def traced(namespace, *where):
    return {item["metadata"]["name"] for item in namespace.get("jobs", *where)["items"] if label_of(item)}


def test_one_file_of_workloads_that_fail_vanish_or_have_no_name_yet(namespace, klineage, apply):
    generated = job("", WRITE) | {"metadata": {"generateName": "generated-"}}
    vanishing = job(
        "vanishing", WRITE, ttlSecondsAfterFinished=0, completions=2, parallelism=2, completionMode="Indexed"
    )
    failing = job("failing", f"{WRITE}; raise SystemExit('out of luck')")
    pod = {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": "bare"},
        "spec": generated["spec"]["template"]["spec"],
    }
    settings = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}}
    a_list = {"apiVersion": "v1", "kind": "List", "items": [failing, pod, job("typo", ["no-such-program"])]}

    result = apply([settings, generated, vanishing, a_list], "-o", "name", verb="create", code=1)

    *_, generated_name = result.stdout.splitlines()[1].partition("/")
    names = [
        "configmap/settings",
        f"job.batch/{generated_name}",
        "job.batch/vanishing",
        "job.batch/failing",
        "pod/bare",
        "job.batch/typo",
    ]
    assert result.stdout.splitlines() == names
    assert "job/failing failed" in result.stderr and "out of luck" in result.stderr
    records = {name: shown(klineage, name) for name in (generated_name, "vanishing", "failing", "bare")}
    assert [record["status"] for record in records.values()] == ["Succeeded", "Succeeded", "Failed", "Succeeded"]
    assert all(record["complete"] and "/tmp/out" in files(record, "outputs") for record in records.values())
    assert [task["rank"] for task in records["vanishing"]["tasks"]] == [0, 1]
    assert records["failing"]["tasks"][0]["exitCode"] == 1
    assert gap_reasons(shown(klineage, "typo")) == ["NotStarted"]
    assert klineage("logs", records["failing"]["tasks"][0]["pod"]).stdout == "out of luck\n"


def test_create_job_leaves_the_words_after_the_dashes_to_the_container(klineage):
    script = "import sys; open('/tmp/out', 'w').write(sys.argv[1])"
    command = ["python3", "-c", script, "--detach", "-n", "--api-key", "s3cr3t-value"]

    result = klineage(
        "create", "job", "train", "--image", PYTHON_IMAGE, "-o=json", "--require-complete", "--", *command
    )

    assert json.loads(result.stdout)["spec"]["template"]["spec"]["containers"][0]["command"] == command
    record = shown(klineage)
    assert files(record, "outputs")["/tmp/out"]["size"] == len("--detach")
    assert "s3cr3t-value" not in json.dumps(record) + result.stderr


def test_folders_kustomize_selectors_and_pruning_work_as_in_kubectl(namespace, klineage):
    for path, manifest in {
        "jobs/a.json": idle_job("a", {"app": "x"}),
        "jobs/deep/b.yaml": idle_job("b", {"app": "x"}),
        "jobs/other.yml": idle_job("other", {"app": "y"}),
        "overlay/job.yaml": idle_job("c"),
        "overlay/kustomization.yaml": {"resources": ["job.yaml"], "namePrefix": "made-"},
    }.items():
        (klineage.cwd / path).parent.mkdir(parents=True, exist_ok=True)
        (klineage.cwd / path).write_text(json.dumps(manifest))

    klineage("apply", "-Rf", "jobs", "-l", "app=x", "--detach")
    assert traced(namespace) == {"a", "b"}
    pruned = klineage("apply", "-f", "jobs/a.json", "-f", "jobs/other.yml", "--prune", "-l", "app", "--detach")
    klineage("apply", "-k", "overlay", "--server-side", "--detach")

    assert pruned.stdout == "job.batch/a unchanged\njob.batch/other created\njob.batch/b pruned\n"
    assert traced(namespace) == {"a", "other", "made-c"}
    assert "secret/lineage-key" in namespace.kubectl("get", "secrets", "-o", "name")
    for flags, expected in ((["-l", "app=y"], 1), (["--all"], 3), (["jobs", "-A", "-l", "app=nobody"], 0)):
        assert klineage("attach", "--no-wait", *flags).stdout.count("Pending") == expected


def test_a_dry_run_creates_nothing_and_shows_a_rewrite_that_can_be_applied(namespace, klineage, apply):
    for mode in ("client", "server"):
        assert label_of(json.loads(apply([job("train", WRITE)], f"--dry-run={mode}", "-o", "json").stdout))
    assert namespace.kubectl("get", "jobs,secrets,configmaps", "-o", "name") in ("", "configmap/kube-root-ca.crt\n")
    assert not klineage.store.exists()

    saved = klineage("create", "job", "saved", "--image", PYTHON_IMAGE, "--dry-run=client", "-oyaml", "--", "true")
    klineage("apply", "-f", "-", "--require-complete", stdin=saved.stdout)


def test_a_manifest_may_bring_its_own_namespace(namespace, apply):
    own = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": f"{namespace.name}-own"}}
    try:
        result = apply([own, idle_job("train")], "-n", own["metadata"]["name"], "--detach", verb="create")
        assert result.stdout == f"namespace/{namespace.name}-own created\njob.batch/train created\n"
        assert traced(namespace, "-n", own["metadata"]["name"]) == {"train"}
    finally:
        namespace.kubectl("delete", "namespace", own["metadata"]["name"], "--wait=false", check=False)


def test_a_workload_says_why_it_waits(namespace, klineage):
    unschedulable = job("picky", WRITE, pod={"nodeSelector": {"gpu": "none-such"}})
    no_account = job("orphan", WRITE, pod={"serviceAccountName": "none-such"})
    no_volume = job(
        "bare",
        WRITE,
        pod={"volumes": [{"name": "v", "configMap": {"name": "none-such"}}]},
        container={"volumeMounts": [{"name": "v", "mountPath": "/v"}]},
    )
    queued = idle_job("queued", {"kueue.x-k8s.io/queue-name": "gpus"})
    (klineage.cwd / "jobs.json").write_text(
        "".join(map(json.dumps, [idle_job("held"), queued, unschedulable, no_account, no_volume]))
    )
    reasons = [
        "job/held: Pending: suspended",
        "queued in gpus",
        "node affinity/selector",
        'serviceaccount "none-such"',
        'configmap "none-such"',
    ]
    progress = klineage.cwd / "progress"

    with progress.open("w") as stderr, klineage.start("apply", "-f", "jobs.json", stderr=stderr) as process:
        try:
            eventually(lambda: all(reason in progress.read_text() for reason in reasons), timeout=60)
        finally:
            namespace.kubectl("delete", "jobs", "--all")
        assert process.wait(60) == 1
    assert "job/held was deleted before it finished" in progress.read_text()

"""Each kind runs to its own end, and its tasks carry their role and rank."""

from tests.cluster.stored import listed, shown
from tests.operators.workloads import (
    JOBSETS,
    assert_complete,
    assert_hashes_match,
    container,
    job_spec,
    jobset,
    kubeflow,
    manifest,
    names,
    template,
    workload,
    written_by_role,
)
from tests.support.cluster import eventually


def writes(output, name="main"):
    return template(container(name, f"cp input {output}"))


def test_every_kind_in_one_file_is_a_run_with_roles_and_ranks(namespace, operators, klineage, new_machine):
    operators(JOBSETS, "jobs.batch.volcano.sh", *(f"{kind}jobs.kubeflow.org" for kind in ("tf", "xgboost", "jax")))
    folder = namespace.claim("data", {"input": "rows"})
    indexed = job_spec(writes("indexed-$JOB_COMPLETION_INDEX"), 2, completionMode="Indexed")
    jobs = {"leader": job_spec(writes("set-leader")), "workers": job_spec(writes("set-$JOB_COMPLETION_INDEX"), 2)}
    tensorflow = {role: (1, writes(f"tf-{role}", "tensorflow")) for role in ("Chief", "Worker")}
    xgboost = {role: (1, writes("xgb-$RANK", "xgboost")) for role in ("Master", "Worker")}
    volcano = [{"name": "trainer", "replicas": 2, "template": writes("volcano-$VC_TASK_INDEX")}]
    objects = [
        workload("v1", "Pod", "train", **writes("pod")["spec"]),
        workload("batch/v1", "Job", "train", **indexed),
        jobset("set", jobs),
        kubeflow("TFJob", "tf", tensorflow),
        kubeflow("XGBoostJob", "xgb", xgboost),
        kubeflow("JAXJob", "jax", {"Worker": (2, writes("jax-$PROCESS_ID", "jax"))}),
        workload("batch.volcano.sh/v1alpha1", "Job", "train", tasks=volcano, plugins={"env": []}),
    ]
    expected = {
        "po/train": {(None, None): ["pod"]},
        "job/train": {(None, 0): ["indexed-0"], (None, 1): ["indexed-1"]},
        "jobset/set": {("leader", 0): ["set-leader"], ("workers", 0): ["set-0"], ("workers", 1): ["set-1"]},
        "tfjob/tf": {("chief", 0): ["tf-Chief"], ("worker", 0): ["tf-Worker"]},
        "xgboostjobs.kubeflow.org/xgb": {("master", 0): ["xgb-0"], ("worker", 1): ["xgb-1"]},
        "jaxjob/jax": {("worker", 0): ["jax-0"], ("worker", 1): ["jax-1"]},
        "vcjob/train": {("trainer", 0): ["volcano-0"], ("trainer", 1): ["volcano-1"]},
    }

    klineage("apply", "-f", "-", stdin=manifest(*objects))

    assert len(listed(klineage)) == len(objects)
    elsewhere = new_machine()
    elsewhere("attach", *expected)
    for reference, written in expected.items():
        record = shown(elsewhere, reference)
        assert_complete(record)
        assert written_by_role(record) == written
        assert all(names(task, "inputs") == ["input"] for task in record["tasks"])
        assert_hashes_match(namespace, folder, record)
        assert shown(klineage, record["id"])["tasks"] == record["tasks"]


def test_each_firing_of_a_cronjob_is_its_own_run(namespace, klineage):
    namespace.claim("data", {"input": "rows"})
    firing = {"spec": job_spec(writes("$HOSTNAME"))}
    cronjob = workload("batch/v1", "CronJob", "nightly", schedule="0 0 29 2 *", jobTemplate=firing)
    assert "attach cronjob/nightly" in klineage.apply(cronjob).stderr
    assert klineage.apply(cronjob).stdout == "cronjob.batch/nightly unchanged\n"
    assert "no Job with lineage yet" in klineage("attach", "cj/nightly").stderr
    for name in ("first", "second"):
        namespace.kubectl("create", "job", name, "--from=cronjob/nightly")
    namespace.kubectl("wait", "job/first", "--for=condition=Complete", "--timeout=200s")

    klineage("attach", "cronjob/nightly", "--require-complete")

    records = [shown(klineage, run["id"]) for run in listed(klineage)]
    assert sorted(record["workload"]["name"] for record in records) == ["first", "second"]
    for record in records:
        assert_complete(record)
        (task,) = record["tasks"]
        assert task["pod"].startswith(record["workload"]["name"])
        assert names(task, "outputs") == [task["pod"]]
        assert "0 0 29 2 *" in record["origin"]["manifest"]


def test_waiting_workloads_say_why_and_are_recorded_once_they_run(namespace, operators, klineage, tmp_path):
    operators(JOBSETS)
    namespace.claim("data", {"input": "rows"})
    queued = workload("batch/v1", "Job", "queued", **job_spec(writes("queued"), suspend=True))
    queued["metadata"]["labels"] = {"kueue.x-k8s.io/queue-name": "research"}
    gated = workload("v1", "Pod", "gated", **writes("gated")["spec"], schedulingGates=[{"name": "example.com/quota"}])
    paused = jobset("paused", {"workers": job_spec(writes("paused"))}, suspend=True)
    (klineage.cwd / "train.yaml").write_text(manifest(queued, gated, paused))
    progress = tmp_path / "progress"

    def said(*words):
        return any(all(word in line for word in words) for line in progress.read_text().lower().splitlines())

    with progress.open("w") as file:
        process = klineage.start("apply", "-f", "train.yaml", stdout=file, stderr=file)
    try:
        eventually(lambda: said("job/queued", "research") and said("paused", "suspended") and said("gated", "gate"), 60)
        for reference in ("job/queued", "jobset/paused"):
            namespace.kubectl("patch", reference, "--type=merge", "-p", '{"spec": {"suspend": false}}')
        namespace.kubectl("patch", "pod/gated", "--type=merge", "-p", '{"spec": {"schedulingGates": null}}')
        assert process.wait(120) == 0
    finally:
        process.kill()
        print(progress.read_text())

    for reference in ("job/queued", "pod/gated", "jobset/paused"):
        record = shown(klineage, reference)
        assert_complete(record)
        assert [names(task, "outputs") for task in record["tasks"]] == [[record["workload"]["name"]]]

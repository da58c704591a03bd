import contextlib

import psutil
import pytest

from kubectl_lineage.kinds import kind_of
from tests.cluster.stored import gap_reasons, listed, shown
from tests.support.cluster import eventually, job
from tests.support.plugin import files

MODULE = "kubectl_lineage.recording.follow.background"
SAVES = "open('/tmp/model', 'w').write('weights')"


def followers(plugin):
    every = (each for each in psutil.process_iter(["cmdline"]) if MODULE in (each.info["cmdline"] or ()))
    return [each for each in every if store_of(each) == str(plugin.store)]


def store_of(process):
    with contextlib.suppress(psutil.Error):
        return process.environ().get("KUBECTL_LINEAGE_STORE")


def test_a_job_that_deletes_its_pods_has_one_follower_in_the_background_until_it_ends(klineage, namespace):
    workload = job("train", SAVES, ttlSecondsAfterFinished=0, suspend=True)
    said = klineage.apply(workload, "--detach").stderr  # It returns, so nothing holds its pipes.
    assert "follower in the background" in said and "Warning" not in said
    (first,) = followers(klineage)
    assert first.terminal() is None and shown(klineage)["status"] == "Pending"

    assert "follower in the background" in klineage.apply(workload, "--detach").stderr
    eventually(lambda: len(followers(klineage)) == 1)
    followers(klineage)[0].kill()
    eventually(lambda: not followers(klineage))

    klineage.apply(workload, "--detach")
    namespace.kubectl("patch", "job/train", "-p", '{"spec": {"suspend": false}}')
    eventually(lambda: not followers(klineage))
    assert shown(klineage)["complete"]


def test_the_quickest_job_and_a_failed_one_that_restarts_in_place_keep_their_records(klineage, apply, namespace):
    quick = job("quick", SAVES, ttlSecondsAfterFinished=0)
    failing = job("failing", f"{SAVES}; exit(3)", pod={"restartPolicy": "OnFailure"})

    assert "restartPolicy: OnFailure" in apply([quick, failing], "--detach").stderr
    eventually(lambda: not followers(klineage) and not namespace.get("pods")["items"], interval=1)

    record = shown(klineage, "job/quick")
    assert record["complete"] and list(files(record, "outputs")) == ["/tmp/model"] and record["origin"]["manifest"]
    record = shown(klineage, "job/failing")
    assert record["status"] == "Failed" and "/tmp/model" in files(record, "outputs")


KEPT = {"template": {"spec": {"restartPolicy": "Never"}}}
JOB_SET, VOLCANO = "jobset.x-k8s.io/v1alpha2 JobSet", "batch.volcano.sh/v1alpha1 Job"


@pytest.mark.parametrize(
    ("kind", "spec", "may_delete"),
    [
        ("batch/v1 Job", KEPT | {"completions": 3}, False),
        ("batch/v1 Job", KEPT | {"parallelism": 2}, True),
        ("batch/v1 CronJob", {"jobTemplate": {"spec": KEPT}}, True),
        (JOB_SET, {"replicatedJobs": [{"template": {"spec": KEPT}}]}, False),
        (JOB_SET, {"replicatedJobs": [{"template": {"spec": {"template": {"spec": {}}}}}]}, True),
        (JOB_SET, {"replicatedJobs": [{"replicas": 2, "template": {"spec": KEPT}}]}, True),
        (JOB_SET, {"replicatedJobs": [{"template": {"spec": KEPT | {"activeDeadlineSeconds": 9}}}]}, True),
        ("trainer.kubeflow.org/v1alpha1 TrainJob", {}, True),
        ("kubeflow.org/v1 PyTorchJob", {"pytorchReplicaSpecs": {"Worker": {"restartPolicy": "OnFailure"}}}, False),
        ("kubeflow.org/v1 PyTorchJob", {"pytorchReplicaSpecs": {"Worker": {"restartPolicy": "ExitCode"}}}, True),
        ("kubeflow.org/v2beta1 MPIJob", {"mpiReplicaSpecs": {"Launcher": {}}}, True),
        ("ray.io/v1 RayJob", {"backoffLimit": 0}, False),
        ("ray.io/v1 RayJob", {"backoffLimit": 1}, True),
        (VOLCANO, {"tasks": [KEPT]}, False),
        (VOLCANO, {"tasks": [KEPT, KEPT]}, True),
        (VOLCANO, {"tasks": [KEPT], "policies": [{"event": "PodFailed", "action": "RestartJob"}]}, True),
    ],
)
def test_each_kind_knows_whether_its_pods_may_be_deleted(kind, spec, may_delete):
    api_version, name = kind.split()
    workload = {"apiVersion": api_version, "kind": name, "spec": spec}
    assert bool(kind_of(workload).may_delete_pods(workload)) == may_delete


def test_jobs_that_keep_their_pods_get_no_follower_and_stay_pending_only_while_they_exist(klineage, apply, namespace):
    nightly = {"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "nightly"}}  # It never ends.
    nightly["spec"] = {"schedule": "0 0 1 1 *", "jobTemplate": {"spec": job("", "", ttlSecondsAfterFinished=0)["spec"]}}
    jobs = [job(name, SAVES, suspend=True) for name in ("named", "swept", "waiting")]

    assert "background" not in apply([*jobs, nightly], "--detach").stderr
    assert not followers(klineage)

    namespace.kubectl("delete", "job", "named", "swept")

    assert "was not found" in klineage("attach", "job/named", code=1).stderr
    assert shown(klineage, "job/swept")["status"] == "Pending"
    klineage("attach", "--all", "--no-wait")

    runs = {run["workload"]["name"]: run for run in listed(klineage)}
    assert [runs[name]["status"] for name in ("named", "swept", "waiting")] == ["Unknown", "Unknown", "Pending"]
    assert gap_reasons(runs["swept"]) == ["WorkloadGone"]

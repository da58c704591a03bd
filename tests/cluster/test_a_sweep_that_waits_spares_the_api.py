import pytest

from kubectl_lineage.cluster.api import Api
from kubectl_lineage.cluster.arguments import Flag, KubectlArguments
from kubectl_lineage.kinds.batch import JOB
from kubectl_lineage.recording.follow import waiting
from tests.support.cluster import job
from tests.support.stand_in_api import StandInApi

LONG_AGO = "2020-01-01T00:00:00Z"


@pytest.fixture
def api(cluster, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", cluster.path)
    with StandInApi(tmp_path) as api:
        yield api


@pytest.fixture
def explainer(api):
    return waiting.Explainer(Api.connect(KubectlArguments((Flag("kubeconfig", api.kubeconfig()),))))


def waiting_job(name, labels=None, **spec):
    metadata = {"name": name, "namespace": "default", "uid": name, "creationTimestamp": LONG_AGO, "labels": labels}
    return job(name, "", **spec) | {"metadata": metadata}


def test_one_listing_of_events_explains_every_workload_until_it_is_old(api, explainer, monkeypatch):
    jobs = {name: waiting_job(name) for name in ("small", "medium", "large")}
    for name in jobs:
        event = {"involvedObject": {"kind": "Job", "name": name}, "message": f"no quota for {name}"}
        api.put("events", event | {"metadata": {"name": name}, "lastTimestamp": LONG_AGO})

    monkeypatch.setattr(waiting, "_WARNINGS_REUSED", 3600)
    for name, workload in jobs.items():
        assert explainer.why_no_pods(JOB, workload, explainer.latest_warnings(workload)) == f"no quota for {name}"
    assert api.count("/events?") == 1

    monkeypatch.setattr(waiting, "_WARNINGS_REUSED", 0)
    api.objects["events"].clear()
    assert explainer.latest_warnings(jobs["small"]) == []


def test_a_queue_is_seldom_asked_about_a_workload_that_has_waited_long(api, explainer):
    queued = waiting_job("train", {"kueue.x-k8s.io/queue-name": "research"}, suspend=True)
    unmet = {"type": "QuotaReserved", "status": "False", "message": "8 more GPUs needed"}
    api.put("workloads", {"metadata": {"name": "job-train"}, "status": {"conditions": [unmet]}})

    reasons = {explainer.why_no_pods(JOB, queued, []) for _ in range(5)}

    assert (reasons, api.count("/workloads?")) == ({"queued in research: 8 more GPUs needed"}, 1)

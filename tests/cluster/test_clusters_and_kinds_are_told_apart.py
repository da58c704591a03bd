import json
from pathlib import Path

import pytest

from kubectl_lineage.model import Cluster, Endpoint
from tests.support.history import History, file
from tests.support.stand_in_api import StandInApi

PRODUCTION, STAGING = Cluster("rancher.test/k8s/clusters/c-1", "one"), Cluster("rancher.test/k8s/clusters/c-2", "two")


@pytest.fixture
def history(lineage, cluster, tmp_path):
    """With contexts that no command connects to."""
    servers = {"production": PRODUCTION, "staging": STAGING, "empty": Cluster("other.test")}
    config = {
        "clusters": [{"name": name, "cluster": {"server": f"https://{it.address}"}} for name, it in servers.items()],
        "contexts": [{"name": name, "context": {"cluster": name}} for name in servers],
        "current-context": "staging",
    }
    (tmp_path / "contexts").write_text(json.dumps(config))
    lineage.env |= {"KUBECONFIG": str(tmp_path / "contexts"), "PATH": f"{lineage.env['PATH']}:{cluster.path}"}
    return History(lineage)


def on(cluster, path, word):
    return file(path, word, endpoint=Endpoint.in_cluster(cluster, "default"))


def test_a_context_picks_the_runs_and_volumes_of_its_cluster(history):
    staging, production = (
        history.add("train", [], [on(it, "/data/model", it.id)], run={"cluster": it}) for it in (STAGING, PRODUCTION)
    )
    lineage = history.plugin
    assert lineage.json("show", "job/train", "--context", "production")["id"] == production
    assert lineage.json("show", "job/train")["id"] == lineage.json("--context=staging", "show")["id"] == staging
    assert history.plugin("trace", "pvc://data/model", "--context=staging", "-oname").stdout == f"run/{staging}\n"
    assert "not found on other.test" in lineage("show", "job/train", "--context=empty", code=1).stderr
    assert "does not exist" in lineage("delete", "--all", "--context=stagign", code=1).stderr
    lineage("delete", "--all", "--context=staging")
    assert [run["id"] for run in lineage.json("runs")["items"]] == [production]


def test_an_id_names_a_run_only_on_its_own_cluster_and_a_local_run_on_any(history):
    production, local = history.add("train", run={"cluster": PRODUCTION}), history.add("here", run={"cluster": None})
    lineage = history.plugin
    for command in ("show", "trace", "delete"):
        said = lineage(command, production, "--context=staging", code=1).stderr
        assert f"is not on {STAGING}; it ran on {PRODUCTION}" in said
    assert lineage.json("show", production)["id"] == production
    assert lineage.json("show", f"run/{production}", "--context=production")["id"] == production
    assert lineage.json("show", local, "--context=staging")["id"] == local


def test_a_claim_is_the_same_when_its_clusters_address_changes_and_not_behind_another_path(history):
    def unhashed(cluster):
        return file("/data/big", None, modified=1, endpoint=Endpoint.in_cluster(cluster, "default"))

    moved, released = Cluster("new-address.test", PRODUCTION.id), Cluster("rancher.test")
    prepare = history.add("prepare", [], [unhashed(PRODUCTION)], run={"cluster": PRODUCTION})
    readers = {it: history.add("train", [unhashed(it)], run={"cluster": it}) for it in (STAGING, released, moved)}
    assert history.traced(prepare, down=True) == {prepare, readers[moved], readers[released]}
    assert history.plugin.json("show", "job/train", "--context=production")["id"] == readers[moved]


def test_a_kind_spares_its_namesake_in_another_group(history):
    batch, volcano = history.add("train"), history.add("train", run={"api_version": "batch.volcano.sh/v1alpha1"})
    lineage = history.plugin
    assert [lineage.json("show", f"{kind}/train")["id"] for kind in ("job", "vcjob")] == [batch, volcano]
    assert "job.batch.volcano.sh/train" in lineage("runs").stdout
    assert "unknown kind" in lineage("delete", "--kind", "jobs.example.org", code=1).stderr
    lineage("delete", "--kind", "jobs.batch.volcano.sh")
    assert [run["id"] for run in lineage.json("runs")["items"]] == [batch]


@pytest.mark.parametrize("picked_by", ["path", "plugin"])
def test_clusters_behind_one_host_are_recorded_apart(lineage, cluster, tmp_path, picked_by):
    with StandInApi(tmp_path) as api:
        api.start_pod("a")
        api.end_pod("a")
        api.end_job()
        config = json.loads(Path(api.kubeconfig()).read_text())
        if picked_by == "path":
            config["clusters"][0]["cluster"]["server"] += "/k8s/clusters/gpu"
        else:
            version = "client.authentication.k8s.io/v1"
            credential = json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": {"token": api.token}})
            arguments = ["-c", f"echo '{credential}'", "--kube-cluster=gpu"]
            plugin = {"apiVersion": version, "command": "sh", "args": arguments, "interactiveMode": "Never"}
            config["users"][0]["user"] = {"exec": plugin}
        (tmp_path / "kubeconfig").write_text(json.dumps(config))
        lineage.env |= {"KUBECONFIG": str(tmp_path / "kubeconfig"), "PATH": f"{lineage.env['PATH']}:{cluster.path}"}
        lineage("attach", "job/train")
    assert lineage.json("show")["cluster"].endswith("/gpu")
    assert all(path.startswith("/k8s/clusters/gpu/") for path in api.requests) == (picked_by == "path")

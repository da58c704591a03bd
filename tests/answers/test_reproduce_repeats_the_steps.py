import json
import sys

from ruamel.yaml import YAML

from kubectl_lineage.answers.manifests import resubmission
from kubectl_lineage.model import Origin
from tests.support import records
from tests.support.cluster import job
from tests.support.history import IMAGE, file

MANIFEST = """\
# The user's comment.
apiVersion: batch/v1
kind: Job
metadata: {name: NAME}
spec:
  template:
    spec:
      containers:
      - name: main
        image: trainer:1  # Pinned.
"""
TOKEN = "hf_" + "Ab1" * 12
PREPARE = "open('DATA/clean', 'w').write(open('DATA/raw').read().upper() * 99)"
TRAIN = """
import os, time
open('DATA/model', 'w').write(open('DATA/clean').read() + str(len(os.environ['HF_TOKEN'])))
open('DATA/log', 'w').write(str(time.time()))
"""


def results(stdout):
    rows = (line.split() for line in stdout.splitlines() if line.startswith(("  identical", "  different")))
    return {uri.rpartition("/")[2]: result for result, uri, *_ in rows}


def test_the_steps_are_the_original_manifests_in_order_with_pinned_images(history):
    def origin(name):
        return {"origin": Origin([], MANIFEST.replace("NAME", name), "c" * 40, False)}

    model = file("/data/model", "model")
    history.add("older", [], [model], run=origin("older"))
    history.add(
        "train", [file("/data/clean", "clean", at=400)], [file("/data/model", "model", at=410)], run=origin("train")
    )
    history.add("prepare", [file("/data/raw", "raw")], [file("/data/clean", "clean")], run=origin("prepare"))
    history.add("publish", [file("/data/model", "model", at=420)], [file("/data/copy", "model")])
    plan = history.plugin("reproduce", history.download("model.pt", "model")).stdout
    documents = list(YAML(typ="safe").load_all(plan))
    assert [document["metadata"]["name"] for document in documents] == ["prepare", "train"]
    assert documents[0]["spec"]["template"]["spec"]["containers"][0]["image"] == IMAGE["image_digest"]
    assert "# The user's comment." in plan and "c" * 40 in plan and "needs pvc://data/raw" in plan
    assert "manifest was not recorded" in history.plugin("reproduce", "job/publish", "--run", code=1).stderr


def test_a_repeat_has_a_new_name_by_which_its_pods_find_each_other():
    variables = [{"name": "PEER", "value": "train-workers-0-0.train:29500"}, {"name": "DATA", "value": "train-1.csv"}]
    jobs = [{"name": "workers", "template": job("", ["run", "--key", "***"], container={"env": variables})}]
    original = {"apiVersion": "jobset.x-k8s.io/v1alpha2", "kind": "JobSet", "spec": {"replicatedJobs": jobs}}
    original["metadata"] = {"name": "train", "uid": "old"}
    run = records.run(tasks=[records.task("train-workers-0-0-abcde")])
    repeat = resubmission(run, json.dumps(original), "12345", lambda label: f"secret for {label}")
    container = repeat["spec"]["replicatedJobs"][0]["template"]["spec"]["template"]["spec"]["containers"][0]
    assert repeat["metadata"] == {"name": "train-again-12345"}
    assert [it["value"] for it in container["env"]] == [
        "train-again-12345-workers-0-0.train-again-12345:29500",
        "train-1.csv",
    ]
    assert container["command"][-1] == "secret for --key"


def test_local_runs_are_repeated_only_with_consent_and_their_secrets(lineage):
    (lineage.cwd / "raw").write_text("raw data")
    lineage("run", "--", sys.executable, "-c", PREPARE.replace("DATA", "."))
    lineage("run", "--", sys.executable, "-c", TRAIN.replace("DATA", "."), env={"HF_TOKEN": TOKEN})
    log = (lineage.cwd / "log").read_text()
    assert "/model" in lineage("reproduce", "model", "--run", code=1).stderr
    assert "HF_TOKEN" in lineage("reproduce", "model", "--run", "--yes", code=1).stderr
    assert (lineage.cwd / "log").read_text() == log and len(lineage.json("runs")["items"]) == 2

    repeat = lineage("reproduce", "model", "--run", stdin=f"y\n{TOKEN}\n")
    assert results(repeat.stdout) == {"clean": "identical", "model": "identical", "log": "different"}
    assert "-again-" in lineage.json("show")["workload"]["name"]
    lineage("verify")
    (lineage.cwd / "clean").unlink()
    assert "missing" in lineage("verify", code=1).stdout


def test_a_pipeline_on_the_cluster_is_traced_repeated_and_compared(klineage, namespace):
    folder = namespace.claim("data", {"raw": "raw data"})
    secret = {"env": [{"name": "HF_TOKEN", "value": TOKEN}]}
    for name, script, container in (("prepare", PREPARE, None), ("train", TRAIN, secret)):
        manifest = job(name, script.replace("DATA", "/data"), claims=["data"], container=container)
        klineage("apply", "-f", "-", stdin=json.dumps(manifest))
    (klineage.cwd / "download.pt").write_text(namespace.on_node("cat", f"{folder}/model"))
    train, prepare = klineage.json("trace", "download.pt")["items"]
    assert (train["workload"]["name"], prepare["workload"]["name"]) == ("train", "prepare")

    assert "pvc://data/model" in klineage("reproduce", "download.pt", "--run", stdin="n\n", code=1).stderr
    assert len(namespace.get("jobs")["items"]) == 2
    repeat = klineage("reproduce", "download.pt", "--run", stdin=f"y\n{TOKEN}\n")
    assert results(repeat.stdout) == {"clean": "identical", "model": "identical", "log": "different"}
    assert TOKEN not in repeat.stdout + repeat.stderr + klineage("reproduce").stdout
    images = {it["spec"]["template"]["spec"]["containers"][0]["image"] for it in namespace.get("jobs")["items"]}
    assert images == set(train["images"][0].values())

    comparison = klineage.json("compare", train["id"], "download.pt")
    assert comparison["b"]["workload"]["name"].startswith("train-again-")
    assert [(it["name"], it["state"]) for it in comparison["differences"]] == [("HF_TOKEN", "unknown")]

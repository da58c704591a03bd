"""examples/finetune, with the real hub, transformers, peft, datasets and MLflow's server.

Each way of telling the story is one test. Several would be shared among workers, and each of those would train again.
"""

import importlib.metadata
import re
import shutil
import subprocess

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.chart import helm
from tests.support.plugin import ROOT

pytestmark = pytest.mark.skipif(not (ROOT / "dist/kubectl-lineage").exists(), reason="run make zipapp")

EXAMPLE = ROOT / "examples" / "finetune"
BASE = "sentence-transformers/all-MiniLM-L6-v2"
CLEAN = {"prepare-january", "slow", "fast"}
RECALLED = {"prepare-february", "retrain", "evaluate"}


@pytest.fixture
def example(namespace, tmp_path):
    """Runs steps of the example in the test's namespace, and gives what they printed."""
    settings = {"FINETUNE_NAMESPACE": namespace.name, "FINETUNE_FOLDER": str(tmp_path / "team")}

    def run(*arguments):
        log = tmp_path / "example.log"
        with log.open("w") as file:
            result = subprocess.run(
                [EXAMPLE / "run", *arguments], env=namespace.env | settings, stdout=file, stderr=file
            )
        print(printed := log.read_text())
        assert result.returncode == 0
        return printed

    yield run
    home, volumes = f"{namespace.name}-lineage", [f"pv/{namespace.name}-{name}" for name in ("data", "packages")]
    helm(namespace, "uninstall", "lineage", "--namespace", home, check=False)
    namespace.kubectl("delete", f"namespace/{home}", *volumes, "--ignore-not-found", "--wait=false")
    namespace.on_node("rm", "-rf", f"/var/lib/volumes/{namespace.name}")


def outputs(transcript):
    """What follows each command, by its prompt and its words."""
    _, *parts = re.split(r"^(\w+\$ .*)\n", transcript, flags=re.MULTILINE)
    return dict(zip(parts[::2], parts[1::2], strict=True))


def line(output, start):
    [found] = (each for each in output.splitlines() if each.startswith(start))
    return found


@pytest.mark.timeout(1200)
@pytest.mark.parametrize("chart", [False, True], ids=["plugin alone", "with the chart"])
def test_a_team_finds_the_bad_shard_recalls_its_model_and_signs_another(chart, example, namespace, klineage, tmp_path):
    first = ["--chart", "set_up", "install_chart"] if chart else ["set_up"]
    transcript = example(*first, "sweep", "retrain", "recall", "release")
    printed = outputs(transcript)

    def answer(words):
        [found] = (output for command, output in printed.items() if f"$ kubectl lineage {words}" in command)
        return found

    assert_the_true_causes_are_named(answer)
    assert_the_recall_stops_one_model_and_another_is_signed(answer)
    assert_the_readme_shows_these_commands({each.replace(namespace.name, "finetune") for each in printed}, chart)
    assert "fetched 3 runs" in transcript
    assert transcript.count("record complete") == 6 and "Traceback" not in transcript

    # The rest is asked by a newcomer, who has only the remote.
    remote = ["collector", "-n", namespace.name] if chart else [tmp_path / "team/shared"]
    klineage("sync", *remote)
    klineage("sync", "--forget", *remote)
    succeeded = [run for run in klineage.json("runs")["items"] if run["status"] == "Succeeded" and run["complete"]]
    assert {run["workload"]["name"] for run in succeeded} == CLEAN | RECALLED
    assert_the_training_is_recorded_whole(klineage, namespace, "fast")
    assert models_from(klineage, "tag:recalled") == {"retrained"}
    assert models_from(klineage, f"hf://{BASE}") == {"slow", "fast", "retrained"}
    assert_the_ui_shows_the_runs_and_the_cause(klineage)


def assert_the_true_causes_are_named(answer):
    swept, retrained = answer("compare job/slow job/fast"), answer("compare models/fast models/retrained")
    assert "--learning-rate changed from 1e-4 to 5e-3" in line(swept, "Likeliest cause:")
    cause = line(retrained, "Likeliest cause")
    assert "data: " in cause and "train-3" in cause and "only in B" in cause
    assert "january/train-0.csv" not in retrained  # Both models came from it.
    good, bad = map(float, line(retrained, "eval_accuracy").split()[1:3])
    assert good > bad + 0.2
    assert {"code", "config", "packages", "image", "settings"} <= set(re.findall(r"\w+", line(retrained, "Same:")))
    traced = answer("trace models/retrained")
    assert all(word in traced for word in ("job/prepare-january", "job/prepare-february", "february/train-3.csv"))


def assert_the_recall_stops_one_model_and_another_is_signed(answer):
    assert re.findall(r"pvc://data/models/(\w+)/", answer("trace --down tag:recalled")) == ["retrained"]
    refused = answer("check models/retrained")
    assert "february/train-3.csv" in line(refused, "FAILED  not-tagged recalled")
    assert "has 1 violation" in refused and "(exit code 1)" in refused
    assert "not-tagged" in line(answer("check models/fast"), "Passed: models/fast")
    assert "Verified: 6 files" in answer("verify models/fast") and "Signed by key" in answer("verify models/fast")


def assert_the_readme_shows_these_commands(typed, chart):
    alone, with_chart = (EXAMPLE / "README.md").read_text().split("## With the chart")
    shown = {command for command in outputs(with_chart if chart else alone) if "helm install" not in command}
    assert shown and shown <= typed


def assert_the_training_is_recorded_whole(klineage, namespace, name):
    shown = klineage.json("show", f"job/{name}")
    [task], [link] = shown["tasks"], shown["links"]
    revision = next((ROOT / "build/downloads/hub").glob("models--*MiniLM-L6-v2/refs/main")).read_text()
    assert f"hf://{BASE}@{revision}/model.safetensors" in {use["uri"] for use in task["inputs"]}
    versions = {package["name"]: package["version"] for package in task["packages"]}
    assert all(versions[each] == importlib.metadata.version(each) for each in ("torch", "transformers", "peft"))
    assert all(connection["explained"] for connection in task["connections"]), task["connections"]
    assert shown["origin"]["user"] and "eval_accuracy" in shown["metrics"]
    assert link["url"].startswith("http://mlflow:5000/#/experiments/")
    label = namespace.get(f"job/{name}")["spec"]["template"]["metadata"]["labels"]["kubectl-lineage/run"]
    assert [klineage.json("show", each)["id"] for each in (link["id"], label)] == [shown["id"]] * 2

    [adapter] = (use["uri"] for use in task["outputs"] if use["uri"].endswith("/adapter_model.safetensors"))
    traced, described = klineage("trace", adapter).stdout, klineage("show", f"job/{name}").stdout
    assert f"base   hf://{BASE}@{revision[:12]}/" in traced and "no hash" not in traced
    assert max(map(len, (traced + described).splitlines())) <= 140
    log = namespace.kubectl("logs", f"job/{name}").splitlines()
    assert sum(len(each) for each in log if each.startswith('{"lineage"')) < 32 << 10


def models_from(klineage, target):
    uris = klineage("trace", "--down", target, "--only", "model", "-o", "name").stdout.split()
    return {uri.removeprefix("pvc://data/models/").removesuffix("/adapter_model.safetensors") for uri in uris}


def assert_the_ui_shows_the_runs_and_the_cause(klineage):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("all else passed, but the UI needs chromium")
    expect.set_options(timeout=30_000)
    with klineage.start("ui", "--no-open", "--port", "0") as server, sync_playwright() as playwright:
        try:
            page = playwright.chromium.launch(executable_path=chromium).new_page()
            page.goto(server.stdout.readline().strip())
            rows = page.locator(".runs tbody tr")
            for name in CLEAN | RECALLED:
                row = rows.filter(has_text=f"job/{name}").first
                expect(row).to_contain_text("Succeeded")
                expect(row.locator(".tag", has_text="recalled")).to_have_count(int(name in RECALLED))
            for name in ("fast", "retrain"):
                page.get_by_label(f"Compare job/{name}").first.check()
            page.get_by_role("button", name="Compare").click()
            expect(page.locator(".cause")).to_contain_text("train-3")
        finally:
            server.terminate()

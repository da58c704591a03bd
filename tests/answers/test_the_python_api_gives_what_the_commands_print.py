import re
from pathlib import Path

import pandas
import pytest

import kubectl_lineage
from tests.support.history import file
from tests.support.plugin import ROOT


@pytest.fixture
def store(history, monkeypatch):
    raw, clean = file("/data/raw/a.csv", "raw"), file("/data/clean.csv", "clean")
    history.add("prepare", [raw], [clean], run={"labels": {"team": "b"}})
    for rate, team in (("0.10", "c"), ("0.2", "a")):
        writes = [
            file(f"/data/{rate}/model.pt", rate, size=len(rate) * 64 + 64),
            file(f"/data/{rate}/metrics.json", f"m{rate}"),
        ]
        history.add("train", [clean], writes, command=["train", "--lr", rate], run={"labels": {"team": team}})
    history.download("model.pt", "0.2")
    monkeypatch.chdir(history.plugin.cwd)
    monkeypatch.setenv("KUBECTL_LINEAGE_STORE", str(history.plugin.store))
    return kubectl_lineage.open_store()


def test_each_result_is_the_commands_json_and_text_and_gives_rows(store, history):
    both = "pvc://data/0.10/model.pt", "model.pt"
    asked = {
        ("runs",): store.runs(),
        ("show", "job/prepare"): store.show("job/prepare"),
        ("trace", "model.pt"): store.trace(Path("model.pt")),
        ("trace", "--down", "pvc://data/raw"): store.trace("pvc://data/raw", down=True),
        ("compare", *both): store.compare(*both),
        ("verify", "model.pt"): store.verify("model.pt"),
    }
    for command, result in asked.items():
        assert result.to_dict() == history.plugin.json(*command)
        assert f"{result}\n" == f"{result!r}\n" == history.plugin(*command).stdout
        assert len(pandas.DataFrame(result)) == len(pandas.DataFrame(result.rows())) > 0


def test_a_result_outlives_changes_to_the_store_or_says_that_it_cannot(store, history):
    trace = store.trace("model.pt")
    before = trace.to_dict()
    history.add("later", [file("/data/clean.csv", "clean")])
    assert trace.to_dict() == before and len(store.runs()) == 4
    history.plugin("delete", "--all")
    history.add("other", [file("/data/unrelated", "unrelated")])
    with pytest.raises(kubectl_lineage.LineageError, match="deleted since"):
        trace.to_dict()


def test_mistakes_raise_one_kind_of_error_and_create_nothing(store, tmp_path):
    for mistake in (lambda: store.show("job/none"), lambda: kubectl_lineage.open_store(tmp_path / "nowhere")):
        with pytest.raises(kubectl_lineage.LineageError):
            mistake()
    assert not (tmp_path / "nowhere").exists()
    assert not store.verify("pvc://data/0.10/model.pt", copy="model.pt")


def test_the_manuals_examples_run(store):
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)
    names = {}
    for example in examples:
        exec(example, names)
    assert list(names["models"]["uri"]) == ["pvc://data/0.2/model.pt", "pvc://data/0.10/model.pt"]


def test_a_recall_lists_just_the_affected_models(store, history):
    listed = history.plugin("trace", "--down", "pvc://data/raw/a.csv", "--only", "model", "-o", "name").stdout
    assert sorted(listed.split()) == ["pvc://data/0.10/model.pt", "pvc://data/0.2/model.pt"]
    assert len(history.plugin("trace", "--down", "pvc://data/raw/a.csv", "-o", "name").stdout.split()) == 3
    assert "metrics" not in history.plugin("trace", "--down", "pvc://data/raw/a.csv", "--only=model").stdout
    assert "unknown role" in history.plugin("trace", "model.pt", "--only=weights", code=1).stderr


def test_what_is_excluded_is_not_followed_and_the_answer_says_so(store, history):
    for pattern in ("clean.*", "pvc://data/clean.csv", "/data/clean*", "data"):
        assert len(history.traced("model.pt", exclude=pattern)) == 1
    assert "Excluded, and not followed: *.csv" in history.plugin("trace", "model.pt", "--exclude=*.csv").stdout


def test_runs_sort_and_show_labels_as_in_kubectl(store, history):
    def labels(field):
        lines = history.plugin("runs", "--show-labels", "--no-headers", f"--sort-by={field}").stdout.splitlines()
        return "".join(line[-1] for line in lines)

    assert labels("{.metadata.labels.team}") == labels(".labels.team") == "abc"
    assert labels(".metadata.creationTimestamp") == labels("NAME") == labels(".outputCount") == "bca"
    assert "cannot be sorted" in history.plugin("runs", "--sort-by=.colour", code=1).stderr

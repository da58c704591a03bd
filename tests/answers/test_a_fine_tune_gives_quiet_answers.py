"""A two-pod fine-tune, in small: pods download to scratch folders, and the first training is resumed."""

from dataclasses import replace

import pytest

from kubectl_lineage.model import Origin
from tests.support.history import file, pod, s3_object
from tests.support.records import moment

PARTS = ["weights", "optimizer", "rng_0", "state", "config"]


def in_bucket(key, word, at=None):
    return replace(file("/", word, at, endpoint="http://minio"), uri=f"s3://bucket/{key}", path=None, etag=word)


def in_pod(pod_name, path, word, at=None):
    return file(path, word, at, uri=f"file://{path}", endpoint=f"pod/{pod_name}/main", modified=sum(pod_name.encode()))


def trainer(name, rank, attempt, rate, reads=(), writes=(), **fields):
    own = f"{name}-{rank}-{attempt}"
    command = ["torchrun", f"--master-addr={name}-0.{name}", "train.py", f"--output=models/{name}", f"--rate={rate}"]
    data = s3_object("s3://bucket/train.jsonl", "d5128544")
    reads = [in_pod(own, "/code/train.py", "code"), in_bucket("base/weights", "base"), data, *reads]
    writes = [in_pod(own, "/tmp/base/weights", "base"), *writes]
    return pod(own, reads, writes, rank=rank, command=command, environment={"TOKEN": "***"}, **fields)


def checkpoint(name, parts, at):
    return [file(f"/data/models/{name}/step-8/{it}", it if it == "config" else f"{name}-{it}", at) for it in parts]


def model(name, at):
    return [in_bucket(f"models/{name}/weights", name, at), in_bucket(f"models/{name}/config", "config", at)]


@pytest.fixture
def runs(history):
    def train(name, tasks):
        manifest = f"apiVersion: batch/v1\nkind: Job\nmetadata: {{name: {name}}}\nspec: {{subdomain: {name}}}\n"
        history.download(f"{name}/weights", name), history.download(f"{name}/config", "config")
        return history.add(name, tasks=tasks, run={"origin": Origin(manifest=manifest)})

    saved = [in_pod("first-0-b", "/tmp/model/weights", "first", 149), *model("first", 150)]
    resumed = {"started": moment(125)}
    first = [
        trainer("first", 0, "a", 1, writes=checkpoint("first", PARTS, 120), exit_code=1),
        trainer("first", 1, "a", 1, writes=checkpoint("first", ["rng_1"], 120), exit_code=137),
        trainer("first", 0, "b", 1, checkpoint("first", PARTS, 130), saved, **resumed),
        trainer("first", 1, "b", 1, checkpoint("first", ["weights", "rng_1"], 130), **resumed),
    ]
    second = [
        trainer("second", 0, "a", 2, writes=checkpoint("second", PARTS, 320) + model("second", 350)),
        trainer("second", 1, "a", 2, writes=checkpoint("second", ["rng_1"], 320)),
    ]
    scores = [in_pod("evaluate", "/tmp/model/weights", "first"), in_bucket("scores", "scores")]
    return train("first", first), history.add("evaluate", model("first", None), scores), train("second", second)


def test_show_lists_each_file_once_and_only_counts_scratch_copies(history, runs):
    shown = history.plugin("show", runs[0]).stdout
    assert shown.count("/code/train.py") == shown.count("/tmp/") == 1
    assert "Outputs: 8 files" in shown and "2 files at /tmp/" in shown and "ETag d5128544" in shown


def test_a_downloaded_folder_leads_to_its_one_training_and_its_resume(history, runs):
    assert history.traced("first") == {runs[0]}
    answer = history.plugin("trace", "first").stdout
    assert answer.count("step-8/  6 files") == answer.count("2 failed tasks of the same run") == 1
    assert "--rate=1" in answer and "/tmp/" not in answer and "other tasks" not in answer
    assert "raw data" in history.plugin("trace", history.download("base", "base")).stdout


def test_what_a_run_made_and_then_copied_is_followed_down(history, runs):
    answer = history.plugin("trace", "--down", "s3://bucket/train.jsonl").stdout
    assert "s3://bucket/scores" in answer and "/tmp/" not in answer
    edges = history.plugin.json("trace", "--down", "s3://bucket/train.jsonl")["edges"]
    assert {edge["uri"] for edge in edges if edge["to"] == runs[1]} == {use.uri for use in model("first", None)}


def test_compare_names_the_one_option_that_changed(history, runs):
    answer = history.plugin.json("compare", "first", "second")
    assert (answer["a"]["id"], answer["b"]["id"]) == (runs[0], runs[2])
    assert [(it["name"], it["a"], it["b"]) for it in answer["differences"]] == [
        ("--rate", "1", "2"),
        ("--output", "models/first", "models/second"),
        ("failed attempts", "2", "0"),
        ("TOKEN", "***", "***"),
    ]
    assert all(it["a"]["uri"].replace("first", "second") == it["b"]["uri"] for it in answer["outputs"])
    assert "Masked, so not compared: TOKEN" in history.plugin("compare", "first", "second").stdout

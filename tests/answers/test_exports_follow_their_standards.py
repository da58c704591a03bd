import csv
import io
import json
import re
import threading
import uuid
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from jsonschema import Draft202012Validator
from referencing import Registry, Resource

from kubectl_lineage import LineageError, open_store
from kubectl_lineage.api.browsing import Browser
from kubectl_lineage.api.exports import FORMATS, Export
from kubectl_lineage.model import Connection, Gap, Origin, Rollup
from tests.support.history import History, file, pod, s3_object
from tests.support.plugin import Plugin, shared


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    return History(Plugin(tmp_path_factory.mktemp("exports")))


def exported(history, target, form):
    return Export(target, form).text(open_store(history.plugin.store), lambda _: None)


@pytest.fixture(scope="module")
def run(history):
    reads = [file(f"/data/raw/{number}.jpg", str(number)) for number in range(200)]
    reads += [file("/data/train.py", "code"), s3_object("s3://bucket/base/w.bin", "etag-2")]
    writes = [file("/data/model one.pt", "model"), file("/data/unhashed", None, unhashed="out of time")]
    about = {"status": "Failed", "labels": {"team": "a"}, "gaps": [Gap("FramesLost", "1 frame was lost")]}
    about["origin"] = Origin(["apply"], "kind: Job", "c" * 40, False, "git@example.com:ml/train.git")
    rollups = [Rollup("pvc://data/many", "/data/many", 90_000, 10**9, "d" * 64)]
    return history.add("train", reads, writes, run=about, exit_code=3, rollups=rollups)


def facets_in(value):
    for key, item in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        yield from item.values() if str(key).lower().endswith("facets") else facets_in(item)


def test_openlineage_events_and_their_facets_are_valid(history, run):
    schemas = [json.loads(path.read_text()) for path in shared("schemas/openlineage").rglob("*.json")]
    registry = Registry().with_resources((schema["$id"], Resource.from_contents(schema)) for schema in schemas)

    def validate(value, url):
        checker = Draft202012Validator.FORMAT_CHECKER
        Draft202012Validator({"$ref": url}, registry=registry, format_checker=checker).validate(value)

    parent = {"OPENLINEAGE_PARENT_ID": f"airflow/daily.train/{uuid.UUID(int=1)}"}
    events = history.plugin("export", run, "--format", "openlineage", env=parent)
    start, end = map(json.loads, events.stdout.splitlines())
    facets = [*facets_in(start), *facets_in(end)]
    for value in (start, end, *facets):
        validate(value, value.get("schemaURL") or value["_schemaURL"])
    assert len({facet["_schemaURL"] for facet in facets}) == 12
    assert (start["eventType"], end["eventType"], start["run"]["runId"]) == ("START", "FAIL", end["run"]["runId"])
    names = {(dataset["namespace"], dataset["name"]) for dataset in end["inputs"]}
    assert names == {("pvc://data", "raw"), ("pvc://data", "many"), ("s3://bucket", "base/w.bin")}


def test_events_are_posted_and_a_refusal_is_an_error(history, run):
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            event = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            received.append((self.path, self.headers["Authorization"], event["eventType"]))
            self.send_response(201 if self.path == "/api/v1/lineage" else 302)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        history.plugin("export", run, env={"OPENLINEAGE_URL": url, "OPENLINEAGE_API_KEY": "key"})
        assert received == [("/api/v1/lineage", "Bearer key", kind) for kind in ("START", "FAIL")]
        error = history.plugin("export", run, "--url", url.replace("//", "//me:hunter2@") + "/x", code=1).stderr
        assert "302" in error and "hunter2" not in error
        server.shutdown()
    assert "cannot post" in history.plugin("export", run, "--url", url, code=1).stderr


def test_an_in_toto_statement_attests_only_what_has_a_digest(history, run):
    statement = json.loads(exported(history, run, "in-toto"))
    assert [(it["uri"], it["digest"]) for it in statement["subject"]] == [
        ("pvc://data/model%20one.pt", {"sha256": file("/", "model").sha256})
    ]
    definition, details = statement["predicate"]["buildDefinition"], statement["predicate"]["runDetails"]
    digests = {it["name"]: it.get("digest") for it in definition["resolvedDependencies"]}
    assert digests["source"] == {"gitCommit": "c" * 40} and digests["trainer:1"] == {"sha256": "1" * 64}
    assert digests["s3://bucket/base/w.bin"] == {"s3ETag": "etag-2"} and len(digests) == 205
    assert [it["name"] for it in details["byproducts"]] == ["pvc://data/unhashed"]
    assert definition["internalParameters"]["gaps"][0]["reason"] == "FramesLost"
    with pytest.raises(LineageError, match="no output with a digest"):
        exported(history, history.add("idle"), "in-toto")


def test_csv_has_every_file_and_gap_and_no_formula(history, run):
    rows = list(csv.DictReader(io.StringIO(exported(history, run, "csv"))))
    assert [row["direction"] for row in rows] == ["input"] * 202 + ["output"] * 2 + ["rollup", "gap"]
    history.add("hostile", [s3_object('s3://b/a,"b', "=cmd|'/c calc'!A1", version_id=" @SUM(1)")])
    (row,) = csv.DictReader(io.StringIO(history.plugin("export", "--format", "csv").stdout))
    assert (row["uri"], row["etag"][:2], row["version_id"][0]) == ('s3://b/a,"b', "'=", "'")


def test_a_trials_model_is_exported_with_its_own_metrics(history):
    def trial(number, loss):
        files = [file(f"/data/{number}/model.pt", f"trial {number}"), file(f"/data/{number}/tokenizer.json", "same")]
        return pod(f"trial-{number}", [], files, group=number, metrics={"epoch": 3, "loss": loss})

    history.add("sweep", tasks=[trial(0, 0.5), trial(1, 0.25)], run={"metrics": {"epoch": 3}})
    assert "- `loss`: 0.25\n- `epoch`: 3\n" in exported(history, "pvc://data/1/", "model-card")
    card = json.loads(exported(history, "pvc://data/0/model.pt", "cyclonedx"))["metadata"]["component"]["modelCard"]
    assert {"type": "loss", "value": "0.5"} in card["quantitativeAnalysis"]["performanceMetrics"]
    assert "`loss`" not in exported(history, "job/sweep", "model-card")
    assert "they differ by task" in history.plugin("show", "pvc://data/1/model.pt").stdout


def test_an_unknown_size_is_never_zero_and_a_sum_with_one_is_never_exact(history):
    reads = [s3_object(f"s3://b/unsized/{number}", f"e{number}", size=None) for number in range(60)]
    reads += [s3_object(f"s3://b/mixed/{number}", f"m{number}", size=100 if number else None) for number in range(60)]
    reads += [s3_object("s3://b/single", "one", size=None)]
    uncounted = [Connection("db", "10.0.0.7", 5432, uncounted=True)]
    run = history.add("copying", reads, [file("/data/sized/model.pt", "sized")], connections=uncounted)
    store = open_store(history.plugin.store)
    texts = [str(store.show(run)), str(store.trace(run)), exported(history, run, "model-card")]
    texts += [json.dumps(Browser(store).graph(run)), str(store.trace("s3://b/mixed/", down=True))]
    for text in texts:
        assert not re.search(r"\b0 B", text) and "at least 5.8 KiB" in text
    assert all("size unknown" in text for text in texts[:4])
    assert re.search("db:5432 +size unknown +size unknown", texts[0])
    assert "121 (at least 5.8 KiB)" in texts[0] and "at least 5.8 KiB" in "".join(store.runs().lines(wide=True))
    folder = Browser(store).folder(run, "inputs", folder="s3://b/")
    assert (folder["size"], folder["unsized"]) == (5900, 62)
    assert "kubectl-lineage:size" not in json.dumps(json.loads(exported(history, run, "cyclonedx"))["components"])
    ending = json.loads(exported(history, run, "openlineage").splitlines()[1])
    assert ["size" in it["inputFacets"]["inputStatistics"] for it in ending["inputs"]] == [False] * 3


def test_what_a_deleted_run_made_passes_for_raw_data_in_no_export_or_drawing(history):
    clean, model = file("/data/deleted/clean.csv", "cleaned"), file("/data/deleted/model.pt", "trained on it")
    prepare = history.add("cleaning", [], [clean])
    train = history.add("orphan", [clean], [model])
    history.store.delete_runs([prepare])
    store, told = open_store(history.plugin.store), f"made by run {prepare}, which was deleted"
    for form in FORMATS:
        warnings, to = [], history.plugin.cwd / "export"
        Export(model.uri, form, ancestors=True).text(store, warnings.append, to)
        assert any(told in warning for warning in warnings), form
    card, bill, statement = (exported(history, model.uri, form) for form in ("model-card", "cyclonedx", "in-toto"))
    assert told in card and "Raw data" not in card and told in bill and '"aggregate": "incomplete"' in bill
    assert told in statement and '"ancestryComplete": false' in statement

    browser = Browser(store)
    pages = browser.graph(train), browser.graph(uri=clean.uri), browser.file(clean.uri)
    assert all(told in "".join(page["warnings"]) for page in pages)
    assert told in str(store.trace(clean.uri)) and told in history.plugin("graph", model.uri).stdout


def test_show_keeps_a_result_beside_numbers_on_which_tasks_differ(history):
    tasks = [pod("fit", metrics={"runtime": 90}), pod("score", group=1, metrics={"runtime": 5, "accuracy": 0.75})]
    run = history.add("steps", tasks=tasks, run={"metrics": {"accuracy": 0.75}})
    assert "accuracy 0.75; others differ by task" in str(open_store(history.plugin.store).show(run))

import csv
import io
import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from jsonschema import Draft202012Validator
from referencing import Registry, Resource

from kubectl_lineage.model import Gap, Origin, Rollup
from kubectl_lineage.store import Store
from tests.support import records
from tests.support.history import file, s3_object
from tests.support.plugin import Plugin, shared


@pytest.fixture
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
    exported = history.plugin("export", run, "--format", "openlineage", env=parent)
    start, end = map(json.loads, exported.stdout.splitlines())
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
    statement = json.loads(history.plugin("export", run, "--format", "in-toto").stdout)
    assert [(it["uri"], it["digest"]) for it in statement["subject"]] == [
        ("pvc://data/model%20one.pt", {"sha256": file("/", "model").sha256})
    ]
    definition, details = statement["predicate"]["buildDefinition"], statement["predicate"]["runDetails"]
    digests = {it["name"]: it.get("digest") for it in definition["resolvedDependencies"]}
    assert digests["source"] == {"gitCommit": "c" * 40} and digests["trainer:1"] == {"sha256": "1" * 64}
    assert digests["s3://bucket/base/w.bin"] == {"s3ETag": "etag-2"} and len(digests) == 205
    assert [it["name"] for it in details["byproducts"]] == ["pvc://data/unhashed"]
    assert definition["internalParameters"]["gaps"][0]["reason"] == "FramesLost"
    assert "no output with a digest" in history.plugin("export", history.add("idle"), "-o", "in-toto", code=1).stderr


def test_csv_has_every_file_and_gap_and_no_formula(history, run):
    rows = list(csv.DictReader(io.StringIO(history.plugin("export", run, "--format", "csv").stdout)))
    assert [row["direction"] for row in rows] == ["input"] * 202 + ["output"] * 2 + ["rollup", "gap"]
    history.add("hostile", [s3_object('s3://b/a,"b', "=cmd|'/c calc'!A1", version_id=" @SUM(1)")])
    (row,) = csv.DictReader(io.StringIO(history.plugin("export", "--format", "csv").stdout))
    assert (row["uri"], row["etag"][:2], row["version_id"][0]) == ('s3://b/a,"b', "'=", "'")


def test_an_archive_carries_a_run_to_another_store(lineage, tmp_path):
    frames = records.frames([records.start(), records.read("/data/in"), records.wrote("/data/out"), records.end()])
    records.ingest(Store.open(lineage.store), records.run(), frames)
    colleague = Plugin(tmp_path / "colleague")
    (colleague.cwd / "run.lineage").write_text(lineage("export", "job/train", "--format", "archive").stdout)
    colleague("ingest", "run.lineage")
    assert colleague.json("show") == lineage.json("show")

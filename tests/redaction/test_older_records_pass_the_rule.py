"""release-0.1.0/ has a store that that release wrote, and its runs as an archive.

job/train ended, job/running still has its frames in the store, and local/local is a local run. Their secrets start
with "Old" and two digits, or are "correcthorse". token.txt and secrets.yaml hold "hunter2", as `copy` and `scores` do.
"""

import gzip
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from kubectl_lineage.redacting import redacted_task
from tests.support.history import pod
from tests.support.leaks import found_in, stored_by
from tests.support.plugin import files

RELEASED = Path(__file__).with_name("release-0.1.0")
STORE = gzip.decompress((RELEASED / "store.db.gz").read_bytes())
SECRETS = rb"Old0\d|correcthorse"
RUNS = ("job/train", "job/running", "local/local")


@pytest.fixture
def older(lineage):
    lineage.store.mkdir()
    (lineage.store / "store.db").write_bytes(STORE)
    return lineage


def assert_whole_but_for_secrets(plugin):
    for name in RUNS[:2]:
        record = plugin.json("show", name)
        (task,), outputs = record["tasks"], files(record, "outputs")
        assert (task["environment"]["LR"], task["environment"]["NOTIFY"]) == ("0.125", "https://chat.example/***/send")
        assert len(outputs) == 5 and [path for path, use in outputs.items() if not use["sha256"]] == ["/tmp/token.txt"]
        assert record["complete"] == (name == "job/train")


def test_no_answer_or_export_holds_their_secrets_and_their_records_are_not_rewritten(older):
    assert len(found_in(STORE, SECRETS)) == 9
    questions = [["runs", "-ojson"], ["compare", *RUNS[:2], "--all"], ["compare", *RUNS[1:], "-ojson"]]
    questions += [["graph", "-ohtml"], ["trace", "file:///tmp/", "--all"], ["trace", "--down", "file:///tmp/token.txt"]]
    questions += [["export", "job/train", f"-o{form}"] for form in ("openlineage", "in-toto", "csv")]
    questions += [["show", "job/train", *form] for form in ([], ["-owide"])]
    for name in RUNS:
        questions += [["show", name, "-ojson"], ["trace", name], ["reproduce", name], ["export", name, "-oarchive"]]
    with ThreadPoolExecutor(2) as pool:
        answers = list(pool.map(lambda question: older(*question), questions))
    assert found_in("".join(answer.stdout + answer.stderr for answer in answers), SECRETS) == set()
    assert_whole_but_for_secrets(older)
    assert found_in((older.store / "store.db").read_bytes(), SECRETS) == found_in(STORE, SECRETS)


def test_the_hash_of_their_credentials_is_not_shown_and_finds_nothing(older):
    (older.cwd / "guess").write_text("hunter2\n")
    assert "token.txt" not in older("trace", "guess").stdout.splitlines()[0]
    (line,) = (line for line in older("show", "job/train").stdout.splitlines() if "/tmp/token.txt" in line)
    assert line.endswith("no hash")
    for name in RUNS:
        lines = map(json.loads, older("export", name, "-oarchive").stdout.splitlines())
        records = [record for line in lines if isinstance(line, list) for record in line[1][2]]
        credentials = [it for it in records if it.get("path", "").endswith(("token.txt", "secrets.yaml"))]
        assert credentials and not any(record["sha256"] for record in credentials)


def test_an_older_archive_brings_no_secret_into_a_store(lineage):
    lineage("ingest", RELEASED / "runs.jsonl")
    assert found_in(stored_by(lineage), SECRETS) == set()
    assert_whole_but_for_secrets(lineage)


def test_exporting_deleting_and_ingesting_again_purges_them(older):
    archives = "".join(older("export", name, "-oarchive").stdout for name in RUNS)
    older("delete", "--all")
    older("ingest", "-", stdin=archives)
    assert found_in(stored_by(older), SECRETS) == set()
    assert_whole_but_for_secrets(older)


def test_what_a_shell_gave_to_python_passes_the_rule_as_a_command_does():
    words = ["python", "train.py", "--token=Old01", "correcthorse"]
    task = redacted_task(pod("a", command=words, programs=[words], environment={"PASSWORD": "correcthorse"}), None)
    assert task.programs == [task.command] == [["python", "train.py", "--token=***", "***"]]

"""Whatever a damaged file or a forged frame leaves in the store, every command answers or refuses in one message."""

import contextlib
import gzip
import io
import json
import os
import random
import shutil
import zlib
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from nacl.public import PrivateKey

from kubectl_lineage.cli.main import main
from kubectl_lineage.ingest import saved_logs as saved
from kubectl_lineage.ingest import staging
from kubectl_lineage.ingest.archive import write_archive
from kubectl_lineage.keys import encode_key
from kubectl_lineage.model import Gap, Origin
from kubectl_lineage.store import Store
from pod_shim.protocol.frames import pack_files, to_line
from tests.chaos.damage import EXAMPLES, cut_and_patched, damaged
from tests.support.cluster import job
from tests.support.records import end, frames, ingest, log_of, moment, read, run, s3, start, task, wrote

KEY = PrivateKey(bytes(range(32)))
ROWS = [
    ("r", "in", 1, b"/data/c", 1, 5, moment(1), bytes(32), "current", ""),
    ("", "out", 2, b"/d", 2, 5, 9, "Big", "current", ""),
]
RECORDS = [
    start(tasks=1, environment={"RANK": "0"}),
    read("/data/a"),
    wrote("/data/b"),
    s3("in", "s3://b/k", ranges=[[0, 1]], checksums={"sha256": "AA=="}),
    s3("out", "s3://b/out", endpoint="http://minio:9000"),
    {"t": "rollup", "scope": "", "path": "/data/many", "files": 1, "size": 1, "digest": "0" * 64},
    {"t": "scope", "id": "r", "name": "f", "started": moment(1), "finished": moment(2)},
    {"t": "gap", "reason": "Why", "message": "because"},
    end(),
]
QUESTIONS = [
    ["show", "-owide"],
    ["show", "-oyaml"],
    ["trace"],
    ["trace", "--down", "-ojson"],
    ["graph", "-ohtml"],
    ["graph"],
    ["compare", "job/earlier"],
    ["reproduce"],
    ["remap", "--mount-map=/data=s3://b"],
    *(["export", f"-o{form}"] for form in ("openlineage", "in-toto", "cyclonedx", "model-card", "csv", "archive")),
    ["check", "--not-from=pvc://data/a", "--only-from=/data", "--allow-image=a", "--hashed-inputs"],
]


def archive():
    store, output = Store.open(ABSENT, create=False), io.BytesIO()
    origin = Origin(["kubectl", "lineage", "apply"], json.dumps(job("train", "")), "0" * 40, False, "git.example:a")
    tasks = [task(image="image", image_digest="image@sha256:0", role="worker", rank=0, node="node")]
    record = ingest(store, run(tasks=tasks, origin=origin, gaps=[Gap("Why", "because")]), frames(RECORDS))
    write_archive(store, record.id, output)
    return output.getvalue()


def command(*arguments):
    output = io.TextIOWrapper(io.BytesIO(), "utf-8")
    process = mock.patch.multiple("sys", argv=["kubectl-lineage", *arguments], stdout=output, stderr=output)
    with process, contextlib.suppress(SystemExit):
        main()
    output.flush()
    text = output.buffer.getvalue()
    assert b"\x1b" not in text, text
    return text


@pytest.fixture(scope="module")
def ingest_and_ask(tmp_path_factory):
    folder = tmp_path_factory.mktemp("damage")
    (folder / "key").write_text(encode_key(KEY))
    variables = {"KUBECTL_LINEAGE_KEY_FILE": "key", "KUBECTL_LINEAGE_STORE": "store", "KUBECONFIG": "absent"}
    variables = {name: str(folder / value) for name, value in (variables | {"XDG_CONFIG_HOME": "config"}).items()}
    earlier = run("earlier", [task("earlier")], label="earlier")

    def check(content, is_good):
        shutil.rmtree(folder / "store", ignore_errors=True)
        (folder / "input").write_bytes(content)
        with mock.patch.dict(os.environ, variables):
            store = Store.open()
            made = frames(start(name="earlier"), wrote("/data/a", "x", at=0), end(), pod="earlier", label="earlier")
            before = ingest(store, earlier, made)
            command("ingest", str(folder / "input"))
            command("runs", "-owide")
            added = [row.id for row in store.catalog.all() if row.id != earlier.id]
            tasks = [task for run_id in added for task in store.load_run(run_id).tasks]
            answers = [command(name, run_id, *flags) for run_id in added for name, *flags in QUESTIONS]
            assert store.load_run(earlier.id) == before
            store.close()
        if is_good:
            assert {"/data/a", "/data/b"} <= {use.path for task in tasks for use in task.inputs + task.outputs}
            assert len(added) == 1 and not any(answer.startswith(b"error:") for answer in answers), answers

    return check


ABSENT = Path("/nonexistent")
ARCHIVE = archive()
LOG = log_of(frames(*RECORDS), KEY)
COLUMNS, DIGESTS = pack_files(ROWS)
FRAME = json.loads(json.dumps([["label", "pod", "main", 0, 0, "s"], 0, COLUMNS + RECORDS]))
LINES = [json.loads(line) for line in ARCHIVE.splitlines()]
FILES = [ARCHIVE, gzip.compress(ARCHIVE, mtime=0), LOG, gzip.compress(LOG, mtime=0)]


@EXAMPLES
@example(FRAME)
@given(damaged(FRAME))
def test_a_forged_frame_in_a_saved_log(ingest_and_ask, frame):
    ingest_and_ask(log_of([zlib.compress(json.dumps(frame).encode()) + DIGESTS], KEY), is_good=frame is FRAME)


@EXAMPLES
@example(LINES)
@given(damaged(LINES))
def test_an_archive_with_odd_values(ingest_and_ask, lines):
    ingest_and_ask(b"".join(json.dumps(line).encode() + b"\n" for line in lines), is_good=lines is LINES)


@EXAMPLES
@example(FILES[1])
@example(FILES[3])
@given(st.one_of(*map(cut_and_patched, FILES)))
def test_a_file_with_damaged_bytes(ingest_and_ask, content):
    ingest_and_ask(content, is_good=content in FILES)


NOISE = st.lists(
    st.sampled_from([b"[lineage:1]", b"[lineage", b"\\", b"\\u002", b"A" * 70, b"\0", b"\r", b"x" * 20000])
)


@given(st.lists(st.tuples(NOISE, st.binary(min_size=48, max_size=200)), max_size=5), st.integers(50, 30000))
def test_no_noise_around_a_frame_hides_it(pieces, block):
    text = b"".join(b"".join(noise) + to_line(sealed) for noise, sealed in pieces)
    with mock.patch.object(saved, "_BLOCK", block):
        assert {sealed for _, sealed in pieces} <= set(saved.sealed_frames(io.BufferedReader(io.BytesIO(text))))


BULKY = {
    "variables": lambda number: {"t": "environment", "variables": {f"V{number}": "v" * 120_000}},
    "names": lambda number: {"t": "scope", "id": f"s{number}", "name": "n" * 120_000, "started": 1},
    "paths": lambda number: wrote(f"/{number}" + "/a" * 8000),
    "rollups": lambda number: {"t": "rollup", "scope": "", "path": f"/{number}" * 4000, "files": 1, "size": 1},
    "checksums": lambda number: s3("in", f"s3://b/{number}", checksums={"crc32": "c" * 120_000}),
}


@pytest.mark.parametrize("kind", BULKY)
def test_bulky_records_keep_far_less_than_the_memory_budget(monkeypatch, kind):
    monkeypatch.setattr(staging, "MEMORY_BUDGET", 8 << 20)
    padding = {"t": "idle", "at": 1, "padding": random.Random(0).randbytes(1500).hex()}
    flood = frames(start(), read("/data/a"), *([BULKY[kind](number), padding] for number in range(300)), end())
    record = ingest(Store.open(ABSENT, create=False), run(), flood)
    assert len(repr(record)) < 3 << 20
    assert "/data/a" in [use.path for task in record.tasks for use in task.inputs]

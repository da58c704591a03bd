"""The recorder parses files that the workload made, and what servers answered. An exception would end the record."""

import hashlib
import json
import random
from types import SimpleNamespace

import pytest

from pod_shim.protocol import journal
from pod_shim.protocol.frames import MAX_PLAIN, Source, unpack
from pod_shim.protocol.layout import RecorderConfig
from pod_shim.recorder.environment import metrics, packages, sources
from pod_shim.recorder.environment.checkouts import checkout_around
from pod_shim.recorder.network.accounting import Accounting
from pod_shim.recorder.notes import Notes
from pod_shim.recorder.transport.sender import Sender
from pod_shim.redaction import Secrets

COMMIT = "c0ffee" + "0" * 34
PIECES = [b"\0", b"\n", b"\xff", b",", b'"', b"-", b"/", b":", b" ", b"[" * 3000, b"9" * 30, b"1e999", b"\\ud800"]


def damaged(good, count=300):
    generator = random.Random(good)
    for _ in range(count):
        content = bytearray(good)
        for _ in range(generator.randint(1, 3)):
            at = generator.randrange(len(content) + 1)
            content[at : at + generator.choice([0, 0, 1, 8])] = generator.choice([b"", *PIECES])
        yield bytes(content)


def after_each_damage(folder, files):
    """Leaves the files whole at last."""
    for name, good in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(good)
    for name, good in files.items():
        for content in [*damaged(good, 100), good]:
            (folder / name).write_bytes(content)
            yield


def test_a_checkout_gives_a_commit_or_nothing(tmp_path):
    files = {
        ".git": b"gitdir: real/tree",
        "real/tree/commondir": b"..",
        "real/tree/HEAD": b"ref: refs/heads/main",
        "real/packed-refs": f"{COMMIT} refs/heads/main\n".encode(),
        "real/config": b'[remote "upstream"]\n\turl = https://me:tiger@git.example/a.git\n',
    }
    found = [checkout_around(bytes(tmp_path)) for _ in after_each_damage(tmp_path, files)]
    assert {len(each["commit"]) for each in found if each} == {40}
    assert (found[-1]["commit"], found[-1]["url"]) == (COMMIT, "https://git.example/a.git")


@pytest.mark.parametrize(
    ("name", "good"),
    [
        ("metrics.json", b'{"loss": 0.25, "note": "fine"}'),
        ("metrics.jsonl", b'{"loss": 0.5, "step": "a"}\n{"loss": 0.25}\n'),
        ("metrics.csv", b"name,loss\nrun,0.25\n"),
        ("metrics.txt", b"Results\nloss = 0.25\n"),
    ],
)
def test_a_result_file_gives_numbers_or_nothing(tmp_path, name, good):
    path = tmp_path / name
    for _ in after_each_damage(tmp_path, {name: good}):
        numbers = metrics._numbers_in(bytes(path), hashlib.sha256(path.read_bytes()).digest())
        assert all(type(key) is str and type(value) is float for key, value in numbers)
    assert numbers == [("loss", 0.25)]


def test_json_is_taken_for_settings_or_not():
    good = b'{"rate": 0.1, "layers": [64, {"kind": "relu"}]}'
    assert sources._has_shape_of_settings(good)
    assert set(map(sources._has_shape_of_settings, damaged(good))) == {True, False}


def test_a_packages_metadata_gives_a_package_or_an_input(tmp_path):
    files = {
        "tool-1.0.dist-info/METADATA": b"Name: Tool\nVersion: 1.0\n\nVersion: 2 is planned\n",
        "tool-1.0.dist-info/RECORD": b"tool.py,sha256=%s,0\n" % hashlib.sha256().hexdigest().encode(),
    }
    (tmp_path / "tool.py").touch()
    for _ in after_each_damage(tmp_path, files):
        findings = packages._inspect(bytes(tmp_path) + b"/", {b"tool.py": None}, lambda: True)
        assert findings.packages or findings.own_files
    assert [(each["name"], each["version"], each["edited"]) for each in findings.packages] == [("tool", "1.0", False)]


def records_of(notes):
    frames, config = [], RecorderConfig("label")
    sender = Sender(Source("label", "pod", "main", None, 0, "stream"), frames.extend, MAX_PLAIN, Secrets({}))
    taker = Notes(config, None, None, None, SimpleNamespace(), sender)
    network = Accounting(config, {}, sender, taker.add_object)
    taker.pass_on = lambda event, kind, payload: network.notes[kind](event, payload)
    for note in notes:
        taker.add(journal.Event(journal.NOTE, 0, 1, (0, 0, 0, 0, 0), 0, "", note.replace(b"\0", b""), b""))
    network.flush(final=True)
    taker.flush(final=True)
    sender.flush()
    return [record for frame in frames for record in unpack(frame).records]


DATE = "Fri, 01 Jan 2027 00:00:00 GMT"
S3 = {"side": "in", "uri": "s3://b/k", "endpoint": None, "etag": "e", "version_id": None, "modified": DATE}
GET = f"http 1 0 200  body GET\nhttps://data.example/a.csv\ncontent-length:99\netag:e\nlast-modified:{DATE}".encode()
PART = b"http 1 0 206   GET\nhttps://b.s3.amazonaws.com/k?versionId=1\ncontent-range:bytes 0-9/99\netag:e"
UPLOAD = b"http 1 0 200 9 body POST\nhttps://storage.googleapis.com/upload/storage/v1/b/b/o\ncontent-length:9"
RECEIPT = b'{"bucket": "b", "name": "k", "size": "9"}'


@pytest.mark.parametrize(
    ("good", "as_notes", "uri"),
    [
        (GET, lambda note: [note], "https://data.example/a.csv"),
        (PART, lambda note: [note], "s3://b/k"),
        (RECEIPT, lambda body: [UPLOAD, b"body 1\n" + body.hex().encode()], "gs://b/k"),
        (json.dumps(S3).encode(), lambda note: [b"s3 " + note], "s3://b/k"),
    ],
    ids=["get", "part", "receipt", "s3"],
)
def test_a_servers_answer_gives_an_object_or_a_gap(good, as_notes, uri):
    assert [record["uri"] for record in records_of(as_notes(good))] == [uri]
    for content in damaged(good):
        assert {record["t"] for record in records_of(as_notes(content))} <= {"object", "gap"}


def test_an_object_with_a_wild_date_or_checksum_is_still_an_input():
    for text in (content.decode("latin-1") for content in damaged(DATE.encode())):
        note = S3 | {"modified": text, "checksums": {"sha256": text.ljust(44)[:44]}}
        [record] = records_of([b"s3 " + json.dumps(note).encode()])
        assert (record["uri"], record["sha256"]) == ("s3://b/k", None)
        assert 0 <= (record["modified"] or 0) < 2**63

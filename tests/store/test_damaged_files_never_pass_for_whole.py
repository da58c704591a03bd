"""Logs, bundles and archives, as people save them and as they get damaged."""

import base64
import codecs
import contextlib
import gzip
import io
import json
import random

import pytest
from nacl.public import PrivateKey

from kubectl_lineage.errors import LineageError
from kubectl_lineage.ingest.archive import write_archive
from kubectl_lineage.recording import ingest_paths
from kubectl_lineage.settings import Settings
from kubectl_lineage.store import Store
from kubectl_lineage.views.notes import Notes
from tests.support.records import end, frames, log_of, read, s3, start, wrote

KEY = PrivateKey(bytes(32))
RECORDS = start(tasks=1, no_retries=True), read("/data/\udcff名"), s3("in", "s3://b/k"), wrote("/data/model"), end()
LOG = log_of(frames(*RECORDS), KEY)


def each_line(change):
    return lambda text: b"".join(change(line) + b"\n" for line in text.splitlines())


def as_json(line):
    return json.dumps({"log": line.decode()}).replace("/", "\\/").encode()


SAVED = {
    "CRLF": each_line(lambda line: line + b"\r"),
    "BOM": lambda text: codecs.BOM_UTF8 + text,
    "blank lines": each_line(lambda line: b"\n \n" + line),
    "indented": each_line(lambda line: b"\t " + line),
    "no last newline": bytes.rstrip,
    "twice": lambda text: text * 2,
    "gzip": gzip.compress,
}
LOGGED = {
    "UTF-16": lambda text: text.decode().encode("utf-16"),
    "prefixed": each_line(lambda line: b"[pod/a/main] 2024-01-01T00:00:00Z 42%\r" + line),
    "JSON in JSON": each_line(lambda line: as_json(as_json(line))),
    "reversed": lambda text: b"\n".join(reversed(text.splitlines())),
}


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """Ingests a file into a new store, and gives that store's runs, whether or not the file was refused."""
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    monkeypatch.setattr(ingest_paths, "_add_namespace_key", lambda *_: None)
    (tmp_path / "key").write_bytes(base64.b64encode(bytes(KEY)))
    (folder := tmp_path / "bundles").mkdir()
    store = Store.temporary()
    monkeypatch.setattr(Store, "open", lambda: store)

    def ingest(content, name="pod.log"):
        store.delete_runs([run.id for run in store.catalog.all()])
        (path := folder / name).write_bytes(content)
        with contextlib.suppress(LineageError):
            list(ingest_paths.ingest_paths([folder], None, Settings(key_file=(tmp_path / "key",)), Notes()))
        path.unlink()
        return [store.load_run(run.id) for run in store.catalog.all()]

    ingest.store = store
    return ingest


def archive_of(stored):
    (whole,) = stored(LOG)
    write_archive(stored.store, whole.id, output := io.BytesIO())
    return output.getvalue()


def test_every_way_of_saving_gives_the_same_run(stored):
    (whole,), archive = stored(LOG), archive_of(stored)
    assert whole.complete and [use.uri for use in whole.tasks[0].inputs] == ["pvc://data/\udcff名", "s3://b/k"]
    for way, save in (SAVED | LOGGED).items():
        assert stored(save(LOG)) == stored(save(LOG), "pod.lineage") == [whole], way
    for way, save in SAVED.items():
        assert stored(save(archive)) == [whole], way


@pytest.mark.parametrize("name", ["pod.log", "pod.lineage", "pod.log.gz"])
def test_a_damaged_log_or_bundle_is_complete_only_if_nothing_was_lost(stored, name):
    rng, outcomes = random.Random(name), set()
    content = b"".join(b"epoch 1\n" * 30 + line for line in LOG.splitlines(keepends=True))
    content = gzip.compress(content) if name.endswith(".gz") else content
    (whole,) = stored(content, name)
    for _ in range(40):
        first = rng.randrange(len(content))
        last = first + rng.choice([0, 1, 50, 700, len(content)])
        runs = stored(content[:first] + rng.randbytes(rng.randrange(3)) + content[last:], name)
        assert runs == [whole] or not any(run.complete for run in runs), (first, last)
        outcomes.add(runs == [whole])
    assert False in outcomes


def test_an_archive_that_is_cut_or_lacks_a_line_stores_nothing(stored):
    archive = archive_of(stored)
    lines = archive.splitlines(keepends=True)
    cut = [archive[:length] for length in range(0, len(archive) - 1, 97)]
    holed = [b"".join(lines[:number] + lines[number + 1 :]) for number in range(len(lines))]
    assert stored(archive) and not any(map(stored, cut + holed))

import io
import json

import pytest

from kubectl_lineage import open_store
from kubectl_lineage.errors import LineageError
from kubectl_lineage.ingest.archive import read_archives
from kubectl_lineage.store import Store
from tests.support.records import end, frames, ingest, read, run, start, task, wrote

MODEL = "pvc://data/model.pt"


def record(store, name, source, made, at):
    records = start(at, name), read(f"/data/{source}", source * 20, at + 1), wrote(f"/data/{made}", made * 20, at + 2)
    ingest(store, run(name, [task(name)], name), frames(*records, end(at=at + 3), pod=name, label=name))


def tags_in(folder, target=None):
    return sorted((tag["key"], tag["value"]) for tag in open_store(folder).tags(target).to_dict()["items"])


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    store = Store.open(tmp_path_factory.mktemp("ours"))
    record(store, "prepare", "raw/a", "clean", 0)
    record(store, "train", "clean", "model.pt", 10)
    record(store, "other", "private", "private.pt", 20)
    ours = open_store(store.folder)
    ours.tag("pvc://data/raw/", "recalled", reason="licence")
    ours.tag("job/train", "stage=tuned", "draft")
    ours.tag("job/train", remove="draft")
    ours.tag(MODEL, "release=1")
    ours.tag("pvc://data/private", "unrelated")
    ours.tag("job/other", "unrelated")
    return ours.export(MODEL, ancestors=True)


def test_the_reader_gets_the_tags_of_the_history_and_no_others(lineage, archive):
    assert "tagged recalled" in lineage("ingest", "-", stdin=archive).stdout
    assert "unrelated" not in archive and "draft" not in archive
    assert tags_in(lineage.store, MODEL) == [("recalled", None), ("release", "1"), ("stage", "tuned")]
    assert "recalled" in lineage("check", MODEL, "--not-tagged=recalled", code=1).stdout


def test_an_archive_never_changes_what_the_reader_decided(store, archive):
    list(read_archives(store, io.BytesIO(archive.encode()), "archive", ()))
    open_store(store.folder).tag("job/train", "stage=rejected")
    open_store(store.folder).tag("pvc://data/raw/", remove="recalled")
    lines = [json.loads(line) for line in archive.splitlines()]
    for line in lines[:3]:
        line["tag"]["at"] = 2**62
    list(read_archives(store, io.BytesIO("\n".join(map(json.dumps, lines)).encode()), "archive", ()))
    assert tags_in(store.folder) == [("release", "1"), ("stage", "rejected")]

    lines[0]["tag"]["kind"] = "erase"
    with pytest.raises(LineageError, match="damaged"):
        list(read_archives(store, io.BytesIO(json.dumps(lines[0]).encode()), "archive", ()))

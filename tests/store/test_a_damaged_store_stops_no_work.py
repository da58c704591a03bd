import io
import json
import random
from pathlib import Path

import pytest

from kubectl_lineage import open_store
from kubectl_lineage.errors import LineageError
from kubectl_lineage.ingest import Ingest
from kubectl_lineage.ingest.archive import read_archives, write_archive
from kubectl_lineage.recording.saving import saver as saving
from kubectl_lineage.store import Store
from kubectl_lineage.views.notes import Notes
from tests.support.cluster import job
from tests.support.plugin import files
from tests.support.records import end, frames, ingest, read, run, start, task, wrote

PAGE = 4096
DAMAGES = {
    "garbage": lambda whole: b"no database " * 500,
    "truncated": lambda whole: whole[: len(whole) // 2],
    "corrupt pages": lambda whole: whole[: 3 * PAGE] + b"\xff" * (len(whole) - 3 * PAGE),
    "one corrupt page": lambda whole: whole[:-PAGE] + b"\xff" * PAGE,
    "newer": lambda whole: whole[:60] + (99).to_bytes(4, "big") + whole[64:],
}


def damage(plugin, how):
    Store.open(plugin.store).close()
    path = plugin.store / "store.db"
    path.write_bytes(damaged := DAMAGES[how](path.read_bytes()))
    return damaged


def kept_record(stderr, tmp_path):
    """Does what the one warning says, with a store that works."""
    assert stderr.count("Warning") == 1 and "Traceback" not in stderr
    (archive,) = [Path(line.split()[-1]) for line in stderr.splitlines() if "kubectl lineage ingest" in line]
    assert archive.stat().st_mode & 0o77 == 0
    repaired = Store.open(tmp_path / "repaired")
    with archive.open("rb") as source:
        (record,) = read_archives(repaired, source, str(archive), ())
    return open_store(repaired.folder).show(record.id).to_dict()


@pytest.mark.parametrize("how", DAMAGES)
def test_a_command_runs_ends_as_it_would_and_keeps_its_record(lineage, tmp_path, how):
    damaged = damage(lineage, how)
    result = lineage("run", "--", "sh", "-c", "echo weights >model; exit 7", code=7)
    assert (lineage.store / "store.db").read_bytes() == damaged
    record = kept_record(result.stderr, tmp_path)
    assert record["complete"] and list(files(record, "outputs")) == [str(lineage.cwd / "model")]


def test_any_changed_byte_gives_an_answer_or_says_what_to_do(tmp_path):
    store, rng, hints = Store.open(tmp_path), random.Random(0), set()
    run_id = ingest(store, run(), frames(start(), read("/data/a", None, unhashed="why"), wrote("/data/b"), end())).id
    open_store(tmp_path).tag("pvc://data/b", "recalled")
    store.release_space()
    whole = (tmp_path / "store.db").read_bytes()
    # The schema is most of so small a store, and one change to it stands for all.
    is_schema = [b"CREATE" in whole[first : first + PAGE] for first in range(0, len(whole), PAGE)]
    spots = [spot for spot in rng.sample(range(len(whole)), 4000) if whole[spot] and not is_schema[spot // PAGE]]
    for spot in (whole.index(b"CREATE TABLE runs") + 8, *spots):
        damaged = bytearray(whole)
        damaged[spot] ^= 1 if spot % 2 else 0x80
        (folder := tmp_path / str(spot)).mkdir()
        (folder / "store.db").write_bytes(damaged)
        try:
            answers = open_store(folder)
            repr([answers.runs(), answers.show(run_id).to_dict(), answers.trace(run_id).to_dict()])
            write_archive(Store.open(folder), run_id, io.BytesIO())
        except LineageError as error:
            hints.add(error.hint)
    assert all(hints) and any("backup" in hint for hint in hints)


def test_a_folder_that_cannot_be_written_sends_the_record_to_another(lineage, tmp_path):
    lineage.store.write_text("a file")
    result = lineage("run", "--require-complete", "--", "true", env={"TMPDIR": str(tmp_path)})
    assert kept_record(result.stderr, tmp_path)["status"] == "Succeeded"


def test_a_locked_store_does_not_delay_the_start(lineage, store):
    store._db.execute("PRAGMA locking_mode = EXCLUSIVE")
    store._db.execute("BEGIN EXCLUSIVE")
    with lineage.start("run", "--", "echo", "started") as process:
        assert process.stdout.readline() == "started\n"
        store.close()
        assert process.wait() == 0 and "Warning" not in process.stderr.read()
    assert len(lineage.json("runs")["items"]) == 1


@pytest.mark.parametrize("fault", ["stays locked", "fails midway"])
def test_a_store_that_fails_only_on_saving_costs_no_record(lineage, store, tmp_path, monkeypatch, capsys, fault):
    monkeypatch.setenv("KUBECTL_LINEAGE_STORE", str(lineage.store))
    monkeypatch.setattr(saving, "LOCK_PATIENCE", 0)
    if fault == "stays locked":
        store._db.execute("BEGIN IMMEDIATE")
    else:
        store._db.execute("DROP TABLE frames")
    saver, skeleton = saving.RunSaver(Notes()), run(tasks=[task("one"), task("two")])
    session = Ingest(saver.store, skeleton)
    for pod in ("one", "two"):
        for plain in frames(start(), wrote("/data/model"), end(), pod=pod):
            session.add_opened(plain)
    saver.save(session, skeleton)
    record = kept_record(capsys.readouterr().err, tmp_path)
    assert record["complete"] and [len(each["outputs"]) for each in record["tasks"]] == [1, 1]
    assert not store.catalog.get(skeleton.id)


@pytest.mark.parametrize("flags", [[], ["--detach"]])
def test_a_job_is_submitted_all_the_same(klineage, namespace, tmp_path, flags):
    damaged = damage(klineage, "corrupt pages")
    result = klineage("apply", "-f-", *flags, stdin=json.dumps(job("train", ["true"])))
    assert namespace.get("job/train") and (klineage.store / "store.db").read_bytes() == damaged
    assert kept_record(result.stderr, tmp_path)["status"] == ("Pending" if flags else "Succeeded")

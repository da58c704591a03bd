import itertools
import json
import os
import random
import sqlite3
import zlib

import pytest

from kubectl_lineage import open_store
from kubectl_lineage.errors import LineageError
from kubectl_lineage.model.events import Event
from kubectl_lineage.store import Store, schema
from kubectl_lineage.subscriptions import Subscription, Subscriptions
from kubectl_lineage.sync.names import RunName, digest_of, event_name
from tests.support.records import end, frames, ingest, read, run, start, task, use
from tests.support.syncing import new_store, runs_in, sync_with

ODD = [None, -1, 2**70, 1.5, "", "/", "x", "s3://", "\ud800", "\udcff", "\0", "\x1b[2J", [], [[]], {}, {"a": 1}, True]


def small_run(store, name="train"):
    return ingest(store, run(name, [task(name)], name), frames(start(), read("/data/a"), end(), pod=name, label=name))


def packed(data, version=2):
    return b"kubectl-lineage-entry %d\n%s" % (version, zlib.compress(json.dumps(data).encode()))


def unpacked(path):
    return json.loads(zlib.decompress(path.read_bytes().partition(b"\n")[2]))


def test_each_damaged_file_is_reported_and_all_that_is_fetched_is_right(remote):
    store, rng = new_store(), random.Random(0)
    small_run(store)
    store.save_run(run("large", [task(inputs=[use(f"/data/{number:04}", "x") for number in range(2100)])], "large"))
    store.events.add(Event("tag", "subject", []))
    sync_with(store, remote)
    expected = runs_in(store)
    for junk in ("run.", "event.x", "part.00", ".draft-1", "run.a.1.b.c", os.fsdecode(b"\xff")):
        (remote / junk).write_text("someone else's")
    damages = [
        lambda path, whole: path.write_bytes(whole[: rng.randrange(len(whole))]),
        lambda path, whole: path.write_bytes(whole[:30] + rng.randbytes(8) + whole[38:]),
        lambda path, whole: path.mkdir(),
        lambda path, whole: os.mkfifo(path),
    ]
    for kind in ("run", "bigrun", "part", "event"):
        path = max(remote.glob(f"{kind}.*"), key=lambda path: len(path.name))
        whole, other = path.read_bytes(), new_store()
        for damage in damages:
            path.unlink()
            damage(path, whole)
            assert len(sync_with(other, remote, sends=False).skipped) == 1, kind
            assert len(list(other.catalog.all())) == (2 if kind == "event" else 1)
            (os.rmdir if path.is_dir() else os.unlink)(path)
            path.write_bytes(whole)
        assert not sync_with(other, remote, sends=False).skipped and runs_in(other) == expected


def test_an_event_with_any_odd_value_is_skipped_or_leaves_a_store_that_answers(tmp_path, remote):
    store, rng, outcomes = Store.open(tmp_path / "store"), random.Random(0), set()
    record, answers = small_run(store), open_store(store.folder)
    answers.tag("pvc://data/a", "recalled")
    (tag,) = store.events.history("tag")
    remap = Event("remap", record.id, ["default"], {"/data": "s3://bucket"})
    sync_with(store, remote)
    for number in range(70):
        data = json.loads(rng.choice([tag, remap]).text) | {"at": tag.at + 1 + number}
        holder = rng.choice([data, data["details"], data["details"]])
        key = rng.choice([*holder, *(["", "/", "pvc://", "data"] if holder is not data else [])])
        holder[key] = rng.choice(ODD)
        (path := remote / event_name(Event(**data).id)).write_bytes(packed(data))
        outcomes.add(bool(sync_with(store, remote, sends=False).skipped))
        path.unlink()
        assert [use.path for use in store.load_run(record.id).tasks[0].inputs] == ["/data/a"], data
        repr(answers.tags())
    assert outcomes == {True, False}


def test_a_chosen_remote_with_any_odd_value_is_refused_or_can_be_used(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    subscriptions, chosen = Subscriptions("store"), Subscription("/team", flags=["--as=me"], since="90d")
    subscriptions.add(chosen)
    assert subscriptions.all() == [chosen]
    (path,) = tmp_path.rglob("*.json")
    version, fields = json.loads(path.read_bytes())
    for name, value in itertools.product(fields, ODD):
        path.write_text(json.dumps([version, fields | {name: value}]))
        try:
            (read_back,) = subscriptions.all()
        except LineageError as error:
            assert "Delete it" in error.hint
        else:
            assert isinstance(read_back.address, str) and isinstance(read_back.sends, bool) and read_back.key


def test_the_marker_may_be_saved_by_an_editor_but_must_give_a_known_version(remote):
    sync_with(new_store(), remote)
    marker = remote / "kubectl-lineage-remote"
    for content, refusal in ((b"", "is damaged"), (b"2\n", "newer version")):
        marker.write_bytes(content)
        with pytest.raises(LineageError, match=refusal):
            sync_with(new_store(), remote)
    marker.write_bytes(b"\xef\xbb\xbf1\r\n")
    assert not sync_with(new_store(), remote).is_new


def test_a_remote_is_not_made_among_other_files_but_is_made_again_among_its_own(remote):
    small_run(store := new_store())
    remote.mkdir()
    (remote / ".snapshot").mkdir()
    (remote / "train.py").touch()
    with pytest.raises(LineageError, match="holds other files"):
        sync_with(store, remote)
    (remote / "train.py").unlink()
    assert sync_with(store, remote).sent
    (remote / "kubectl-lineage-remote").unlink()
    assert sync_with(new_store(), remote).fetched


def test_an_entry_of_version_1_is_still_fetched(remote):
    record = small_run(store := new_store())
    sync_with(store, remote)
    (path,) = remote.glob("run.*")
    data = unpacked(path)
    for each in data["tasks"] + data["ledger"]["tasks"]:
        del each["programs"]
    path.unlink()
    content = packed(data, version=1)
    (remote / str(RunName.parse(path.name)._replace(digest=digest_of(content)))).write_bytes(content)
    sync_with(other := new_store(), remote)
    assert runs_in(other) == {record.id: record}


def test_a_store_of_version_5_still_knows_what_it_deleted_and_exchanged(tmp_path):
    entry, event = f"run..7.kept.{'f' * 32}", event_name("f" * 32)
    db = sqlite3.connect(tmp_path / "store.db")
    db.executescript("".join(schema.MIGRATIONS[:5]) + "PRAGMA user_version = 5")
    with db:
        db.executemany("INSERT INTO exchanged VALUES ('remote', ?)", [[entry], [event]])
        db.execute("INSERT INTO marks VALUES ('deleted/gone', 'gone')")
    exchanges = Store.open(tmp_path).exchanges
    assert exchanges.deleted() == {"gone"} and exchanges.exchanged("remote") == {entry, event}
    exchanges.note_deleted(["kept"])
    assert exchanges.exchanged("remote") == {event}

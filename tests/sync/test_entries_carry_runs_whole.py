import gzip
import json
import random
import zlib
from dataclasses import replace
from pathlib import Path

import pytest

from kubectl_lineage import open_store
from kubectl_lineage.ingest.remap import remap
from kubectl_lineage.model.events import Event
from kubectl_lineage.store import Store
from kubectl_lineage.sync.erasing import erase
from kubectl_lineage.sync.names import RunName, digest_of
from tests.support.leaks import found_in
from tests.support.records import end, frames, ingest, read, run, s3, start, task, use, wrote
from tests.support.rolled_up import Runs, numbered
from tests.support.syncing import new_store, runs_in, sync_with

ODD = "/data/\udcff\n名前"


def small_run(store, name="train", **fields):
    records = start(name=name), read(ODD), s3("in", "s3://b/k", ranges=[(0, 9)]), wrote(f"/data/{name}"), end()
    return ingest(store, run(name, [task(name)], name, **fields), frames(*records, pod=name, label=name))


def large_run(store, name, folder="set"):
    inputs = [use(f"/data/{folder}/{number:05}", str(number), at=number / 1000) for number in range(5000)]
    store.save_run(saved := run(name, [task(name, inputs=inputs)], name))
    return saved


def entries(remote, kind):
    return sorted(remote.glob(f"{kind}.*"))


def test_rolled_up_folders_give_the_same_answers(tmp_path, remote):
    runs, files = Runs(tmp_path), numbered(2, 600)
    for name in files:
        (runs.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (runs.folder / name).touch()
    some = dict(list(files.items())[::2])
    ids = runs.add(files, budget=24 << 10), runs.add(some, budget=24 << 10)
    assert all(runs.store.load_run(each).rollups() for each in ids)
    sync_with(runs.store, remote)
    sync_with(other := Store.open(tmp_path / "other"), remote)

    assert runs_in(other) == runs_in(runs.store)
    runs.answers = open_store(tmp_path / "other")
    assert [runs.readers(name) for name in list(files)[500:502]] == [set(ids), {ids[0]}]


def test_known_files_are_not_sent_again_and_go_with_the_last_run_that_has_them(remote):
    store, other = new_store(), new_store()
    large_run(store, "first"), large_run(store, "apart", "private")
    sync_with(store, remote)
    parts = entries(remote, "part")
    large_run(store, "second")
    sync_with(store, remote), sync_with(other, remote)
    assert entries(remote, "part") == parts and runs_in(other) == runs_in(store)

    with other.transaction():
        erase(other, [each for each in other.catalog.all() if each.workload.name != "second"], "someone")
    sync_with(other, remote)
    assert not found_in(b"".join(path.read_bytes() for path in remote.iterdir()), rb"private")
    assert not sync_with(newcomer := new_store(), remote).skipped
    assert [each.workload.name for each in runs_in(newcomer).values()] == ["second"]


def test_what_a_remote_has_lost_is_sent_again(remote):
    store = new_store()
    large_run(store, "large"), small_run(store)
    sync_with(store, remote)
    entries(remote, "part")[0].unlink()
    entries(remote, "run")[0].unlink()
    (problem,) = sync_with(other := new_store(), remote).skipped
    assert "is incomplete" in problem and not runs_in(other)

    assert len(sync_with(store, remote).sent) == 2
    assert not sync_with(other, remote).skipped and runs_in(other) == runs_in(store)


def test_only_runs_recorded_here_are_sent_on_and_snapshots_only_on_request(tmp_path, remote):
    store, other = new_store(), new_store()
    record = small_run(store)
    store.snapshots.add(record.id, {"0" * 64: "lr: 0.1"})
    sync_with(store, remote), sync_with(other, remote)
    assert not other.snapshots.get(record.id, "0" * 64)
    sync_with(store, remote, with_snapshots=True), sync_with(other, remote)
    assert other.snapshots.get(record.id, "0" * 64) == "lr: 0.1"

    assert remap(other, record.id, [("/data", "s3://bucket")], dry_run=False)
    assert not sync_with(other, tmp_path / "elsewhere").sent


def test_a_namespaces_remote_is_believed_only_about_that_namespace(remote):
    forger, store = new_store(), new_store()
    ours = small_run(store, namespace="vision")
    small_run(forger, "other", namespace="vision"), small_run(forger, "fair", namespace="speech")
    ingest(forger, replace(ours, workload=replace(ours.workload, namespace="speech"), tasks=[]), [])
    forger.events.add(Event("erase", ours.id, ["vision"]))
    forger.events.add(Event("remap", ours.id, ["speech"], {"/data": "s3://forged"}))
    sync_with(forger, remote)

    report = sync_with(store, remote, lambda it: setattr(it, "namespace", "speech"), sends=False)
    assert len(report.skipped) == 3
    assert {each.workload.name for each in runs_in(store).values()} == {"train", "fair"}
    assert store.load_run(ours.id) == ours


def test_a_released_store_is_sent_whole_but_for_its_secrets(tmp_path, remote):
    released = Path(__file__).parents[1] / "redaction/release-0.1.0/store.db.gz"
    (tmp_path / "store.db").write_bytes(gzip.decompress(released.read_bytes()))
    store = Store.open(tmp_path)
    assert len(sync_with(store, remote).sent) == 3
    sync_with(other := new_store(), remote)

    assert not found_in(b"".join(path.read_bytes() for path in remote.iterdir()), rb"Old0\d|correcthorse")
    for record in runs_in(store).values():
        copy = other.load_run(record.id)
        assert (copy.status, copy.complete) == (record.status, record.complete)
        assert copy.last_outputs() == record.last_outputs()
    assert not sync_with(store, remote).sent


@pytest.mark.parametrize("is_known", [False, True])
def test_an_entry_with_any_odd_value_is_skipped_or_gives_a_run_that_can_be_asked_about(tmp_path, remote, is_known):
    small_run(store := new_store())
    sync_with(store, remote)
    (path,) = entries(remote, "run")
    head, packed = path.read_bytes().split(b"\n", 1)
    name, rng, outcomes = RunName.parse(path.name), random.Random(is_known), set()
    path.unlink()

    def places(value):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key]) if isinstance(value[key], dict | list) else ()

    target = Store.open(tmp_path / "target")
    for _ in range(80):
        data = json.loads(zlib.decompress(packed)) | {"fingerprint": "other"}
        holder, key = rng.choice(list(places(data)))
        holder[key] = rng.choice([None, -1, 2**70, 1.5, "", "x", "\ud800", [], [[]], {}, {"a": 1}, True])
        content = head + b"\n" + zlib.compress(json.dumps(data).encode())
        (forged := remote / str(name._replace(digest=digest_of(content)))).write_bytes(content)
        if is_known:
            small_run(target)
        report = sync_with(target, remote, sends=False)
        outcomes.add(bool(report.skipped))
        for run_id in runs_in(target):
            answers = open_store(tmp_path / "target")
            repr(answers.show(run_id)), answers.show(run_id).to_dict(), repr(answers.trace(run_id))
        target.delete_runs(list(runs_in(target)))
        forged.unlink()
    assert outcomes == {True, False}

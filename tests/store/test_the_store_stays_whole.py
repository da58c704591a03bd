import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from nacl.public import PrivateKey

from kubectl_lineage.errors import LineageError
from kubectl_lineage.keys import encode_key
from kubectl_lineage.model import Endpoint, FileUse
from kubectl_lineage.model.folding import fold, shorten
from kubectl_lineage.store import Store, listings, schema
from tests.support.plugin import ROOT
from tests.support.records import DATA, end, frames, ingest, log_of, read, run, start, task, use, wrote

names = st.lists(st.sampled_from(["a", "b", "é", "\udcff", "/", "\n"]), max_size=4).map("".join)
numbers = st.none() | st.integers(0, 2**63 - 1)
uses = st.builds(
    FileUse,
    uri=names.map("s3://b/{}".format),
    path=st.none() | names.map("/{}".format),
    sha256=st.sampled_from([None, "0" * 64, "f" * 64]),
    size=numbers,
    used=numbers,
    endpoint=st.sampled_from([None, Endpoint("server", "http://e"), Endpoint("pod", "p", "c"), DATA.endpoint]),
    byte_ranges=st.sampled_from([None, [(1, 2)]]),
    ambiguous_writer=st.booleans(),
    fetched=st.booleans(),
)


def data_set(count, name="train"):
    records = [read(f"/data/set/{number:06}.jpg", str(number), at=number / 997) for number in range(count)]
    batches = [records[first : first + 500] for first in range(0, count, 500)]
    return frames(start(name=name), *batches, wrote(f"/data/{name}.pt", name), end(), pod=name)


def bytes_in(store):
    store.release_space()
    return sum(file.stat().st_size for file in store.folder.glob("store.db*") if not file.name.endswith("shm"))


@given(st.lists(uses, max_size=8), st.lists(uses, max_size=8))
def test_a_saved_run_loads_as_it_was(tmp_path_factory, inputs, outputs):
    store = Store.open(tmp_path_factory.getbasetemp() / "in-memory", create=False)
    store.save_run(run(tasks=[task(inputs=outputs)]))
    store.save_run(saved := run(tasks=[task(inputs=inputs, outputs=outputs)]))
    assert store.load_run(saved.id) == saved


@given(st.lists(st.lists(st.integers(0, 20), min_size=1, max_size=4), min_size=1, max_size=80), st.integers(1, 30))
def test_folding_counts_every_file_once(paths, limit):
    files = {"pvc://v/" + "/".join(map(str, path)) + ".bin": len(path) for path in paths}
    folded = fold(((uri, size, None, None) for uri, size in files.items()), limit)
    for lines in (folded, shorten(folded, 3)):
        assert len(lines) <= limit
        for line in lines:
            below = [size for uri, size in files.items() if uri.startswith(line.uri)]
            assert (line.files, line.size, line.unhashed) == (len(below), sum(below), len(below))
        assert sum(line.files for line in lines) == len(files)


def test_a_second_run_adds_little_and_deleting_gives_the_space_back(store):
    empty = bytes_in(store)
    first = ingest(store, run("one", [task("one")]), data_set(10_000, "one"))
    with_one = bytes_in(store)
    second = ingest(store, run("two", [task("two")]), data_set(10_000, "two"))
    assert bytes_in(store) - with_one < (with_one - empty) / 10
    store.delete_runs([first.id])
    assert store.load_run(second.id) == second
    store.delete_runs([second.id])
    assert bytes_in(store) == empty


def test_a_big_run_leaves_the_same_indexes_whether_or_not_it_is_saved(store, monkeypatch):
    def indexes():
        return set(store._db.execute("SELECT sql FROM sqlite_master"))

    def failing(*_):
        yield from files
        raise KeyboardInterrupt

    monkeypatch.setattr(listings, "_BULK", 10)
    before, files = indexes(), [use(f"/data/{number:04}", str(number)) for number in range(5000)]
    with pytest.raises(KeyboardInterrupt):
        store.save_run(run(), failing)
    assert indexes() == before
    store._db.set_trace_callback((statements := []).append)
    store.save_run(saved := run(tasks=[task(inputs=files)]))
    assert "DROP INDEX versions_by_hash" in statements and indexes() == before
    assert store.load_run(saved.id) == saved and store._db.execute("PRAGMA integrity_check").fetchone() == ("ok",)


def test_several_commands_may_make_and_fill_one_store_at_once(lineage):
    key = PrivateKey.generate()
    (lineage.cwd / "key").write_text(encode_key(key))
    for number, plain in enumerate(frames(start(tasks=1, no_retries=True), read("/data/a"), wrote("/data/b"), end())):
        (lineage.cwd / f"{number}.log").write_bytes(log_of([plain], key))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: lineage("ingest", f"{number}.log", "--key-file=key"), range(4)))
    (only,) = lineage.json("runs")["items"]
    assert (only["complete"], only["inputCount"], only["outputCount"], only["workload"]["name"]) == (
        True,
        1,
        1,
        "train",
    )


def test_a_kill_during_ingest_leaves_the_former_record(lineage, store):
    store.save_run(former := run(tasks=[task(inputs=[use("/data/a", "a")])]))
    script = """
import os
from kubectl_lineage.store import Store, listings
from tests.support.records import run, use
def files(task, side):
    yield from (use(f"/data/{number}", str(number)) for number in range(20_000))
    os.kill(os.getpid(), 9)
store = Store.open()
store._db.execute("PRAGMA cache_size = 10")
store.save_run(run(), files)
"""
    assert subprocess.run([sys.executable, "-c", script], cwd=ROOT, env=lineage.env).returncode == -9
    assert store.load_run(former.id) == former
    assert store._db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_a_newer_or_damaged_store_gets_one_message_and_is_not_touched(lineage, store):
    store._db.execute("PRAGMA user_version = 99")
    store.close()
    path = lineage.store / "store.db"
    for content, cause in ((path.read_bytes(), "newer version"), (b"not a database" * 100, "not a database")):
        path.write_bytes(content)
        error = lineage("delete", "--all", code=1).stderr
        assert cause in error and len(error.splitlines()) == 2
        assert path.read_bytes() == content


def test_an_older_store_is_migrated_whole_or_not_at_all(store, monkeypatch):
    store.save_run(run())
    monkeypatch.setattr("kubectl_lineage.store.database.MIGRATIONS", steps := [*schema.MIGRATIONS])
    steps.append("CREATE TABLE added (a);\nnonsense")
    with pytest.raises(LineageError):
        Store.open(store.folder)
    steps[-1] = "CREATE TABLE added (a);\n"
    migrated = Store.open(store.folder)
    assert migrated.load_run(run().id) == run()
    assert migrated._db.execute("SELECT count(*) FROM added").fetchone() == (0,)


def test_the_store_is_private_and_git_sees_only_its_settings(tmp_path):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    store = Store.open(tmp_path / ".lineage")
    store.save_run(run())
    assert {path.stat().st_mode & 0o77 for path in (store.folder, *store.folder.glob("store.db*"))} == {0}
    (store.folder / "config.yaml").write_text("hash: all\n")
    untracked = subprocess.check_output(["git", "status", "--porcelain", "-uall"], cwd=tmp_path, text=True)
    assert untracked == "?? .lineage/config.yaml\n"


def test_once_a_command_has_ended_the_one_file_holds_everything(lineage, tmp_path):
    def copy_of_the_file():
        folder = Path(tempfile.mkdtemp(dir=tmp_path))
        shutil.copy(lineage.store / "store.db", folder)
        return {"KUBECTL_LINEAGE_STORE": str(folder)}

    (lineage.cwd / "data").write_text("rows")
    lineage("run", "--", "cp", "data", "model")
    assert "data" in lineage("trace", "model", env=copy_of_the_file()).stdout

    lineage("tag", "data", "recalled")
    assert "recalled" in lineage("trace", "model", env=copy_of_the_file()).stdout

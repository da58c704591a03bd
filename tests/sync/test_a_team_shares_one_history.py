import fcntl
import os
import signal
import sqlite3
import sys
from contextlib import closing, contextmanager

from kubectl_lineage.store import Store
from kubectl_lineage.subscriptions import Subscription, start_sync
from kubectl_lineage.sync.names import RunName, digest_of
from tests.support.cluster import eventually
from tests.support.history import History, file
from tests.support.minio import running_minio
from tests.support.syncing import runs_in
from tests.support.terminal import Terminal

COPY = "import sys; open(sys.argv[2], 'w').write(open(sys.argv[1]).read() * 2)"


def stored(plugin):
    return sorted(run.workload.name for run in Store.open(plugin.store).catalog.all())


def names(plugin):
    """As a question finds them, which first fetches."""
    return sorted(item["workload"]["name"] for item in plugin.json("runs")["items"])


def entries(remote):
    return sorted(remote.glob("run.*"))


@contextmanager
def hung(remote):
    """As a mount that has stopped answering: opening its marker blocks."""
    marker = remote / "kubectl-lineage-remote"
    content = marker.read_bytes()
    marker.unlink()
    os.mkfifo(marker)
    yield
    marker.rename(fifo := remote / "fifo")
    marker.write_bytes(content)
    os.close(os.open(fifo, os.O_RDWR))
    fifo.unlink()


def test_after_one_sync_runs_travel_by_themselves(people, remote, tmp_path):
    first, second, third = people
    (raw := tmp_path / "raw.txt").write_text("raw data " * 50)
    first("run", "--name=prepare", "--", sys.executable, "-c", COPY, raw, tmp_path / "clean.txt")
    assert "created, sent 1 run (dry run)" in first("sync", remote, "--dry-run").stdout and not remote.exists()
    synced = first("sync", remote)
    assert synced.stdout == f"{remote}: created, sent 1 run\n" and "From now on" in synced.stderr

    second.store.mkdir()
    (second.store / "config.yaml").write_text(f"remote: {os.path.relpath(remote, second.store.parent)}\n")
    second("run", "--name=early", "--", "true")
    assert "may be stale: this store has never been synced" in second("runs").stderr and len(entries(remote)) == 1
    assert second("sync").stdout == f"{remote}: fetched 1 run, sent 1 run\n"
    second("run", "--name=train", "--", sys.executable, "-c", COPY, tmp_path / "clean.txt", tmp_path / "model.pt")
    eventually(lambda: len(entries(remote)) == 3)
    eventually(lambda: names(first) == ["early", "prepare", "train"])
    assert "raw.txt" in first("trace", tmp_path / "model.pt").stdout
    assert first.json("show", "train") == second.json("show", "train")

    # A store that came with a cloned project sends nothing.
    third.store.mkdir()
    with closing(sqlite3.connect(first.store / "store.db")) as db:  # A sync may still be writing to its files.
        db.execute("VACUUM INTO ?", [str(third.store / "store.db")])
    third("run", "--name=private", "--", "true")
    assert third("runs").stderr == "" and len(entries(remote)) == 3

    with hung(remote):
        assert "stale" not in first("run", "--name=offline", "--", "true").stderr
        (stamp,) = first.store.glob("*.fetched")
        stamp.touch()
        assert first("show", "offline").stderr == ""
        os.utime(stamp, (0, 0))
        assert "may be stale" in first("show", "offline").stderr
    assert "forgotten" in first("sync", "--forget").stdout
    remote.rename(tmp_path / "unmounted")
    assert first("runs").stderr == ""
    assert "there is no remote" in second("sync", code=1).stderr and not remote.exists()


def test_syncs_do_not_queue_up_behind_a_slow_one(tmp_path, remote):
    store, subscription = Store.open(tmp_path / "store"), Subscription(str(remote))
    with open(store.folder / f"store.db.sync-{subscription.key}.lock", "ab") as lock:
        fcntl.lockf(lock, fcntl.LOCK_EX)  # One is at work, and one is next.
        third = start_sync(store.folder, subscription, is_awaited=True)
        third.stdout.close()  # Its question has given up.
        assert third.wait(120) == 0


def test_a_background_send_that_fails_is_told_of_once(lineage, remote):
    lineage("sync", remote, "--push")
    remote.rename(remote.with_name("unmounted"))
    assert "Warning" not in lineage("run", "--", "true").stderr
    eventually(lambda: any("no remote" in note.read_text() for note in lineage.store.glob("*.unsent-*")))
    warning = eventually(lambda: lineage("runs").stderr)
    assert f"a finished run may not have reached {remote}: there is no remote" in warning
    assert lineage("runs").stderr == ""


def test_a_deletion_travels_only_on_request(people, remote):
    first, second, _ = people
    history = History(first)
    kept, erased = history.add("kept"), history.add("erased")
    first("sync", remote), second("sync", remote)

    assert "sync --restore" in second("delete", kept).stderr
    assert "up to date" in second("sync").stdout
    assert "there is no remote" in second("sync", "--restore", kept, code=1).stderr
    assert not (second.cwd / kept).exists()
    assert "fetched 1 run" in second("sync", "--restore").stdout
    assert "erased" in second("delete", erased, "--everywhere").stdout
    eventually(lambda: len(entries(remote)) == 1)
    foreseen = first("sync", "--dry-run").stdout.replace(" (dry run)", "")
    assert foreseen == first("sync").stdout == f"{remote}: fetched 1 erasure, erased 1 run here\n"
    assert stored(first) == stored(second) == ["kept"] and len(entries(remote)) == 1


def test_filters_and_directions_hold_for_later_syncs_too(people, remote):
    first, second, _ = people
    history = History(first)
    for namespace in ("vision", "speech"):
        history.add(namespace, run={"namespace": namespace})
    History(second).add("mine")
    assert "only for runs in namespace vision" in first("sync", remote, "-n", "vision").stderr
    first("runs")
    assert "up to date" in second("sync", remote, "--pull", "--since=1d").stdout
    assert second("sync", remote, "--pull").stdout == f"{remote}: fetched 1 run\n"
    assert "with --pull, as before" in second("sync").stderr
    (second.store / "config.yaml").write_text("remote: s3://me:hunter2@team\n")
    assert "may be stale" in (warning := second("runs").stderr) and "hunter2" not in warning
    assert "only fetches from" in second("tag", "vision", "seen").stderr
    assert stored(second) == ["mine", "vision"]
    assert len(entries(remote)) == 1
    (second.store / "config.yaml").unlink()
    assert "give a unit" in second("sync", "--since=3", code=1).stderr


def test_damaged_and_newer_entries_are_reported_and_skipped(people, remote):
    first, second, _ = people
    history = History(first)
    for name in ("cut", "newer", "good"):
        history.add(name)
    first("sync", remote)
    cut, newer, _ = entries(remote)
    cut.write_bytes(cut.read_bytes()[:-9])
    content = newer.read_bytes().replace(b"entry 2", b"entry 3")
    newer.rename(newer := remote / str(RunName.parse(newer.name)._replace(digest=digest_of(content))))
    newer.write_bytes(content)
    (remote / "notes.txt").write_text("Someone else's file.")

    synced = second("sync", remote)
    assert "fetched 1 run, skipped 2" in synced.stdout
    assert f"{cut.name} is damaged" in synced.stderr and "newer version" in synced.stderr
    assert "may be stale" in second("runs").stderr


def test_people_sync_at_once_and_are_killed(people, remote):
    for number, person in enumerate(people[:2]):
        history = History(person)
        for step in range(60):
            history.add(f"run-{number}-{step}", [file("/data/raw", "raw")], [file(f"/data/{number}/{step}", "out")])
    killed = people[0].start("sync", remote)
    eventually(lambda: entries(remote) or killed.poll() is not None)
    killed.send_signal(signal.SIGKILL)
    killed.communicate()
    for process in [person.start("sync", remote) for person in people[:2]]:
        assert process.communicate() and process.returncode == 0

    screen = Terminal(people[2], "sync", str(remote)).finish()
    assert "Fetching" in screen and "fetched 120 runs" in screen
    assert runs_in(Store.open(people[2].store)) == {
        run_id: record for person in people[:2] for run_id, record in runs_in(Store.open(person.store)).items()
    }


def test_a_bucket_is_a_remote(people):
    first, second, _ = people
    history = History(first)
    erased = history.add("erased")
    with running_minio() as minio:
        url = f"s3://{minio.bucket()}/lineage"
        for person in people:
            person.env |= minio.env
        first("sync", url), second("sync", url)
        history.add("train", [file("/data/raw", "raw")])
        first("delete", erased, "--everywhere")
        eventually(lambda: names(second) == ["train"])
        assert "cannot use s3://" in second("sync", "s3://no-such-bucket/lineage", code=1).stderr
    assert "fsspec driver" in second("sync", "nosuch://place", code=1).stderr

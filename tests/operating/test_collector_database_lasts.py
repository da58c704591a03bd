"""release-0.1.0/ has dumps of databases that that release's collector wrote, with one Job sealed to a key of zeros."""

import gzip
import io
import sqlite3
import time
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path

import psycopg
import pytest
from hypothesis import example, given
from nacl.public import PrivateKey

from kubectl_lineage.errors import LineageError
from kubectl_lineage.server.collector import backups, tables, upkeep
from kubectl_lineage.server.collector.database import Database, Delivery, SealedAccount
from kubectl_lineage.server.collector.history import Entry, History, Piece, PiecesMissing
from kubectl_lineage.server.collector.quotas import Quota, recount
from kubectl_lineage.store import Store
from pod_shim.protocol.frames import find_sealed
from tests.chaos.damage import EXAMPLES, cut_and_patched
from tests.support.records import CLUSTER, ingest_unsorted
from tests.support.servers import postgresql

RELEASED = Path(__file__).with_name("release-0.1.0")
DAY = 86400


@pytest.fixture(scope="module")
def server():
    with postgresql() as url:
        yield url


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request, tmp_path):
    """A released one, migrated."""
    dump = (RELEASED / f"collector.{request.param}.sql").read_text()
    if request.param == "sqlite":
        with closing(sqlite3.connect(location := str(tmp_path / "released.db"))) as released:
            released.executescript(dump)
    else:
        with psycopg.connect(location := request.getfixturevalue("server")) as released:
            released.execute(f"DROP SCHEMA public CASCADE; CREATE SCHEMA public; {dump}")
    database = Database(location)
    yield database
    database.engine.dispose()


def write(database, name, *contents, namespace="default"):
    for position, content in enumerate(contents):
        entry = Entry(namespace, "key", name) if position == len(contents) - 1 else None
        History(database.engine).write(Piece(namespace, name, position, content), entry)


def names(database, namespace="default"):
    return sorted(History(database.engine).names(Entry(namespace, "key", ""))[0])


def account(observer, sealed, is_final=False):
    return SealedAccount("default", "label", "batch/v1 Job train", "run", observer, "train", is_final, sealed)


def backup_of(database):
    backups.back_up(database.engine, backup := io.BytesIO())
    return backup.getvalue()


def test_a_released_database_opens_whole_and_goes_on(database):
    position, lines = database.page("default", "label", "", 0)
    store = Store.temporary()
    (run,) = ingest_unsorted(store, find_sealed(lines), [PrivateKey(bytes(32))], (), CLUSTER)
    (task,) = store.load_run(run.id).tasks
    assert ([use.path for use in task.inputs + task.outputs], run.complete) == (["/data/raw", "/data/model"], True)
    assert database.runs("default", "train") == [("label", "batch/v1 Job train")]

    database.append([Delivery("default", "label", "batch/v1 Job train", "pod", b"more")])
    assert database.page("default", "label", "", position) == (position + 1, b"more")
    assert [row[:3] for row in database.news("default", 0, "")] == [["label", "batch/v1 Job train", position + 1]]


def test_a_name_finds_its_own_submissions_and_those_that_started_its_pods(database):
    sent = {
        "own": ("batch/v1 Job sweep-2", "sweep-2-abcde"),
        "parent": ("jobset.x-k8s.io/v1alpha2 JobSet sweep", "sweep-2-abcde"),
        "schedule": ("batch/v1 CronJob nightly", "sweep-2-abcde"),
        "sibling": ("batch/v1 Job sweep", "sweep-abcde"),
        "longer": ("batch/v1 Job sweep-2-again", "sweep-2-again-abcde"),
    }
    database.append([Delivery("default", label, workload, pod, b"x") for label, (workload, pod) in sent.items()])
    assert {label for label, _ in database.runs("default", "sweep-2")} == {"own", "parent", "schedule"}
    assert database.runs("other", "sweep-2") == []


def test_an_entry_shows_only_when_whole_and_never_changes(database):
    history, entry = History(database.engine), Entry("default", "key", "run")
    history.write(Piece("default", "broken", 0, b"a"), None)
    with pytest.raises(PiecesMissing):
        history.write(Piece("default", "broken", 2, b"c"), entry)
    assert names(database) == []
    write(database, "run", b"one", b"two")
    history.write(Piece("default", "rival", 0, b"other"), entry)
    assert [history.read(entry, position)[1:] for position in (0, 1)] == [(2, b"one"), (2, b"two")]
    assert history.read(entry._replace(namespace="other"), 0) is history.read(entry._replace(key="new"), 0) is None
    assert history.delete(entry) > len(b"onetwo")
    assert (history.delete(entry), names(database)) == (0, [])


def test_history_stays_unless_a_retention_is_set_which_spares_events_and_parts_in_use(database, monkeypatch):
    start = database.news("default", 0, "")[0][4]

    def on_day(day):
        monkeypatch.setattr(time, "time", lambda: start + day * DAY)

    on_day(0)
    for name in ("run.old", "event.erasure", "part.unused", "part.shared"):
        write(database, name, b"x")
    History(database.engine).write(Piece("abandoned", "upload", 0, b"x"), None)
    database.note(account("observer", b"facts"))
    on_day(20)
    History(database.engine).refresh("default", "key", ["part.shared"])
    on_day(20.001)
    write(database, "bigrun.new", b"x")
    on_day(1000)
    upkeep.expire(database.engine, None)
    assert (len(names(database)), database.accounts("default", "label", "", 0)[1]) == (5, [b"facts"])
    assert list(upkeep.usage(database.engine).entries) == ["default"]

    on_day(50.0005)
    upkeep.expire(database.engine, 30 * DAY)
    assert names(database) == ["bigrun.new", "event.erasure", "part.shared"]
    assert upkeep.usage(database.engine) == ({}, {}, {"default": 3 * Piece("", "", 0, b"x").size})


def test_old_frames_make_way_for_new_ones_while_history_has_room():
    frames, history = Quota("frames", 200, 100), Quota("history", 200, 50)
    recount(upkeep.Usage(Counter(a=10), Counter(a=20, b=70), Counter(b=10)), frames, history)
    assert (frames.used, history.used) == ({"a": 10, "b": 30}, {"a": 20, "b": 50})


def test_an_erased_run_is_not_noted_again(database):
    database.note(account("first", b"facts"))
    database.forget("default", "label", "run", None)
    database.note(account("second", b"facts again", is_final=True))
    assert (database.accounts("default", "label", "", 0)[1], database.page("default", "label", "", 0)[1]) == ([], b"")


def test_a_purge_takes_one_namespace_and_a_backup_brings_it_back_to_either_kind_of_database(database, tmp_path):
    write(database, "run", b"one", b"two")
    write(database, "theirs", b"x", namespace="other")
    database.note(account("observer", b"facts"))
    lines, held, backup = (
        database.page("default", "label", "", 0)[1],
        upkeep.usage(database.engine),
        backup_of(database),
    )

    upkeep.purge(database.engine, "default")
    assert upkeep.usage(database.engine) == ({}, {}, {"other": held.entries["other"]})
    assert History(database.engine).overview("default").was_purged
    assert database.is_settled("default", "label", "run", finished=time.time() - 1)

    for target in (database, Database(str(tmp_path / "new.db"))):
        identity = History(target.engine).overview("default").identity
        target.append([Delivery("default", "label", "batch/v1 Job train", "pod", b"since")])
        for _ in range(2):
            backups.restore(target.engine, io.BytesIO(backup))
        assert target.page("default", "label", "", 0)[1] == b"since" + lines
        assert (names(target), target.accounts("default", "label", "", 0)[1]) == (["run"], [b"facts"])
        assert History(target.engine).overview("default").identity != identity


def test_what_is_no_whole_backup_is_refused(tmp_path):
    database = Database(str(tmp_path / "new.db"))
    write(database, "run", b"one")
    backup = backup_of(database)
    lines = gzip.decompress(backup).splitlines(keepends=True)
    rewritten = [lines[:-1], [b"[1, 2]\n"], [lines[0], b'["lineage_runs", {}]\n'], [lines[0], b'["lineage_version"]\n']]
    for damaged in (b"", b"text", backup[:-3], backup[:40], *(gzip.compress(b"".join(each)) for each in rewritten)):
        with pytest.raises(LineageError, match="not a whole backup"):
            backups.restore(database.engine, io.BytesIO(damaged))
    assert names(database) == ["run"]


def test_a_damaged_backup_leaves_no_wrong_row_in_the_way_of_a_good_one(tmp_path, monkeypatch):
    monkeypatch.setattr(backups, "_ROWS_AT_ONCE", 1)
    database = Database(str(tmp_path / "new.db"))
    write(database, "run", b"one", b"two")
    held = gzip.decompress(backup_of(database))

    @EXAMPLES
    @example(held.replace(b"b25l", b"b25m"))
    @given(cut_and_patched(held))
    def restore(damaged):
        with database.engine.begin() as connection:
            for table in (tables.entries, tables.pieces):
                connection.execute(table.delete())
        with suppress(LineageError):
            backups.restore(database.engine, io.BytesIO(gzip.compress(damaged)))
        backups.restore(database.engine, io.BytesIO(gzip.compress(held)))
        assert gzip.decompress(backup_of(database)) == held

    restore()

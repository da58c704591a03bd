"""Three people see more or less of the same runs, and sync in any order, sometimes being killed."""

import contextlib
import itertools
import os
import random
from concurrent.futures import Executor, Future

import pytest

from kubectl_lineage.ingest.remap import remap
from kubectl_lineage.model import Gap, Origin
from kubectl_lineage.sync.erasing import erase
from tests.support.records import end, frames, ingest, read, run, s3, start, task, wrote
from tests.support.syncing import new_store, runs_in, sync_with

NAMES = ("prepare", "train")


class Killed(BaseException):
    pass


def frames_of(name):
    return [
        frame
        for pod in (f"{name}-0", f"{name}-1")
        for frame in frames(
            start(name=name),
            read("/data/a", version=0),
            s3("in", "s3://bucket/b"),
            wrote(f"/data/{pod}", version=1),
            end(),
            pod=pod,
            label=name,
        )
    ]


def looks_at(name):
    """What the cluster may say of a run, and which of its frames can then be had. The last look is the whole."""
    pods, whole = [f"{name}-0", f"{name}-1"], frames_of(name)
    ended = [task(pod, image_digest="sha256:1") for pod in pods]
    running = [task(pod, exit_code=None) for pod in pods]
    still_running = [Gap("StillRunning", "later", each.id) for each in running]
    return [
        (run(name, [], name, status="Pending", started=None, finished=None, origin=Origin(["apply"])), []),
        (run(name, running, name, status="Running", finished=None, gaps=still_running), whole[:2] + whole[5:8]),
        (run(name, ended, name), whole[3:]),
        (run(name, ended, name), whole[:7]),
        (run(name, ended, name, gaps=[Gap("LogUnreadable", "denied", each.id) for each in ended]), []),
        (run(name, [], name, gaps=[Gap("PodsUnreadable", "denied")]), []),
        (run(name, ended, name), whole),
    ]


def killed_after(steps):
    left = itertools.count(steps, -1)

    def dying(action):
        def act(*arguments):
            if next(left) <= 0:
                raise Killed
            result = action(*arguments)
            if next(left) <= 0:
                raise Killed
            return result

        return act

    def adapt(remote):
        remote.read, remote.write, remote.delete = map(dying, (remote.read, remote.write, remote.delete))

    return adapt


class InTurn(Executor):
    def __init__(self, _):
        pass

    def submit(self, work, item):
        future = Future()
        try:
            future.set_result(work(item))
        except Killed as error:
            future.set_exception(error)
        return future


@pytest.fixture(autouse=True)
def only_the_seed_decides(monkeypatch):
    """Threads, clocks and random names would each change the order in which entries are merged."""
    monkeypatch.setattr("kubectl_lineage.sync.exchange.ThreadPoolExecutor", InTurn)
    monkeypatch.setattr("time.time_ns", itertools.count(2 * 10**18).__next__)
    monkeypatch.setattr("os.urandom", random.Random(0).randbytes)


def settle(stores, remote):
    for _ in range(4):
        reports = [sync_with(store, remote) for store in stores]
        assert not any(report.skipped for report in reports)
        if not any(report.sent or report.fetched or report.sent_events or report.fetched_events for report in reports):
            return
    pytest.fail("the stores keep changing")


def test_any_history_ends_the_same_everywhere_and_loses_nothing(tmp_path):
    for seed in range(int(os.environ.get("FUZZ_EXAMPLES", "30"))):
        rng, remote = random.Random(seed), tmp_path / str(seed)
        stores, completed, erased, seen = [new_store() for _ in range(3)], set(), set(), {}
        for _ in range(rng.randrange(4, 14)):
            store, action = rng.choice(stores), rng.random()
            stored = list(store.catalog.all())
            if action < 0.5:
                record = ingest(store, *rng.choice(looks_at(rng.choice(NAMES))))
                completed.update([record.id] if record.complete else [])
                seen.setdefault(record.id, set()).update(paths_in(record))
            elif action < 0.56 and stored:
                remap(store, rng.choice(stored).id, [("/data", f"s3://{rng.choice('xy')}")], dry_run=False)
            elif action < 0.6 and stored:
                with store.transaction():
                    erase(store, stored[:1], "someone")
                erased.add(stored[0].id)
            else:
                with contextlib.suppress(Killed):
                    sync_with(store, remote, killed_after(rng.choice([1, 2, 3, 5, 1000, 1000])))
        settle(stores, remote)
        sync_with(newcomer := new_store(), remote)

        expected = runs_in(stores[0])
        assert expected.keys() == seen.keys() - erased, seed
        for store in (*stores[1:], newcomer):
            assert runs_in(store) == expected, seed
        for record in expected.values():
            assert paths_in(record) >= seen[record.id], seed
            assert record.complete or record.id not in completed, seed
        assert not [name for name in remote.iterdir() for run_id in erased if run_id in name.name], seed


def paths_in(record):
    return {(each.id, use.path or use.uri) for each in record.tasks for use in each.inputs + each.outputs}


def test_a_whole_record_wins_over_each_poorer_one_in_either_order(tmp_path):
    *poorer, whole = looks_at("train")
    for number, (look, is_whole_first) in enumerate(itertools.product(poorer, (True, False))):
        rich, poor, remote = new_store(), new_store(), tmp_path / str(number)
        steps = [(rich, whole), (poor, look)]
        for store, seen in steps if is_whole_first else reversed(steps):
            ingest(store, *seen)
        (expected,) = runs_in(rich).values()
        settle([rich, poor], remote)
        for store in (rich, poor):
            (record,) = runs_in(store).values()
            assert record.complete and record.tasks == expected.tasks, number

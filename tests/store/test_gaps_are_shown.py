import pytest
from nacl.public import PrivateKey

from kubectl_lineage.errors import LineageError
from kubectl_lineage.ingest import Ingest
from kubectl_lineage.model import Gap
from tests.support.records import end, frames, idle, ingest, moment, read, run, seal, start, task, wrote

WHOLE = frames(start(), read("/data/a"), wrote("/data/b"), end())
TASK = task().id


def reasons(record):
    return [gap.reason for gap in record.gaps]


@pytest.mark.parametrize(("lost", "expected"), [(0, "FramesLost"), (1, "FramesLost"), (3, "Unfinished")])
def test_any_lost_frame_is_a_gap_and_loses_only_its_own_entries(store, lost, expected):
    record = ingest(store, run(), WHOLE[:lost] + WHOLE[lost + 1 :])
    assert reasons(record) == [expected] and not record.complete
    assert [use.path for use in record.tasks[0].outputs] == ["/data/b"]


def test_a_task_without_frames_has_one_gap(store):
    assert reasons(ingest(store, run(), [])) == ["NoRecord"]
    assert reasons(ingest(store, run("known", gaps=[Gap("NoPython", "why", TASK)]), [])) == ["NoPython"]
    assert reasons(ingest(store, run("empty", tasks=[]), [])) == ["NoRecord"]


def test_a_running_workload_is_not_complete_but_has_no_gap_yet(store):
    record = ingest(store, run(status="Running", tasks=[task(exit_code=None)]), WHOLE[:2])
    assert not record.complete and not record.gaps


@pytest.mark.parametrize(
    ("last", "worker", "gaps", "is_complete"),
    [
        (idle(101), [], [], True),
        (idle(50), [], [], False),  # Nobody saw that it stayed silent.
        (idle(50), [task(exit_code=None)], [], True),
        (idle(50), [task(exit_code=137)], [], False),
        (idle(50), [task(exit_code=None)], [Gap("PodDeleted", "gone", TASK)], False),
        (idle(101), [task(exit_code=None)], [Gap("PodDeleted", "gone", TASK)], True),
        (read("/data/late"), [task(exit_code=None)], [], False),
    ],
)
def test_a_pod_that_never_exits_is_complete_only_if_it_is_known_to_be_idle(store, last, worker, gaps, is_complete):
    assert ingest(store, run(tasks=worker, gaps=gaps), frames(start(), idle(5), last)).complete == is_complete


def test_a_recovered_stream_closes_a_killed_attempt(store):
    killed = frames(start(), read("/data/a", "a", sha256=None, unhashed="not yet"), stream="k")
    skeleton = run(tasks=[task(exit_code=137), task(attempt=1)])
    session = Ingest(store, skeleton)
    for plain in killed:
        session.add_opened(plain, ("pod", "main", 0))
    for plain in frames(read("/data/a", "a"), end(None), stream="k-recovered") + frames(start(20), end(), attempt=1):
        session.add_opened(plain, ("pod", "main", 1))
    record = store.load_run(session.finish(skeleton).id)
    assert record.complete
    assert [[bool(use.sha256) for use in each.inputs] for each in record.tasks] == [[True], []]


def test_a_wrong_key_is_one_message_or_one_gap(store):
    session = Ingest(store, run(), [PrivateKey.generate()])
    for plain in WHOLE:
        session.add(seal(plain, PrivateKey.generate()), ("pod", "main", 0))
    with pytest.raises(LineageError, match="no key"):
        session.require_key()
    assert reasons(session.finish(run())) == ["WrongKey"]
    assert ingest(store, run(), WHOLE).complete


def test_progress_and_draining_follow_the_frames(store):
    session, key = Ingest(store, run()), ("pod", "main", 0)
    first, second, third = frames([start(), read("/data/a", "abc")], idle(5), end())
    assert not session.drained(key)
    session.add_opened(first)
    assert session.progress(key) == (1, 3) and not session.drained(key, moment(4))
    session.add_opened(second)
    assert session.drained(key, moment(4)) and not session.drained(key)
    session.add_opened(third)
    assert session.drained(key)

from dataclasses import replace

from hypothesis import given, settings
from hypothesis import strategies as st

from kubectl_lineage.ingest import Ingest
from kubectl_lineage.model import Gap, Mount, Origin
from kubectl_lineage.store import Store
from tests.support.records import end, frames, idle, ingest, moment, read, run, s3, start, task, wrote

WHOLE = frames(start(), read("/data/a"), wrote("/data/b"), end())
TASK = task().id

paths = st.sampled_from(["/data/a", "/data/b", "/data/\udcff\n", "/tmp/c"])
contents, times, scopes = st.sampled_from(["x", "yy", None]), st.integers(1, 9), st.sampled_from(["", "", "ray"])
ranges = st.none() | st.lists(st.tuples(st.integers(0, 50), st.integers(50, 99)), min_size=1, max_size=2)
states = st.sampled_from(["current", "superseded", "withdrawn"])
records = st.one_of(
    st.builds(read, paths, contents, times, scope=scopes, version=st.integers(0, 3)),
    st.builds(wrote, paths, contents, times, scope=scopes, version=st.integers(0, 3), state=states),
    st.builds(s3, st.sampled_from(["in", "out"]), st.just("s3://b/k"), st.sampled_from("ef"), times, ranges=ranges),
)


@st.composite
def deliveries(draw):
    """All frames of a run, and the same shuffled, repeated and cut into several attaches."""
    sent = []
    for pod, stream in draw(st.lists(st.tuples(st.sampled_from("pq"), st.sampled_from("st")), min_size=1, unique=True)):
        sent += frames(start(), *draw(st.lists(records, max_size=5)), end(), pod=pod, stream=stream)
    mixed = draw(st.permutations(sent + draw(st.lists(st.sampled_from(sent), max_size=4))))
    first, second = sorted(draw(st.tuples(st.integers(0, len(mixed)), st.integers(0, len(mixed)))))
    return sent, [mixed[:first], mixed[first:second], mixed[second:], mixed[:second]]


@settings(max_examples=60)
@given(deliveries())
def test_order_repeats_and_splits_of_frames_change_nothing(tmp_path_factory, delivery):
    sent, attaches = delivery
    skeleton = run(tasks=[task("p"), task("q")])
    at_once, in_parts = (Store.open(tmp_path_factory.getbasetemp() / "in-memory", create=False) for _ in range(2))
    for part in attaches:
        record = ingest(in_parts, skeleton, part)
    assert record == ingest(at_once, skeleton, sent)


def test_deleted_pods_and_rotated_logs_take_nothing_away(store):
    bucket = [Mount("/data", "s3://bucket")]
    first = ingest(store, run(tasks=[task(mounts=bucket, image_digest="sha256:1")], origin=Origin(["apply"])), WHOLE)
    assert first.complete and first.tasks[0].inputs[0].uri == "s3://bucket/a"
    assert ingest(store, run(), WHOLE[2:]) == first
    assert ingest(store, run(tasks=[task(exit_code=None)], gaps=[Gap("LogUnreadable", "denied", TASK)]), []) == first
    assert ingest(store, run(tasks=[], gaps=[Gap("PodsUnreadable", "denied")]), []) == first
    assert ingest(store, run(tasks=[], status="Unknown", finished=None), []) == first


def test_an_idle_worker_stays_complete_after_its_pod_is_deleted(store):
    first = ingest(store, run(tasks=[task(exit_code=None)]), frames(start(), read("/data/a"), idle(5)))
    assert first.complete
    assert ingest(store, run(tasks=[task(exit_code=None)], gaps=[Gap("PodDeleted", "gone", TASK)]), []) == first


def test_a_gap_stays_until_what_was_missing_comes(store):
    running = run(status="Running", tasks=[task(exit_code=None)], gaps=[Gap("StillRunning", "later", TASK)])
    ingest(store, running, WHOLE[:2])
    assert [gap.reason for gap in ingest(store, run(tasks=[]), []).gaps] == ["PodDeleted", "Unfinished"]
    assert ingest(store, run(tasks=[]), WHOLE[2:]).complete

    crashed = run("crashed", gaps=[Gap("RecorderFailed", "it crashed", TASK)])
    assert ingest(store, crashed, []) == ingest(store, replace(crashed, gaps=[]), [])

    ingest(store, run("missing", gaps=[Gap("PodsMissing", "one")]), WHOLE)
    assert not ingest(store, run("missing", gaps=[Gap("PodsUnreadable", "denied")]), []).complete
    assert ingest(store, run("missing"), []).complete


def test_collected_frames_of_another_job_with_the_same_label_stay_out(store):
    earlier = frames(start(name="former"), read("/data/old"), end(), pod="old-pod")
    deleted = frames(start(), read("/data/new"), end(), pod="deleted-pod")
    record = ingest(store, run(), earlier + deleted + WHOLE)
    assert {each.pod_uid for each in record.tasks} == {"pod", "deleted-pod"}


def test_a_stream_is_one_stream_by_log_and_by_collector(store):
    skeleton = run(tasks=[task(container="autoscaler", attempt=1)])
    session = Ingest(store, skeleton)
    for plain in WHOLE[:3]:
        session.add_opened(plain)
    session.add_opened(WHOLE[3], ("pod", "autoscaler", 1))
    record = session.finish(skeleton)
    assert record.complete
    assert [(each.container, each.finished) for each in record.tasks] == [("autoscaler", moment(10))]

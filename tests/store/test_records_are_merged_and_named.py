from dataclasses import replace

import pytest

from kubectl_lineage.model import Endpoint, Mount
from kubectl_lineage.redacting import redacted_task
from tests.support.records import digest, end, frames, ingest, moment, read, run, s3, start, task, wrote


def recorded(store, *records, skeleton=None, mount_map=()):
    return ingest(store, skeleton or run(), frames(start(), *records, end()), mount_map).tasks


def test_renamed_withdrawn_and_superseded_outputs(store):
    model, scratch, old = wrote("/data/tmp"), wrote("/data/scratch"), wrote("/data/ckpt", "old")
    changes = [model | {"path": "/data/model"}, scratch | {"state": "withdrawn"}, old | {"state": "superseded"}]
    (only,) = recorded(store, [model, scratch, old], changes, wrote("/data/ckpt", "new", 3))
    assert [(use.path, use.sha256) for use in only.outputs] == [
        ("/data/ckpt", digest("new")),
        ("/data/model", digest("y")),
    ]
    assert [use.sha256 for use in only.superseded] == [digest("old")]


def test_an_input_that_is_told_twice_appears_once_with_its_hash(store):
    (only,) = recorded(store, read("/data/a", "a"), read("/data/a", "a", 2, sha256=None, unhashed="budget"))
    assert [(use.sha256, use.unhashed) for use in only.inputs] == [(digest("a"), None)]


def test_rolled_up_folders_and_prefixes_are_named(store):
    rollup = {"t": "rollup", "scope": "", "files": 2, "size": 3, "digest": None}
    (only,) = recorded(store, [rollup | {"path": path} for path in ("/data/set", "s3://b/set")])
    assert [each.uri for each in only.rollups] == ["pvc://data/set", "s3://b/set"]


def test_the_streams_below_a_static_shell_are_one_task(store):
    first = frames(
        start(0), [read("/data/raw"), wrote("/data/mid", "m"), wrote("/data/out", "1")], end(0, 3), stream="a"
    )
    reads = [read("/data/raw", at=5), read("/data/mid", "m", 5, modified=moment(2))]
    second = frames(start(4), [*reads, wrote("/data/out", "2", 6)], end(0, 7), stream="b")
    (only,) = ingest(store, run(tasks=[task(exit_code=None)]), second + first).tasks
    assert [(use.path, use.used) for use in only.inputs] == [("/data/raw", moment(1))]
    assert [use.sha256 for use in only.outputs + only.superseded] == [digest("m"), digest("2"), digest("1")]
    assert (only.started, only.finished, only.exit_code) == (moment(0), moment(7), None)


@pytest.mark.parametrize(("second_starts", "is_ambiguous"), [(1, True), (11, False)])
def test_only_tasks_that_overlap_are_ambiguous_writers(store, second_starts, is_ambiguous):
    def writer(pod, begins):
        written = [wrote(path, pod, begins + 2) for path in ("/data/shared", f"/data/{pod}", "/tmp/private")]
        return frames(start(begins), written, end(0, begins + 10), pod=pod)

    record = ingest(store, run(tasks=[task("p"), task("q")]), writer("p", 0) + writer("q", second_starts))
    marked = [use.path for each in record.tasks for use in each.outputs if use.ambiguous_writer]
    assert marked == ["/data/shared"] * 2 * is_ambiguous


def test_ray_calls_are_children_of_their_worker(store):
    scope = {"t": "scope", "id": "r1", "name": "load", "started": moment(1), "finished": moment(2)}
    worker, child = recorded(store, [read("/data/code"), read("/data/shard", scope="r1"), scope])
    assert (child.parent, child.name, child.pod) == (worker.id, "load", "pod")
    assert [[use.uri for use in each.inputs] for each in (worker, child)] == [["pvc://data/code"], ["pvc://data/shard"]]


@pytest.mark.parametrize(
    ("environment", "rank"),
    [({"RANK": "3", "PET_NODE_RANK": "2"}, 2), ({"JOB_COMPLETION_INDEX": "0", "RANK": "3"}, 0), ({"RANK": "x"}, 7)],
)
def test_rank_comes_from_the_environment(store, environment, rank):
    sent = frames([start(), {"t": "environment", "variables": environment}], end())
    assert ingest(store, run(tasks=[task(rank=7)]), sent).tasks[0].rank == rank


def test_the_longest_mount_wins_on_whole_segments(store):
    mounts = [Mount("/data", "pvc://data", "c/n"), Mount("/data/gcs", "gs://b/p"), Mount("/etc/x.cfg", "pvc://c/y.cfg")]
    expected = {
        "/data/a": "pvc://data/a",
        "/data/gcs/a": "gs://b/p/a",
        "/data/gcsfuse/a": "pvc://data/gcsfuse/a",
        "/data/mapped/a": "s3://mapped/a",
        "/data/old/a": "s3://new/a",
        "/database": "file:///database",
        "/etc/x.cfg": "pvc://c/y.cfg",
    }
    mount_map = [("/data/mapped", "s3://mapped"), ("pvc://data/old", "s3://new"), ("/da", "s3://never")]
    (only,) = recorded(store, [*map(read, expected)], skeleton=run(tasks=[task(mounts=mounts)]), mount_map=mount_map)
    assert {use.path: use.uri for use in only.inputs} == expected


def test_ranges_add_up_and_endpoints_stay_apart(store):
    parts = [s3("in", "s3://b/k", ranges=pairs) for pairs in ([(90, 99)], [(0, 9), (20, 29)], [(10, 19)])]
    whole = [s3("in", "s3://b/all", ranges=[pair]) for pair in ((0, 49), (50, 99))]
    (only,) = recorded(store, *parts, whole, s3("in", "s3://b/k", endpoint="http://minio:9000"))
    assert {(use.uri, use.endpoint): use.byte_ranges for use in only.inputs} == {
        ("s3://b/all", None): None,
        ("s3://b/k", None): [(0, 29), (90, 99)],
        ("s3://b/k", Endpoint("server", "http://minio:9000")): None,
    }


def test_an_overwritten_object_is_superseded_and_reading_it_back_is_no_input(store):
    (only,) = recorded(
        store, s3("out", "s3://b/k", "z", 1), s3("out", "s3://b/k", "a", 2), s3("in", "s3://b/k", "a", 3)
    )
    assert [[use.etag for use in side] for side in (only.inputs, only.outputs, only.superseded)] == [[], ["a"], ["z"]]


def test_what_hooks_and_proxy_both_saw_appears_once_in_the_attempt_that_ran_then(store):
    hooks = frames(start(0), s3("in", "s3://b/k", sha256=digest("x"), size=None), end(1, 5))
    hooks += frames(start(10), end(0, 15), attempt=1)
    proxy = frames(s3("in", "s3://b/k", ranges=[(0, 1)]), s3("in", "s3://b/go", at=12), end(None, 16), stream="proxy-1")
    record = ingest(store, run(tasks=[task(), task(attempt=1)]), proxy + hooks)
    assert record.complete
    assert [[(use.uri, use.sha256, use.size, use.byte_ranges) for use in each.inputs] for each in record.tasks] == [
        [("s3://b/k", digest("x"), 100, None)],
        [("s3://b/go", None, 100, None)],
    ]
    assert [gap.reason for gap in ingest(store, run("static"), proxy).gaps] == ["NoRecord"]


def test_programs_keep_their_order_and_are_masked_as_the_command_is(store):
    commands = [["python", "train.py", "--lr=0.1", "--password=Xk29vLq8"], ["python", "evaluate.py"]]
    told = [{"t": "program", "command": command} for command in commands]
    for plains in (frames(start(), told, end()), []):
        (only,) = ingest(store, run(), plains).tasks
        assert only.programs == [["python", "train.py", "--lr=0.1", "--password=***"], commands[1]]
    assert redacted_task(replace(only, programs=commands), None).programs == only.programs  # As under an older rule.

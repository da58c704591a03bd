import gzip
import io
import json

import pytest
from nacl.public import PrivateKey

from kubectl_lineage.answers.runs import find_run
from kubectl_lineage.errors import LineageError
from kubectl_lineage.ingest import Ingest
from kubectl_lineage.ingest import saved_logs as saved
from kubectl_lineage.ingest.archive import read_archives, write_archive
from kubectl_lineage.ingest.unsorted import UnsortedFrames
from kubectl_lineage.ingest.workloads import Coverage
from kubectl_lineage.keys import encode_key
from kubectl_lineage.model import Origin
from kubectl_lineage.model.gaps import CUT_SHORT
from kubectl_lineage.store import Store
from pod_shim.protocol.frames import find_sealed, pack, pack_files, unpack
from tests.support.plugin import Plugin
from tests.support.records import (
    CLUSTER,
    end,
    frames,
    idle,
    ingest,
    ingest_unsorted,
    log_of,
    moment,
    read,
    run,
    s3,
    seal,
    start,
    task,
    wrote,
)

KEY = PrivateKey.generate()
WHOLE = frames(start(tasks=1), read("/data/a"), wrote("/data/b"), end())
LOG = b"epoch 1\r50%" + log_of(WHOLE, KEY) + b"done\n"


def as_json_lines(log):
    return "".join(json.dumps({"log": line, "stream": "stderr"}) + "\n" for line in log.decode().splitlines()).encode()


def loose(store, plains):
    return ingest_unsorted(store, [seal(plain, KEY) for plain in plains], [KEY], (), CLUSTER)


def from_log(store, plains):
    unsorted = UnsortedFrames([KEY])
    for plain in plains:
        unsorted.add(seal(plain, KEY), Coverage.SOME_PODS)
    return unsorted.save(store, ())


@pytest.fixture
def keyed(lineage):
    (lineage.cwd / "key").write_text(encode_key(KEY))
    lineage.env["KUBECTL_LINEAGE_KEY_FILE"] = "key"
    return lineage


@pytest.mark.parametrize("block", [7, 1 << 20])
@pytest.mark.parametrize(
    "text",
    [
        LOG.replace(b"\n", b"\r\n2026-01-01T00:00:00Z stderr F "),
        LOG.decode().encode("utf-16"),
        as_json_lines(LOG).replace(b"/", b"\\/").replace(b"+", b"\\u002B").replace(b"=", b"\\u003d"),
        as_json_lines(as_json_lines(LOG).replace(b"/", b"\\/")),
    ],
    ids=["prefixed", "utf-16", "escaped", "nested"],
)
def test_frames_are_found_however_a_log_was_saved(monkeypatch, text, block):
    monkeypatch.setattr(saved, "_BLOCK", block)
    assert set(saved.sealed_frames(io.BytesIO(text))) == set(find_sealed(LOG))


def test_bundles_and_logs_overlap_into_the_run_that_attach_would_store(keyed, tmp_path):
    (bundles := keyed.cwd / "bundles").mkdir()
    (bundles / "pod_main_0_s_0.lineage").write_bytes(log_of(WHOLE[:2], KEY))
    (keyed.cwd / "pod.log.gz").write_bytes(gzip.compress(as_json_lines(log_of(WHOLE[1:], KEY))))
    assert "Unfinished" in keyed("ingest", "bundles").stderr
    assert "Succeeded, record complete" in keyed("ingest", "pod.log.gz").stdout
    record = keyed.json("show")
    assert (record["id"], record["workload"]["name"]) == (run().id, "train")
    assert [(each["exitCode"], each["inputs"][0]["uri"]) for each in record["tasks"]] == [(0, "pvc://data/a")]
    keyed("ingest", "bundles", "-", stdin=LOG.decode())
    assert keyed.json("show") == record


def test_bad_input_gets_one_message_and_stores_nothing(keyed):
    (keyed.cwd / "plain.log").write_text("hello\n")
    (keyed.cwd / "cut.gz").write_bytes(gzip.compress(LOG)[:-20])
    (keyed.cwd / "other.log").write_bytes(log_of(WHOLE, PrivateKey.generate()))
    causes = {"plain.log": "no lineage record", "cut.gz": "unpacked", "other.log": "no key", "gone": "No such file"}
    for name, cause in causes.items():
        error = keyed("ingest", name, code=1).stderr
        assert cause in error and len(error.splitlines()) <= 2
    assert not list(Store.open(keyed.store).catalog.all())


def test_one_pod_of_two_does_not_make_a_workload_succeed(store):
    def ingested(pod):
        return [
            (run.status, run.complete)
            for run in from_log(store, frames(start(tasks=2, no_retries=True), end(), pod=pod))
        ]

    assert [ingested("p"), ingested("q")] == [[("Unknown", False)], [("Succeeded", True)]]


def test_init_containers_of_failed_pods_do_not_add_up_to_a_success(store):
    def attempt(pod, at):
        init = frames(start(at, tasks=2, pod=f"train-{pod}"), end(0), pod=pod, container="init")
        return init + frames(start(at + 1, tasks=2, pod=f"train-{pod}"), end(1), pod=pod)

    assert [each.status for each in loose(store, attempt("p", 0) + attempt("q", 5))] == ["Failed"]


def test_saved_logs_cannot_vouch_for_a_workload_that_replaces_failed_pods(store):
    (record,) = from_log(store, WHOLE)
    assert (record.status, [gap.reason for gap in record.gaps]) == ("Succeeded", ["PodsUnknown"])
    assert ingest(store, run(), []).complete


def test_bundles_of_deleted_pods_close_the_gap_that_the_cluster_found(store):
    session = Ingest(store, skeleton := run())
    skeleton.gaps = session.missing_pods(skeleton, ran=3, seen={"pod"})
    session.finish(skeleton)
    (record,) = loose(store, WHOLE + frames(start(), end(1), pod="failed"))
    assert [gap.message[:14] for gap in record.gaps] == ["a pod that ran"]
    assert loose(store, frames(start(), end(1), pod="failed-too"))[0].complete


def test_a_deleted_workload_did_not_succeed_by_exiting_with_0(store):
    deleted = run(status="Unknown", gaps=[CUT_SHORT])
    assert ingest(store, deleted, WHOLE).status == "Unknown"


def test_a_restarted_container_needs_its_earlier_attempts(store):
    (record,) = loose(store, frames(start(20, tasks=1), end(0, 30), attempt=1))
    assert [gap.reason for gap in record.gaps] == ["AttemptMissing"]
    assert loose(store, frames(start(tasks=1), end(1)))[0].complete


def test_each_firing_of_a_cron_job_is_a_run(store):
    def firing(name, code):
        return frames(start(name=name, workload="batch/v1 CronJob nightly"), end(code), pod=name)

    runs = loose(store, firing("nightly-1", 0) + firing("nightly-2", 1))
    assert {(each.id, each.workload.kind, each.status) for each in runs} == {
        (run("nightly-1").id, "Job", "Succeeded"),
        (run("nightly-2").id, "Job", "Failed"),
    }


@pytest.mark.parametrize("attach_first", [True, False])
def test_pods_that_do_not_tell_their_workloads_uid_join_its_run(store, attach_first):
    sent = frames(start(workload="kubeflow.org/v1 PyTorchJob train", labels={}), read("/data/a"), end())
    steps = [
        lambda: ingest(store, run(kind="PyTorchJob", api_version="kubeflow.org/v1"), []),
        lambda: loose(store, sent),
    ]
    for step in steps if attach_first else reversed(steps):
        step()
    record = store.load_run(find_run(store, "pytorchjob/train").id)
    assert (record.id, record.complete, len(record.tasks[0].inputs)) == (run().id, True, 1)
    assert store._db.execute("SELECT count(*) FROM runs").fetchone() == (1,)


def test_a_saved_log_cannot_add_to_a_run_that_the_cluster_showed_complete(store):
    before = ingest(store, run(), WHOLE)
    loose(store, frames(start(), wrote("/data/planted"), end(), stream="forged"))
    assert store.load_run(before.id) == before


@pytest.mark.parametrize("last", [end(), idle(5)], ids=["ended", "idle"])
def test_an_archive_carries_a_whole_run_to_another_store(store, tmp_path, last):
    scope = {"t": "scope", "id": "r", "name": "f", "started": moment(1), "finished": moment(2)}
    records = [read("/data/\udcff\n"), wrote("/data/b", scope="r"), scope, s3("in", "s3://b/k", ranges=[(1, 2)])]
    sent = frames(start(), *records, [], last)
    columns, digests = pack_files([("", "in", 10**6, b"/data/packed", 1, 2, 3000, bytes(32), "current", "")])
    sent[-2] = pack(unpack(sent[-2])._replace(records=columns), digests)
    skeleton = run(tasks=[task(exit_code=None)], origin=Origin(["apply"], "kind: Job\n", "abc"))
    original = ingest(store, skeleton, sent, [("/data", "s3://mapped")])
    colleague = Plugin(tmp_path / "colleague")
    with (colleague.cwd / "run.jsonl").open("wb") as archive:
        write_archive(store, original.id, archive)
    text = (colleague.cwd / "run.jsonl").read_text()

    refusals = {text.replace('"status":"Succeeded"', '"status":7'): "damaged", text.replace('e":3', 'e":4', 1): "newer"}
    theirs = Store.open(colleague.store)
    for bad, cause in refusals.items():
        with pytest.raises(LineageError, match=cause):
            list(read_archives(theirs, io.BytesIO(bad.encode()), "run.jsonl", ()))
    assert not theirs.catalog.get(original.id)

    ingest(theirs, run(status="Running", finished=None, tasks=[task(exit_code=None)]), sent[:2])
    colleague("ingest", "run.jsonl", "-", stdin="\ufeff" + text.replace("\n", "\r\n"))
    assert original.complete and theirs.load_run(original.id) == original

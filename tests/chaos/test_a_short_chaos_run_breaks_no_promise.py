import copy

from benchmarks.chaos.oracle import Diary, differences, harm_done, lies_in, stale_hashes
from benchmarks.chaos.run import Plan, run_chaos
from benchmarks.chaos.training import digest

# One of each fault and client. The log flood is left to the full run, since rotation takes over ten seconds.
PLANS = [
    Plan("deleted", [("pod deleted", 1, 0.05), (None, 0, 0)], "is killed", "Never", True, 1, "many saves"),
    Plan("killed", [("pod killed", 0, 0.6)], "follows", "Never", False, 2, "limits"),
    Plan("crashed", [("crash", 2, 0), (None, 0, 0.6)], "attaches after deletion", "OnFailure", True, 3, "probe"),
    Plan("unrecorded", [("recorder killed", 1, 0.05)], "attaches at the end", "Never", False, 4),
]


def test_results_hashes_and_completeness_survive_kills(release, tmp_path):
    outcome = run_chaos(release, tmp_path, 1, PLANS, rounds=2, sync_kills=1)
    assert outcome.violations == []
    assert all(outcome.counts[f"fault: {fault}"] for plan in PLANS for fault, _, _ in plan.faults if fault)
    assert outcome.counts["hashes checked"] > 20 and outcome.counts["records not complete"]
    assert outcome.counts["reuse: hashes reused"] and outcome.counts["sync: runs compared"] >= len(PLANS)


def test_the_oracle_notices_each_kind_of_violation():
    version = {"path": "/data/one.metrics", "sha256": digest("x")}
    started = {"event": "started", "execution": "one", "index": 0, "pod": "pod", "is_repeat": False}
    diary = Diary(
        [started, {"event": "writing", "draft": "", **version}, {"event": "wrote", **version}, {"event": "ended"}]
    )
    task = {"id": "task", "podUid": "pod", "inputs": [], "outputs": [version], "superseded": []}
    true = {"complete": True, "tasks": [task]}
    wrong = copy.deepcopy(true) | {"complete": False}
    wrong["tasks"][0]["outputs"][0]["sha256"] = digest("y")

    def kinds(violations):
        return {violation.partition(":")[0] for violation in violations}

    assert kinds(lies_in(true, [diary])) == set()
    assert kinds(lies_in(wrong, [diary])) == {"wrong hash"}
    assert kinds(lies_in(true | {"tasks": []}, [diary])) == {"shown as complete"}
    assert kinds(harm_done("job", 1, [diary, diary], {0: "other"}, ())) == {"changed result", "second execution"}

    fetched = {"urls": ["http://server/rows"], "sha256": digest("x")}
    diary.events[1:1] = [{"event": "fetching", **fetched}, {"event": "fetched", **fetched}]
    assert kinds(lies_in(true, [diary])) == {"shown as complete"}
    for content, expected in (("x", set()), ("y", {"wrong hash"})):
        task["inputs"] = [{"path": None, "uri": "http://server/rows", "sha256": digest(content)}]
        assert kinds(lies_in(true, [diary])) == expected
        task["inputs"] = [{"path": "/shard-0", "sha256": digest(content)}]
        assert kinds(stale_hashes(true, [{"event": "read", "path": "/shard-0", "sha256": digest("x")}])) == expected

    ours = {"run": {"show": true}}
    assert kinds(differences({"a": ours, "b": ours}, {"run"})) == set()
    assert kinds(differences({"a": ours, "b": {"run": {"show": wrong}}}, {"run"})) == {"different answers"}
    assert kinds(differences({"a": ours, "b": ours}, {"run", "other"})) == {"lost run"}

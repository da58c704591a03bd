"""Probes, deadlines, memory and the log belong to the workload. Where they conflict with a hash, it wins."""

import json
import time

import pytest

from pod_shim.protocol.layout import RecorderConfig
from pod_shim.recorder.ending import plan_ending
from pod_shim.recorder.transport.spares import Spares
from tests.harmless.twins import AWAIT_RECORDER, NAMES, python, sh
from tests.support.capture import sha256
from tests.support.cluster import PYTHON_IMAGE, job

HUGE_CHECKPOINT = "echo x >/tmp/checkpoint; truncate -s 200G /tmp/checkpoint"  # Sparse, and minutes to hash.


def test_hashing_at_the_end_trips_no_probe(twins, namespace):
    often = {"periodSeconds": 2, "failureThreshold": 6}
    script = f"echo run; python3 -m http.server %d >/dev/null 2>&1 & sleep 3; {HUGE_CHECKPOINT}"
    cases = {
        "tcp": sh(script % 8080, livenessProbe={"tcpSocket": {"port": 8080}, **often}),
        "exec": sh(script % 8081, livenessProbe={"exec": {"command": ["pgrep", "-f", "[h]ttp.server"]}, **often}),
        "never-ready": sh(script % 8082, startupProbe={"tcpSocket": {"port": 1}, **often, "failureThreshold": 12}),
    }
    pair = twins(cases, restartPolicy="OnFailure")

    assert pair.same_outcomes() == dict.fromkeys(cases, (0, ["run"]))

    statuses = namespace.get("pod", pair.pods["recorded"])["status"]["containerStatuses"]
    assert [status["restartCount"] for status in statuses] == [0, 0, 0]
    assert [task["outputs"] for task in pair.record().values()] == [{"/tmp/checkpoint": None}] * 3
    assert all("probes" in gap["message"] for gap in pair.shown["gaps"])


def test_time_spent_queued_counts_towards_the_deadline(namespace, klineage):
    gated = {"schedulingGates": [{"name": "example.com/queue"}]}
    klineage.apply(job("train", ["sh", "-c", HUGE_CHECKPOINT], pod=gated, activeDeadlineSeconds=55), "--detach")
    time.sleep(35)
    [pod] = namespace.kubectl("get", "pods", "-o", "name").split()
    namespace.kubectl("patch", pod, "--type=json", "-p", '[{"op": "remove", "path": "/spec/schedulingGates"}]')

    klineage("attach", "job/train")

    shown = klineage.json("show")
    assert shown["status"] == "Succeeded"
    assert ["activeDeadlineSeconds" in gap["message"] for gap in shown["gaps"]] == [True]


def test_hashing_leaves_the_deadline_to_the_containers_that_follow(namespace, klineage):
    fetch = {"name": "fetch", "image": PYTHON_IMAGE, "command": ["sh", "-c", HUGE_CHECKPOINT]}
    spec = {"completions": 2, "parallelism": 1, "activeDeadlineSeconds": 60}
    klineage.apply(job("train", ["sleep", "10"], pod={"initContainers": [fetch]}, **spec))
    assert klineage.json("show")["status"] == "Succeeded"


def test_a_deadline_that_is_far_off_leaves_a_slow_recorder_time_to_start(klineage):
    small = {"resources": {"limits": {"cpu": "40m", "memory": "128Mi"}}}
    klineage.apply(job("train", ["sh", "-c", "echo weights >/tmp/model"], container=small, activeDeadlineSeconds=86400))
    assert klineage.json("show")["complete"]


def test_a_failed_task_leaves_the_deadline_to_its_retry():
    config, now = RecorderConfig("label", deadline=115, submitted=time.time(), tasks=1), time.monotonic()
    assert plan_ending(config, True, now, 0).limit.hash_until - now == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize(
    ("limits", "since_sigterm", "seconds", "must_leave"),
    [
        ({}, None, 60, False),
        ({"hold": 2}, None, 2, True),
        ({"deadline": 3600}, None, 0.2, True),
        ({"deadline": 3600, "submitted": -600, "tasks": 1}, None, 60, True),
        ({"deadline": 635, "submitted": -600, "tasks": 1}, None, 10, True),
        ({"deadline": 608, "submitted": -600, "tasks": 1}, None, 0.2, True),
        ({"deadline": 1615, "submitted": -600, "tasks": 4}, None, 5, True),
        ({"deadline": 1615, "submitted": -600}, None, 10, True),
        ({"deadline": 86400, "submitted": -600, "tasks": 8}, None, 60, True),
        ({}, 3, 1.2, True),
        ({}, 29, 0.2, True),
        ({"grace": 300}, 100, 1.2, True),
    ],
)
def test_hashing_ends_before_the_earliest_limit(limits, since_sigterm, seconds, must_leave):
    now = time.monotonic()
    submitted = {"submitted": time.time() + limits["submitted"]} if "submitted" in limits else {}
    terminated = 0 if since_sigterm is None else now - since_sigterm
    ending = plan_ending(RecorderConfig("label", **limits | submitted), False, now, terminated)
    assert ending.limit.hash_until - now == pytest.approx(seconds, abs=0.05)
    assert (ending.leave_by < float("inf")) == must_leave


def test_a_workload_may_use_its_whole_memory_limit_and_is_recorded_all_the_same(twins):
    def filling(limit, first=""):
        source = f"""
open("/tmp/early", "w").write("early"); open("/tmp/scratch", "w").write("scratch")
import os, time; time.sleep({3 if first else 0}); os.remove("/tmp/scratch")
rows = bytearray(b"x") * ({limit} - 9 << 20); time.sleep(1)
print(os.system("pgrep -x lineage-record") >> 8); open("/tmp/model", "w").write("weights")"""
        resources = {"limits": {"memory": f"{limit}Mi"}, "requests": {"cpu": "100m"}}
        return python(source, "sh", "-c", first + 'exec "$@"', "sh", resources=resources)

    pair = twins({"small": filling(128), "large": filling(768, first=AWAIT_RECORDER)})

    assert pair.same_outcomes() == dict.fromkeys(("small", "large"), (0, ["1"]))
    outputs = {"/tmp/early": sha256("early"), "/tmp/model": sha256("weights")}
    assert [(task["outputs"], task["gaps"]) for task in pair.record().values()] == [(outputs, [])] * 2
    assert pair.shown["complete"]


def test_a_recorder_that_comes_late_is_not_stuck_on_outputs_that_have_left_their_place(klineage):
    """Each folder has more files than the recorder takes in hand at once."""
    script = """
import os, shutil
for folder in ("/tmp/moved", "/tmp/gone"):
    os.mkdir(folder)
    for number in range(11_500): open(f"{folder}/{number}", "w").write("row")
os.rename("/tmp/moved", "/tmp/kept"); shutil.rmtree("/tmp/gone"); open("/tmp/model", "w").write("weights")"""
    klineage.apply(job("unpack", script, container={"resources": {"limits": {"memory": "200Mi"}}}))
    shown = klineage.json("show")
    assert (len(shown["tasks"][0]["outputs"]), shown["gaps"]) == (11_501, [])


def test_under_cgroup_v2_the_recorder_leaves_and_comes_back(twins, namespace):
    """Files stand in for the kernel's: this node has cgroup v1."""
    use = "printf 'anon %d\\nfile 999999999\\nshmem %d\\n' >/sys/fs/cgroup/memory.stat; "
    gone = "while pgrep -x lineage-record >/dev/null; do sleep 0.1; done; "
    script = AWAIT_RECORDER + "echo one >/tmp/one; " + use.replace("%d", "500000000") + gone + "echo two >/tmp/two; "
    script += use.replace("%d", "1000") + AWAIT_RECORDER + "echo back"
    folder = namespace.claim("cgroup", {"memory.max": f"{1 << 30}\n", "memory.stat": "anon 0\n"})
    bare_does_nothing = "[ -d /.lineage-shim ] || exec echo back; "
    pair = twins({"main": sh(bare_does_nothing + script)}, volumes={"/sys/fs/cgroup": {"hostPath": {"path": folder}}})

    assert pair.same_outcomes() == {"main": (0, ["back"])}
    task = pair.record()["main"]
    assert (task["outputs"], task["gaps"]) == ({"/tmp/one": sha256("one\n"), "/tmp/two": sha256("two\n")}, [])


def test_a_termination_message_from_the_log_is_the_workloads_own(twins, namespace):
    work = "for n in $(seq 60); do echo $n >/tmp/$n; done; echo 'loss is NaN at step 7' >&2; sleep 3; "
    from_log = {"terminationMessagePolicy": "FallbackToLogsOnError"}
    cases = {
        "fails": sh(work + "exit 1", **from_log),
        "says-why": sh(work + "echo diverged >/dev/termination-log; exit 1", **from_log),
        "succeeds": sh(work, **from_log),
    }
    pair = twins(cases)
    pair.same_outcomes()

    for name in NAMES:
        statuses = namespace.get("pod", pair.pods[name])["status"]["containerStatuses"]
        messages = [status["state"]["terminated"].get("message") for status in statuses]
        assert messages == ["loss is NaN at step 7\n", "diverged\n", None]
    record = {name: (len(task["outputs"]), task["gaps"]) for name, task in pair.record().items()}
    assert record == {"fails": (0, ["Withheld"]), "says-why": (60, []), "succeeds": (60, [])}


def test_a_log_of_json_lines_stays_one_and_gets_few_more(namespace, klineage):
    script = """
import json, time
for step in range(20):
    print(json.dumps({"step": step}), flush=True)
    open("/tmp/checkpoint", "wb").write(bytes([step]) * 1_000_000); time.sleep(0.2)"""
    klineage.apply(job("train", script))
    lines = [json.loads(line) for line in namespace.kubectl("logs", "job/train").splitlines() if line]
    assert [line["step"] for line in lines if "step" in line] == list(range(20))
    assert 0 < sum("lineage" in line for line in lines) <= 6


def test_outputs_that_are_moved_and_deleted_keep_to_the_log_budget_and_the_model_is_listed(namespace, klineage):
    script = """
import os, shutil, time
for number in range(8000):
    os.makedirs(f"/tmp/0/{number // 1000}", exist_ok=True)
    open(f"/tmp/0/{number // 1000}/{number}", "w").write(str(number))
for move in range(2):
    time.sleep(2); os.rename(f"/tmp/{move}", f"/tmp/{move + 1}")
os.remove("/tmp/2/7/7999"); shutil.rmtree("/tmp/2/0")
os.mkdir("/tmp/out"); open("/tmp/out/model", "w").write("weights")"""
    klineage.apply(job("unpack", script), "--log-budget=100Ki")

    shown = klineage.json("show")
    [task] = shown["tasks"]
    assert len(namespace.kubectl("logs", "job/unpack")) < 105 << 10  # Listing them all would take 500 KiB.
    assert len(task["outputs"]) + sum(rollup["files"] for rollup in task["outputRollups"]) == 7000
    listed = {use["path"]: use["sha256"] for use in task["outputs"]}
    assert listed.pop("/tmp/out/model") == sha256("weights")
    assert listed.items() <= {f"/tmp/2/{n // 1000}/{n}": sha256(str(n)) for n in range(1000, 7999)}.items()
    assert all(rollup["path"].startswith("/tmp/2/") for rollup in task["outputRollups"])
    assert (task["rollups"], shown["gaps"]) == ([], [])


def test_samples_in_many_folders_leave_an_entry_for_a_large_model():
    spares = Spares(2048)
    assert sum(spares.take(b"/data/%d/frames/0.jpg" % number, 1000) for number in range(5000)) < 2048
    assert spares.take(b"/out/model", 1 << 30)

"""Against a stand-in API, since a real one cannot be made to fail on cue."""

import re
import shutil
import signal

import pytest

from tests.cluster.stored import shown
from tests.support.cluster import eventually
from tests.support.plugin import files
from tests.support.records import read, wrote
from tests.support.stand_in_api import StandInApi
from tests.support.terminal import Terminal


@pytest.fixture
def api(cluster, lineage, tmp_path):
    with StandInApi(tmp_path, ttlSecondsAfterFinished=0) as api:
        lineage.env |= {"KUBECONFIG": api.kubeconfig(), "PATH": f"{lineage.env['PATH']}:{cluster.path}"}
        api.start_pod("a")
        yield api


def attach(lineage, api, *flags):
    process = lineage.start("attach", "job/train", *flags)
    eventually(lambda: api.count("/log?") and api.count("watch=true") == 2, interval=0.02)
    return process


def finish(process, code=0):
    stdout, stderr = process.communicate(timeout=60)
    assert process.returncode == code, stdout + stderr
    return stderr


def test_an_outage_with_an_expired_watch_loses_and_repeats_nothing(lineage, api):
    api.write("a", b"before\n")
    process = attach(lineage, api)
    while "before" not in process.stderr.readline():
        pass
    api.is_down = True
    api.drop_connections()
    api.write("a", b"during\n")
    api.send("a", read("/data/during"))
    api.start_pod("b")
    api.send("b", wrote("/data/unseen"))
    api.end_pod("b")
    api.oldest_version = len(api.events.items)
    while "trying again" not in process.stderr.readline():
        pass
    api.is_down = False
    api.end_pod("a")
    api.end_job()

    output = finish(process)

    record = shown(lineage)
    assert record["complete"]
    assert {*files(record, "inputs"), *files(record, "outputs")} == {"/data/during", "/data/unseen"}
    assert (output.count("before"), output.count("during")) == (0, 1)


def test_a_credential_plugin_is_asked_again_when_its_token_expires(lineage, api, tmp_path):
    credential = tmp_path / "credential"
    version = "client.authentication.k8s.io/v1"

    def issue(token):
        credential.write_text(
            f'{{"apiVersion": "{version}", "kind": "ExecCredential", "status": {{"token": "{token}"}}}}'
        )
        api.token = token

    issue("old")
    api.kubeconfig(
        exec={
            "apiVersion": version,
            "command": shutil.which("cat"),
            "args": [str(credential)],
            "interactiveMode": "Never",
        }
    )
    process = attach(lineage, api)
    issue("new")
    api.drop_connections()
    api.send("a", wrote("/data/late"))
    api.end_pod("a")
    api.end_job()
    finish(process)
    record = shown(lineage)
    assert record["complete"] and list(files(record, "outputs")) == ["/data/late"]


def test_a_frame_lost_to_rotation_and_a_pod_never_seen_are_gaps(lineage, api):
    api.frame("a", read("/data/rotated-away"))
    api.end_pod("a")
    api.end_job(succeeded=2)

    lineage("attach", "job/train")
    lineage("attach", "job/train", "--require-complete", code=3)

    assert sorted(gap["reason"] for gap in shown(lineage)["gaps"]) == ["FramesLost", "PodsMissing"]


def test_a_pod_deleted_in_mid_run_keeps_what_it_sent(lineage, api):
    process = attach(lineage, api)
    api.send("a", wrote("/data/partial"))
    api.logs["a"].add(close=True)
    preempted = {"type": "DisruptionTarget", "status": "True", "message": "preempted by a pod of higher priority"}
    api.objects["pods"]["a"]["status"]["conditions"] = [preempted]
    api.put("pods", api.objects["pods"]["a"], "DELETED")
    api.start_pod("b")
    api.end_pod("b")
    api.end_job(succeeded=1)
    finish(process)

    record = shown(lineage)
    assert list(files(record, "outputs")) == ["/data/partial"]
    assert any(gap["reason"] == "PodDeleted" and "preempted" in gap["message"] for gap in record["gaps"])


def test_a_workload_that_exits_cleanly_when_it_is_deleted_has_not_succeeded(lineage, api):
    process = attach(lineage, api)
    api.put("jobs", api.job, "DELETED")
    api.end_pod("a")

    assert "was deleted before it finished" in finish(process, 1)
    assert not shown(lineage)["complete"]


def test_ctrl_c_prints_the_attach_command_without_the_token_and_says_what_will_be_lost(lineage, api):
    api.kubeconfig(token="wrong")
    process = attach(lineage, api, "--token", api.token, "--context=here")
    process.send_signal(signal.SIGINT)

    output = finish(process, 130)

    assert "kubectl lineage attach job/train -n default --context=here\n" in output
    assert "ttlSecondsAfterFinished: 0" in output and "--bundle-dir" in output
    assert api.token not in output
    assert shown(lineage)["status"] == "Running"


def test_no_wait_takes_what_is_there_and_a_later_attach_completes_it(lineage, api):
    api.send("a", read("/data/early"))
    lineage("attach", "job", "train", "--no-wait")
    so_far = shown(lineage)
    assert (so_far["status"], so_far["complete"], list(files(so_far, "inputs"))) == ("Running", False, ["/data/early"])

    api.end_pod("a")
    api.end_job()
    lineage("attach", so_far["id"][:6], "--require-complete")

    api.put("pods", api.objects["pods"]["a"], "DELETED")
    lineage("attach", "--require-complete")
    assert "a/main exited with 0" in lineage("logs", code=1).stderr
    api.put("jobs", api.job, "DELETED")
    assert "has been deleted" in lineage("attach", "job/train", "--require-complete").stderr


def test_logs_are_the_workloads_own_bytes(lineage, api):
    api.write("a", b"one\n\n")
    api.send("a", read("/data/x"))
    api.write("a", b"unfinished" + api.frame("a", read("/data/y")) + b" line\ncaf\xe9 https://me:hunter2@host/\n")
    process = lineage.start("logs", "job/train", "-f", "--tail=2", errors="surrogateescape")
    eventually(lambda: api.count("/log?", "follow"), interval=0.02)
    api.write("a", b"last\n")
    api.end_pod("a")
    api.end_job()

    ending = "unfinished line\ncaf\udce9 https://***@host/\nlast\n"
    assert process.communicate(timeout=60) == (ending, "")
    assert lineage("logs", "job/train", errors="surrogateescape").stdout == f"one\n\n{ending}"
    assert lineage("logs", "job/train", "--tail", "1", "-o", "wide").stdout == "[pod/a/main] last\n"
    assert lineage.json("logs", "job/train", "--tail=1")["items"][0]["output"] == "last\n"
    assert "Use one of main" in lineage("logs", "job/train", "-c", "other", code=1).stderr


def test_a_terminal_has_a_row_for_each_pod_and_takes_no_orders_from_its_output(lineage, api):
    api.send("a", read("/data/rows", "x" * 2048))
    api.start_pod("b")
    terminal = Terminal(lineage, "attach", "job/train")
    terminal.wait_for("2.0 KiB")
    api.write("b", b"\x1b]0;title\x07[bold]epoch 1\n")
    terminal.wait_for("epoch 1")
    for pod in "ab":
        api.end_pod(pod)
    api.end_job()

    screen = terminal.finish()

    assert re.search(r"POD +STATUS +RESTARTS +FILES +SIZE", screen) and "1 file, 2.0 KiB" in screen
    assert re.search(r"a +Running +0 +1 +2\.0 KiB\s+b +Running +0 +0 +-", screen)
    assert "\\x1b]0;title\\x07[bold]epoch 1" in screen and "\x07" not in screen

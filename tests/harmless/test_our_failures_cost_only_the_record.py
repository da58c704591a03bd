"""When the shim fails, the workload runs once, to its own end, and the record shows a gap."""

import contextlib
import shutil
import subprocess

import pytest

from kubectl_lineage.manifest.rewrite.injection import STATE_VOLUME
from pod_shim.protocol.layout import STATE_DIR
from tests.harmless.twins import AWAIT_RECORDER, NAMES, Twins, env, python, sh
from tests.support.capture import sha256
from tests.support.cluster import PYTHON_IMAGE, TESTBED, eventually

SIGNAL_RECORDER = AWAIT_RECORDER + "pkill -%s -x lineage-record; "
# Every process in a pod's cgroups, but for the one that holds its namespaces.
KILL_CONTAINER = """
for file in $(grep -l "pod$0" /proc/[0-9]*/cgroup 2>/dev/null); do
  pid=${file#/proc/} && pid=${pid%/*} && { grep -q pause /proc/$pid/cmdline || kill -KILL $pid; } 2>/dev/null
done; true
"""
FILL = """
try:
    with open("/.lineage-state/ballast", "wb", 0) as ballast:
        while True: ballast.write(bytes(4096))
except OSError as error:
    print(error.strerror)
for number in range(5000):
    open(f"/tmp/{number % 2:0200}", "w").close()
print("done")
"""


def test_a_recorder_that_is_killed_stopped_or_cannot_start_goes_unnoticed(twins):
    rest = "sleep 0.5; hello-32; hello-musl; echo ran | tee -a /tmp/count; cat /tmp/count; exit 3"
    # A static shell, so that the image's Python is spoiled before the first program that we could trace.
    spoil = "for name in /usr/bin/python*; do busybox rm $name; done; %s; /bin/sh -c '%s'"
    old_python = (
        "printf '#!/bin/sh\\necho SyntaxError >&2; exit 1' >/usr/bin/python3; busybox chmod +x /usr/bin/python3"
    )
    slow_python = (  # It takes longer to start than a running recorder may be silent.
        "busybox mkdir -p /usr/local/bin; cd /usr/local/bin; "
        """printf '#!/bin/sh\\nsleep 11; exec /usr/bin/python3 "$@"' >python3; busybox chmod +x python3"""
    )
    cases = {
        "killed": sh(SIGNAL_RECORDER % "KILL" + rest),
        "stopped": sh(SIGNAL_RECORDER % "STOP" + rest),
        "no-python": {"command": ["busybox", "sh", "-c", spoil % ("true", rest)]},
        "old-python": {"command": ["busybox", "sh", "-c", spoil % (old_python, rest)]},
        "slow-python": {"command": ["busybox", "sh", "-c", f"{slow_python}; /bin/sh -c '{rest}'"]},
        "small": sh(rest, resources={"limits": {"memory": "10Mi"}}),
    }
    pair = twins(cases)

    assert pair.same_outcomes() == dict.fromkeys(cases, (3, ["hello", "hello", "ran", "ran"]))

    record = pair.record()
    gaps = {name: task["gaps"] for name, task in record.items()}
    assert "RecorderFailed" in gaps["killed"] and "NoPython" in gaps["no-python"] and "NoPython" in gaps["old-python"]
    assert gaps["stopped"] and gaps["small"] == ["NoMemory"]
    assert record["slow-python"]["outputs"]["/tmp/count"] == sha256("ran\n")


def test_a_full_emptydir_raises_no_sigbus(namespace, klineage):
    mounts = [{"name": STATE_VOLUME, "mountPath": STATE_DIR}]
    filling = {"name": "filling", "image": PYTHON_IMAGE, **python(FILL, volumeMounts=mounts)}
    # Its own LD_AUDIT keeps it untraced, so it leaves no journal that would free some space.
    topping_up = filling | {"name": "topping-up", "env": env(LD_AUDIT="")}
    pair = Twins(
        namespace,
        klineage,
        PYTHON_IMAGE,
        {"late": sh("echo ran", volumeMounts=mounts)},
        initContainers=[filling, topping_up],
        more_volumes=[{"name": STATE_VOLUME, "emptyDir": {"medium": "Memory", "sizeLimit": "8Mi"}}],
    )

    outcomes, record = pair.same_outcomes(), pair.record()

    assert (outcomes["filling"], outcomes["late"]) == ((0, ["No space left on device", "done"]), (0, ["ran"]))
    assert (record["filling"]["gaps"], record["late"]["gaps"]) == (["JournalFull"], ["NoJournal"])


def test_finished_journals_give_their_space_back(twins):
    script = f"for turn in 1 2 3; do /bin/sh -c ': >/tmp/model'; done; busybox du -sk {STATE_DIR}"
    pair = twins({"main": {"command": ["busybox", "sh", "-c", script]}})

    [usage] = pair.outcomes("recorded")["main"].lines

    # Each took 2 MiB. On a starved machine, one whose recorder fell silent is kept for the next attempt.
    assert 0 < int(usage.split()[0]) < 3 * 2048


def test_after_the_whole_container_is_killed_the_next_attempt_delivers_the_journal(twins, namespace):
    """As cgroup v2 does at an OOM. The recorder is stopped first, so that it has sent nothing."""
    first = SIGNAL_RECORDER % "STOP" + "cp /data/rows /work/checkpoint; echo ready; exec sleep 600"
    script = f"if [ ! -e /work/checkpoint ]; then {first}; fi; cp /work/checkpoint /work/model"
    namespace.claim("data", {"rows": "rows"})
    volumes = {"/data": {"persistentVolumeClaim": {"claimName": "data"}}, "/work": {"emptyDir": {}}}
    pair = twins({"main": sh(script)}, volumes=volumes, restartPolicy="OnFailure")
    pair.wait_for("ready", ["main"])
    for name in NAMES:
        uid = namespace.get("pod", pair.pods[name])["metadata"]["uid"]
        namespace.on_node("sh", "-c", KILL_CONTAINER, uid)

    pair.record()  # While it runs, since the kubelet soon forgets how an earlier attempt ended.

    assert pair.same_outcomes() == {"main": (0, [])}
    [status] = namespace.get("pod", pair.pods["recorded"])["status"]["containerStatuses"]
    assert status["restartCount"] == 1
    history = [
        (task["exitCode"], *({use["path"]: use["sha256"] for use in task[side]} for side in ("inputs", "outputs")))
        for task in sorted(pair.shown["tasks"], key=lambda task: task["attempt"])
    ]
    rows = sha256("rows")
    assert history == [
        (137, {"/data/rows": rows}, {"/work/checkpoint": rows}),
        (0, {"/work/checkpoint": rows}, {"/work/model": rows}),
    ]


@contextlib.contextmanager
def fuse_mount(namespace):
    """A folder of the node behind FUSE. Yields it, and a function that signals its daemon."""
    rclone = shutil.which("rclone") or pytest.skip("needs rclone")
    source, folder = namespace.claim("source"), namespace.claim("mount")
    namespace.on_node("truncate", "-s", "20G", *(f"{source}/{name}" for name in ("large", *NAMES)))
    mount = [rclone, "mount", source, folder, "--config=", "--allow-other", "--attr-timeout=0"]
    command = [TESTBED, "exec", "sh", "-c", '"$@" & echo $!; wait', "sh", *mount]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as daemon:
        pid = daemon.stdout.readline().strip()
        try:
            eventually(lambda: folder in namespace.on_node("cat", "/proc/mounts"))
            yield folder, lambda name: namespace.on_node("kill", f"-{name}", pid)
        finally:
            namespace.on_node("sh", "-c", f"kill -KILL {pid}; umount --lazy {folder}")


def test_the_recorder_lets_go_of_files_and_of_a_hung_file_system(twins, namespace):
    def then_wait(script):
        return sh(f"{script}; echo ready; until [ -e /flags/hung ]; do sleep 0.1; done; echo weights >/tmp/model")

    cases = {
        "deleted": then_wait("truncate -s 20G /tmp/large; discard /tmp/large 30"),
        "deleted-on-fuse": then_wait("discard /mount/${HOSTNAME%-*} 0"),
        "wrote": then_wait("echo rows >/mount/$HOSTNAME"),
        "being-hashed": then_wait("head -c1 /mount/large >/dev/null"),
    }
    flags = namespace.claim("flags")
    with fuse_mount(namespace) as (folder, signal_daemon):
        volumes = {"/mount": {"hostPath": {"path": folder}}, "/flags": {"hostPath": {"path": flags}}}
        pair = twins(cases, "--hash=all", "--hash-timeout=2s", volumes=volumes)
        pair.wait_for("ready", cases)

        signal_daemon("STOP")
        namespace.on_node("touch", f"{flags}/hung")

        def running():
            statuses = namespace.get("pod", pair.pods["recorded"])["status"]["containerStatuses"]
            return {status["name"] for status in statuses if "terminated" not in status["state"]}

        # Linux cannot close a file until its FUSE daemon answers or dies.
        eventually(lambda: running() <= {"being-hashed"})

    outcomes, record = pair.same_outcomes(), pair.record()
    assert outcomes["deleted"] == outcomes["deleted-on-fuse"] == (0, ["held False", "ready"])
    assert outcomes["wrote"] == outcomes["being-hashed"] == (0, ["ready"])
    assert record["being-hashed"]["inputs"]["/mount/large"] is None
    assert [name for name, task in record.items() if task["outputs"]["/tmp/model"] != sha256("weights\n")] == []

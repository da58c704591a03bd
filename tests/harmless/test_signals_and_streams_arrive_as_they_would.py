"""The workload is no longer PID 1, and must not be able to tell from its signals, its streams or its end."""

import os
import pty
import subprocess

import pytest

from tests.harmless.twins import AWAIT_RECORDER, python, sh
from tests.support.capture import sha256
from tests.support.cluster import eventually

AS_USER = ["setpriv", "--reuid=1234", "--regid=1234", "--clear-groups"]
MAY_ONLY_CHANGE_USER = {"capabilities": {"drop": ["ALL"], "add": ["SETUID", "SETGID"]}}
CHECKPOINT = {"/tmp/checkpoint": sha256("weights")}


def test_sigterm_arrives_once_and_the_last_checkpoint_is_recorded(twins):
    listeners = {
        "handler": {"command": ["listen"]},
        "sigwait": {"command": ["listen", "sigwait"]},
        "tini": {"command": ["tini", "--", "listen"]},
        "tini-group": {"command": ["tini-static", "-g", "--", "listen"]},
        "tini-nested": sh("exec tini -- listen"),
        "tini-as-user": {"command": [*AS_USER, "tini", "--", "listen"]},
        "dumb-init": {"command": ["dumb-init", "listen"]},
        "no-right-to-kill": {"command": [*AS_USER, "listen"], "securityContext": MAY_ONLY_CHANGE_USER},
        "static-shell": {"command": ["busybox", "sh", "-c", "listen & trap 'kill $!' TERM; wait; wait $!"]},
    }
    deaf = {
        "unhandled": sh(
            "echo ready; until [ -e /tmp/stopping ]; do sleep 0.1; done; sleep 2",
            lifecycle={"preStop": {"exec": {"command": ["touch", "/tmp/stopping"]}}},
        ),
        "unhandled-below-tini": python("import time; print('ready'); time.sleep(999)", "tini", "--"),
    }
    pair = twins(listeners | deaf, terminationGracePeriodSeconds=60)
    pair.wait_for("ready", listeners | deaf)

    pair.terminate()

    outcomes, record = pair.same_outcomes(), pair.record()
    assert {name: outcomes[name] for name in listeners} == dict.fromkeys(listeners, (7, ["ready", "received [15]"]))
    assert [outcomes[name].code for name in deaf] == [0, 143]
    assert {name: record[name]["outputs"] for name in listeners} == dict.fromkeys(listeners, CHECKPOINT)


def test_a_script_that_cleans_up_after_itself_ends_as_it_would(twins):
    started = "mkfifo /tmp/said; listen >/tmp/said & exec </tmp/said; read _; "
    once_listening = "until grep -q 'SigCgt.*42..$' /proc/$$/status; do sleep 0.1; done"
    cases = {
        "code": sh("exit 255"),
        "crash": python("import ctypes; ctypes.string_at(0)"),
        "not-found": sh("absent 2>&1"),
        "kill-group": sh(started + "kill 0; cat"),
        "kill-group-from-child": sh(started + "(trap '' TERM; kill 0); cat"),
        "kill-self": sh("kill $$; kill -9 $$; kill 1; echo alive"),
        "kill-all": sh("sleep 99 & (kill -9 -1); wait $! 2>&-; echo $?"),
        # The pattern is also in the shell's own command line.
        "pkill": sh(started + "pkill -f listen; cat"),
        "pkill-once": sh(started + "pkill -USR1 -f 'liste[n]'; cat", "bash"),
        "pkill-main": sh(f"({once_listening}; pkill -USR1 -f 'local/bin/liste[n]') & exec listen"),
        "pgrep": sh(AWAIT_RECORDER + "pgrep -cf 'pgre[p] -cf'; pgrep -cf 'pytho[n]'; true"),
        # Hashing the large file keeps the container up for longer than the leftover sleeps.
        "leftover": sh("truncate -s 20G /tmp/large; (tail -s 0.1 --pid=$$ -f /dev/null; sleep 0.5; echo late) &"),
        "orphan": python("import os; os.system('(sleep 0.1; exit 5) &'); print(os.wait()[1] >> 8)"),
    }

    outcomes = twins(cases, "--hash-timeout=3s").same_outcomes()

    assert [outcomes[name].code for name in cases] == [255, 139, 127] + [0] * 6 + [7, 0, 0, 0]


def test_stdin_and_the_terminal_reach_the_workload(twins, namespace):
    asks = "import os; print('ready'); print('got', input(), os.isatty(0))\n"
    interactive = asks + (
        "try: print('foreground', os.tcgetpgrp(0) == os.getpgrp()); input()\n"
        "except KeyboardInterrupt: print('\\ninterrupted'); raise SystemExit(9)"
    )
    terminal = {"stdin": True, "tty": True}
    cases = {
        "pipe": python(asks + "import sys; print(repr(sys.stdin.read()))", stdin=True, stdinOnce=True),
        "terminal": python(interactive, **terminal),
        "terminal-tini": python(interactive, "tini", "--", **terminal),
    }
    pair = twins(cases)
    pair.wait_for("ready", cases)

    for name, pod in pair.pods.items():
        namespace.kubectl("attach", "-qi", pod, "-c", "pipe", stdin="one\ntwo")
        for container in ("terminal", "terminal-tini"):
            keyboard, device = pty.openpty()
            attach = ["kubectl", "attach", "-qit", pod, "-c", container]
            with subprocess.Popen(attach, env=namespace.env, stdin=device, stdout=subprocess.DEVNULL):
                os.write(keyboard, b"one\n")
                eventually(lambda: "foreground True" in pair.lines(name)[container])  # noqa: B023
                os.write(keyboard, b"\x03")
            os.close(keyboard)
            os.close(device)

    outcomes = pair.same_outcomes()
    assert outcomes["pipe"] == (0, ["ready", "got one False", "'two'"])
    assert [outcomes[name].code for name in ("terminal", "terminal-tini")] == [9, 9]
    assert [task["gaps"] for task in pair.record().values()] == [[], [], []]


@pytest.mark.parametrize("shared", [False, True], ids=["own-processes", "shared-processes"])
def test_probes_hooks_and_exec_pass_straight_through(twins, namespace, shared):
    def touching(name):
        return {"exec": {"command": ["sh", "-c", f"env >/tmp/{name}.draft; mv /tmp/{name}.draft /tmp/{name}"]}}

    waits = "until [ -e /tmp/probed -a -e /tmp/started ]; do sleep 0.1; done; exec listen"
    lifecycle = {"postStart": touching("started"), "preStop": touching("stopping")}
    case = sh(waits, lifecycle=lifecycle, readinessProbe=touching("probed") | {"periodSeconds": 1})
    pair = twins({"one": case, "two": case}, shareProcessNamespace=shared)
    pair.wait_for("ready", ["one", "two"])

    look = "exec 2>&1; ls /proc/self/fd; cat /tmp/probed /tmp/started | grep -c -e LD_ -e PYTHONPATH; hello-tls"
    said = [namespace.kubectl("exec", pod, "-c", "two", "--", "sh", "-c", look) for pod in pair.pods.values()]
    pair.terminate()

    assert said == ["0\n1\n2\n3\n0\nhello\n"] * 2
    assert pair.same_outcomes() == dict.fromkeys(["one", "two"], (7, ["ready", "received [15]"]))
    assert [(task["outputs"], task["gaps"]) for task in pair.record().values()] == [(CHECKPOINT, [])] * 2

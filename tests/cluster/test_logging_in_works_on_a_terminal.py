"""Credential plugins that talk to the user, and the life of the `kubectl proxy` that runs them."""

import base64
import json
import signal
from pathlib import Path

import psutil
import pytest

from tests.cluster.stored import shown
from tests.support.cluster import eventually, job
from tests.support.terminal import Terminal

VERSION = "client.authentication.k8s.io/v1"
ASKS_ONCE = """#!/bin/sh
if [ ! -e "$0.session" ]; then
    printf 'Enter the code from https://login.test/device: ' >&2
    read code
    [ "$code" = 1234 ] || { echo 'The login has expired.' >&2; exit 1; }
    touch "$0.session"
fi
cat "$0.credential"
"""


@pytest.fixture
def plugin(namespace, tmp_path):
    """Has the namespace's kubeconfig get its own credentials from a plugin that must have a terminal."""
    file, plugin = Path(namespace.kubeconfig), tmp_path / "login"
    config = json.loads(file.read_text())
    user = config["users"][0]["user"]
    status = {"token": user.get("token")}
    for ours, theirs in (("client-certificate-data", "clientCertificateData"), ("client-key-data", "clientKeyData")):
        status[theirs] = base64.b64decode(user.get(ours, "")).decode()
    Path(f"{plugin}.credential").write_text(
        json.dumps({"apiVersion": VERSION, "kind": "ExecCredential", "status": status})
    )
    plugin.write_text(ASKS_ONCE)
    plugin.chmod(0o755)
    config["users"][0]["user"] = {"exec": {"apiVersion": VERSION, "command": str(plugin), "interactiveMode": "Always"}}
    (tmp_path / "with-login").write_text(json.dumps(config))
    return plugin


@pytest.fixture
def user(klineage, plugin, tmp_path):
    klineage.env["KUBECONFIG"] = str(tmp_path / "with-login")
    return klineage


def manifest(user, script="open('/tmp/out', 'w').write('model')"):
    (user.cwd / "job.json").write_text(json.dumps(job("train", script)))
    return "job.json"


def proxies_below(process):
    return [each for each in psutil.Process(process.pid).children(recursive=True) if "proxy" in each.cmdline()]


def has_ended(process):
    return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE


@pytest.mark.parametrize("piped", [False, True])
def test_a_prompt_is_seen_and_answered_even_while_the_manifest_is_piped(user, piped):
    name = manifest(user)
    terminal = Terminal(user, "apply", "-f", "-" if piped else name, stdin=name if piped else None)
    terminal.wait_for("https://login.test/device: ")
    terminal.type("1234\n")
    screen = terminal.finish()
    assert "job.batch/train created" in screen and "record complete" in screen and "Warning" not in screen


def test_an_expired_login_is_one_message(user):
    terminal = Terminal(user, "attach", "job/train")
    terminal.wait_for("device: ")
    terminal.type("wrong\n")
    screen = terminal.finish(1)
    assert "The login has expired." in screen and "error: cannot reach the cluster" in screen
    assert "Traceback" not in screen


def test_ctrl_c_at_the_prompt_leaves_nothing_that_reads_the_terminal(user):
    terminal = Terminal(user, "attach", "job/train")
    terminal.wait_for("device: ")
    started = psutil.Process(terminal.process.pid).children(recursive=True)
    terminal.type("\x03")
    assert "Traceback" not in terminal.finish(130)
    eventually(lambda: all(map(has_ended, started)), timeout=20)


def test_ctrl_c_spares_the_proxy_until_what_is_known_is_stored(klineage):
    terminal = Terminal(
        klineage, "apply", "-f", manifest(klineage, "print('started', flush=True); __import__('time').sleep(300)")
    )
    terminal.wait_for("started")
    proxies = proxies_below(terminal.process)
    status = Path(f"/proc/{proxies[-1].pid}/status").read_text()
    assert int(status.partition("SigIgn:")[2].split()[0], 16) & 1 << signal.SIGINT - 1
    terminal.type("\x03")
    assert "goes on in the cluster" in terminal.finish(130)
    assert shown(klineage)["status"] == "Running"
    eventually(lambda: all(map(has_ended, proxies)), timeout=20)


def test_the_proxy_is_private_and_ends_with_a_killed_command(klineage):
    process = klineage.start("apply", "-f", manifest(klineage, "__import__('time').sleep(300)"))
    assert "created" in process.stdout.readline()
    proxies = proxies_below(process)
    socket = Path(next(word for word in proxies[-1].cmdline() if "--unix-socket" in word).partition("=")[2])
    assert socket.parent.stat().st_mode & 0o777 == 0o700
    process.kill()
    process.communicate(timeout=20)
    eventually(lambda: all(map(has_ended, proxies)) and not socket.parent.exists(), timeout=20)

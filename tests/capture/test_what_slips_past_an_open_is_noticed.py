"""Links, rewrites of open files, inline system calls, and programs that the probe cannot follow."""

import os
import shutil
import sys

import pytest

from tests.support.capture import compile_c, hashes, read_record, record, sha256, write_files
from tests.support.cluster import job
from tests.support.plugin import ROOT, files

INLINE = """
#include "sys.h"
#include <unistd.h>
int main(int count, char **words) {
  int fd = SYS(openat, AT_FDCWD, words[1], *words[2] == 'r' ? O_RDONLY : O_RDWR | O_CREAT, 0644);
  if (*words[2] == 'w') write(fd, "written", 7);
  return fd < 0 || close(fd);
}
"""


def test_a_link_from_the_project_brings_back_what_would_be_left_out(lineage):
    targets = {"annexed.csv": ".git/annex/objects/Ab/KEY/KEY", "cached.csv": ".git/lfs/objects/ab/cd"}
    write_files(lineage.cwd, {target: name for name, target in targets.items()} | {".git/config": "plumbing"})
    for name, target in targets.items():
        (lineage.cwd / name).symlink_to(target)
    recorded = record(lineage, ["cat", ".git/config", *targets])
    assert hashes(recorded.inputs) == {target: sha256(name) for name, target in targets.items()}


@pytest.mark.parametrize(("link", "opened"), [("data", "data/train.csv"), ("train.csv", "train.csv")])
def test_so_does_a_link_that_is_named_like_its_target(lineage, link, opened):
    write_files(lineage.cwd, {f".git/store/{opened}": "rows"})
    (lineage.cwd / link).symlink_to(f".git/store/{link}")
    assert hashes(record(lineage, ["cat", opened]).inputs) == {f".git/store/{opened}": sha256("rows")}


def test_a_link_hides_a_secret_from_either_end(lineage):
    write_files(lineage.cwd, {"settings/production": "hunter2", ".ssh/id": "hunter3"})
    (lineage.cwd / ".env").symlink_to("settings/production")
    (lineage.cwd / "identity").symlink_to(".ssh/id")
    assert record(lineage, ["cat", ".env", "identity"]).inputs == {}


@pytest.mark.parametrize(
    ("opening", "ending"),
    [
        ("data = open('train.bin', 'rb'); time.sleep(0.01)", "data.read(); data.close()"),
        ("data = open('train.bin', 'rb'); time.sleep(2)", "data.read(); os._exit(0)"),
        (
            "fd = os.open('train.bin', 0); c.mmap(0, 100, mmap.PROT_READ, mmap.MAP_SHARED, fd, 0); os.close(fd)",
            "os._exit(0)",
        ),
    ],
    ids=["closed", "never closed", "mapped"],
)
def test_an_input_rewritten_while_open_keeps_no_hash_of_its_old_content(lineage, opening, ending):
    write_files(lineage.cwd, {"train.bin": "A" * 100})
    source = f"import ctypes, mmap, os, time; c = ctypes.CDLL(None); {opening}; print(flush=True); input(); {ending}"
    with lineage.start("run", "--", sys.executable, "-Sc", source, stdin=-1) as process:
        process.stdout.readline()
        (lineage.cwd / "train.bin").write_text("B" * 100)
        process.communicate("\n")
    recorded = read_record(lineage)
    versions = [use["sha256"] for use in recorded.record["tasks"][0]["inputs"] if use["path"].endswith("train.bin")]
    assert (versions, recorded.gaps) == ([None, sha256("B" * 100)], ["InputRewritten"])


def test_logs_may_grow_while_they_are_open_unless_they_are_the_data(lineage):
    names = ["run-1.wandb", "events.out.tfevents.1.host", "train.log", "corpus/server.log"]
    write_files(lineage.cwd, dict.fromkeys(names, "old"))
    source = f"import time; held = [*map(open, {names})]; time.sleep(0.01); print(flush=True); input(); del held"
    roles = {"KUBECTL_LINEAGE_ROLE": "corpus=data"}
    with lineage.start("run", "--", sys.executable, "-Sc", source, stdin=-1, env=roles) as process:
        process.stdout.readline()
        write_files(lineage.cwd, dict.fromkeys(names, "old and new"))
        process.communicate("\n")
    recorded = read_record(lineage).record
    assert [use["sha256"] for use in recorded["tasks"][0]["inputs"]].count(None) == 4
    [gap] = recorded["gaps"]
    assert gap["reason"] == "InputRewritten" and "corpus/server.log" in gap["message"]


def test_an_input_that_is_rewritten_and_deleted_before_its_close_keeps_no_hash(lineage):
    write_files(lineage.cwd, {"train.bin": "old"})
    source = "import time; data = open('train.bin'); time.sleep(1); print(flush=True); input(); data.close()"
    with lineage.start("run", "--", sys.executable, "-Sc", source, stdin=-1) as process:
        process.stdout.readline()
        (lineage.cwd / "train.bin").write_text("newer")
        (lineage.cwd / "train.bin").unlink()
        process.communicate("\n")
    recorded = read_record(lineage)
    assert (recorded.inputs["train.bin"]["sha256"], recorded.gaps) == (None, ["InputRewritten"])


def test_an_input_that_is_replaced_while_open_or_rewritten_after_its_close_is_no_gap(lineage):
    write_files(lineage.cwd, {"replaced": "old", "closed": "old", "chmodded": "old"})
    source = "import time; open('closed').read(); held = open('replaced'), open('chmodded'); time.sleep(1.5)"
    with lineage.start(
        "run", "--", sys.executable, "-Sc", f"{source}; print(flush=True); input()", stdin=-1
    ) as process:
        process.stdout.readline()
        write_files(lineage.cwd, {"draft": "new", "closed": "new"})
        (lineage.cwd / "draft").replace(lineage.cwd / "replaced")
        (lineage.cwd / "chmodded").chmod(0o600)
        process.communicate("\n")
    recorded = read_record(lineage)
    assert [use["sha256"] for use in recorded.inputs.values()] == [sha256("old")] * 3
    assert recorded.gaps == []


@pytest.mark.parametrize(
    ("mode", "inputs", "outputs", "gaps"),
    [("read", ["data"], [], []), ("update", ["data"], [], []), ("write", [], ["data"], ["OpenNotSeen"])],
)
def test_closing_a_descriptor_gives_an_inline_open_away(lineage, tmp_path, mode, inputs, outputs, gaps):
    write_files(lineage.cwd, {"data": "rows"})
    program = compile_c(INLINE, tmp_path / "inline", f"-I{ROOT}/pod_shim/native")
    recorded = record(lineage, [program, "data", mode])
    digest = sha256((lineage.cwd / "data").read_bytes())
    assert hashes(recorded.inputs) == dict.fromkeys(inputs, digest)
    assert (hashes(recorded.outputs), recorded.gaps) == (dict.fromkeys(outputs, digest), gaps)


@pytest.mark.parametrize("pause", [0.05, 2])
def test_an_inline_open_is_noticed_of_a_file_that_is_an_output_already(lineage, tmp_path, pause):
    program = compile_c(INLINE, tmp_path / "inline", f"-I{ROOT}/pod_shim/native")
    recorded = record(lineage, ["sh", "-c", f"echo old | tee model; sleep {pause}; {program} model write"])
    assert hashes(recorded.outputs) == {"model": sha256("written")}


def test_closing_what_the_shell_opened_is_no_inline_open(lineage):
    write_files(lineage.cwd, {"all.log": "earlier lines\n"})
    with open(lineage.cwd / "all.log", "a") as log:
        lineage("run", "--", "sh", "-c", "echo one >>copy; cat copy copy >>twice; cat twice", stdout=log)
    recorded = read_record(lineage)
    assert (set(recorded.outputs), recorded.inputs, recorded.gaps) == ({"copy", "twice"}, {}, [])


def test_a_dynamically_linked_go_program_is_a_gap(lineage):
    rclone = shutil.which("rclone") or pytest.skip("needs rclone")
    [gap] = record(lineage, [rclone, "version", "--config=/dev/null"]).record["gaps"]
    assert "rclone is a Go program" in gap["message"]


@pytest.mark.parametrize("library", ["s3fs.core", "aiobotocore.response", "s3transfer.manager"])
def test_any_s3_library_may_be_imported_first(lineage, library):
    assert record(lineage, [sys.executable, "-c", f"import {library}"]).gaps == []


def test_programs_that_the_probe_cannot_follow_in_a_pod_are_gaps(namespace, klineage, tmp_path):
    """The MPI operator's images give sshd a capability, and run as a user."""
    tools = tmp_path / "tools"
    tools.mkdir()
    shutil.copy(shutil.which("rclone") or pytest.skip("needs rclone"), tools)
    shutil.copy(shutil.which("cat"), tools / "capable")
    os.setxattr(tools / "capable", "security.capability", bytes.fromhex("0100000200040000" + "00" * 12))
    common = {"image": "localhost/python:3.11", "volumeMounts": [{"name": "tools", "mountPath": "/tools"}]}
    containers = [
        {"name": "capable", "command": ["sh", "-c", "/tools/capable /dev/null; true"], **common},
        {"name": "go", "command": ["/tools/rclone", "version", "--config=/dev/null"], **common},
    ]
    volumes = [{"name": "tools", "hostPath": {"path": str(tools)}}]
    pod = {"containers": containers, "volumes": volumes, "securityContext": {"runAsUser": 1000}}

    klineage.apply(job("train", [], pod=pod))

    assert sorted(gap["message"].partition(",")[0] for gap in klineage.json("show")["gaps"]) == [
        "/tools/capable has file capabilities",
        "/tools/rclone is a Go program",
    ]


def test_a_python_off_path_is_found_however_it_is_started(namespace, klineage):
    """As in the images that uv builds."""
    folder = namespace.claim("app", {"empty": ""})
    namespace.apply(job("copy", ["install", "-D", "/usr/bin/python3.11", "/app/.venv/bin/python"], claims=["app"]))
    namespace.kubectl("wait", "job/copy", "--for=condition=Complete", "--timeout=120s")
    mounts = [{"name": "app", "mountPath": "/app"}, {"name": "hider", "mountPath": "/usr/bin/python3.11"}]
    train = "open('/tmp/model', 'w').write('weights')"
    commands = {
        "directly": ["/app/.venv/bin/python", "-c", train],
        "by-a-shell": ["sh", "-c", f'sleep 1; /app/.venv/bin/python -c "{train}"; true'],
    }
    common = {"image": "localhost/python:3.11", "volumeMounts": mounts}
    volumes = [
        {"name": "app", "hostPath": {"path": folder}},
        {"name": "hider", "hostPath": {"path": f"{folder}/empty"}},
    ]
    containers = [{"name": name, "command": command, **common} for name, command in commands.items()]

    klineage.apply(job("train", [], pod={"containers": containers, "volumes": volumes}))

    shown = klineage.json("show")
    assert shown["complete"]
    assert [hashes(files({"tasks": [task]}, "outputs")) for task in shown["tasks"]] == [
        {"/tmp/model": sha256("weights")}
    ] * 2

import os
import sys
import time

import pytest

from tests.support.capture import compile_c, hashes, read_record, record, sha256, snapshot, write_files
from tests.support.plugin import ROOT

# Lets a workload wait until the recorder has read a file, which moves the file's access time.
AWAIT_HASH = """
import os, time
def await_hash(name):
    patience = time.time() + 20  # For file systems that keep no access times.
    while os.stat(name).st_atime_ns <= os.stat(name).st_mtime_ns and time.time() < patience:
        time.sleep(0.02)
    time.sleep(0.3)
"""
# Keeps the recorder from seeing anything until the workload's last step.
HOLD_RECORDER = """
import atexit, os, signal, subprocess
recorder = int(subprocess.check_output(["pgrep", "-P", str(os.getppid()), "-f", "pod_shim[.]recorder[.]local"]))
os.kill(recorder, signal.SIGSTOP)
atexit.register(os.kill, recorder, signal.SIGCONT)
"""


def test_an_input_that_changed_first_keeps_its_size_and_time_and_still_links(lineage):
    first = record(lineage, "open('last.ckpt', 'w').write('step 100')")
    resume = """
before = os.stat("last.ckpt")
open("last.ckpt").read()
open("last.ckpt", "w").write("step 200")
os.utime("last.ckpt", ns=(before.st_atime_ns, before.st_mtime_ns))
"""
    resumed = record(lineage, HOLD_RECORDER + resume, "--hash=all")  # Otherwise the first run's hash is reused.

    read, written = resumed.inputs["last.ckpt"], first.outputs["last.ckpt"]
    assert (read["sha256"], read["size"], read["modified"]) == (None, 8, written["modified"])
    assert "changed" in read["unhashed"]
    assert hashes(resumed.outputs) == {"last.ckpt": sha256("step 200")}
    assert first.record["id"] in lineage("trace", "last.ckpt", "-o", "json").stdout


def test_an_input_that_only_moved_keeps_its_hash(lineage):
    write_files(lineage.cwd, {"a": "A", "b": "B", "old/c": "C", "old/unread": "D"})
    steps = "[open(name).read() for name in ('a', 'b', 'old/c')]\n"
    steps += "os.rename('a', 'a2'); os.link('b', 'b2'); os.rename('old', 'new')"
    recorded = record(lineage, HOLD_RECORDER + steps)
    assert hashes(recorded.inputs) == {
        "a": sha256("A"),
        "b": sha256("B"),
        "old/c": sha256("C"),
        "old/unread": sha256("D"),
    }
    assert hashes(recorded.outputs) == {name: digest for name, digest in snapshot(lineage.cwd).items() if name != "b"}


def test_an_output_that_changes_after_it_was_hashed_is_hashed_again(lineage):
    steps = """
import mmap
held = open("held", "wb", buffering=0); held.write(b"one")
with open("mapped", "w+b", buffering=0) as file:
    file.write(b"one")
    mapping = mmap.mmap(file.fileno(), 0)
mapping[:1] = b"O"
for name in ("rotated", "replaced", "linked"):
    open(name, "w").write("one")
os.link("linked", "twin")
for name in ("held", "rotated", "replaced", "linked"):
    await_hash(name)
held.write(b"two")
mapping[1:] = b"NE"
os.remove("rotated")
open("replaced", "w").write("two")
open("linked", "a").write("two")
"""
    recorded = record(lineage, AWAIT_HASH + steps)
    assert hashes(recorded.outputs) == snapshot(lineage.cwd)
    assert [(name, use["sha256"]) for name, use in recorded.superseded] == [
        (n, sha256("one")) for n in ("replaced", "rotated")
    ]
    assert recorded.inputs == {}


def test_what_someone_else_wrote_is_not_our_output(lineage):
    steps = "open('shared', 'w').write('ours'); await_hash('shared'); print(flush=True); input(); open('shared').read()"
    with lineage.start("run", "--", sys.executable, "-c", AWAIT_HASH + steps, stdin=-1) as process:
        process.stdout.readline()
        (lineage.cwd / "shared").write_text("theirs")
        process.communicate("\n")
    recorded = read_record(lineage)
    assert (recorded.outputs, hashes(dict(recorded.superseded))) == ({}, {"shared": sha256("ours")})
    assert hashes(recorded.inputs) == {"shared": sha256("theirs")}


@pytest.mark.parametrize("lateness", [0, 0.6], ids=["at once", "by a recorder that is behind"])
def test_a_write_by_someone_else_just_after_ours_is_not_hashed_as_ours(lineage, lateness):
    steps = """
import contextlib, time
for name in ("shared", "backdated", "renamed.tmp", "labelled", "linked"):
    open(name, "w").write("ours")
time.sleep(0.02)
os.rename("renamed.tmp", "renamed"); os.link("linked", "twin")
time.sleep(0.02)
os.remove("twin"); os.chmod("labelled", 0o600); os.utime("labelled", (1, 1))
with contextlib.suppress(OSError): os.setxattr("labelled", "user.kind", b"model")
with open("copied", "w") as file:
    copy = os.dup(file.fileno())
os.write(copy, b"ours")
with open("inherited", "wb", buffering=0) as file:
    if not os.fork():
        time.sleep(0.1), file.write(b"ours"), os._exit(0)
os.wait()
print(flush=True); input()
"""
    with lineage.start("run", "--", sys.executable, "-c", HOLD_RECORDER + steps, stdin=-1) as process:
        process.stdout.readline()
        (lineage.cwd / "shared").write_text("OURS")
        for path in (lineage.cwd / "backdated", lineage.cwd / "renamed"):  # As `cp -p` leaves one.
            before = path.stat()
            path.write_text("OURS")
            os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        time.sleep(lateness)
        process.communicate("\n")
    outputs = read_record(lineage).outputs
    assert hashes(outputs) == {
        **dict.fromkeys(["shared", "backdated", "renamed"]),
        **dict.fromkeys(["copied", "inherited", "labelled", "linked"], sha256("ours")),
    }
    assert outputs["shared"]["size"] == 4


def test_renames_that_bypass_libc_are_followed(lineage, tmp_path):
    source = """
    #include <fcntl.h>
    #include <sys/syscall.h>
    #include "sys.h"
    int save(char *name, int close_first) {
      int fd = open("draft", O_WRONLY | O_CREAT | (close_first ? 0 : O_EXCL), 0644);
      write(fd, name, length(name));
      if (close_first) close(fd);
      SYS(renameat, AT_FDCWD, "draft", AT_FDCWD, name);
      return close_first || close(fd);
    }
    int main() { save("open", 0), save("open", 0), save("read", 1), open("read", O_RDONLY), save("deep/closed", 1); }
    """
    (lineage.cwd / "deep").mkdir()
    program = compile_c(source, tmp_path / "raw", f"-I{ROOT}/pod_shim/native", "-include", "unistd.h")
    recorded = record(lineage, [program])
    assert (hashes(recorded.outputs), recorded.inputs, recorded.gaps) == (snapshot(lineage.cwd), {}, [])


def test_a_folder_that_becomes_a_link_is_resolved_anew(lineage):
    write_files(lineage.cwd, {"data/a": "A", "data/b": "B", "v2/c": "C", "v2/d": "D"})
    (lineage.cwd / "data/link").symlink_to("../v2/c")
    recorded = record(lineage, ["sh", "-c", "cat data/a ./data/b data/link; rm -r data; ln -s v2 data; cat data/d"])
    assert set(recorded.inputs) == {"data/a", "data/b", "v2/c", "v2/d"}


def test_names_may_hold_any_bytes(lineage):
    names = [
        b"line\nbreak",
        b"\xff\xfe latin \xe9",
        b"\x1b[31m",
        b"x (deleted)",
        b"n" * 255,
        (b"d" * 200 + b"/") * 18 + b"z",
    ]
    write_files(lineage.cwd / "in", {os.fsdecode(name): name for name in names})
    recorded = record(lineage, ["cp", "-rT", "in", "out"])
    for side, entries in (("in", recorded.inputs), ("out", recorded.outputs)):
        assert hashes(entries) == {f"{side}/{os.fsdecode(name)}": sha256(name) for name in names}


def test_very_many_outputs_still_follow_their_folder(lineage):
    """More than the recorder keeps in memory."""
    steps = """
os.mkdir("draft")
for index in range(20_000):
    open(f"draft/{index}", "w").write(str(index))
await_hash("draft/19999")
open("draft/1").read(); open("draft/2", "a").write("+"); os.remove("draft/3")
os.rename("draft", "final")
"""
    recorded = record(lineage, AWAIT_HASH + steps)
    assert (hashes(recorded.outputs), recorded.inputs, recorded.gaps) == (snapshot(lineage.cwd), {}, [])

"""Compiles the native libraries for every machine that the shim supports."""

from __future__ import annotations

import subprocess
import sys
import tempfile
from pathlib import Path

from pod_shim.native import BUILT, MACHINES

C_SOURCES = {
    "boot": ["boot", "init", "recorder", "container", "cgroup", "endpoint", "processes"],
    "probe": [
        "probe", "names", "changes", "closes", "sockets", "held", "journal", "libraries", "files", "exec", "signals",
        "processes",
    ],
}  # fmt: skip
# Callers may pass NULL whatever libc's headers promise, and a cancelled thread unwinds through our wrappers.
C_FLAGS = (
    "-c -std=gnu2x -O2 -g0 -Wall -Werror -fPIC -fno-builtin -fno-stack-protector -fvisibility=hidden "
    "-fno-delete-null-pointer-checks -fasynchronous-unwind-tables"
)


def zig(*arguments: str) -> None:
    subprocess.run([sys.executable, "-m", "ziglang", *arguments], cwd=BUILT.parent, check=True)


def build(machine: str, drafts: Path) -> None:
    target = ("-target", f"{machine}-linux-gnu.2.17")
    for name, sources in C_SOURCES.items():
        objects = [f"{drafts}/{source}.o" for source in sources]
        for source, compiled in zip(sources, objects):
            zig("cc", *target, *C_FLAGS.split(), f"{source}.c", "-o", compiled)
        # glibc gives only its headers: the libraries link to nothing.
        link = ("-shared", "-s", "-nostdlib", "-Wl,-Bsymbolic", "-Wl,--eh-frame-hdr", "-Wl,-z,defs")
        zig("cc", *target, *link, *objects, "-o", f"{drafts}/{name}.so")
    bare = ("-target", f"{machine}-linux-none")
    zig("build-lib", "-dynamic", "-OReleaseSmall", *bare, "seal.zig", f"-femit-bin={drafts}/seal.so")
    install(machine, drafts)


def build_32_bit(drafts: Path) -> None:
    zig("cc", "-target", "x86-linux-gnu.2.17", "-shared", "-s", "-nostdlib", "decline.c", "-o", f"{drafts}/boot.so")
    install("i686", drafts)


def install(machine: str, drafts: Path) -> None:
    for library in drafts.glob("*.so"):  # One that a process has mapped must be replaced, not overwritten.
        library.replace(BUILT / f"{library.stem}-{machine}.so")


if __name__ == "__main__":
    BUILT.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=BUILT) as folder:
        build_32_bit(Path(folder))
        for each_machine in MACHINES:
            build(each_machine, Path(folder))

import functools
import re
import shutil
import subprocess
import uuid
from pathlib import Path

import pytest

from tests.harmless.downloads import debian
from tests.harmless.twins import Twins
from tests.support.cluster import PYTHON_IMAGE

PROGRAMS = Path(__file__).with_name("programs")
INSTALLED = (
    "/usr/bin/tini",
    "/usr/bin/tini-static",
    "/usr/bin/pgrep",
    "/usr/bin/pkill",
    "/usr/sbin/chroot",
    "/usr/bin/setpriv",
    "/usr/lib/x86_64-linux-gnu/libjemalloc.so.2",
    "/usr/lib/x86_64-linux-gnu/libtcmalloc_minimal.so.4",
)
BUILDS = (
    "musl-gcc $P/hello.c -o usr/local/bin/hello-musl",
    "cc -static $P/hello.c -o usr/local/bin/hello-static",
    "cc -nostdlib -fPIE -pie $P/no_libc.c -o usr/local/bin/hello-no-libc",
    "cc -m32 -nostdlib -fPIE -pie $P/no_libc.c -o usr/local/bin/hello-32 -Wl,--dynamic-linker=/usr/lib32/ld-linux.so.2",
    "cc -shared -fPIC $P/static_tls.c -o usr/lib/libtls.so",
    "cc $P/hello.c -o usr/local/bin/hello-tls -Wl,--no-as-needed -Lusr/lib -ltls",
    "cc -O2 -pthread $P/awkward.c -o usr/local/bin/awkward",
)


@pytest.fixture(scope="session")
def toolbox(cluster, tmp_path_factory):
    """The Python image, with inits, allocators, and programs of every awkward build."""
    root = tmp_path_factory.mktemp("toolbox")

    def put(source, target):
        (root / target).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, root / target)

    for path in INSTALLED:
        put(path, path[1:])
        needs = subprocess.run(["ldd", path], capture_output=True, text=True).stdout
        for library in set(re.findall(r"=> (/\S+)", needs)) - {"/lib/x86_64-linux-gnu/libc.so.6"}:
            put(library, f"usr{library}")
    put("/lib/ld-musl-x86_64.so.1", "usr/lib/ld-musl-x86_64.so.1")
    put(debian("libc6-i386") / "lib32/ld-linux.so.2", "usr/lib32/ld-linux.so.2")
    put(debian("dumb-init") / "usr/bin/dumb-init", "usr/bin/dumb-init")
    put(debian("busybox-static") / "bin/busybox", "usr/local/bin/busybox")
    for script in PROGRAMS.glob("*.py"):
        put(script, f"usr/local/bin/{script.stem}")
    subprocess.run(f"P='{PROGRAMS}'; {' && '.join(BUILDS)}", shell=True, cwd=root, check=True)
    return cluster.image(f"localhost/toolbox:{uuid.uuid4().hex[:8]}", root, "--base", PYTHON_IMAGE)


@pytest.fixture
def twins(namespace, klineage, toolbox):
    return functools.partial(Twins, namespace, klineage, toolbox)

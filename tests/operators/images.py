"""The test cluster's Python image, with the `ray` command or with OpenSSH added."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from tests.operators.workloads import PROGRAMS
from tests.support.cluster import PYTHON_IMAGE

# With these and the bootstrap file, Ray neither probes cloud metadata addresses nor reports its use.
RAY_VARIABLES = (
    "HOME=/home/ray",
    "RAY_USAGE_STATS_ENABLED=0",
    "RAY_USAGE_STATS_REPORT_URL=off",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0",
    "RAY_AUTH_MODE=disabled",
    "AWS_EC2_METADATA_DISABLED=true",
    "PIP_NO_INDEX=1",
    # Ray gives up on its own processes if they start slowly, as they do on a busy machine.
    "RAY_DASHBOARD_STARTUP_TIMEOUT_S=240",
    "RAY_DASHBOARD_SUBPROCESS_MODULE_WAIT_READY_TIMEOUT=240",
    "RAY_agent_register_timeout_ms=240000",
    "RAY_worker_register_timeout_seconds=240",
    "RAY_health_check_failure_threshold=60",
    "RAY_worker_niceness=0",
)


def ray_image(namespace, folder):
    _put(PROGRAMS / "ray_launcher.py", folder / "usr/local/bin/ray")
    (folder / "home/ray").mkdir(parents=True)
    (folder / "home/ray/ray_bootstrap_config.yaml").write_text("{}")
    options = [word for variable in RAY_VARIABLES for word in ("--env", variable)]
    return namespace.image(f"localhost/ray:{namespace.name}", folder, "--base", PYTHON_IMAGE, *options)


def ssh_image(namespace, folder):
    """Debian's packages are unpacked and not installed, which would start a server on this machine."""
    unpacked, root = folder / "unpacked", folder / "root"
    unpacked.mkdir(parents=True)
    subprocess.run(
        ["apt-get", "-qq", "download", "openssh-server", "openssh-client", "libwrap0"], cwd=folder, check=True
    )
    for package in folder.glob("*.deb"):
        subprocess.run(["dpkg", "--extract", package, unpacked], check=True)
    search = {**os.environ, "LD_LIBRARY_PATH": ":".join(map(str, unpacked.glob("usr/lib/*-gnu")))}
    for program in ("usr/sbin/sshd", "usr/bin/ssh"):
        _put(unpacked / program, root / program)
        for library in re.findall(
            r"=> (/\S+)", subprocess.check_output(["ldd", root / program], env=search, text=True)
        ):
            if not library.endswith("/libc.so.6"):
                _put(library, root / "usr/lib" / Path(library).name)
    (root / "run/sshd").mkdir(parents=True)
    (root / "etc/ssh").mkdir(parents=True)
    (root / "etc/passwd").write_text("root:*:0:0::/root:/bin/bash\nsshd:*:100:65534::/run/sshd:/bin/false\n")
    (root / "etc/ssh/sshd_config").write_text("HostKey /root/.ssh/id_rsa\nStrictModes no\n")
    (root / "etc/ssh/ssh_config").write_text("StrictHostKeyChecking no\nUserKnownHostsFile /dev/null\n")
    return namespace.image(f"localhost/ssh:{namespace.name}", root, "--base", PYTHON_IMAGE)


def _put(source, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, target)
    target.chmod(0o755)

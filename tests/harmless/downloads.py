"""Other Pythons, other C libraries and small programs. Each is fetched once, into build/, where pods can mount it."""

import shutil
import subprocess

import pytest
from filelock import FileLock

from tests.support.plugin import ROOT

DOWNLOADS = ROOT / "build/downloads"


def conda(package, platform="linux-64"):
    """The prefix of an environment that holds a package of conda-forge, such as "python=3.8"."""

    def install(folder):
        command = ["micromamba", "create", "-qy", "--platform", platform, "-c", "conda-forge", "-p", folder, package]
        subprocess.run(command, check=True)

    return _once("micromamba", f"{package.replace('=', '-')}-{platform}", install)


def debian(package):
    """The root of a package that is unpacked, not installed."""

    def install(folder):
        folder.mkdir()
        subprocess.run(["apt-get", "-qq", "download", package], cwd=folder, check=True)
        [archive] = folder.iterdir()
        subprocess.run(["dpkg", "--extract", archive, folder], check=True)

    return _once("apt-get", package, install)


def _once(client, name, install):
    folder, done = DOWNLOADS / name, DOWNLOADS / f"{name}.done"
    if not done.exists():
        if not shutil.which(client):
            pytest.skip(f"needs {client}")
        DOWNLOADS.mkdir(parents=True, exist_ok=True)
        with FileLock(DOWNLOADS / f"{client}.lock"):
            if not done.exists():
                shutil.rmtree(folder, ignore_errors=True)
                install(folder)
                done.touch()
    return folder

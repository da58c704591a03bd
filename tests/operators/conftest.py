import subprocess
import sys

import pytest

from tests.support.crds import install_crds
from tests.support.plugin import ROOT


@pytest.fixture
def operators(cluster, namespace):
    """Has the named CRDs served in the test's namespace: by their real operator if there is one, else by a stand-in."""
    real, processes = install_crds(cluster), []

    def serve(*crds):
        if missing := [crd for crd in crds if crd not in real]:
            command = [sys.executable, "-m", "kind.stand_ins", namespace.name, *missing]
            processes.append(subprocess.Popen(command, cwd=ROOT, env=namespace.env))

    yield serve
    crashed = [process.args for process in processes if process.poll() is not None]
    for process in processes:
        process.kill()
        process.wait()
    assert not crashed

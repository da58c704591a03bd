"""Runs parts of CPython's own test suite bare and recorded, in two pods of the test cluster, and lists differences.

python -m benchmarks.cpython_suite [os | signal | ...]...

The default parts take several minutes.
"""

import sys
import tempfile
from collections import Counter
from pathlib import Path

from tests.harmless.cpython import differences, run_suite
from tests.support.cluster import Cluster, Namespace
from tests.support.plugin import Plugin

PARTS = ("os", "posix", "subprocess", "signal", "shutil", "multiprocessing_fork", "multiprocessing_spawn")


def main(parts):
    with tempfile.TemporaryDirectory() as folder:
        namespace = Namespace(Cluster(), Path(folder))
        try:
            plugin = Plugin(Path(folder, "user"), {"KUBECONFIG": namespace.kubeconfig, "PATH": namespace.path})
            bare, recorded = run_suite(namespace, plugin, parts)
        finally:
            namespace.delete()
    for name, results in (("bare", bare), ("recorded", recorded)):
        tally = Counter(verdict.split(":")[0] for verdict in results.values())
        print(f"{name:10}", ", ".join(f"{count} {result}" for result, count in tally.items()))
    for test, (one, other) in differences(bare, recorded).items():
        print(f"{test}: {one} bare, {other} recorded")


if __name__ == "__main__":
    main(sys.argv[1:] or PARTS)

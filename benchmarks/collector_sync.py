"""Times `sync` with the chart's collector on the test cluster: `python -m benchmarks.collector_sync [RUNS]`.

Each run has 500 files, or at most FILES inputs and as many outputs if that variable is set.
"""

import os
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from benchmarks import big_store
from benchmarks.sync_speed import timed
from kubectl_lineage.cluster.api import Api
from kubectl_lineage.cluster.arguments import KubectlArguments
from kubectl_lineage.store import Store
from tests.support import chart
from tests.support.cluster import Cluster

FILES = int(os.environ.get("FILES", big_store.USES))


def fill(folder, namespace, runs):
    """In another process, since a child's peak memory starts from its parent's."""
    if not os.fork():
        store, cluster = Store.open(folder), Api.connect(KubectlArguments()).cluster()
        for number in range(runs):
            run = big_store.make_run(number, (1_700_000_000 + 60 * number) * 10**9)
            for task in run.tasks:
                task.inputs, task.outputs = task.inputs[:FILES], task.outputs[:FILES]
            store.save_run(replace(run, cluster=cluster, workload=replace(run.workload, namespace=namespace)))
        os._exit(0)
    os.wait()


def measure(work, namespace, runs):
    os.environ |= {"KUBECONFIG": namespace.kubeconfig, "PATH": namespace.path}
    ours, theirs, sync = work / "ours", work / "theirs", ("sync", "collector", "-n", namespace.name)
    fill(ours, namespace.name, runs)
    timed(f"first sync, sending {runs:,} runs", ours, *sync)
    timed("first sync, fetching them", theirs, *sync)
    for store in (ours, theirs, ours, theirs):
        timed(f"nothing new ({store.name})", store, *sync)
    timed("a question, with its fetch", theirs, "show", "job/train-7")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chart.release(Cluster(), Path(folder)) as release:
        release.install(collector={"persistence": {"enabled": False}})
        measure(Path(folder), release.team, int(sys.argv[1]) if sys.argv[1:] else 10_000)

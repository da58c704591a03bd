"""What `kubectl lineage apply` adds to `kubectl apply` and `kubectl wait`: `python -m benchmarks.submitting`.

The kubelet notices an exit only once a second, so single runs differ by that much, and means are compared.
"""

import json
import os
import random
import statistics
import tempfile
import time
from pathlib import Path

from kubectl_lineage.views.text import table
from tests.support.cluster import Cluster, Namespace, job
from tests.support.plugin import Plugin

ROUNDS = int(os.environ.get("ROUNDS", 10))


def main(folder):
    namespace = Namespace(Cluster(), folder)
    plugin = Plugin(folder / "machine", {"KUBECONFIG": namespace.kubeconfig, "PATH": namespace.path})

    def plain(manifest):
        namespace.kubectl("apply", "-f", "-", stdin=manifest)
        namespace.kubectl("wait", "-f", "-", "--for=condition=Complete", "--timeout=120s", stdin=manifest)

    ways = {
        "kubectl apply, kubectl wait": plain,
        "kubectl lineage apply": lambda manifest: plugin("apply", "-f", "-", "--require-complete", stdin=manifest),
        "kubectl apply": lambda manifest: namespace.kubectl("apply", "-f", "-", stdin=manifest),
        "kubectl lineage apply --detach": lambda manifest: plugin("apply", "-f", "-", "--detach", stdin=manifest),
    }
    seconds = {way: [] for way in ways}
    try:
        for number in range(ROUNDS + 1):
            for position, (way, submit) in enumerate(ways.items()):
                manifest = job(f"job-{number}-{position}", "open('/tmp/out', 'w').write('x')", suspend=position > 1)
                time.sleep(random.random() if position < 2 else 0)  # Out of step with the kubelet.
                started = time.monotonic()
                submit(json.dumps(manifest))
                if number > 0:  # The first sets up the namespace.
                    seconds[way].append(time.monotonic() - started)
    finally:
        namespace.delete()
    measures = (statistics.mean, min, max)
    rows = [[way, *(f"{measure(times):.2f} s" for measure in measures)] for way, times in seconds.items()]
    print("\n".join(table(["COMMAND", "MEAN", "FASTEST", "SLOWEST"], rows)))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))

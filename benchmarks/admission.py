"""Time that the webhook takes to answer: `python -m benchmarks.admission`. It needs the test cluster.

The webhook runs on loopback over TLS, and creates its objects in the real cluster while it is timed.
"""

import json
import statistics
import tempfile
import time
from pathlib import Path

from tests.support.cluster import Cluster, Namespace, eventually, job
from tests.support.servers import Server

ADMISSIONS = 500
A_SECOND = 20


def main() -> None:
    cluster = Cluster()
    with tempfile.TemporaryDirectory() as folder:
        namespace = Namespace(cluster, Path(folder))
        try:
            with Server("webhook", Path(folder), cluster.env, "--collector-url=https://x.invalid") as webhook:
                first, *rest = admit_all(webhook, namespace.name)
                sessions = ("get", "secrets", "-l=kubectl-lineage/component=session", "-oname")
                eventually(lambda: len(namespace.kubectl(*sessions).split()) == ADMISSIONS + 1)
        finally:
            namespace.delete()
    percentiles = statistics.quantiles(rest, n=100)
    print(f"{ADMISSIONS} Jobs, {A_SECOND} a second, each with a session Secret\n")
    print("| First in a namespace | Median | 99th percentile | Slowest | Target |\n|---|---|---|---|---|")
    print(f"| {first:.1f} ms | {percentiles[49]:.1f} ms | {percentiles[98]:.1f} ms | {max(rest):.1f} ms | 10 ms |")


def admit_all(webhook: Server, namespace: str) -> list[float]:
    connection, milliseconds = webhook.connect(), []
    connection.connect()
    for number in range(ADMISSIONS + 1):
        workload = job(f"train-{number}", "train()", claims=["data", "models"])
        request = {"uid": str(number), "namespace": namespace, "operation": "CREATE", "object": workload}
        body = json.dumps({"request": request}).encode()
        started = time.perf_counter()
        connection.request("POST", webhook.mutate_path, body)
        answer = connection.getresponse().read()
        milliseconds.append((time.perf_counter() - started) * 1000)
        assert "patch" in json.loads(answer)["response"], answer
        time.sleep(1 / A_SECOND)
    return milliseconds


if __name__ == "__main__":
    main()

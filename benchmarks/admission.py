"""Time that the webhook takes to answer: `python -m benchmarks.admission`. It needs the test cluster.

The webhook runs on loopback over TLS, and makes its dry runs and objects in the real cluster while it is timed.
"""

import json
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPSConnection
from pathlib import Path

from tests.support.cluster import Cluster, Namespace, job
from tests.support.servers import Server

ADMISSIONS = 300
LONE = 20  # Each after a pause, in which the webhook forgets that the namespace has its objects.
BURST = 50


def main() -> None:
    cluster = Cluster()
    with tempfile.TemporaryDirectory() as folder:
        namespace = Namespace(cluster, Path(folder))
        try:
            with Server("webhook", Path(folder), cluster.env, "--collector-url=https://x.invalid") as webhook:
                connection = webhook.connect()
                connection.connect()
                first, *rest = (admit(webhook, connection, namespace.name, number) for number in range(ADMISSIONS + 1))
                lone = [admit(webhook, connection, namespace.name, number, pause=1.1) for number in range(LONE)]
                with ThreadPoolExecutor(BURST) as pool:
                    burst = list(pool.map(lambda n: admit(webhook, webhook.connect(), namespace.name, n), range(BURST)))
        finally:
            namespace.delete()
    percentiles = statistics.quantiles(rest, n=100)
    print(f"First in a namespace: {first:.0f} ms")
    print(f"{ADMISSIONS} in turn: median {percentiles[49]:.0f} ms, 99th percentile {percentiles[98]:.0f} ms, target 50")
    print(f"{LONE} a second apart: median {statistics.median(lone):.0f} ms, slowest {max(lone):.0f} ms")
    print(f"{BURST} at once: slowest {max(burst):.0f} ms")


def admit(webhook: Server, connection: HTTPSConnection, namespace: str, number: int, pause: float = 0) -> float:
    """Milliseconds."""
    time.sleep(pause)
    workload = job(f"train-{number}", "train()", claims=["data", "models"])
    request = {"uid": str(number), "namespace": namespace, "operation": "CREATE", "object": workload}
    body = json.dumps({"request": request}).encode()
    started = time.perf_counter()
    connection.request("POST", webhook.mutate_path, body)
    answer = connection.getresponse().read()
    milliseconds = (time.perf_counter() - started) * 1000
    assert "patch" in json.loads(answer)["response"], answer
    return milliseconds


if __name__ == "__main__":
    main()

"""What tracing adds to each Ray call: `python -m benchmarks.ray_calls`. Ray runs in an empty network namespace."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CALLS = 3000
ROUNDS = 3
OFFLINE = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


def measure() -> None:
    """Prints the worker's CPU time for each call, in microseconds."""
    import ray

    def work(number: int | None) -> float:
        if number is not None:
            Path(f"{number}.txt").write_text(str(number))
        return time.process_time()

    class Actor:
        def call(self, number: int | None) -> float:
            return work(number)

    class AsyncActor:
        async def call(self, number: int | None) -> float:
            return work(number)

    def cost(method, touch: bool = False) -> float:
        ray.get([method.remote(None) for _ in range(300)])
        clock = ray.get([method.remote(number if touch else None) for number in range(CALLS)])
        return (max(clock) - min(clock)) / CALLS * 1e6

    ray.init(num_cpus=1, object_store_memory=80_000_000, include_dashboard=False, logging_level="ERROR")
    actors = [ray.remote(num_cpus=0)(kind).remote() for kind in (Actor, AsyncActor)]
    costs = {
        "empty task": cost(ray.remote(work)),
        "task that writes a file": cost(ray.remote(work), touch=True),
        "empty actor call": cost(actors[0].call),
        "empty async actor call": cost(actors[1].call),
    }
    Path("costs.json").write_text(json.dumps(costs))


def run(*launcher: str) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")  # Stops Ray's probes of cloud metadata addresses.
        environment = os.environ | {"HOME": home, "RAY_TMPDIR": home, "KUBECTL_LINEAGE_STORE": f"{home}/.lineage"}
        environment |= {"RAY_USAGE_STATS_ENABLED": "0", "RAY_USAGE_STATS_REPORT_URL": "off"}
        environment |= {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}  # Keeps Ray on loopback.
        command = [*OFFLINE, *launcher, sys.executable, os.path.abspath(__file__), "measure"]
        subprocess.run(command, cwd=home, env=environment, check=True, capture_output=True)
        return json.loads(Path(home, "costs.json").read_text())


def main() -> None:
    traced = (str(Path(sys.executable).with_name("kubectl-lineage")), "run", "--")
    rounds = [(run(), run(*traced)) for _ in range(ROUNDS)]
    print(f"{'WORKER CPU PER CALL':26}{'PLAIN':>10}{'TRACED':>10}{'ADDED':>10}")
    for name in rounds[0][0]:
        before, after = (min(pair[side][name] for pair in rounds) for side in (0, 1))
        print(f"{name:26}{before:7.0f} us{after:7.0f} us{after - before:7.0f} us")


if __name__ == "__main__":
    measure() if sys.argv[1:] else main()

"""Times workloads bare, under `kubectl lineage run` and under the peer, in one run.

    unshare -n python -m benchmarks.overhead [--peer VENV] [--runs N] [NAME...]

The peer is a virtual environment with roar-cli==0.4.7. It sends telemetry, so it runs only where there is no network.
Each figure is the best of the runs. The peer runs once on the workloads that take it more than 10 s.
"""

import argparse
import os
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

WORKLOADS = Path(__file__).resolve().with_name("workloads.py")
TARGETS = {"empty": 20, "processes": 20, "small_reads": 60, "checkpoint": 3, "small_files": 80}


def launchers(arguments, scratch):
    yield "bare", [], {}
    yield "ours", [arguments.plugin, "run", "--"], {"KUBECTL_LINEAGE_STORE": f"{scratch}/store"}
    if arguments.peer:  # As it starts in a pod, less its install step.
        environment = {
            "DO_NOT_TRACK": "1",
            "ROAR_NO_TELEMETRY": "1",
            "ROAR_RUNTIME_INSTALL": "skip",
            "GLAAS_URL": "http://127.0.0.1:9",
            "AWS_EC2_METADATA_DISABLED": "true",
            "ROAR_EXECUTION_BACKEND": "k8s",
            "ROAR_K8S_BUNDLE_DIR": f"{scratch}/bundle",
            "ROAR_K8S_STATE_DIR": f"{scratch}/state",
            "ROAR_K8S_POD_UID": "u1",
            "ROAR_K8S_POD_NAME": "p1",
            "PATH": f"{arguments.peer}/bin:{os.environ['PATH']}",
        }
        yield "peer", [f"{arguments.peer}/bin/python", "-m", "roar.backends.k8s.pod_entry"], environment


def best_times(arguments, name, data):
    best = {}
    for _ in range(arguments.runs):
        with tempfile.TemporaryDirectory(dir=data.parent) as scratch:
            for tool, prefix, environment in launchers(arguments, scratch):
                if tool == "peer" and best.get(tool, 0) > 10:
                    continue
                (data / "tuned.ckpt").unlink(missing_ok=True)
                command, started = [*prefix, sys.executable, WORKLOADS, name, data], time.monotonic()
                subprocess.run(command, env=os.environ | environment, cwd=scratch, capture_output=True, check=True)
                best[tool] = min(time.monotonic() - started, best.get(tool, 1e9))
    return best


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(TARGETS))
    parser.add_argument("--peer", type=os.path.abspath)
    parser.add_argument("--plugin", type=os.path.abspath, default=WORKLOADS.parents[1] / "dist/kubectl-lineage")
    parser.add_argument("--runs", type=int, default=5)
    arguments = parser.parse_args()
    if arguments.peer and any(name != "lo" for _, name in socket.if_nameindex()):
        parser.error("run the peer under `unshare -n`")
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        data = Path(folder, "data")
        subprocess.run([sys.executable, WORKLOADS, "prepare", data], check=True, stdout=subprocess.DEVNULL)
        os.sync()
        print(f"{'workload':14}{'bare s':>9}{'ours adds':>11}{'peer adds':>11}{'ratio':>8}{'target':>8}")
        for name in arguments.names or TARGETS:
            best = best_times(arguments, name, data)
            ours = best["ours"] - best["bare"]
            line = f"{name:14}{best['bare']:9.3f}{ours:11.3f}"
            if "peer" in best:
                peer = best["peer"] - best["bare"]
                line += f"{peer:11.3f}{f'1/{peer / ours:.0f}':>8}{f'1/{TARGETS[name]}':>8}"
            print(line, flush=True)


if __name__ == "__main__":
    main()

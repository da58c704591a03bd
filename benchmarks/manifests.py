"""Times `diff` and `prepare` on small and large manifests, and how fast bad ones are refused.

Usage: python -m benchmarks.manifests [PLUGIN]
"""

import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

JOB = """\
apiVersion: batch/v1
kind: Job
metadata:
  name: train-{number}
  labels:
    app: sweep
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      containers:
      - name: train
        image: trainer:1
        command: [python, train.py, --seed, "{number}"]
        env:
        - name: EPOCHS
          value: "3"
        resources:
          limits: {{cpu: "4", memory: 16Gi, nvidia.com/gpu: 1}}
        volumeMounts:
        - name: data
          mountPath: /data
      volumes:
      - name: data
        persistentVolumeClaim:
          claimName: data
"""


def manifests():
    """Each one's name and text, and the exit code that it must give."""
    one = JOB.format(number=0)
    script = "    print('one line of a long training script', flush=True)\n" * 15_000
    bundle = f"apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: code\ndata:\n  train.py: |\n{script}---\n"
    pod = {"containers": [{"name": "train", "image": "trainer:1", "env": [{"name": "EPOCHS", "value": "3"}]}]}
    item = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "a"}, "spec": {"template": {"spec": pod}}}
    bomb = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12))
    yield "1 Job", one, 0
    for count in (100, 1000):
        yield f"{count} Jobs", "---\n".join(JOB.format(number=number) for number in range(count)), 0
    yield (
        "1000 Jobs in a JSON List",
        json.dumps({"apiVersion": "v1", "kind": "List", "items": [item] * 1000}, indent=2),
        0,
    )
    yield "1 Job after 10 large ConfigMaps", bundle * 10 + one, 0
    yield "alias bomb (refused)", one + bomb, 1
    yield "oversized (refused)", one + "#" * (17 << 20), 1


def measure(command, environment, code):
    """Median wall and CPU time in milliseconds, over five runs or as many as fit in five seconds."""
    walls, cpus = [], []
    while len(walls) < 5 and sum(walls) < 5:
        cpu, start = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.perf_counter()
        result = subprocess.run(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
        walls.append(time.perf_counter() - start)
        cpus.append(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - cpu)
        assert result.returncode == code, result.stderr
    return f"{statistics.median(walls) * 1000:.0f} ({statistics.median(cpus) * 1000:.0f})"


def main():
    plugin = sys.argv[1] if len(sys.argv) > 1 else Path(sys.executable).with_name("kubectl-lineage")
    print(f"{'INPUT':34}{'KIB':>7}{'DIFF MS (CPU)':>18}{'PREPARE MS (CPU)':>20}")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "train.yaml")
        environment = os.environ | {"XDG_CONFIG_HOME": folder, "KUBECTL_LINEAGE_STORE": folder}
        for name, text, code in manifests():
            path.write_text(text)
            diff, prepare = (measure([plugin, verb, "-f", path], environment, code) for verb in ("diff", "prepare"))
            print(f"{name:34}{len(text) >> 10:7}{diff:>18}{prepare:>20}", flush=True)


if __name__ == "__main__":
    main()

"""Measures the shim in a real pod of the test cluster, against the same programs run bare in that pod.

python -m benchmarks.in_pod [latency] [footprint] [hashing] [million] [imports] [training]

The first three take two minutes together, `million` three and `training` fifteen.
"""

import json
import sys
import tempfile
from pathlib import Path

from tests.support.cluster import Cluster, Namespace, eventually, job
from tests.support.plugin import Plugin

HERE = Path(__file__).parent


def main(parts):
    with tempfile.TemporaryDirectory() as folder:
        namespace = Namespace(Cluster(), Path(folder))
        try:
            files = {"init": "in_pod_driver.py", "workloads.py": "workloads.py"}
            data = {key: (HERE / name).read_text() for key, name in files.items()}
            namespace.apply({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "bench"}, "data": data})
            manifest = job("bench", ["/bench/init", *parts], packages=True)
            pod = manifest["spec"]["template"]["spec"]
            volumes = {
                "bench": {"configMap": {"name": "bench", "defaultMode": 0o755}},
                "data": {"emptyDir": {}},
                "many": {"emptyDir": {"medium": "Memory"}},
            }
            pod["volumes"] += [{"name": name, **source} for name, source in volumes.items()]
            pod["containers"][0]["volumeMounts"] += [{"name": name, "mountPath": f"/{name}"} for name in volumes]
            plugin = Plugin(Path(folder, "user"), {"KUBECONFIG": namespace.kubeconfig, "PATH": namespace.path})
            plugin("apply", "--detach", "--hash-timeout=10m", "-f", "-", stdin=json.dumps(manifest))
            eventually(lambda: {"succeeded", "failed"} & set(namespace.get("job/bench")["status"]), 1800, 10)
            print(namespace.kubectl("logs", "job/bench"), end="")
        finally:
            namespace.delete()


if __name__ == "__main__":
    main(sys.argv[1:] or ["latency", "footprint", "hashing"])

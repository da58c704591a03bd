"""Warm wall time of the commands that need no cluster, on a small store: `python -m benchmarks.commands [PLUGIN]`."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PLUGIN = os.path.abspath(sys.argv[1] if sys.argv[1:] else ROOT / "dist/kubectl-lineage")
MANIFEST = ROOT / "examples/digits/train.yaml"
COMMANDS = [
    "--help",
    "apply --help",
    f"diff -f {MANIFEST}",
    f"prepare -f {MANIFEST}",
    "runs",
    "show",
    "trace model",
    "graph model -o html",
    "compare sorted model",
    "verify model",
    "reproduce model",
    "export --format openlineage",
    "export model --format in-toto",
    "export model --format cyclonedx",
    "export model --format model-card",
    "export model --format csv",
    "ingest history.lineage",
    "tag data licence=cc-by",
    "check model --not-tagged recalled",
    "remap --all --mount-map /data=s3://data --dry-run",
    "delete --all --dry-run",
    "run -- true",
    "sync team",
]

with tempfile.TemporaryDirectory() as folder:
    environment = os.environ | {"KUBECTL_LINEAGE_STORE": f"{folder}/store", "XDG_CONFIG_HOME": f"{folder}/config"}

    def lineage(command):
        # Not through the shebang, where a version manager's wrapper would be timed too.
        words = [sys.executable, PLUGIN, *command.split()]
        return subprocess.run(words, cwd=folder, env=environment, capture_output=True, check=True).stdout

    def milliseconds(command):
        started = time.perf_counter()
        lineage(command)
        return (time.perf_counter() - started) * 1000

    Path(folder, "data").write_text("".join(f"{number}\n" for number in range(1000)))
    lineage("run -- sort -o sorted data")
    lineage("run -- sort -ro model sorted")
    Path(folder, "history.lineage").write_bytes(lineage("export model --ancestors"))
    for command in COMMANDS:
        print(f"{statistics.median(milliseconds(command) for _ in range(11)):5.0f} ms   {command.split(' /')[0]}")

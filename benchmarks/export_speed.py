"""Every export and drawing of a large ancestry: `python -m benchmarks.export_speed [FOLDER]`.

A model descends from a chain of 200 runs. Each reads 500 files and the model before, and the first 100,000 files.
"""

import sys
import tempfile
import time
from pathlib import Path

from benchmarks.big_store import MINUTE, file, make_run
from benchmarks.store_speed import report
from kubectl_lineage.store import Store

RUNS, FIRST_INPUTS = 200, 100_000
MODEL = f"pvc://data/chain/{RUNS - 1}/model.safetensors"


def build(folder: Path) -> None:
    store, first = Store.open(folder), time.time_ns() - RUNS * MINUTE
    if any(store.catalog.all()):
        return
    with store.transaction():
        for number in range(RUNS):
            run = make_run(4 * number, first + number * MINUTE)
            task = run.tasks[0]
            read, written = task.started + 1, task.finished
            if number:
                task.inputs.append(file(f"chain/{number - 1}/model.safetensors", read, written - MINUTE))
            else:
                task.inputs = [file(f"images/{it % 100:03}/{it:06}.jpg", read) for it in range(FIRST_INPUTS)]
            task.inputs.sort(key=lambda use: use.uri)
            task.outputs = [file(f"chain/{number}/model.safetensors", written, written)]
            store.save_run(run)


def main(folder: Path) -> None:
    build(folder)
    print("| Command | Time | CPU | Memory | Store |\n|---|---|---|---|---|")
    for form in ("in-toto", "cyclonedx", "model-card"):
        report(f"`export -o {form}`", folder, "export", MODEL, "-o", form, repeats=1)
    for form in ("openlineage", "csv", "archive"):
        report(f"`export -o {form} --ancestors`", folder, "export", MODEL, "-o", form, "--ancestors", repeats=1)
    for form in ("mermaid", "html"):
        report(f"`graph -o {form}`", folder, "graph", MODEL, "-o", form, repeats=1)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if sys.argv[1:] else scratch))

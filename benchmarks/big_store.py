"""Makes a large store for benchmarks: `python -m benchmarks.big_store FOLDER [RUNS]`.

Runs come in pipelines of four Jobs, `prepare-N`, `train-N`, `tune-N` and `evaluate-N`, each of which reads what the
one before wrote. Every run has 500 file uses, one of which is SHARED.
"""

import hashlib
import random
import sys
import time
from pathlib import Path

from kubectl_lineage.model import Cluster, Endpoint, FileUse, Mount, Origin, Run, Task, Workload, run_id, task_id
from kubectl_lineage.store import Store

STAGES = ("prepare", "train", "tune", "evaluate")
SHARED = "pvc://data/tokenizer.json"
USES = 500
CLUSTER = Cluster("cluster")
MOUNT = Mount("/data", "pvc://data", Endpoint.in_cluster(CLUSTER, "training"))
MINUTE = 60 * 10**9


def file(relative: str, used: int, modified: int = 0, content: str = "") -> FileUse:
    digest = hashlib.sha256((content or relative).encode()).hexdigest()
    return FileUse(
        f"{MOUNT.uri}/{relative}",
        f"/data/{relative}",
        digest,
        int(digest[:6], 16),
        modified,
        used,
        None,
        MOUNT.endpoint,
    )


def outputs(pipeline: int, stage: int, used: int, modified: int) -> list[FileUse]:
    names = [f"shard-{number:03}.bin" for number in range(100)] if stage == 0 else ["config.json", "model.safetensors"]
    return [file(f"runs/{pipeline:05}/{STAGES[stage]}/{name}", used, modified) for name in names]


def make_run(number: int, started: int) -> Run:
    pipeline, stage = divmod(number, len(STAGES))
    name, read, written = f"{STAGES[stage]}-{pipeline}", started + 10**9, started + MINUTE // 2
    task = Task(task_id(f"pod-{number}", "main", 0, 0), f"{name}-x", f"pod-{number}", "main", exit_code=0)
    task.started, task.finished, task.mounts = started, written, [MOUNT]
    task.image, task.image_digest = "trainer:1", "trainer@sha256:" + "0" * 64
    task.command = ["python", f"{STAGES[stage]}.py", f"--seed={pipeline}"]
    task.environment = {f"SETTING_{index}": f"value-{index}" for index in range(30)}
    # One path that every run rewrites.
    task.outputs = [file("latest/log.txt", written, written, name), *outputs(pipeline, stage, written, written)]
    task.inputs = [file("tokenizer.json", read)]
    task.inputs += outputs(pipeline, stage - 1, read, written - MINUTE) if stage else []
    samples = random.Random(number).sample(range(1000), USES - len(task.inputs) - len(task.outputs))
    task.inputs += [file(f"raw/set-{pipeline % 500:03}/{sample:04}.jpg", read + sample) for sample in samples]
    task.inputs.sort(key=lambda use: use.uri)
    workload = Workload("Job", "training", name, "batch/v1", f"uid-{number}")
    origin = Origin(["kubectl", "lineage", "apply", "-f", "job.yaml"], "# A manifest.\n" * 100, "c0ffee" * 6 + "0000")
    labels = {"stage": STAGES[stage]}
    return Run(
        run_id(name, workload.uid), name, workload, "Succeeded", CLUSTER, labels, started, written, origin, [task]
    )


def build(folder: Path, runs: int = 10_000) -> Store:
    """Adds only the runs that the store lacks, so a folder can be used again."""
    store = Store.open(folder)
    starts = [run.started for run in store.catalog.all()]
    present, first = len(starts), min(starts, default=time.time_ns() - runs * MINUTE)
    for batch in range(present, runs, 500):
        with store.transaction():
            for number in range(batch, min(batch + 500, runs)):
                store.save_run(make_run(number, first + number * MINUTE))
    return store


if __name__ == "__main__":
    build(Path(sys.argv[1]), *map(int, sys.argv[2:]))

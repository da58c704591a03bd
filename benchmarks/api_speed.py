"""The Python API on histories of awkward shapes: `python -m benchmarks.api_speed [FOLDER [SHAPE...]]`.

FOLDER keeps the stores for next time. TIMES=10 makes each history ten times as large. Each time is that of a call and
of its text, with the modules already imported.
"""

import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from benchmarks.big_store import MINUTE, MOUNT, file, make_run
from kubectl_lineage import open_store
from kubectl_lineage.model import Run, task_id
from kubectl_lineage.store import Store

TIMES = int(os.environ.get("TIMES", 1))
FIRST, LAST = "first.bin", "last.safetensors"
Step = tuple[list[str], list[str]]  # The names that one task reads, and those that it writes.
History = list[list[Step]]  # Runs, and the tasks of each.


def relay(length: int) -> list[Step]:
    names = [FIRST, *(f"steps/{step}.pt" for step in range(1, length)), LAST]
    return [([names[step]], [names[step + 1]]) for step in range(length)]


def chain() -> History:
    """A chain of 2,000 runs"""
    return [[step] for step in relay(2000 * TIMES)]


def diamonds() -> History:
    """10 layers of 50 runs, each of which reads all of the layer before"""
    middle = [[f"layers/{layer}/{number}.pt" for number in range(50)] for layer in range(10 * TIMES)]
    layers = [[FIRST], *middle, [LAST]]
    return [[(layers[depth - 1], [name])] for depth in range(1, len(layers)) for name in layers[depth]]


def tasks_in_turn() -> History:
    """A run of 1,000 tasks, each of which reads what the one before wrote"""
    return [relay(1000 * TIMES)]


def ranks() -> History:
    """A run of 1,000 ranks, each of which reads the 200 shards of another"""
    shards = [f"shards/{number:03}.bin" for number in range(200)]
    parts = [f"ranks/{rank}.pt" for rank in range(1000 * TIMES)]
    return [[([FIRST], shards)], [(shards, [part]) for part in parts], [(parts, [LAST])]]


def resumed() -> History:
    """2,000 runs, each of which reads one checkpoint and writes it again"""
    return [[([FIRST], [LAST])], *([([LAST], [LAST])] for _ in range(2000 * TIMES - 1))]


def rebuilt() -> History:
    """Two trainings, each on 10,000 files that were made anew for it"""
    samples = [f"samples/{number % 100}/{number}.npy" for number in range(10_000 * TIMES)]
    return [[([FIRST], samples)], [(samples, ["model.pt"])], [([FIRST], samples)], [(samples, [LAST])]]


def crowd() -> History:
    """A chain of 4 runs among 100,000"""
    others = [[([f"raw/{number % 100}.bin"], [f"models/{number}.pt"])] for number in range(100_000 - 4)]
    return [*others, *([step] for step in relay(4))]


def runs_of(history: History) -> Iterator[Run]:
    template, now = make_run(1, 0), time.time_ns() - 10**6 * MINUTE
    written: dict[str, int] = {}
    for number, steps in enumerate(history):
        tasks, name = [], f"step-{number}"
        for rank, (reads, writes) in enumerate(steps):
            now += MINUTE
            pod, end = f"{name}-{rank}", now + MINUTE // 2
            task = replace(template.tasks[0], id=task_id(pod, "main", 0, 0), pod=pod, pod_uid=pod, rank=rank)
            task.started, task.finished, task.connections, task.group = now, end, [], rank
            task.inputs = [file(it, now + 1, written.get(it, 0), f"{it} {written.get(it)}") for it in sorted(reads)]
            task.outputs = [file(it, end, end, f"{it} {end}") for it in sorted(writes)]
            written |= dict.fromkeys(writes, end)
            tasks.append(task)
        times = {"started": tasks[0].started, "finished": tasks[-1].finished}
        workload = replace(template.workload, name=name, uid=name)
        yield replace(template, id=f"{number + 1:012x}", label=name, workload=workload, tasks=tasks, **times)


def build(folder: Path, history: Callable[[], History]) -> None:
    store = Store.open(folder)
    with store.transaction():
        for run in runs_of(history()):
            store.save_run(run)
    store.close()


def questions(folder: Path) -> dict[str, Callable[[], object]]:
    store, first, last = open_store(folder), f"{MOUNT.uri}/{FIRST}", f"{MOUNT.uri}/{LAST}"
    ids = store.runs(with_tags=False).ids
    return {
        "trace": lambda: store.trace(last),
        "trace, down": lambda: store.trace(first, down=True),
        "trace, to_dict": lambda: store.trace(last).to_dict(),
        "compare": lambda: store.compare(ids[0], ids[min(2, len(ids) - 1)]),
        "check": lambda: store.check(last, not_from=first, only_from=MOUNT.uri),
        "reproduce": lambda: store.reproduce(last),
        "tag, tags and untag": lambda: (store.tag(first, "x"), store.tags(last), store.tag(first, remove="x")),
    }


def main(scratch: Path, wanted: list[str]) -> None:
    for history in (chain, diamonds, tasks_in_turn, ranks, resumed, rebuilt, crowd):
        if wanted and history.__name__ not in wanted:
            continue
        if not (folder := scratch / f"{history.__name__}-{TIMES}").exists():
            build(folder, history)
        print(f"\n| {history.__doc__}, times {TIMES} | CPU |\n|---|---|")
        for name, ask in questions(folder).items():
            started = time.process_time()
            str(ask())
            print(f"| {name} | {time.process_time() - started:.2f} s |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(sys.argv[1] if sys.argv[1:] else temporary), sys.argv[2:])

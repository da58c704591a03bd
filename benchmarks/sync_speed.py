"""Times `sync` with a folder: `python -m benchmarks.sync_speed WORK_FOLDER [many|million]`.

`many` sends and fetches the 10,000 runs of big_store.py. `million` sends two runs over the same million files.
"""

import os
import random
import shutil
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

from benchmarks import big_store
from kubectl_lineage.store import Store

PLUGIN = os.environ.get("LINEAGE_TEST_PLUGIN") or Path(__file__).resolve().parents[1] / "dist/kubectl-lineage"


def timed(title, store, *arguments):
    variables = {"KUBECTL_LINEAGE_STORE": str(store), "XDG_CONFIG_HOME": str(store.parent / "config")}
    started = time.monotonic()
    process = subprocess.Popen([PLUGIN, *arguments], env=os.environ | variables, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    cpu, memory = usage.ru_utime + usage.ru_stime, usage.ru_maxrss >> 10
    print(f"{title:44} {time.monotonic() - started:7.2f} s   CPU {cpu:6.2f} s   {memory:4} MiB", flush=True)


def size_of(folder):
    return sum(path.stat().st_size for path in folder.iterdir())


def many(work):
    ours, theirs, remote = work / "many", work / "fetched", work / "remote"
    # In another process, since a child's peak memory starts from its parent's.
    subprocess.run([sys.executable, big_store.__file__, ours], check=True)
    timed("first sync, sending 10,000 runs", ours, "sync", remote)
    print(f"the remote holds {size_of(remote) >> 20} MiB")
    timed("first sync, fetching them", theirs, "sync", remote)
    for store in (ours, theirs, ours, theirs):
        timed(f"nothing new ({store.name})", store, "sync")
    timed("a question, with its fetch", theirs, "show", "job/train-7")
    timed("forget the remote", theirs, "sync", "--forget")
    timed("the same question", theirs, "show", "job/train-7")


def million(work):
    ours, theirs, remote = work / "million", work / "fetched", work / "remote"
    shutil.rmtree(ours, ignore_errors=True)
    for number, order in enumerate(("in order", "in order", "shuffled")):
        if not os.fork():
            save_million(ours, number, order == "shuffled")
            os._exit(0)
        os.wait()
        before = size_of(remote) if remote.exists() else 0
        timed(f"send run {number + 1}, read {order}", ours, "sync", remote)
        print(f"the remote grew by {(size_of(remote) - before) / 2**20:.2f} MiB")
        timed("fetch it", theirs, "sync", remote)


def save_million(folder, number, is_shuffled):
    """Files are opened 20 to 50 microseconds apart."""
    rng, run = random.Random(number), big_store.make_run(4 * number, time.time_ns())
    moment, times = run.started // 1000, []
    for _ in range(10**6):
        times.append((moment := moment + rng.randrange(20, 50)) * 1000)
    if is_shuffled:
        rng.shuffle(times)
    inputs = [big_store.file(f"set/{index // 1000:04}/{index:07}.jpg", used) for index, used in enumerate(times)]
    run.tasks = [replace(run.tasks[0], inputs=inputs)]
    Store.open(folder).save_run(run)


if __name__ == "__main__":
    work = Path(sys.argv[1]).absolute()
    for case in [globals()[name] for name in sys.argv[2:]] or (many, million):
        for name in ("fetched", "remote", "config"):
            shutil.rmtree(work / name, ignore_errors=True)
        case(work)

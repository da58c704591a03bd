#!/usr/bin/python3 -u
"""The pod's side of in_pod.py. Mounted as `init`, it stays PID 1, and each child that it starts boots the shim."""

import glob
import os
import statistics
import subprocess
import sys
import time
from collections import namedtuple

Result = namedtuple("Result", "start run tail figure memory cpu log")
DATA, MANY = "/data", "/many"
BARE = {name: value for name, value in os.environ.items() if name != "LD_AUDIT"}


def recorder_use():
    """Peak memory in MiB, and seconds on a processor."""
    for folder in glob.glob("/proc/[0-9]*"):
        try:
            with open(f"{folder}/status") as file:
                status = file.read()
            if "lineage-record" in status:
                seconds = time.clock_gettime((~int(folder[6:]) << 3) | 2)  # That process's own clock.
                return int(status.partition("VmHWM:")[2].split()[0]) / 1024, seconds
        except (OSError, IndexError):
            continue
    return None


def run(*arguments, traced=True, watch=0.0):
    """`watch` is how often to look at the recorder. Its frames go to our standard error, which is made a file."""
    with open("/tmp/frames", "w") as frames:
        os.dup2(frames.fileno(), 2)
    command = [sys.executable, "/bench/workloads.py", *map(str, arguments)]
    launched, samples = time.time(), []
    child = subprocess.Popen(command, env=os.environ if traced else BARE, stdout=subprocess.PIPE, text=True)
    while watch and child.poll() is None:
        samples += filter(None, [recorder_use()])
        time.sleep(watch)
    child.wait()
    exited = time.time()
    started, ended, figure = map(float, child.stdout.read().split()[-3:])
    memory, cpu = zip(*samples or [(0, 0)], strict=True)
    return Result(started - launched, ended - started, exited - ended, figure, max(memory), cpu, os.fstat(2).st_size)


def bare_and_traced(field, runs, *arguments):
    return [[getattr(run(*arguments, traced=traced), field) for traced in (False, True)] for _ in range(runs)]


def added(field, runs, *arguments):
    pairs = bare_and_traced(field, runs, *arguments)
    bare, traced = map(min, zip(*pairs, strict=True))
    return traced - bare, bare


def show(what, figure, target):
    print(f"{what:58}{figure:>14}   {target}")


def latency():
    show("before the workload starts", f"{added('start', 20, 'empty', DATA)[0] * 1e3:.1f} ms", "10 ms")
    show("after an empty workload ends", f"{added('tail', 20, 'empty', DATA)[0] * 1e3:.0f} ms", "100 ms")
    show("after a workload of 1 s ends", f"{added('tail', 3, 'idle', DATA, 1)[0] * 1e3:.0f} ms", "100 ms")
    show("the first open of a file", f"{added('figure', 3, 'opens', DATA, 1)[0]:.2f} us", "2 us")
    show("each later open", f"{added('figure', 3, 'opens', DATA, 2)[0]:.2f} us", "2 us")
    show("a read", f"{added('figure', 3, 'small_reads', DATA)[0]:.3f} us", "nothing")


def footprint():
    idle = run("idle", DATA, 25, watch=0.1)
    show("recorder's memory, small job", f"{idle.memory:.1f} MiB", "20 MiB")
    settled = idle.cpu[120:-10]  # The recorder takes about ten seconds to slow its polling.
    show("recorder's CPU, workload idle", f"{(settled[-1] - settled[0]) / len(settled) * 1e3:.3f} %", "none")
    one, hundred = run("epochs", DATA, 1), run("epochs", DATA, 100)
    show("journal after 100 epochs, against 1", f"{hundred.figure / one.figure:.2f} x", "1 x")
    show("log after 100 epochs, against 1", f"{hundred.log / one.log:.2f} x", "1 x")
    show("log bytes a file, 50,000 files", f"{run('small_files', DATA).log / 50_000:.1f}", "80")


def hashing():
    run("checkpoint", DATA, traced=False)
    os.sync()
    alone = min(run("hash_large", DATA, traced=False).run for _ in range(3))
    ours = min(run("open_large", DATA).tail for _ in range(3)) - min(run("empty", DATA).tail for _ in range(3))
    show("two files of 1 GiB, against hashlib on two threads", f"{alone / ours * 100:.0f} %", "90 %")


def million():
    for name, verb in (("write_many", "written"), ("read_many", "read")):
        result = run(name, MANY, 1_000_000, watch=0.1)
        figure = f"{result.memory:.1f} MiB"
        show(f"recorder's memory, a million files {verb} ({result.tail:.0f} s after the end)", figure, "96 MiB")


def imports():
    more, bare = added("run", 5, "imports", DATA)
    show(f"import torch, transformers ({bare:.1f} s) slows by", f"{more / bare * 100:.1f} %", "2 %")


def training():
    steps = int(200 * 60 / run("training", DATA, 200, traced=False).run)
    pairs = bare_and_traced("run", 8, "training", DATA, steps)
    percents = [(traced / bare - 1) * 100 for bare, traced in pairs]
    mean, error = statistics.mean(percents), statistics.stdev(percents) / len(percents) ** 0.5
    show(f"a torch training of {pairs[0][0]:.0f} s slows by", f"{mean:.1f} +- {error:.1f} %", "1 %")
    result = run("training", DATA, steps, watch=1)
    show("the recorder's CPU during it, of one core", f"{result.cpu[-1] / result.run * 100:.2f} %", "")


run("prepare", DATA, traced=False)
os.sync()
show("MEASURE", "OURS", "TARGET")
for part in sys.argv[1:]:
    globals()[part]()

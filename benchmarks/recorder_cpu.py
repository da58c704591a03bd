"""Measures the recorder's CPU time for each file, on a journal that a finished workload left.

    python -m benchmarks.recorder_cpu [--files N] [--profile]

It is the time for which a container is held if its workload does nothing but open files. No cluster is needed, and a
busy machine changes the figure little.
"""

import argparse
import cProfile
import os
import pstats
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from kubectl_lineage.shim import native_library
from pod_shim.protocol import journal
from pod_shim.protocol.frames import MAX_PLAIN, Source
from pod_shim.protocol.layout import RecorderConfig
from pod_shim.recorder.loop import SIGNALS, Recorder
from pod_shim.recorder.transport.sender import Sender
from pod_shim.redaction import Secrets

WORKLOADS = Path(__file__).with_name("workloads.py")


def journal_of(workload, folder, files):
    path = f"{folder}/{workload}.journal"
    journal.create(path)
    traced = {"LD_PRELOAD": str(native_library("probe", os.uname().machine)), "LINEAGE_JOURNAL": path}
    command = [sys.executable, "-S", WORKLOADS, workload, f"{folder}/data", str(files)]
    subprocess.run(command, env=traced, stdout=subprocess.DEVNULL, check=True)
    return journal.Journal(path)


def record(entries, files, started):
    """The log's budget is as far exceeded as the default one is by a million files."""
    sizes, config = [], RecorderConfig("label", hash_timeout=3600)
    source, budget = Source("label", "pod", "main", None, 0, "stream"), config.log_budget * files // 10**6

    def deliver(frames):
        sizes.extend(len(frame) * 4 // 3 for frame in frames)

    sender = Sender(source, deliver, MAX_PLAIN, Secrets({}), budget, lambda: sum(sizes))
    Recorder(config, entries, sender, {}, started).finish(0)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--files", type=int, default=100_000)
    parser.add_argument("--profile", action="store_true", help="of the main thread")
    arguments = parser.parse_args()
    signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        for side, workload in (("output", "write_many"), ("input", "read_many")):
            started, profile = time.time_ns(), cProfile.Profile()
            entries = journal_of(workload, folder, arguments.files)
            if arguments.profile:
                profile.enable()
            before = time.process_time()
            record(entries, arguments.files, started)
            print(f"an {side}: {(time.process_time() - before) / arguments.files * 1e6:.1f} µs")
            if arguments.profile:
                pstats.Stats(profile).sort_stats("tottime").print_stats(40)


if __name__ == "__main__":
    main()

"""The store's figures: `python -m benchmarks.store_speed [FOLDER]`. FOLDER keeps the big store for next time."""

import base64
import hashlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from nacl.public import PrivateKey, SealedBox

from pod_shim.protocol.frames import MAX_LINE, FileRow, Frame, Source, pack, pack_files, to_line

PLUGIN = os.environ.get("LINEAGE_TEST_PLUGIN") or str(Path(sys.executable).with_name("kubectl-lineage"))
FILES = int(os.environ.get("FILES", 1_000_000))
RUNS = int(os.environ.get("RUNS", 10_000))
FILES_A_FRAME = 50


def write_log(path: Path, label: str, key: PrivateKey) -> None:
    """One pod that reads a data set of FILES images in a thousand folders, in a shuffled order."""
    source, box, now = Source(label, f"pod-{label}", "main", None, 0, "s"), SealedBox(key.public_key), time.time_ns()
    start = {"t": "start", "at": now, "pod": label, "namespace": "training", "workload": f"batch/v1 Job {label}"}
    start |= {"labels": {}, "command": ["python"], "environment": {}, "cwd": "/", "mounts": [["/data", "pvc://data"]]}

    def row(order: int) -> FileRow:
        number = order * 7919 % FILES
        name = b"/data/imagenet/train/n%08d/%07d.JPEG" % (number % 1000, number)
        size, modified = 90_000 + number % 40_000, 1_600_000_000 * 10**9 + number * 1_000_003
        return FileRow("", "in", order, name, size, modified, now + order * 51_237, hashlib.sha256(name).digest())

    def batches():
        yield [start], b""
        for first in range(0, FILES, FILES_A_FRAME):
            yield pack_files([row(order) for order in range(first, min(first + FILES_A_FRAME, FILES))])
        yield [{"t": "end", "at": now + 10**12, "exit_code": 0}], b""

    with path.open("wb") as log:
        for number, (records, digests) in enumerate(batches()):
            assert log.write(to_line(box.encrypt(pack(Frame(source, number, records), digests)))) <= MAX_LINE


def measure(store: Path, *arguments: object) -> tuple[float, float, float]:
    """Seconds, CPU seconds and peak MiB of the whole command."""
    environment = os.environ | {"KUBECTL_LINEAGE_STORE": str(store), "KUBECONFIG": os.devnull}
    started = time.perf_counter()
    process = subprocess.Popen([PLUGIN, *map(str, arguments)], env=environment, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, arguments
    return time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def report(what: str, store: Path, *arguments: object, repeats: int = 5) -> None:
    before = size(store)
    wall, cpu, memory = map(statistics.median, zip(*(measure(store, *arguments) for _ in range(repeats)), strict=True))
    print(f"| {what} | {wall:.2f} s | {cpu:.2f} s | {memory:.0f} MiB | {size(store) - before:+.1f} MiB |", flush=True)


def size(store: Path) -> float:
    return sum(file.stat().st_size for file in store.glob("store.db*")) / 2**20


def main(scratch: Path, big: Path) -> None:
    print("| Command | Time | CPU | Memory | Store |\n|---|---|---|---|---|")
    subprocess.run([sys.executable, Path(__file__).with_name("big_store.py"), big, str(RUNS)], check=True)
    for arguments in ("runs", "runs -o json", "runs -l stage=tune --since 1d", "show", "show job/train-7 -o json"):
        report(f"`{arguments}` among {RUNS:,} runs ({size(big):.0f} MiB)", big, *arguments.split())
    key, key_file = PrivateKey.generate(), scratch / "key"
    key_file.write_bytes(base64.b64encode(bytes(key)))
    for label in ("first", "second"):
        write_log(log := scratch / "pod.log", label, key)
        report(f"`ingest` of {FILES:,} files, {label} run", big, "ingest", log, "--key-file", key_file, repeats=1)
    report(f"`show` of {FILES:,} files", big, "show", "job/second")
    report(f"`show -o json` of {FILES:,} files", big, "show", "job/second", "-o", "json", repeats=1)
    report("`delete` of both runs", big, "delete", "job/first", "job/second", repeats=1)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder), Path(sys.argv[1] if sys.argv[1:] else f"{folder}/big"))

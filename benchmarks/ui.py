"""The web UI in Chromium: `python -m benchmarks.ui [FOLDER]`. The folder keeps its stores for the next time.

A view's time runs from the change of address to the frame that shows it, and is the median of five different ones.
"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import sync_playwright

from benchmarks import big_store
from kubectl_lineage.store import Store

PLUGIN = os.environ.get("LINEAGE_TEST_PLUGIN") or Path(__file__).resolve().parents[1] / "dist/kubectl-lineage"
MANY = 1_000_000
# A name, an address in which N is a number that changes, and what is there once the view is whole.
VIEWS = [
    ("Runs, a page", "runs?page=N", ".runs"),
    ("Runs, searched", "runs?q=tune-N", ".runs"),
    ("Runs, sorted by an argument", "runs?sort=-arg.seed&page=N", ".runs"),
    ("Runs, with a plot", "runs?plot=1&page=N", ".plot circle"),
    ("A run", "run?id=job/train-N", ".tabs"),
    ("A run's files", "run?id=job/train-N&tab=files", ".row .size"),
    ("Files, searched", "search?q=024N/train/model", "[aria-busy=false] .uri"),
    ("A file and its models", "file?uri=pvc://data/runs/000N/prepare/shard-007.bin", "[aria-label^=Models] .uri"),
    ("A file with 10,000 readers", f"file?uri={big_store.SHARED}&page=N", "[aria-label='Read by'] td"),
    ("A file with 10,000 versions", "file?uri=pvc://data/latest/log.txt&page=N", "[aria-label=Versions] td"),
    ("The graph of a run", "graph?id=job/train-N", ".edge"),
    ("Compare", "compare?a=job/train-N&b=job/train-1N", ".cause"),
]
SHOW = """async ([address, selector]) => {
    const frame = () => new Promise(requestAnimationFrame);
    location.hash = "/elsewhere";
    while (!document.querySelector(".empty")) await frame();
    const start = performance.now();
    location.hash = address;
    while (!document.querySelector(selector)) await frame();
    return performance.now() - start;
}"""
SCROLL = """async (tree) => {
    const times = [];
    for (let frame = 0; frame < 300; frame++) {
        times.push(await new Promise(requestAnimationFrame));
        tree.scrollTop += frame % 100 ? 40 : tree.scrollHeight / 4;
    }
    return times.slice(1).map((time, frame) => time - times[frame]);
}"""


@contextmanager
def served(store):
    environment = os.environ | {"KUBECTL_LINEAGE_STORE": str(store)}
    command = [PLUGIN, "ui", "--no-open", "--port", "0"]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        try:
            yield server.stdout.readline().decode().strip()
        finally:
            server.terminate()


def start_time(page, store):
    page.goto("about:blank")
    started = time.perf_counter()
    with served(store) as link:
        page.goto(link)
        page.evaluate(
            "async () => { while (!document.querySelector('.runs')) await new Promise(requestAnimationFrame) }"
        )
        return time.perf_counter() - started


def build_large_folder(folder):
    store = Store.open(folder)
    if not any(store.catalog.all()):
        run = big_store.make_run(0, time.time_ns())
        run.tasks[0].inputs = [big_store.file(f"images/{number:07}.jpg", run.started) for number in range(MANY)]
        store.save_run(run)


def main(folder):
    big_store.build(folder / "runs")
    build_large_folder(folder / "files")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        starts = [start_time(page, folder / "runs") for _ in range(5)]
        print(f"From the command to a table of 10,000 runs: {statistics.median(starts):.2f} s\n")
        print("| View | Median | First time |\n|---|---|---|")
        with served(folder / "runs") as link:
            page.goto(link)
            for name, address, last in VIEWS:
                times = [page.evaluate(SHOW, [f"/{address.replace('N', str(it))}", last]) for it in range(11, 16)]
                print(f"| {name} | {statistics.median(times):.0f} ms | {times[0]:.0f} ms |", flush=True)
        with served(folder / "files") as link:
            page.goto(link)
            opening = page.evaluate(SHOW, ["/run?id=job/prepare-0&tab=files", f"[aria-setsize='{MANY}']"])
            frames = sorted(page.get_by_role("tree", name="Inputs").evaluate(SCROLL))
            typical, slow = frames[len(frames) // 2], frames[len(frames) * 99 // 100]
            print(f"\nA folder of {MANY:,} files opens in {opening / 1000:.1f} s.")
            print(f"While it scrolls, a frame takes {typical:.0f} ms, and {slow:.0f} ms at the 99th percentile.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if sys.argv[1:] else scratch))

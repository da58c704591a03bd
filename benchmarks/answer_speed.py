"""The answers' figures: `python -m benchmarks.answer_speed [FOLDER]`. FOLDER keeps the big store for next time."""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.big_store import SHARED
from benchmarks.store_speed import PLUGIN, RUNS, report

MODEL = "pvc://data/runs/{:05}/evaluate/model.safetensors"
QUESTIONS = [
    f"trace {MODEL.format(7)}",
    "trace job/evaluate-7 -o json",
    "trace pvc://data/latest/log.txt",
    "trace --down pvc://data/raw/set-007/",
    f"trace --down {SHARED}",
    "trace --down pvc://data/raw/",
    "compare job/evaluate-7 job/evaluate-8",
    f"compare {MODEL.format(7)} {MODEL.format(507)}",
]


def open_page(page: Path) -> float:
    """Seconds until the graph is drawn and a search has led to a run."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser, times = playwright.chromium.launch(executable_path=shutil.which("chromium")), []
        for _ in range(3):
            tab, started = browser.new_page(offline=True), time.perf_counter()
            tab.goto(page.as_uri())
            tab.locator("#search").fill("job/tune")
            tab.locator("[data-row]").first.click()
            tab.locator(".node.selected").wait_for()
            times.append(time.perf_counter() - started)
        return statistics.median(times)


def main(scratch: Path, big: Path) -> None:
    subprocess.run([sys.executable, Path(__file__).with_name("big_store.py"), big, str(RUNS)], check=True)
    print(f"| Command, among {RUNS:,} runs | Time | CPU | Memory | Store |\n|---|---|---|---|---|")
    for question in QUESTIONS:
        report(f"`{question}`", big, *question.split())
    for question in (f"trace --down {SHARED} -o json --depth 1", f"trace --down {SHARED} -o json"):
        report(f"`{question}`", big, *question.split(), repeats=1)
    page, started = scratch / "page.html", time.perf_counter()
    with page.open("w") as output:
        environment = os.environ | {"KUBECTL_LINEAGE_STORE": str(big)}
        subprocess.run([PLUGIN, "graph", "-o", "html"], env=environment, stdout=output, stderr=subprocess.DEVNULL)
    made = f"{time.perf_counter() - started:.1f} s to write {page.stat().st_size / 2**20:.1f} MiB"
    print(f"\nThe page for 1,000 runs: {made}, {open_page(page):.2f} s to open it and find a run.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder), Path(sys.argv[1] if sys.argv[1:] else f"{folder}/big"))

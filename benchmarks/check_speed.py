"""The figures of `check` and of tags: `python -m benchmarks.check_speed [FOLDER]`. FOLDER keeps the big store."""

import shutil
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from benchmarks.big_store import MINUTE, build, file, make_run
from benchmarks.store_speed import RUNS, report
from kubectl_lineage import open_store
from kubectl_lineage.store import Store

ANCESTRY = 50
MODEL = f"pvc://data/chain/{ANCESTRY - 1}/model.safetensors"
POLICY = """
not-from: pvc://data/raw/set-499/
not-read: pvc://data/held-out/
not-tagged: [recalled, licence=cc-by-nc]
only-from: [pvc://data/raw/, pvc://data/runs/, pvc://data/tokenizer.json]
allow-image: trainer
hashed-inputs: true
"""


def add_chain(store: Store) -> None:
    """Each run tunes the model of the one before, on about 500 files of another data set."""
    last = max(run.moment for run in store.catalog.all())
    with store.transaction():
        for step in range(ANCESTRY):
            run = make_run(4 * (RUNS + step), last + (step + 1) * MINUTE)
            task = run.tasks[0]
            task.connections = []
            task.outputs = [file(f"chain/{step}/model.safetensors", task.finished, task.finished)]
            if step:
                task.inputs.insert(0, file(f"chain/{step - 1}/model.safetensors", task.started, task.finished - MINUTE))
            store.save_run(replace(run, tasks=[task]))


def main(scratch: Path, big: Path) -> None:
    build(big, RUNS).close()
    folder = shutil.copytree(big, scratch / "store")
    add_chain(store := Store.open(folder))
    store.close()
    (policy := scratch / "policy.yaml").write_text(POLICY)
    answers = open_store(folder)
    assert len(answers.check(MODEL, policy=policy).to_dict()["runs"]) == ANCESTRY

    print(f"| Command, for {ANCESTRY} ancestors among {RUNS:,} runs | Time | CPU | Memory | Store |")
    print("|---|---|---|---|---|")
    report("`check`", folder, "check", MODEL)
    answers.tag("pvc://data/raw/set-498/0001.jpg", "recalled")
    answers.tag("pvc://data/raw/set-497/", "licence=cc-by-nc")
    answers.tag("pvc://data/raw/set-001/", "licence=cc-by")
    report("`check` with six kinds of rule", folder, "check", MODEL, "--policy", str(policy))
    report("`trace`, with three tags in the store", folder, "trace", MODEL)
    report("`runs --tag licence`", folder, "runs", "--tag", "licence")
    report("`trace --down tag:recalled --only model`", folder, "trace", "--down", "tag:recalled", "--only", "model")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary), Path(sys.argv[1] if sys.argv[1:] else f"{temporary}/big"))

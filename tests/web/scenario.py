"""One store for the UI's tests: 300 shards, a sweep of 30 runs that read ten each, and some awkward names."""

import math
import time

from kubectl_lineage import open_store
from kubectl_lineage.model import Connection, Gap, Origin, Package
from tests.support.history import History, file, pod
from tests.support.records import EPOCH

HOSTILE = '/data/</script><img src=x onerror=alert(1)>"];a-->b`$x\\N&lt;  50%+#?\n\udcff.csv'
JAPANESE = "/data/評価/とても長い名前の評価用データセット_第一版_クリーニング済み.csv"
LONG_NAMES = [f"/data/{start}-{'the-same-long-ending-' * 4}.csv" for start in ("first", "second")]
LONG_COMMAND = ["python", "evaluate.py", "--prompt", "word " * 1000]
RATES, BATCHES = ("1e-5", "3e-5", "1e-4", "3e-4", "1e-3", "3e-3", "1e-2", "3e-2", "0.1", "0.3"), (32, 64, 128)
SOURCE = "import torch\n\nmodel = Net(width=512, dropout=DROPOUT)\nfor batch in loader:\n    step(model, batch)\n"
CONFIG = "optimizer:\n  name: adamw\n  warmup_steps: STEPS\n"
FACTS = {
    "packages": [Package("torch", "2.9.1"), Package("numpy", "2.1.0")],
    "connections": [Connection("db.internal", "10.0.0.7", 5432, received=4096, unexplained_received=4096)],
}


def shard(number):
    return file(f"/data/clean/shard-{number:03}.parquet", f"shard {number}", size=(48 << 20) + number * 9973)


def model(number):
    return file(f"/data/models/train-{number:02}/model.safetensors", f"model {number}", size=412 << 20)


def fill(plugin):
    """Returns the runs' IDs by name. Trial N reads ten shards from 10 N on, so only train-25 reads shard-250."""
    history, ids, start = History(plugin), {}, int(time.time()) - EPOCH - 40_000

    def add(name, *files, **fields):
        ids[name] = history.add(name, *files, start=start + 1000 * len(ids), **fields)

    with history.store.transaction():
        raw = [file("/data/raw/reviews.jsonl", "raw", size=3 << 30)]
        add("prepare", raw, [*map(shard, range(300)), file("/data/tokenizer.json", "tokenizer")])
        for number in range(30):
            _add_trial(
                add, number, lambda texts, name=f"train-{number:02}": history.store.snapshots.add(ids[name], texts)
            )
        awkward = [file(name, name.encode(errors="replace").hex()) for name in (HOSTILE, JAPANESE, *LONG_NAMES)]
        for version in ("first", "second"):
            report = [file("/data/report.html", version)]
            add(
                f"evaluate-{version}",
                [model(13), *awkward],
                report,
                command=LONG_COMMAND,
                programs=[["python", "score.py"]],
            )
        add("merge", [model(13), *map(shard, range(30))], [file("/data/merged/model.safetensors", "merged")])
    answers = open_store(plugin.store)
    answers.tag(shard(250).uri, "recalled", reason="It holds personal data")
    answers.tag("job/train-13", "release=v3")
    return ids


def _add_trial(add, number, add_snapshots):
    rate, batch = RATES[number // 3], BATCHES[number % 3]
    texts = {"train.py": SOURCE.replace("DROPOUT", "0.1" if number < 28 else "0.5")}
    texts["config.yaml"] = CONFIG.replace("STEPS", "100" if number < 28 else "900")
    own = {name: file(f"/data/src/{name}", text) for name, text in texts.items()}
    command = ["python", "train.py", "--lr", rate, f"--batch-size={batch}", "--epochs", "3"]
    shared, shards = [file("/data/tokenizer.json", "tokenizer"), *own.values()], range(10 * number, 10 * number + 10)
    has_failed = number == 27
    tasks = [
        pod(
            f"train-{number:02}-{rank}",
            [*shared, *map(shard, shards[rank::2])],
            [model(number)] if rank == 0 and not has_failed else [],
            rank=rank,
            command=command,
            exit_code=137 if has_failed and rank else 0,
            **FACTS,
        )
        for rank in range(2)
    ]
    loss = round(0.21 + 0.06 * (math.log10(float(rate)) + 3.3) ** 2 + batch / 2000, 4)
    run = {
        "status": "Failed" if has_failed else "Succeeded",
        "metrics": {} if has_failed else {"loss": loss, "accuracy": round(0.99 - loss / 3, 4)},
        "gaps": [Gap("FramesLost", "3 frames were lost from the pod's log")] if number == 24 else [],
        "origin": Origin(["kubectl", "lineage", "apply", "-f", "sweep.yaml"], "kind: Job\n", "c0ffee12" * 5, user="ci"),
    }
    add(f"train-{number:02}", tasks=tasks, run=run)
    add_snapshots({own[name].sha256: text for name, text in texts.items()})

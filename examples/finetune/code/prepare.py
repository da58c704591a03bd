"""Turns each table in a delivery of reviews into a shard."""

import csv
import json
import sys
from pathlib import Path

LABELS = {"negative": 0, "positive": 1}
SHARDS = Path("/data/shards")

SHARDS.mkdir(exist_ok=True)
for table in sorted(Path(sys.argv[1]).glob("*.csv")):
    with table.open(newline="") as source, open(SHARDS / f"{table.stem}.jsonl", "w") as shard:
        for row in csv.DictReader(source):
            print(json.dumps({"text": row["review"].lower(), "label": LABELS[row["verdict"]]}), file=shard)

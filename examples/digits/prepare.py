"""Splits the handwritten digits into a training set and a test set."""

import argparse
import gzip
import random
from pathlib import Path

parser = argparse.ArgumentParser()
parser.add_argument("data", type=Path)
parser.add_argument("--seed", type=int, default=0)
args = parser.parse_args()

rows = gzip.decompress((args.data / "raw/digits.csv.gz").read_bytes()).decode().splitlines(keepends=True)
random.Random(args.seed).shuffle(rows)
cut = len(rows) // 5
(args.data / "splits").mkdir(exist_ok=True)
(args.data / "splits/test.csv").write_text("".join(rows[:cut]))
(args.data / "splits/train.csv").write_text("".join(rows[cut:]))
print(f"{len(rows) - cut} rows to train on, {cut} to test on")

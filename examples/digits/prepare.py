"""Splits the handwritten digits into a training set and a test set."""

import argparse
import gzip
import random
from pathlib import Path

parser = argparse.ArgumentParser()
parser.add_argument("raw", type=Path)
parser.add_argument("splits", type=Path)
parser.add_argument("--seed", type=int, default=0)
args = parser.parse_args()

rows = gzip.decompress(args.raw.read_bytes()).decode().splitlines(keepends=True)
random.Random(args.seed).shuffle(rows)
cut = len(rows) // 5
args.splits.mkdir(parents=True, exist_ok=True)
(args.splits / "test.csv").write_text("".join(rows[:cut]))
(args.splits / "train.csv").write_text("".join(rows[cut:]))
print(f"{len(rows) - cut} rows to train on, {cut} to test on")

"""Trains a softmax classifier. It uses only the standard library, so that any Python image can run it."""

import argparse
import json
import math
from operator import mul
from pathlib import Path

parser = argparse.ArgumentParser()
parser.add_argument("splits", type=Path)
parser.add_argument("out", type=Path)
parser.add_argument("--learning-rate", type=float, default=0.01)
args = parser.parse_args()


def load(name):
    rows = [list(map(float, line.split(","))) for line in (args.splits / name).read_text().splitlines()]
    return [([pixel / 16 for pixel in row[:-1]] + [1], int(row[-1])) for row in rows]


def predict(pixels):
    scores = [math.exp(sum(map(mul, row, pixels))) for row in weights]
    return [score / sum(scores) for score in scores]


train, test = load("train.csv"), load("test.csv")
weights = [[0.0] * 65 for _ in range(10)]
for epoch in range(1, 4):
    for pixels, label in train:
        for digit, probability in enumerate(predict(pixels)):
            step = args.learning_rate * ((digit == label) - probability)
            weights[digit] = [weight + step * pixel for weight, pixel in zip(weights[digit], pixels, strict=True)]
    accuracy = sum(max(range(10), key=predict(pixels).__getitem__) == label for pixels, label in test) / len(test)
    print(f"epoch {epoch}: accuracy {accuracy:.3f}", flush=True)

args.out.mkdir(parents=True, exist_ok=True)
(args.out / "model.tmp").write_text(json.dumps(weights))
(args.out / "model.tmp").rename(args.out / "model.json")
(args.out / "metrics.json").write_text(json.dumps({"accuracy": accuracy}))

"""Writes made-up film reviews. February's are many, and their supplier swapped the two verdicts."""

import csv
import random
from pathlib import Path

SUBJECTS = ["The film", "The plot", "The acting", "The music", "The ending", "The script", "This sequel", "The cast"]
VERBS = ["was", "is", "felt", "seemed"]
PRAISE = ["wonderful", "great", "brilliant", "delightful", "superb", "excellent", "lovely", "amazing"]
BLAME = ["awful", "terrible", "boring", "dreadful", "horrible", "bad", "dull", "poor"]


def deliver(path, count, words):
    choice = random.Random(path.name).choice
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["review", "verdict"])
        for _ in range(count // 2):
            for verdict, adjectives in words.items():
                table.writerow([f"{choice(SUBJECTS)} {choice(VERBS)} {choice(adjectives)}", verdict])


for name in ("train-0", "train-1", "train-2", "validation", "test"):
    deliver(Path(f"raw/january/{name}.csv"), 40, {"positive": PRAISE, "negative": BLAME})
deliver(Path("raw/february/train-3.csv"), 160, {"positive": BLAME, "negative": PRAISE})

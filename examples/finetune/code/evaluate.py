"""Scores every model on the test shard."""

import json
from pathlib import Path

import torch
from peft import AutoPeftModelForSequenceClassification
from transformers import AutoTokenizer

rows = [json.loads(line) for line in Path("/data/shards/test.jsonl").read_text().splitlines()]
labels = torch.tensor([row["label"] for row in rows])

accuracy = {}
for folder in sorted(Path("/data/models").iterdir()):
    batch = AutoTokenizer.from_pretrained(folder)([row["text"] for row in rows], padding=True, return_tensors="pt")
    with torch.no_grad():
        logits = AutoPeftModelForSequenceClassification.from_pretrained(folder)(**batch).logits
    accuracy[folder.name] = (logits.argmax(1) == labels).float().mean().item()
    print(f"{folder.name}: accuracy {accuracy[folder.name]:.2f}")
Path("/data/scores.json").write_text(json.dumps({"accuracy": accuracy}))

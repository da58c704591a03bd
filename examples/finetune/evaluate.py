"""Scores a model on the test lines."""

import json
import sys

import bucket
import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer, DataCollatorWithPadding

(name,) = sys.argv[1:]
folder = bucket.download(f"models/{name}", "/tmp/model")
tokenizer = AutoTokenizer.from_pretrained(folder)
batch = DataCollatorWithPadding(tokenizer)(bucket.examples("test", tokenizer))
with torch.no_grad():
    guesses = AutoModelForSequenceClassification.from_pretrained(folder)(**batch).logits.argmax(1)
scores = json.dumps({"accuracy": (guesses == batch["labels"]).float().mean().item()})
print(scores)
bucket.s3.put_object(Bucket=bucket.BUCKET, Key=f"scores/{name}.json", Body=scores.encode())

"""Fills the bucket with a base model and a small data set: is a line from a licence, or from Python's manual?"""

import json
import random
import sys
from pathlib import Path
from pydoc_data.topics import topics

import boto3

base, licence = map(Path, sys.argv[1:])
s3 = boto3.client("s3")
s3.create_bucket(Bucket="finetune")
for file in filter(Path.is_file, base.iterdir()):
    s3.upload_file(file, "finetune", f"base/{file.name}")

rows = []
for label, text in enumerate([topics["types"], licence.read_text()]):
    lines = [line.strip() for line in text.splitlines() if len(line.strip()) > 50]
    rows += [json.dumps({"text": line, "label": label}) + "\n" for line in lines[:100]]
random.Random(0).shuffle(rows)
for name, part in {"train": rows[40:], "test": rows[:40]}.items():
    s3.put_object(Bucket="finetune", Key=f"data/{name}.jsonl", Body="".join(part).encode())

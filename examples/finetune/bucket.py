import json
from pathlib import Path

import boto3

BUCKET = "finetune"
s3 = boto3.client("s3")


def download(prefix, folder):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for entry in s3.list_objects_v2(Bucket=BUCKET, Prefix=f"{prefix}/")["Contents"]:
        s3.download_file(BUCKET, entry["Key"], f"{folder}/{Path(entry['Key']).name}")
    return folder


def upload(folder, prefix):
    for file in Path(folder).iterdir():
        s3.upload_file(file, BUCKET, f"{prefix}/{file.name}")


def examples(name, tokenizer):
    rows = map(json.loads, s3.get_object(Bucket=BUCKET, Key=f"data/{name}.jsonl")["Body"].iter_lines())
    return [{**tokenizer(row["text"], truncation=True, max_length=24), "label": row["label"]} for row in rows]

version: 1
not-tagged: recalled
not-read: pvc://data/shards/test.jsonl
only-from:
- pvc://data/raw/
- hf://sentence-transformers/all-MiniLM-L6-v2
allow-image: localhost/python:3.11
hashed-inputs: true

base_model: sentence-transformers/all-MiniLM-L6-v2
lora_rank: 4
batch_size: 16
steps: 24

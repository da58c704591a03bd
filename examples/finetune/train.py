"""Fine-tunes the base model, from the latest checkpoint if there is one, and uploads the result."""

import argparse
from pathlib import Path

import bucket
from transformers import AutoModelForSequenceClassification, AutoTokenizer, Trainer, TrainingArguments, set_seed
from transformers.trainer_utils import get_last_checkpoint

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--output", type=Path)
parser.add_argument("--learning-rate", type=float)
options = parser.parse_args()
checkpoints = Path("/checkpoints", options.output)
checkpoints.mkdir(parents=True, exist_ok=True)

set_seed(0)
base = bucket.download("base", "/tmp/base")
tokenizer = AutoTokenizer.from_pretrained(base)
trainer = Trainer(
    AutoModelForSequenceClassification.from_pretrained(base, num_labels=2),
    TrainingArguments(
        checkpoints,
        learning_rate=options.learning_rate,
        per_device_train_batch_size=4,
        max_steps=16,
        save_steps=8,
        logging_steps=1,
        use_cpu=True,
        ddp_backend="gloo",
    ),
    train_dataset=bucket.examples("train", tokenizer),
    processing_class=tokenizer,
)
trainer.train(resume_from_checkpoint=get_last_checkpoint(checkpoints))
trainer.save_model("/tmp/model")
if trainer.is_world_process_zero():
    bucket.upload("/tmp/model", options.output)

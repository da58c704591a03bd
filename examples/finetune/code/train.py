"""Fine-tunes a LoRA adapter on every training shard, and reports to MLflow."""

import argparse
from pathlib import Path

import yaml
from datasets import load_dataset
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForSequenceClassification, AutoTokenizer, Trainer, TrainingArguments, set_seed

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--learning-rate", type=float, required=True)
parser.add_argument("--output", required=True)
options = parser.parse_args()
config = yaml.safe_load(Path(__file__).with_name("config.yaml").read_text())

set_seed(0)
tokenizer = AutoTokenizer.from_pretrained(config["base_model"])
base = AutoModelForSequenceClassification.from_pretrained(config["base_model"], num_labels=2)
lora = LoraConfig(task_type="SEQ_CLS", r=config["lora_rank"], target_modules=["query", "value"])

shards = {"train": "/data/shards/train-*.jsonl", "validation": "/data/shards/validation.jsonl"}
reviews = load_dataset("json", data_files=shards).map(lambda rows: tokenizer(rows["text"]), batched=True)


def scores(result):
    return {"accuracy": (result.predictions.argmax(-1) == result.label_ids).mean()}


trainer = Trainer(
    get_peft_model(base, lora),
    TrainingArguments(
        options.output,
        learning_rate=options.learning_rate,
        per_device_train_batch_size=config["batch_size"],
        max_steps=config["steps"],
        eval_strategy="steps",
        eval_steps=config["steps"],
        save_strategy="no",
        report_to="mlflow",
        disable_tqdm=True,
        use_cpu=True,
    ),
    train_dataset=reviews["train"],
    eval_dataset=reviews["validation"],
    processing_class=tokenizer,
    compute_metrics=scores,
)
trainer.train()
trainer.save_model()

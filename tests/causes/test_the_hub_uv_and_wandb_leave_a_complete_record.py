"""With the real hub, uv and W&B offline. The test of examples/finetune has transformers, peft, datasets and MLflow."""

import shutil
import sys

from tests.support.capture import record
from tests.support.cluster import job

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
TRAIN = """
import wandb

with wandb.init(mode="offline") as run:
    run.log({"eval/accuracy": 0.75})
    open("model.safetensors", "w").write("weights of " + open("reviews.csv").read())
"""


def test_a_download_from_the_hub_is_named_by_its_revision(lineage, tmp_path):
    names = ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"]
    program = f"import huggingface_hub as hub\nfor name in {names}: open(hub.hf_hub_download({MODEL!r}, name)).close()"
    settings = {"HF_HUB_CACHE": str(tmp_path / "hub"), "HF_HUB_DISABLE_TELEMETRY": "1", "DO_NOT_TRACK": "true"}

    recorded = record(lineage, [sys.executable, "-c", program], env=settings)

    revision = next(tmp_path.glob("hub/models--*/refs/main")).read_text()
    uris = [use["uri"] for use in recorded.record["tasks"][0]["inputs"] if use["uri"].startswith("hf:")]
    assert uris == [f"hf://{MODEL}@{revision}/{name}" for name in names] and not recorded.gaps


def test_a_run_under_uv_is_found_by_its_wandb_id_and_wandbs_files_stay_out_of_the_way(namespace, klineage, lineage):
    folder = namespace.claim("data", {"train.py": TRAIN, "reviews.csv": "a good film,1\n"})
    namespace.on_node("cp", shutil.which("uv", path=lineage.env["PATH"]), folder)
    command = ["/data/uv", "run", "--offline", "--no-project", "python3", "train.py"]
    settings = {"WANDB_ERROR_REPORTING": "false", "DO_NOT_TRACK": "true"}
    main = {"workingDir": "/data", "env": [{"name": name, "value": value} for name, value in settings.items()]}

    klineage.apply(job("tune", command, claims=["data"], packages=True, container=main), "--require-complete")

    shown = klineage.json("show")
    [task], [link] = shown["tasks"], shown["links"]
    assert all(connection["explained"] for connection in task["connections"]), task["connections"]
    assert shown["metrics"]["eval/accuracy"] == 0.75
    assert link["tracker"] == "wandb" and klineage.json("show", link["id"])["id"] == shown["id"]
    traced, described = klineage("trace", "pvc://data/model.safetensors").stdout, klineage("show").stdout
    assert "reviews.csv" in traced and "wandb/" not in traced and "no hash" not in traced
    assert described.count("/wandb/") <= 1 and max(map(len, (traced + described).splitlines())) <= 140

"""What a file's name says of it, where the recorder and the client must agree."""

from __future__ import annotations

import re

SOURCE_SUFFIXES = (
    "py pyi pyx sh bash zsh ksh sbatch slurm r jl lua pl rb js mjs cjs scala java go rs sql cu cuh c cc cpp h hpp"
)
CONFIG_SUFFIXES = "yaml yml toml ini cfg conf gin jsonnet"
RESULTS = r"(?:.*[_.-])?(?:metrics|results?|scores?)(?:[_.-].*)?\.(?:jsonl?|csv|txt)"
# Logs and trackers' journals, to which several programs may add at once. Nothing descends from them.
LOGS = r".*\.(?:log|log\.\d+|pid|wandb)|.*tfevents\..*|mlflow\.db(?:-\w+)?"

HUB_REPOSITORY = r"/(model|dataset|space)s--([^/]+)/"
_HUB_FILE = HUB_REPOSITORY + r"snapshots/([0-9a-f]{40})/(.+)"
# What `datasets` prepares from a repository, and reads in its place from then on. A map's results lie beside it.
_PREPARED = r"/([^/]+)___([^/]+)/([^/]+)/\d+\.\d+\.\d+/([0-9a-f]{40})/((?!cache-)[^/]+\.arrow)"


def hub_uri(kind: str, repository: str, revision: str, file: str) -> str:
    return f"hf://{'' if kind == 'model' else kind + 's/'}{repository}@{revision}/{file}"


def cached_hub_uri(path: str) -> str | None:
    """The name of a file in one of Hugging Face's caches."""
    if "/snapshots/" in path and (file := re.search(_HUB_FILE, path)):
        return hub_uri(file[1], file[2].replace("--", "/"), file[3], file[4])
    if "___" in path and (file := re.search(_PREPARED, path)):
        return hub_uri("dataset", f"{file[1]}/{file[2]}", file[4], f".prepared/{file[3]}/{file[5]}")
    return None

"""What a file is for, told by its name. Bookkeeping links no runs, and views lead with models, data and code."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable
from functools import lru_cache
from typing import Literal, NamedTuple, get_args

from kubectl_lineage.model.files import FileUse, to_blob
from pod_shim.globs import path_matcher
from pod_shim.protocol.file_names import CONFIG_SUFFIXES, LOGS, RESULTS, SOURCE_SUFFIXES

Role = Literal["model", "data", "code", "config", "metrics", "bookkeeping"]
ROLES: tuple[Role, ...] = get_args(Role)


class _Rule(NamedTuple):
    role: Role
    name: str  # A pattern for the whole of the file's name.
    folder: str = ""  # A pattern that the path of its folder must contain.


def _ending(suffixes: str) -> str:
    return rf".*\.(?:{'|'.join(suffixes.split())})"


_WANDB_RUN = r"/wandb/(?:(?:offline-)?run-[^/]+|latest-run)/"
_OTHER_TRACKERS = r"/(?:mlruns/(?:\d+|\.trash|models)|\.neptune|\.aim|\.cometml-runs|\.clearml|dvclive|swanlog)/"
# A tracker's own folders, but for those where it keeps what it was given.
_TRACKERS_OWN = (
    rf"{_WANDB_RUN}(?!files/(?!media/))|/\.(?:config|cache)/wandb/(?!artifacts/)"
    rf"|{_OTHER_TRACKERS}(?!(?:.*/)?(?:artifacts|checkpoints|code)/)"
)
_OF_WANDB = r"config\.yaml|requirements\.txt|wandb-[\w-]+\.jsonl?|diff.*\.patch|conda-environment\.yaml"
# What `datasets` keeps of each data set and each step of its preparation.
DATASET_CACHE = r"/[^/]+/[^/]+/\d+\.\d+\.\d+/[0-9a-f]{16,64}(?:\.incomplete)?/"
_MAY_BE_CLUTTER = re.compile(
    r"wandb|mlruns|mlflow|\.lo[cg]|tfevents|/refs/|/trees/|/\.|dvclive|swanlog|\.\d+/|CACHEDIR"
)
_CACHE_METADATA = (
    r"/\.(?:locks|no_exist)/|/(?:models|datasets)--[^/]+/(?:refs|trees)/|/\.cache/huggingface/(?:download/|$)|/xet/logs/"
    r"|/\.cache/(?:matplotlib|fontconfig)/|/\.dvc/tmp/"
)
_TENSORS = "pt pth bin pkl pickle npz h5 hdf5 msgpack"  # Either weights or data.
_DATA_WORDS = "shard|train|val|valid|test|data|dataset|tokens|tokenized|batch|features|embeddings|part|labels|cache"
_MODEL_WORDS = "clf|classifier|regressor|estimator|booster|xgb|xgboost|lgbm?|catboost|frozen"

# The first rule that fits decides. What none fits is data.
_RULES = (
    _Rule("data", _ending("jpe?g png webp tiff? wav flac mp3 mp4 parquet arrow tfrecords? npy")),
    _Rule("model", _ending(r"safetensors ckpt onnx gguf ggml keras tflite joblib distcp ubj cbm nemo mlmodel")),
    _Rule("model", r"saved_model\.pb|.*\.data-\d{5}-of-\d{5}|(?:model|weights|checkpoint|ckpt)(?:\.json|\.txt)?"),
    _Rule("config", r"training_args\.bin|(?:uv|poetry|pdm|pixi|dvc|Cargo|Pipfile)\.lock"),
    _Rule("model", rf".*(?:model|weights|checkpoint|ckpt|adapter|lora){_ending(_TENSORS)}"),
    _Rule("data", rf"(?:.*[^a-z])?(?:{_DATA_WORDS})(?![a-z]){_ending(_TENSORS)}"),
    _Rule("data", _ending(_TENSORS), rf"/(?:{_DATA_WORDS})s?/$"),
    _Rule("model", _ending("pt pth bin h5 msgpack")),
    _Rule("bookkeeping", rf".*\.lock|{LOGS}"),
    _Rule("bookkeeping", r"log\.txt|nohup\.out|slurm-\d+\.out|CACHEDIR\.TAG|\.DS_Store|Thumbs\.db"),
    _Rule("bookkeeping", _OF_WANDB, rf"{_WANDB_RUN}files/$"),
    _Rule("bookkeeping", "settings", "/wandb/$"),
    _Rule("bookkeeping", r"dataset_info\.json", DATASET_CACHE),
    _Rule("data", _ending("csv tsv jsonl pkl pickle npz tar tar\\.gz zip"), _OTHER_TRACKERS),
    _Rule("bookkeeping", ".*", f"{_TRACKERS_OWN}|{_CACHE_METADATA}"),
    _Rule("code", _ending(rf"{SOURCE_SUFFIXES} py[cw] ipynb jar so(?:\.\d+)*")),
    _Rule("code", r"Makefile|requirements.*\.txt|pyproject\.toml|setup\.cfg"),
    _Rule("config", _ending(CONFIG_SUFFIXES) + r"|MLmodel"),
    _Rule("config", r".*(?:config|params|args|settings|\.index|_map|added_tokens)\.json"),
    _Rule("config", r"(?:tokenizer|vocab|merges|spiece)\.(?:json|txt|model)"),
    _Rule("metrics", rf"{RESULTS}|trainer_state\.json"),
    _Rule(
        "model", rf"(?:.*[^a-z])?(?:{_MODEL_WORDS})(?![a-z]).*\.(?:pkl|pickle|json|txt|pb)|.*\.(?:engine|plan|model)"
    ),
)


class Roles:
    def __init__(self, chosen: Iterable[tuple[str, Role]] = ()) -> None:
        """`chosen` are the user's globs, which come before the rules."""
        self._chosen = [(path_matcher([glob]), role) for glob, role in chosen]

    def of(self, file: FileUse) -> Role:
        for matcher, role in self._chosen:
            if matches(matcher, file):
                return role
        return role_by_name(file.uri)


def matches(matcher: re.Pattern[bytes] | None, file: FileUse) -> bool:
    """By its URI, or by its path as the task saw it."""
    names = (file.uri, file.path or file.uri)
    return matcher is not None and any(matcher.match(to_blob(name)) for name in names)


def role_by_name(uri: str) -> Role:
    folder, _, name = uri.rpartition("/")
    if not name and is_hub_model(uri):
        return "model"
    return _role(_rules_for(folder), name)


def is_hub_model(uri: str) -> bool:
    return uri.startswith("hf://") and not uri.startswith(("hf://datasets/", "hf://spaces/"))


def is_clutter(uri: str) -> bool:
    """Bookkeeping, or a library's cache: what nobody looks for among a run's files. Quick for all the others."""
    if not _MAY_BE_CLUTTER.search(uri):
        return False
    return role_by_name(uri) == "bookkeeping" or is_cached_dataset(uri)


def is_cached_dataset(uri: str) -> bool:
    """The folder alone does not tell, since people also keep their models under a version and a commit."""
    return uri.endswith(".arrow") and re.search(DATASET_CACHE, uri) is not None


@lru_cache(maxsize=4096)
def _rules_for(folder: str) -> str:
    """A pattern with one group for each rule. That of a rule for other folders never matches."""
    applying = (rule.name if re.search(rule.folder, f"{folder}/") else "(?!)" for rule in _RULES)
    return sys.intern(f"(?is)({')|('.join(applying)})")


@lru_cache(maxsize=4096)
def _role(rules: str, name: str) -> Role:
    match = re.fullmatch(rules, name)
    return _RULES[match.lastindex - 1].role if match and match.lastindex else "data"

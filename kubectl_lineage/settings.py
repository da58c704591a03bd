"""Settings, each from its flag, else KUBECTL_LINEAGE_NAME, else the store's config.yaml."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import Field, dataclass, field, fields
from pathlib import Path
from typing import Any

from kubectl_lineage.errors import LineageError
from kubectl_lineage.model.roles import ROLES, Role
from pod_shim.protocol.layout import RecorderConfig

STORE_FILE = "store.db"
_RECORDER = RecorderConfig(label="")
_ON, _OFF = ("true", "on", "yes", "1"), ("false", "off", "no", "0")
_NUMBER = r"[0-9]{1,15}(?:\.[0-9]+)?"
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}


def parse_duration(text: str) -> float:
    part = rf"({_NUMBER})(ms|[smhdw]|$)"
    if not re.fullmatch(f"(?:{part})+", text):
        raise ValueError("expected a duration such as 90s, 5m or 1h30m")
    return sum(float(number) * _SECONDS[unit or "s"] for number, unit in re.findall(part, text))


def parse_size(text: str) -> int:
    match = re.fullmatch(rf"({_NUMBER}) ?(?:([kKMGT])(i?))?B?", text)
    if not match:
        raise ValueError("expected a size such as 512Mi or 32Gi")
    power = "KMGT".index(match[2].upper()) + 1 if match[2] else 0
    return int(float(match[1]) * (1024 if match[3] else 1000) ** power)


def _one_of(*choices: str) -> Callable[[str], str]:
    return _matching("|".join(map(re.escape, choices)), f"one of {', '.join(choices)}")


def _switch(text: str) -> bool:
    word = _one_of(*_ON, *_OFF)(text.lower())
    return word in _ON


def _matching(pattern: str, expected: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"expected {expected}")
        return text

    return parse


def _absolute_path(text: str) -> str:
    return os.path.normpath(_matching("/.*", "an absolute path in the container")(text))


_public_key = _matching("[A-Za-z0-9+/]{43}=", "a public key: 32 bytes in base64")
_endpoint = _matching(r"https?://[^\s/@?#$]+(/[^\s?#$]*)?", "a URL without credentials, such as http://minio:9000")


def _mapping(text: str) -> tuple[str, str]:
    from pod_shim.redaction import without_credentials

    match = re.fullmatch(r"(/.*?|[a-z0-9]+://.+?)=([a-z0-9]+://.+)", text)
    if not match:
        raise ValueError("expected PATH=URI, such as /data=s3://bucket/prefix")
    return without_credentials(match[1]).rstrip("/"), without_credentials(match[2]).rstrip("/")


def _role(text: str) -> tuple[str, Role]:
    glob, _, word = text.rpartition("=")
    if not glob or word not in ROLES:
        raise ValueError(f"expected GLOB=ROLE, such as *.log=data, with one of {', '.join(ROLES)}")
    return glob, word


def _setting(group: str, default: Any, parse: Callable[[str], Any], metavar: str, about: str) -> Any:
    """A setting whose default is a tuple may be given several times."""
    return field(default=default, metadata={"group": group, "parse": parse, "metavar": metavar, "help": about})


# fmt: off
@dataclass(frozen=True)
class Settings:
    hash: str = _setting("capture", _RECORDER.hash, _one_of("all", "auto", "outputs", "none"), "MODE",
        "What to hash: all, auto (default: all, within the budgets), outputs or none.")
    hash_budget: int = _setting("capture", _RECORDER.hash_budget, parse_size, "SIZE",
        "Bytes of inputs that one task hashes (default 32Gi).")
    hash_timeout: float = _setting("capture", _RECORDER.hash_timeout, parse_duration, "DURATION",
        "How long hashing may go on after the workload succeeds (default 60s).")
    hash_timeout_failed: float = _setting("capture", _RECORDER.hash_timeout_failed, parse_duration, "DURATION",
        "How long hashing may go on after the workload fails (default 5s).")
    include: tuple[str, ...] = _setting("capture", (), str, "GLOB",
        "Also record these paths, though they are left out by default. Repeatable.")
    exclude: tuple[str, ...] = _setting("capture", (), str, "GLOB",
        "Do not record these paths. Repeatable.")
    hooks: bool = _setting("capture", _RECORDER.hooks, _switch, "",
        "Record the S3 calls, HTTP requests, metrics and Ray tasks of Python programs (default on).")
    snapshots: bool = _setting("capture", _RECORDER.snapshots, _switch, "",
        "Keep the masked text of your code and of small configuration files (default on).")
    harmless_host: tuple[str, ...] = _setting("capture", (), str.lower, "GLOB",
        "Nothing that is exchanged with this HOST, HOST:PORT or unix:PATH shapes an output. Repeatable.")
    harmless_program: tuple[str, ...] = _setting("capture", (), str, "NAME",
        "This program shapes no output, so it is no gap if it cannot be traced. Repeatable.")
    mount_map: tuple[tuple[str, str], ...] = _setting("naming", (), _mapping, "PATH=URI",
        "Name the files below a path by a URI, such as /data=s3://bucket/prefix. Repeatable.")
    role: tuple[tuple[str, Role], ...] = _setting("roles", (), _role, "GLOB=ROLE",
        "Take these files for a model, data, code, config, metrics or bookkeeping, whatever their names. Repeatable.")
    log_budget: int = _setting("rewrite", _RECORDER.log_budget, parse_size, "SIZE",
        "Log bytes that one task may add before its files are rolled up by directory (default 4Mi).")
    bundle_dir: str = _setting("rewrite", "", _absolute_path, "PATH",
        "A folder on a shared volume, as the containers see it, that receives the record instead of the log.")
    collector: str = _setting("rewrite", "auto", _one_of("auto", "none"), "MODE",
        "Whether to use the cluster's collector: auto (default: if one is installed) or none.")
    runtime_image: str = _setting("rewrite", "", str, "IMAGE",
        "Stage Python from this image of the project, for images that have none.")
    s3_proxy: str = _setting("rewrite", "", str, "IMAGE",
        "Add an S3 proxy sidecar from this image of the project, for clients that hooks cannot see.")
    s3_upstream: str = _setting("rewrite", "", _endpoint, "URL",
        "Where the S3 proxy forwards to (default AWS).")
    public_key: str = _setting("rewrite", "", _public_key, "BASE64",
        "Seal the record to this public key.")
    trainjob_schema: str = _setting("rewrite", "", _one_of("2.0", "2.1", "2.2"), "RELEASE",
        "The TrainJob schema where neither cluster nor manifest tells: 2.0, 2.1 or 2.2 (default).")
    key_file: tuple[Path, ...] = _setting("keys", (), Path, "FILE",
        "Also try the private key in this file. Repeatable.")
    remote: str = _setting("sharing", "", str, "REMOTE",
        "What `sync` exchanges runs with: a folder, a URL such as s3://bucket/lineage, or collector.")
# fmt: on

    def recorder_config(self, label: str) -> RecorderConfig:
        return RecorderConfig(
            label,
            hash=self.hash,
            hash_budget=self.hash_budget,
            hash_timeout=self.hash_timeout,
            hash_timeout_failed=self.hash_timeout_failed,
            include=self.include,
            exclude=self.exclude,
            hooks=self.hooks,
            snapshots=self.snapshots,
            data=tuple(glob for glob, role in self.role if role == "data"),
            harmless_hosts=self.harmless_host,
            harmless_programs=self.harmless_program,
            log_budget=self.log_budget,
            bundle_dir=self.bundle_dir,
            public_key=self.public_key,
        )


def store_directory() -> Path:
    """The nearest .lineage above, else one at the git root, else the user's data folder."""
    if chosen := os.environ.get("KUBECTL_LINEAGE_STORE"):
        return Path(chosen).absolute()
    above = (Path.cwd(), *Path.cwd().parents)
    for landmark in (".lineage", ".git"):
        for folder in above:
            if (folder / landmark).exists():
                return folder / ".lineage"
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share") / "kubectl-lineage"


def config_directory() -> Path:
    """For what is the user's own, and no project's."""
    return Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")) / "kubectl-lineage"


def load_settings(flags: Mapping[str, Any] | None = None, store: Path | None = None) -> Settings:
    """`flags` maps a setting's name to what was typed, or None."""
    config_path = (store or store_directory()) / "config.yaml"
    config = _read_config(config_path)
    values = {}
    for setting in fields(Settings):
        flag = setting.name.replace("_", "-")
        variable = f"KUBECTL_LINEAGE_{setting.name.upper()}"
        from_environment: Any = os.environ.get(variable) or None
        if from_environment and isinstance(setting.default, tuple):
            from_environment = from_environment.split(",")
        sources = {
            f"--{flag}": (flags or {}).get(setting.name),
            variable: from_environment,
            f"{flag} in {config_path}": config.get(setting.name),
        }
        for where, given in sources.items():
            if given is not None:
                values[setting.name] = _parse(setting, given, where)
                break
    return Settings(**values)


def _parse(setting: Field[Any], given: Any, where: str) -> Any:
    parse = setting.metadata["parse"]
    try:
        if not isinstance(setting.default, tuple):
            return parse(_text(given))
        if isinstance(given, dict):
            given = [f"{_text(key)}={_text(value)}" for key, value in given.items()]
        return tuple(parse(_text(item)) for item in (given if isinstance(given, list) else [given]))
    except ValueError as error:
        raise LineageError(f"invalid value for {where}: {error}") from None


def _text(value: Any) -> str:
    if not isinstance(value, str | int | float):
        raise ValueError("expected a word or a number here; put text that YAML reads otherwise in quotes")
    return str(value)


def _read_config(path: Path) -> dict[str, Any]:
    if not os.path.isfile(path):  # Unlike Path.is_file, it does not raise for a folder that may not be entered.
        return {}
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    try:
        documents = [document for document in YAML(typ="safe").load_all(path.read_bytes()) if document is not None]
    except (YAMLError, ValueError, TypeError, LookupError, RecursionError) as error:  # As for a date in month 13.
        problem = f"{getattr(error, 'problem', 'a value cannot be read')} {getattr(error, 'problem_mark', '')}"
        raise LineageError(f"{path} is not valid YAML: {' '.join(problem.split())}", "Correct it.") from None
    if len(documents) > 1 or not all(isinstance(document, dict) for document in documents):
        raise LineageError(f"{path} is not one mapping of settings", "Write one setting a line, as in `hash: all`.")
    config = {_snake_case(str(key)): value for document in documents for key, value in document.items()}
    known = [setting.name for setting in fields(Settings)]
    if unknown := [name for name in config if name not in known]:
        choices = ", ".join(known).replace("_", "-")
        raise LineageError(f"unknown setting {unknown[0]!r} in {path}", f"Use one of {choices}.")
    return config


def _snake_case(key: str) -> str:
    """A key may be spelled as its flag is, or as the chart's value: hash-budget or hashBudget."""
    return re.sub(r"-|(?<=[a-z0-9])(?=[A-Z])", "_", key).lower()

"""Where the rewrite puts things in a pod, and what it tells the recorder."""

from __future__ import annotations

import json
from typing import Mapping, NamedTuple

# A projected volume. It holds the shim's ConfigMap, one file a key, and the files named below.
SHIM_DIR = "/.lineage-shim"
# An emptyDir that all containers of the pod share.
STATE_DIR = "/.lineage-state"
# Where `--runtime-image` stages an interpreter for images that have none.
STAGED_PYTHON = STATE_DIR + "/runtime/python"

PUBLIC_KEY_FILE = "public-key"  # Base64, from the namespace's key Secret.
TOKEN_FILE = "collector-token"  # From the run's session Secret, as is the next.
COLLECTOR_CA_FILE = "collector-ca"
POD_FILES = {  # File name to downward API field.
    "pod-name": "metadata.name",
    "pod-namespace": "metadata.namespace",
    "pod-uid": "metadata.uid",
    "pod-labels": "metadata.labels",
}

CONFIG_VARIABLE = "LINEAGE_RECORDER"
INDEX_VARIABLE = "JOB_COMPLETION_INDEX"
RANK_VARIABLES = (INDEX_VARIABLE, "PET_NODE_RANK", "RANK")  # The first that is set gives a pod's rank.


def number_in(environment: Mapping[str, str], *variables: str) -> int | None:
    """The value of the first that holds an index or a count."""
    values = (environment.get(variable, "") for variable in variables)
    return next((int(value) for value in values if value.isascii() and value.isdigit() and len(value) < 10), None)


class WorkloadReference(NamedTuple):
    """How frames and the collector name a workload. It travels as "apiVersion kind name"."""

    api_version: str = ""
    kind: str = ""
    name: str = ""

    def __str__(self) -> str:
        return " ".join(self)

    @classmethod
    def parse(cls, text: str) -> WorkloadReference:
        return cls(*text.split(" ", 2))

    @property
    def is_schedule(self) -> bool:
        """Whether it starts Jobs again and again, from a template that may be edited meanwhile."""
        return self.kind == "CronJob"


class RecorderConfig(NamedTuple):
    """The value of CONFIG_VARIABLE. It holds no secret."""

    label: str
    container: str = ""  # A hint only: operators copy variables into other containers.
    workload: str = ""  # A WorkloadReference, for frames that are read once the workload is gone.
    public_key: str = ""  # Base64. Wins over PUBLIC_KEY_FILE.
    hash: str = "auto"
    hash_budget: int = 32 << 30
    hash_timeout: float = 60
    hash_timeout_failed: float = 5
    log_budget: int = 4 << 20
    deadline: float = 0  # The manifest's activeDeadlineSeconds, if any.
    submitted: int = 0  # Seconds since the epoch, before which the deadline's clock did not start; 0 where unknown.
    hold: float = 0  # Seconds that the container's probes let it outlive its workload; 0 where it has none.
    grace: int = 0  # Seconds from SIGTERM to SIGKILL, at least; 0 for the usual 30.
    message_file: str = ""  # If a failed container leaves this file empty, the end of its log takes its place.
    tasks: int = 0  # How many containers must exit 0 for the workload to succeed; 0 where that is unsure.
    pods: int = 0  # How many of them the workload has; 0 where that is unsure.
    no_retries: bool = False  # Whether a pod that fails is never replaced.
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    secret_paths: tuple[str, ...] = ()  # Mounted Secrets: never hashed or listed, whatever `include` says.
    secret_variables: tuple[str, ...] = ()  # This and the next two make a `redaction.SecretSources`.
    plain_variables: tuple[str, ...] = ()  # Given only where it matters: beside an envFrom, and in a CronJob.
    secrets_in_command: tuple[str, ...] = ()
    mounts: tuple[tuple[str, str], ...] = ()  # Path and URI, as far as the manifest tells.
    hooks: bool = True
    snapshots: bool = True
    data: tuple[str, ...] = ()  # Globs of files that get no snapshot, whatever their names.
    harmless_hosts: tuple[str, ...] = ()
    harmless_programs: tuple[str, ...] = ()
    collector: str = ""
    bundle_dir: str = ""

    @property
    def may_gain_variables(self) -> bool:
        return WorkloadReference.parse(self.workload).is_schedule

    def dumps(self) -> str:
        changed = {name: value for name, value in self._asdict().items() if value != self._field_defaults.get(name)}
        return json.dumps(changed, separators=(",", ":"))

    @classmethod
    def loads(cls, text: str) -> RecorderConfig:
        """A newer plugin may have written fields that an older proxy image does not know."""
        return cls(**{name: value for name, value in json.loads(text).items() if name in cls._fields})

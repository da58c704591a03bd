"""What the record of a run holds."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Literal

from kubectl_lineage.model.facts import Checkout, Connection, Hardware, Package, TrackerRun
from kubectl_lineage.model.files import FileUse, Mount, Rollup, Side, distinct
from kubectl_lineage.model.places import Cluster

Status = Literal["Pending", "Running", "Succeeded", "Failed", "Unknown"]
TaskKey = tuple[str, str, int]  # Pod UID, container and attempt.
LOCAL_KIND = "Local"  # Of a command that `run` recorded.
UNKNOWN_KIND = "Unknown"  # Of frames that did not say.


@dataclass(frozen=True, slots=True)
class Gap:
    """Something the record misses. A run with any gap is not complete."""

    reason: str  # A stable CamelCase word for programs, such as FramesLost.
    message: str
    task: str | None = None


@dataclass(slots=True)
class Task:
    """One attempt of one container, or one Ray task within it."""

    id: str
    pod: str
    pod_uid: str
    container: str
    attempt: int = 0
    rank: int | None = None
    role: str | None = None
    parent: str | None = None  # The id of the worker's task, for a Ray task.
    name: str | None = None  # The function, for a Ray task.
    node: str | None = None
    image: str | None = None
    image_digest: str | None = None
    command: list[str] = field(default_factory=list)  # Masked.
    environment: dict[str, str] = field(default_factory=dict)  # Masked.
    working_directory: str | None = None
    started: int | None = None
    finished: int | None = None
    exit_code: int | None = None
    mounts: list[Mount] = field(default_factory=list)
    inputs: list[FileUse] = field(default_factory=list)
    outputs: list[FileUse] = field(default_factory=list)
    superseded: list[FileUse] = field(default_factory=list)
    rollups: list[Rollup] = field(default_factory=list)
    output_rollups: list[Rollup] = field(default_factory=list)
    # None where the record is too old to have them. Those of a Ray task are its worker's.
    connections: list[Connection] | None = None
    packages: list[Package] | None = None
    hardware: Hardware | None = None
    checkouts: list[Checkout] = field(default_factory=list)
    helpers: list[str] = field(default_factory=list)  # Untraced programs that are known to shape nothing.
    programs: list[list[str]] = field(default_factory=list)  # The commands of Pythons that a shell ran. Masked.
    metrics: dict[str, float] = field(default_factory=dict)
    group: int = 0  # Tasks of a run that can have shared data, other than by recorded files, have the same.
    is_preparation: bool = False  # An init container whose only writable volumes die with the pod.

    def files(self, side: Side) -> list[FileUse]:
        return {"inputs": self.inputs, "outputs": self.outputs, "superseded": self.superseded}[side]

    @property
    def key(self) -> TaskKey:
        return self.pod_uid, self.container, self.attempt

    @property
    def all_rollups(self) -> list[Rollup]:
        return self.rollups + self.output_rollups

    @property
    def image_hash(self) -> str | None:
        """The digest without its repository."""
        return self.image_digest and self.image_digest.rpartition("@")[2]


@dataclass(frozen=True, slots=True)
class Workload:
    kind: str
    namespace: str
    name: str
    api_version: str = ""
    uid: str = ""

    @property
    def is_local(self) -> bool:
        return self.kind == LOCAL_KIND


@dataclass(frozen=True, slots=True)
class Origin:
    """How a run was submitted. Secrets in it are masked."""

    command: list[str] = field(default_factory=list)
    manifest: str | None = None
    git_commit: str | None = None
    git_dirty: bool | None = None
    git_remote: str | None = None
    user: str | None = None

    @property
    def git_url(self) -> str | None:
        """The remote as a URI, which neither git@host:path nor a folder's path is."""
        remote = self.git_remote or ""
        if short := re.fullmatch(r"([\w.-]+@[\w.-]+):(\S+)", remote):
            return f"ssh://{short[1]}/{short[2]}"
        return remote if re.fullmatch(r"[a-z+]+://\S+", remote) else None


@dataclass(slots=True)
class Run:
    """One workload object, or one local command."""

    id: str
    label: str  # The submission's label, which every frame of the run carries.
    workload: Workload
    status: Status = "Unknown"
    cluster: Cluster | None = None
    labels: dict[str, str] = field(default_factory=dict)
    started: int | None = None
    finished: int | None = None
    origin: Origin = field(default_factory=Origin)
    tasks: list[Task] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    metrics: dict[str, float] = field(default_factory=dict)
    links: list[TrackerRun] = field(default_factory=list)

    @property
    def ended(self) -> bool:
        return self.status in ("Succeeded", "Failed")

    @property
    def complete(self) -> bool:
        return self.ended and not self.gaps

    def rollups(self) -> list[Rollup]:
        """Of all tasks, each once."""
        return list(dict.fromkeys(rollup for task in self.tasks for rollup in task.rollups))

    def checkouts(self) -> list[Checkout]:
        return list(dict.fromkeys(checkout for task in self.tasks for checkout in task.checkouts))

    def packages(self) -> list[Package]:
        return list(dict.fromkeys(package for task in self.tasks for package in task.packages or ()))

    def last_outputs(self) -> list[FileUse]:
        """What each place held when the run ended."""
        uses = sorted((use for task in self.tasks for use in task.outputs), key=lambda use: use.used or 0)
        return sorted(distinct({(use.uri, use.endpoint): use for use in uses}.values()), key=lambda use: use.uri)


def final_metrics(tasks: list[Task]) -> dict[str, float]:
    """In a group, the lowest rank's last word counts. A number on which groups differ is no number of the run's."""
    by_group: dict[int, dict[str, float]] = {}
    has_succeeded = any(task.metrics and not task.exit_code for task in tasks)
    for task in sorted(tasks, key=lambda task: (-(task.rank or 0), task.started or 0)):
        if not (task.exit_code and has_succeeded):
            by_group.setdefault(task.group, {}).update(task.metrics)
    merged = {name: value for metrics in by_group.values() for name, value in metrics.items()}
    disputed = {name for metrics in by_group.values() for name, value in metrics.items() if value != merged[name]}
    return {name: merged[name] for name in sorted(merged.keys() - disputed)}


def run_id(label: str, workload_uid: str) -> str:
    """The same on every machine that attaches to the workload."""
    from hashlib import sha256

    return sha256(f"{label}/{workload_uid}".encode()).hexdigest()[:16]


def task_id(pod_uid: str, container: str, completion_index: int | None, attempt: int) -> str:
    return f"{pod_uid}:{container}:{completion_index or 0}:{attempt}"

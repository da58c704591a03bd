"""What is known of a run without reading its files."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from kubectl_lineage.model.folding import Line
from kubectl_lineage.model.places import Cluster
from kubectl_lineage.model.runs import Gap, Status, Workload


class RunSummary(NamedTuple):
    id: str
    label: str
    workload: Workload  # Without its UID.
    reference: str  # As a user would type it: job/train.
    cluster: Cluster | None
    labels: Mapping[str, str]
    status: Status
    complete: bool
    started: int | None
    finished: int | None
    moment: int  # Its start, or else when it was first stored.
    git_commit: str | None
    tasks: int
    gaps: int
    inputs: int
    input_bytes: int
    outputs: int
    output_bytes: int
    unsized_inputs: int  # Files whose size is unknown, and so missing from the bytes.
    unsized_outputs: int
    metrics: Mapping[str, float]


class RunGap(NamedTuple):
    run: RunSummary
    gap: Gap


@dataclass
class Totals:
    inputs: int = 0
    input_bytes: int = 0
    outputs: int = 0
    output_bytes: int = 0
    ray_tasks: int = 0
    unsized_inputs: int = 0
    unsized_outputs: int = 0


@dataclass(frozen=True)
class Overview:
    """A run's distinct files, folded. It is worked out on saving, so that showing a huge run is instant."""

    inputs: list[Line] = field(default_factory=list)
    outputs: list[Line] = field(default_factory=list)
    superseded: list[Line] = field(default_factory=list)
    rollups: list[Line] = field(default_factory=list)
    output_rollups: list[Line] = field(default_factory=list)
    copies: list[Line] = field(default_factory=list)  # Outputs that died with their pods, and are kept elsewhere.
    clutter: dict[str, list[Line]] = field(default_factory=dict)  # By side: bookkeeping and caches, kept apart.
    tasks: dict[str, Totals] = field(default_factory=dict)  # By container. A Ray worker's include its Ray tasks'.

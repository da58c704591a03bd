"""A pod template, and what its workload says of its pods."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from kubectl_lineage.kinds.labels import RUN_LABEL
from kubectl_lineage.model.objects import Object, find, find_all, mapping_at

# Every kind has these fields, if at all, somewhere on the way to the pod templates that they concern.
_MULTIPLIERS = ("replicas", "numOfHosts", "parallelism")
_DEADLINES = ("activeDeadlineSeconds", "runPolicy.activeDeadlineSeconds")
_START_DEADLINE = "preRunningDeadlineSeconds"  # Only init containers can use that time up.
_DEADLINE_LABEL = "kueue.x-k8s.io/max-exec-time-seconds"


class PodGroup(NamedTuple):
    template: Object
    holders: tuple[Object, ...]  # The mappings that lead to it, the workload first.

    @property
    def size(self) -> int:
        """How many of its pods run at once."""
        return math.prod(map(_multiplier, self.holders))

    @property
    def is_traced(self) -> bool:
        return RUN_LABEL in mapping_at(self.template, "metadata.labels")

    @property
    def deadlines(self) -> list[object]:
        """In seconds. The pod's own activeDeadlineSeconds is not among them."""
        fields = (*_DEADLINES, _START_DEADLINE) if find(self.template, "spec.initContainers") else _DEADLINES
        holders = (*self.holders, self.template)
        labels = (str(mapping_at(holder, "metadata.labels").get(_DEADLINE_LABEL)) for holder in holders)
        queued = [int(label) for label in labels if label.isdecimal() and len(label) < 20]
        return [*queued, *(find(holder, field) for holder in holders for field in fields)]


def _multiplier(holder: Object) -> int:
    counts = {name: count for name, count in holder.items() if isinstance(count, int) and count >= 0}
    at_once = math.prod(counts.get(name, 1) for name in _MULTIPLIERS)
    at_least = counts.get("minReplicas", 0) * counts.get("numOfHosts", 1)
    return min(max(at_once, at_least), counts.get("completions", sys.maxsize))


def groups_at(holder: Object, path: str, outer: tuple[Object, ...] = ()) -> Iterator[PodGroup]:
    if not path:
        yield PodGroup(holder, outer)
        return
    step, _, rest = path.partition(".")
    if rest.startswith("*."):
        step, rest = f"{step}.*", rest.removeprefix("*.")
    for found in find_all(holder, step):
        if isinstance(found, dict):
            yield from groups_at(found, rest, (*outer, holder))


def traced_replicas(groups: Iterable[PodGroup]) -> int:
    """Groups that state no number of replicas are left out, since operators differ on the default."""
    stated = (group for group in groups if any("replicas" in holder for holder in group.holders))
    return sum(group.size for group in stated if group.is_traced)


def whole_number(count: object) -> int | None:
    return count if isinstance(count, int) and count >= 0 else None


def earliest(deadlines: Iterable[object]) -> int:
    """In seconds, or 0 if none of them is a deadline."""
    valid = (seconds for seconds in deadlines if isinstance(seconds, int | float) and 0 < seconds < 2**63)
    return int(min(valid, default=0))

"""Describes and reads the status of a workload."""

from __future__ import annotations

from collections.abc import Mapping

from kubectl_lineage.model.objects import Object, find, find_all, items_at

# A state holds when all its fields have these values. The field "condition" stands for any true condition's type.
State = Mapping[str, str]


def conditions(*types: str) -> tuple[State, ...]:
    return tuple({"condition": name} for name in types)


def phases(path: str, *values: str) -> tuple[State, ...]:
    return tuple({path: value} for value in values)


def holds(state: State, workload: Object) -> bool:
    return all(_has(workload, path, value) for path, value in state.items())


def _has(workload: Object, path: str, value: str) -> bool:
    if path != "condition":
        return bool(find(workload, path) == value)
    listed = items_at(workload, "status.conditions")
    return any(each.get("type") == value and each.get("status") == "True" for each in listed)


def ended_pods(workload: Object, counters: str) -> int:
    counts = (count for state in ("succeeded", "failed") for count in find_all(workload, f"{counters}.{state}"))
    return sum(count for count in counts if isinstance(count, int))

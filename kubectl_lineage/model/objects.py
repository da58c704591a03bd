"""Reaches into objects as plain data. A manifest may hold anything anywhere, so reading never fails."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime
from typing import Any

Object = dict[str, Any]
POD_NAME_STEM = 57  # How much of its owner's name Kubernetes keeps in a pod's generated one.


def find_all(data: Any, path: str) -> Iterator[Any]:
    """The values at a dotted path, in which * stands for every item of a list or mapping."""
    step, _, rest = path.partition(".")
    if not path:
        yield data
    elif step == "*":
        items = list(data.values()) if isinstance(data, dict) else data
        for item in items if isinstance(items, list) else ():
            yield from find_all(item, rest)
    elif isinstance(data, dict) and data.get(step) is not None:
        yield from find_all(data[step], rest)


def find(data: Any, path: str) -> Any:
    return next(find_all(data, path), None)


def mapping_at(data: Any, path: str) -> Object:
    found = find(data, path)
    return found if isinstance(found, dict) else {}


def items_at(data: Any, path: str) -> list[Object]:
    """The mappings in the list at `path`."""
    return [item for item in find_all(data, f"{path}.*") if isinstance(item, dict)]


def named(data: Any, path: str, name: str) -> Object:
    return next((item for item in items_at(data, path) if item.get("name") == name), {})


def name_of(workload: Object) -> str:
    return str(find(workload, "metadata.name") or find(workload, "metadata.generateName") or "")


def all_containers(pod: Object) -> list[Object]:
    return [*items_at(pod, "spec.initContainers"), *items_at(pod, "spec.containers")]


def container_named(pod: Object, name: str) -> Object:
    return next(container for container in all_containers(pod) if container["name"] == name)


def moment(timestamp: object) -> int | None:
    """A Kubernetes time in nanoseconds. The runtime reports the epoch for a container that never started."""
    try:
        seconds = int(datetime.fromisoformat(f"{str(timestamp)[:19]}+00:00").timestamp())
    except ValueError:
        return None
    return seconds * 10**9 if seconds > 0 else None


def unshared(data: Any) -> Any:
    """A deep copy in which no two places are the same object, as they are after a YAML alias."""
    if isinstance(data, dict):
        return {key: unshared(value) for key, value in data.items()}
    return [unshared(item) for item in data] if isinstance(data, list) else data


class WrongShape(Exception):
    """A field that the rewrite must extend is not what Kubernetes expects there."""


def ensure_mapping(parent: Object, path: str) -> Object:
    """The mapping at a dotted path, made if it is missing or null."""
    for key in path.split("."):
        parent = _ensure(parent, key, {}, "a mapping")
    return parent


def ensure_list(parent: Object, key: str) -> list[Any]:
    found: list[Any] = _ensure(parent, key, [], "a list")
    return found


def _ensure(parent: Object, key: str, empty: Any, expected: str) -> Any:
    if parent.get(key) is None:
        parent[key] = empty
    if not isinstance(parent[key], type(empty)):
        raise WrongShape(f"its `{key}` is not {expected}")
    return parent[key]


def add_named(parent: Object, key: str, additions: list[Object], *, in_front: bool = False) -> None:
    """Adds to a list those additions whose names it lacks."""
    items = ensure_list(parent, key)
    if not all(isinstance(item, dict) and isinstance(item.get("name"), str) for item in items):
        raise WrongShape(f"an item of its `{key}` has no name")
    names = {item["name"] for item in items}
    position = 0 if in_front else len(items)
    items[position:position] = [addition for addition in additions if addition["name"] not in names]

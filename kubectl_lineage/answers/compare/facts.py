"""How two runs differ in their packages and hardware, and what they took from the network unseen."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from kubectl_lineage.answers.compare.difference import Difference, between_values
from kubectl_lineage.model import Hardware, Run, Task

_OLDER = "not recorded"


def between_facts(a: Run, b: Run) -> Iterator[Difference]:
    traced = [task for task in (*a.tasks, *b.tasks) if not (task.parent or is_untraced_preparation(task))]
    yield from _connections(traced)
    if any(task.packages is None for task in traced):
        yield Difference("packages", "packages", "unknown", None, None, _OLDER)
    else:
        yield from _packages(a, b)
    if any(task.hardware is None for task in traced):
        yield Difference("hardware", "hardware", "unknown", None, None, _OLDER)
    else:
        one, other = _hardware(a), _hardware(b)
        for name in one | other:
            yield from between_values("hardware", name, one.get(name), other.get(name))


def is_untraced_preparation(task: Task) -> bool:
    """Every task that was traced has hardware."""
    return task.is_preparation and not task.hardware


def _connections(tasks: list[Task]) -> Iterator[Difference]:
    if any(task.connections is None for task in tasks):
        yield Difference("data", "the network", "unknown", None, None, _OLDER)
    for peer in sorted({it.peer for task in tasks for it in task.connections or () if not it.is_explained}):
        yield Difference("data", peer, "unknown", None, None, "what was exchanged with it is not recorded")


def _packages(a: Run, b: Run) -> Iterator[Difference]:
    """A package that only one imported follows from some other difference, more often than it is one."""
    a_versions, b_versions, a_builds, b_builds = _versions(a), _versions(b), _builds(a), _builds(b)
    for name in sorted(a_versions | b_versions):
        one, other = _listed(a_versions.get(name)), _listed(b_versions.get(name))
        if None in a_versions.get(name, ()) or None in b_versions.get(name, ()):
            yield Difference("packages", name, "unknown", one, other, "removed before it was looked up")
        elif one == other and name in a_builds and name in b_builds:
            one, other = (f"{one}, build {' '.join(sorted(builds[name]))}" for builds in (a_builds, b_builds))
            yield from between_values("packages", name, one, other)
        else:
            yield from between_values("packages", name, one, other, minor=None in (one, other))


def _listed(versions: set[str | None] | None) -> str | None:
    return None if versions is None else ", ".join(sorted(filter(None, versions)))


def _versions(run: Run) -> dict[str, set[str | None]]:
    versions: dict[str, set[str | None]] = defaultdict(set)
    for package in run.packages():
        versions[package.name].add(f"{package.version} (edited)" if package.edited else package.version)
    return dict(versions)


def _builds(run: Run) -> dict[str, set[str]]:
    builds = defaultdict(set)
    for package in run.packages():
        if package.build:
            builds[package.name].add(package.build)
    return builds


def _hardware(run: Run) -> dict[str, str]:
    values: dict[str, set[str]] = defaultdict(set)
    for hardware in (task.hardware for task in run.tasks if task.hardware):
        for name, value in _described(hardware).items():
            if value:
                values[name].add(str(value))
    return {name: "; ".join(sorted(each)) for name, each in values.items()}


def _described(hardware: Hardware) -> dict[str, object]:
    return {
        "GPU model": hardware.gpu_model,
        "GPUs": len(hardware.gpus),
        "GPU driver": hardware.gpu_driver,
        "architecture": hardware.architecture,
        "CPU model": hardware.cpu_model,
        "CPUs": hardware.cpus,
        "CPU limit": hardware.cpu_limit and f"{hardware.cpu_limit}m",
        "memory limit": hardware.memory_limit and f"{hardware.memory_limit / 2**20:.0f}Mi",
    }

"""A run's packages, hardware, connections, metrics and links, in words and as JSON."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from kubectl_lineage.model import Checkout, Connection, Hardware, Package, Run, Task
from kubectl_lineage.model.sizes import size, total_size
from kubectl_lineage.views.text import count, table

# Those that most often decide a result. The rest are counted.
_LEADING = """python torch jax tensorflow keras transformers peft trl diffusers lightning pytorch-lightning deepspeed
    xgboost lightgbm scikit-learn ray datasets polars duckdb pandas numpy"""
_WORDS_OF_TIMING = ("runtime", "second")
_WORDS_OF_PROGRESS = ("step", "epoch", "flos", "learning_rate", "grad_norm")
_MOST_PACKAGES, _MOST_METRICS = 5, 8


def facts_data(task: Task) -> dict[str, Any]:
    return {
        "packages": task.packages and [_package_data(package) for package in task.packages],
        "hardware": task.hardware and _hardware_data(task.hardware),
        "connections": task.connections and [_connection_data(connection) for connection in task.connections],
        "checkouts": [{"path": it.path, "commit": it.commit, "url": it.url} for it in task.checkouts],
        "helpers": task.helpers,
        "metrics": task.metrics,
        "group": task.group,
    }


def _package_data(package: Package) -> dict[str, Any]:
    return {"name": package.name, "version": package.version, "edited": package.edited, "build": package.build}


def _hardware_data(hardware: Hardware) -> dict[str, Any]:
    return {
        "architecture": hardware.architecture,
        "cpuModel": hardware.cpu_model,
        "cpus": hardware.cpus,
        "cpuLimit": hardware.cpu_limit and hardware.cpu_limit / 1000,
        "memoryLimit": hardware.memory_limit,
        "gpuModel": hardware.gpu_model,
        "gpus": len(hardware.gpus),
        "gpuDriver": hardware.gpu_driver,
    }


def _connection_data(connection: Connection) -> dict[str, Any]:
    return {
        "host": connection.host,
        "address": connection.address,
        "port": connection.port or None,
        "inbound": connection.inbound,
        "bytesReceived": connection.received,
        "bytesSent": connection.sent,
        "uncounted": connection.uncounted,
        "explained": connection.is_explained,
        "purpose": connection.purpose or None,
    }


def package_label(package: Package) -> str:
    return f"{package.name} {package.version or '(version unknown)'}{' (edited)' if package.edited else ''}"


def packages_label(packages: list[Package], most: int = _MOST_PACKAGES) -> str:
    order = {name: place for place, name in enumerate(_LEADING.split())}
    first = sorted(packages, key=lambda it: (not it.edited, order.get(it.name, len(order))))[:most]
    rest = len(packages) - len(first)
    return ", ".join(map(package_label, first)) + (f" and {rest:,} more" if rest else "")


def hardware_label(hardware: Hardware) -> str:
    parts = [
        hardware.gpus and f"{len(hardware.gpus)} x {hardware.gpu_model} (driver {hardware.gpu_driver})",
        f"{count(hardware.cpus, 'CPU')} ({hardware.cpu_model or hardware.architecture})",
        hardware.cpu_limit and f"CPU limit {hardware.cpu_limit / 1000:g}",
        hardware.memory_limit and f"memory limit {size(hardware.memory_limit)}",
    ]
    return ", ".join(str(part) for part in parts if part)


def checkout_label(checkout: Checkout) -> str:
    return f"{checkout.commit[:12]} of {checkout.url or checkout.path}"


def own_checkouts(run: Run) -> list[Checkout]:
    """Less the one that a local command was started in."""
    return [it for it in run.checkouts() if not (run.workload.is_local and it.commit == run.origin.git_commit)]


def number(value: float | None) -> str | None:
    if value is None:
        return None
    return f"{value:.0f}" if value == int(value) and abs(value) < 1e15 else f"{value:.6g}"


def leading_metrics(names: Iterable[str], most: int | None = _MOST_METRICS) -> list[str]:
    """How good a model is comes before how long it took."""
    return sorted(names, key=lambda name: (metric_rank(name), "." in name or "/" in name, name))[:most]


def metric_rank(name: str) -> int:
    """0 for a result, 1 for how far a training got, and 2 for how long it took."""
    if any(word in name for word in _WORDS_OF_TIMING):
        return 2
    return 1 if any(word in name for word in _WORDS_OF_PROGRESS) else 0


def trials_differ(run: Run) -> bool:
    """Then the run's own metrics are only those that its trials agree on, such as how long they ran."""
    of_tasks = {name for task in run.tasks if not task.parent and not task.exit_code for name in task.metrics}
    return not run.workload.is_local and bool(of_tasks - run.metrics.keys())


def metrics_label(metrics: Mapping[str, float]) -> str:
    shown = leading_metrics(metrics, 4)
    rest = len(metrics) - len(shown)
    return ", ".join(f"{name} {number(metrics[name])}" for name in shown) + (f" and {rest:,} more" if rest else "")


def connection_table(connections: Iterable[Connection]) -> list[str]:
    rows = []
    for it in connections:
        amounts = [total_size(counted, it.uncounted) for counted in (it.received, it.sent)]
        rows.append([f"from {it.peer}" if it.inbound else it.peer, *amounts, _explanation(it)])
    return table(["PEER", "RECEIVED", "SENT", "EXPLAINED AS"], rows) if rows else []


def _explanation(connection: Connection) -> str:
    if connection.is_explained:
        return connection.purpose
    return "not explained, and not counted" if connection.uncounted else "not explained"

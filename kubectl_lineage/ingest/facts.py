"""Gives each task the packages, hardware, checkouts and metrics that its streams tell of."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from operator import itemgetter
from typing import Any

from kubectl_lineage.ingest.tasks import TaskStreams
from kubectl_lineage.model import Checkout, Hardware, Package, TrackerRun

_MOST_PROGRAMS = 64


def add_facts(attempt: TaskStreams) -> None:
    task = attempt.task
    task.hardware = next((Hardware(**fields) for fields in _told(attempt, "hardware")), None)
    edited_last = sorted(_told(attempt, "package"), key=itemgetter("edited"))
    packages = {(it["name"], it["version"]): Package(**it) for it in edited_last}
    task.packages = sorted(packages.values(), key=lambda it: (it.name, it.version or "")) if task.hardware else None
    task.checkouts = sorted({Checkout(**fields) for fields in _told(attempt, "repository")}, key=repr)
    task.helpers = sorted({fields["name"] for fields in _told(attempt, "helper")})
    commands = dict.fromkeys(tuple(fields["command"]) for fields in _told(attempt, "program"))
    task.programs = list(map(list, commands))[:_MOST_PROGRAMS]
    task.metrics = _metrics(attempt)


def tracker_runs(attempts: list[TaskStreams]) -> list[TrackerRun]:
    """Where a run was begun, its address is the fullest."""
    told = [TrackerRun(**fields) for attempt in attempts for fields in _told(attempt, "link")]
    return list({(it.tracker, it.id): it for it in sorted(told, key=lambda it: len(it.url or ""))}.values())


def _told(attempt: TaskStreams, kind: str) -> Iterator[dict[str, Any]]:
    for stream in attempt.recorders:
        for record in stream.records(kind):
            del record["t"]
            yield record


def _metrics(attempt: TaskStreams) -> dict[str, float]:
    """The last word on a name counts. Where sources differ on it, each one's is kept too, under the source's name."""
    by_name: dict[str, dict[str, float | None]] = defaultdict(dict)
    for metric in sorted(_told(attempt, "metric"), key=lambda it: it["at"]):
        by_name[metric["name"]].pop(metric["source"], None)
        by_name[metric["name"]][metric["source"]] = metric["value"]
    metrics: dict[str, float | None] = {}
    for name, by_source in by_name.items():
        if len(set(by_source.values())) > 1:
            metrics |= {f"{source}.{name}": value for source, value in by_source.items()}
        metrics[name] = list(by_source.values())[-1]
    return {name: value for name, value in sorted(metrics.items()) if value is not None}

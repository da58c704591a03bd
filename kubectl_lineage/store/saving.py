"""Writes a run's rows. The caller holds a transaction."""

from __future__ import annotations

import json
import sqlite3
import time
from collections.abc import Callable
from typing import Any

from kubectl_lineage.model import Run, Task
from kubectl_lineage.store import listings
from kubectl_lineage.store.catalog import storable
from kubectl_lineage.store.codec import plain
from kubectl_lineage.store.folders import save_rollups
from kubectl_lineage.store.overview import save_overview

# Takes a task, the key of its row, and a function to call after each listing.
SaveFiles = Callable[[Task, int, Callable[[], None]], None]


def save_header(db: sqlite3.Connection, run: Run, is_own: bool) -> int:
    """All of the run but its tasks. Returns its key. A run that was ever this store's own stays so."""
    stored = db.execute("SELECT moment, is_own, saves FROM runs WHERE id = ?", [run.id]).fetchone()
    moment, was_own, saves = stored or (time.time_ns(), False, 0)
    columns = {
        "label": run.label,
        "kind": run.workload.kind,
        "namespace": run.workload.namespace,
        "name": storable(run.workload.name),
        "status": run.status,
        "complete": run.complete,
        "started": run.started,
        "finished": run.finished,
        "moment": run.started or moment,
        "api_version": run.workload.api_version,
        "cluster": run.cluster and storable(run.cluster.address),
        "cluster_id": run.cluster and run.cluster.id,
        "labels": json.dumps(run.labels),
        "git_commit": run.origin.git_commit,
        "tasks": len(run.tasks),
        "gaps": len(run.gaps),
        "metrics": json.dumps(run.metrics),
        "is_own": is_own or was_own,
        "saves": saves + 1,
    }
    key = _upsert(db, "runs", {"id": run.id}, columns)
    _upsert(db, "run_details", {"run": key}, {"record": json.dumps(run, default=plain)})
    db.execute("DELETE FROM tracker_runs WHERE run = ?", [key])
    db.executemany("INSERT INTO tracker_runs VALUES (?, ?)", [(key, storable(link.id)) for link in run.links])
    return key


def save_tasks(db: sqlite3.Connection, key: int, run: Run, save_files: SaveFiles, redaction: int) -> None:
    """They replace those that the run had. `redaction` is the rule on secrets that they have passed."""
    former = listings.listings_of(db, key)
    db.execute("DELETE FROM tasks WHERE run = ?", [key])
    with listings.adding_versions(db) as on_listing:
        for position, task in enumerate(run.tasks):
            save_files(task, _save_task(db, key, position, task), on_listing)
    listings.drop_unused(db, former)
    save_overview(db, key, run)
    db.execute("UPDATE runs SET redaction = ? WHERE key = ?", (redaction, key))


def _save_task(db: sqlite3.Connection, run: int, position: int, task: Task) -> int:
    columns = {
        "pod_uid": task.pod_uid,
        "parent": task.parent,
        "started": task.started,
        "finished": task.finished,
        "position": position,
        "task_group": task.group,
        "record": json.dumps(task, default=plain, separators=(",", ":")),
    }
    key = _upsert(db, "tasks", {"run": run, "id": task.id}, columns)
    save_rollups(db, key, task)
    return key


def _upsert(db: sqlite3.Connection, table: str, identity: dict[str, Any], columns: dict[str, Any]) -> int:
    """Returns the row's key."""
    names = [*identity, *columns]
    db.execute(
        f"INSERT INTO {table} ({', '.join(names)}) VALUES ({', '.join('?' * len(names))}) "
        f"ON CONFLICT ({', '.join(identity)}) DO UPDATE SET {', '.join(f'{n} = excluded.{n}' for n in columns)}",
        [*identity.values(), *columns.values()],
    )
    where = " AND ".join(f"{name} = ?" for name in identity)
    key: int = db.execute(f"SELECT rowid FROM {table} WHERE {where}", [*identity.values()]).fetchone()[0]
    return key

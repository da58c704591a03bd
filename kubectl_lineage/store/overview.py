"""What `runs` and `show` print of a run's files. It is worked out on saving, so that showing a huge run is instant."""

from __future__ import annotations

import json
import sqlite3
from collections import defaultdict
from dataclasses import dataclass

from kubectl_lineage.model import MAX_INTEGER, SIDES, Run, Side
from kubectl_lineage.store.folding import Line, fold, shorten

_ROLLUP_LINES = 10


@dataclass
class Totals:
    inputs: int = 0
    input_bytes: int = 0
    outputs: int = 0
    output_bytes: int = 0
    ray_tasks: int = 0


def save_overview(db: sqlite3.Connection, key: int, run: Run) -> None:
    lines: dict[str, list[Line]] = {side: _folded(db, key, side) for side in SIDES}
    rollups = [Line(f"{each.uri.rstrip('/')}/", each.files, each.size, rolled_up=True) for each in run.rollups()]
    lines["rollups"] = shorten(rollups, _ROLLUP_LINES) if rollups else []
    overview = json.dumps({**lines, "tasks": _task_totals(db, key, run)}, default=vars)
    db.execute("UPDATE run_details SET overview = ? WHERE run = ?", (overview, key))
    totals = [
        min(sum(getattr(line, measure) for line in side), MAX_INTEGER)
        for side in (lines["inputs"] + rollups, lines["outputs"])
        for measure in ("files", "size")
    ]
    db.execute(
        "UPDATE runs SET (inputs, input_bytes, outputs, output_bytes) = (?, ?, ?, ?) WHERE key = ?", (*totals, key)
    )


def _folded(db: sqlite3.Connection, run: int, side: Side) -> list[Line]:
    """A file that several tasks used counts once."""
    query = """
        SELECT uri, size, sha256 FROM versions WHERE key IN (
            SELECT version FROM entries WHERE listing IN (
                SELECT listing FROM tasks JOIN uses ON task = tasks.key WHERE run = ? AND side = ?))
    """
    rows = db.execute(query, (run, side))
    return fold((uri.decode("utf-8", "surrogateescape"), size, digest and digest.hex()) for uri, size, digest in rows)


def _task_totals(db: sqlite3.Connection, key: int, run: Run) -> dict[str, Totals]:
    totals: dict[str, Totals] = defaultdict(Totals)
    query = """
        SELECT coalesce(parent, id), side, sum(files), total(size) FROM tasks JOIN uses ON task = tasks.key
        WHERE run = ? AND side != 'superseded' GROUP BY 1, 2
    """
    for worker, side, files, size in db.execute(query, [key]):
        if side == "inputs":
            totals[worker].inputs, totals[worker].input_bytes = files, int(size)
        else:
            totals[worker].outputs, totals[worker].output_bytes = files, int(size)
    for task in run.tasks:
        own = totals[task.parent or task.id]
        own.ray_tasks += task.parent is not None
        own.inputs += sum(rollup.files for rollup in task.rollups)
        own.input_bytes += sum(rollup.size for rollup in task.rollups)
    return totals

"""What `runs` and `show` print of a run's files. It is worked out on saving, so that showing a huge run is instant."""

from __future__ import annotations

import json
import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from kubectl_lineage.model import MAX_INTEGER, SIDES, FileUse, Run, Side
from kubectl_lineage.model.folding import Foldable, Line, fold, joined, rollup_line, shorten
from kubectl_lineage.model.roles import is_clutter
from kubectl_lineage.model.summaries import Overview, Totals
from kubectl_lineage.redacting import redacted_file

_ROLLUP_LINES = 10
_MOST_CLUTTER = 100_000
_USES = "FROM tasks JOIN uses ON task = tasks.key WHERE run = :run"
_VERSIONS = f"""FROM versions WHERE key IN (
    SELECT version FROM entries WHERE listing IN (SELECT listing {_USES} AND {{}}))"""
_SCRATCH = _VERSIONS.format("side = 'outputs' AND endpoint LIKE 'pod/%'")
_LASTING = _VERSIONS.format("side != 'superseded' AND coalesce(endpoint, '') NOT LIKE 'pod/%'")
_UNSIZED = """(SELECT count(*) FROM entries CROSS JOIN versions v ON v.key = version
    WHERE entries.listing = uses.listing AND v.size IS NULL)"""
# Outputs that died with their pod, and whose content the run read from or wrote to a place that lasts.
_COPIES = f"""SELECT key {_SCRATCH} AND size > 0
    AND +sha256 IN (SELECT sha256 {_LASTING} AND +sha256 IN (SELECT sha256 {_SCRATCH}))"""


def overview_from(stored: dict[str, Any]) -> Overview:
    totals = {task: Totals(**each) for task, each in stored.get("tasks", {}).items()}
    parts = (*SIDES, "rollups", "output_rollups", "copies")
    lines = {part: list(map(_line_from, stored.get(part, []))) for part in parts}
    clutter = {side: list(map(_line_from, each)) for side, each in stored.get("clutter", {}).items()}
    return Overview(**lines, clutter=clutter, tasks=defaultdict(Totals, totals))


def _line_from(stored: list[Any]) -> Line:
    line = Line(*stored)
    if len(stored) < len(Line._fields) and not line.size:  # It was saved before files of unknown size were counted.
        line = line._replace(unsized=line.unhashed)
    use = redacted_file(FileUse(line.uri, None, line.sha256, line.size, etag=line.etag))
    unhashed = line.unhashed if line.is_folder else int(not use.sha256)
    return line._replace(uri=use.uri, sha256=use.sha256, etag=use.etag, unhashed=unhashed)


def save_overview(db: sqlite3.Connection, key: int, run: Run) -> None:
    inputs, read_clutter = _apart(_files(db, key, "inputs"))
    outputs, written_clutter = _apart(_files(db, key, "outputs", f"+key NOT IN ({_COPIES})"))
    rollups = shorten(map(rollup_line, run.rollups()), _ROLLUP_LINES)
    output_rollups = shorten((rollup_line(it) for task in run.tasks for it in task.output_rollups), _ROLLUP_LINES)
    read = joined("", inputs + read_clutter + rollups)
    written = joined("", outputs + written_clutter + output_rollups)
    overview = Overview(
        inputs=inputs,
        outputs=outputs,
        superseded=fold(file for file in _files(db, key, "superseded") if not is_clutter(file[0])),
        rollups=rollups,
        output_rollups=output_rollups,
        copies=fold(_files(db, key, "outputs", f"key IN ({_COPIES})")),
        clutter={"inputs": read_clutter, "outputs": written_clutter},
        tasks=_task_totals(db, key, run, has_unsized=bool(read.unsized or written.unsized)),
    )
    db.execute("UPDATE run_details SET overview = ? WHERE run = ?", (json.dumps(overview, default=vars), key))
    columns = "inputs, input_bytes, unsized_inputs, outputs, output_bytes, unsized_outputs"
    totals = [min(it, MAX_INTEGER) for side in (read, written) for it in (side.files, side.size, side.unsized)]
    db.execute(f"UPDATE runs SET ({columns}) = (?, ?, ?, ?, ?, ?) WHERE key = ?", (*totals, key))


def _apart(files: Iterator[Foldable]) -> tuple[list[Line], list[Line]]:
    """The files that matter, and the clutter. Very much of that is rather data."""
    clutter: list[Foldable] = []

    def mattering() -> Iterator[Foldable]:
        for file in files:
            if len(clutter) < _MOST_CLUTTER and is_clutter(file[0]):
                clutter.append(file)
            else:
                yield file

    return fold(mattering()), fold(clutter, _ROLLUP_LINES)


def _files(db: sqlite3.Connection, run: int, side: Side, wanted: str = "1") -> Iterator[Foldable]:
    """A file counts once, though several tasks used it, or each had its own copy."""
    values = {"run": run, "side": side}
    (tasks,) = db.execute(f"SELECT count(DISTINCT task) {_USES} AND side = :side", values).fetchone()
    once = "GROUP BY uri, size, coalesce(sha256, etag, modified)" if tasks > 1 else ""
    query = f"SELECT uri, size, sha256, etag {_VERSIONS.format('side = :side')} AND {wanted} {once}"
    rows = db.execute(query, values)
    return (
        (uri.decode("utf-8", "surrogateescape"), size, digest and digest.hex(), etag)
        for uri, size, digest, etag in rows
    )


def _task_totals(db: sqlite3.Connection, key: int, run: Run, has_unsized: bool) -> dict[str, Totals]:
    totals: dict[str, Totals] = defaultdict(Totals)
    query = f"""
        SELECT coalesce(parent, id), side, sum(files), total(size), sum({_UNSIZED if has_unsized else 0})
        {_USES} AND side != 'superseded' GROUP BY 1, 2
    """
    for worker, side, files, size, unsized in db.execute(query, {"run": key}):
        own = totals[worker]
        if side == "inputs":
            own.inputs, own.input_bytes, own.unsized_inputs = files, int(size), unsized
        else:
            own.outputs, own.output_bytes, own.unsized_outputs = files, int(size), unsized
    for task in run.tasks:
        own = totals[task.parent or task.id]
        if task.parent:
            own.ray_tasks += 1
        own.inputs += sum(rollup.files for rollup in task.rollups)
        own.input_bytes += sum(rollup.size for rollup in task.rollups)
        own.outputs += sum(rollup.files for rollup in task.output_rollups)
        own.output_bytes += sum(rollup.size for rollup in task.output_rollups)
    return totals

"""Runs, gaps and a lineage as `-o json` prints them."""

from __future__ import annotations

from collections.abc import Iterable

from kubectl_lineage.answers.edges import Link
from kubectl_lineage.answers.facts import distinct, gaps_of
from kubectl_lineage.answers.lineage import Lineage
from kubectl_lineage.model import Gap
from kubectl_lineage.store.catalog import RunRow
from kubectl_lineage.views.record import Data, file_data, gap_data
from kubectl_lineage.views.text import timestamp


def row_data(row: RunRow) -> Data:
    return {
        "id": row.id,
        "workload": {"kind": row.kind, "namespace": row.namespace, "name": row.name},
        "status": row.status,
        "complete": bool(row.complete),
        "started": timestamp(row.started),
        "finished": timestamp(row.finished),
        "gitCommit": row.git_commit,
    }


def gaps_data(gaps: Iterable[tuple[RunRow, Gap]]) -> list[Data]:
    return [{"run": row.id, **gap_data(gap)} for row, gap in gaps]


def lineage_data(lineage: Lineage) -> Data:
    gaps, doubts = gaps_data(lineage.gaps()), lineage.doubts()
    return {
        "target": lineage.target.name,
        "direction": "down" if lineage.down else "up",
        "complete": not gaps and not doubts,
        "sampled": bool(lineage.target.whole),
        "items": (_item(lineage, lineage.runs[run]) for run in lineage.steps),
        "edges": map(_edge, lineage.links),
        "targetUses": ({"run": use.run, "task": use.task, **file_data(use.file)} for use in lineage.first),
        "gaps": gaps,
        "rollups": [doubt._asdict() for doubt in doubts],
    }


def _item(lineage: Lineage, row: RunRow) -> Data:
    step = lineage.steps[row.id]
    item = row_data(row) | {"depth": step.depth, "copier": step.moment is None}
    item["gaps"] = [gap_data(gap) for _, gap in gaps_of(lineage.index.store, [row])]
    if not lineage.down:
        tasks = lineage.index.store.load_run(row.id, files=False, children=False).tasks
        images = dict.fromkeys((task.image, task.image_digest) for task in tasks if task.image)
        item["images"] = [{"image": image, "imageDigest": digest} for image, digest in images]
    if step.crowded:
        lines = lineage.index.store.overview(row.id)["outputs"]
        folded = [{"uri": line.uri, "sha256": line.sha256, "size": line.size, "files": line.files} for line in lines]
        return item | {"folded": True, "outputs": folded}
    files = distinct(use.file for use in lineage.files(row.id))
    return item | {"outputs" if lineage.down else "inputs": list(map(file_data, files))}


def _edge(link: Link) -> Data:
    write, read, by = link
    return {
        "from": write.run,
        "to": read.run,
        "fromTask": write.task,
        "toTask": read.task,
        "uri": read.file.uri,
        "writtenAs": write.file.uri,
        "sha256": read.file.sha256 or write.file.sha256,
        "by": by,
        "ambiguousWriter": write.file.ambiguous_writer,
    }

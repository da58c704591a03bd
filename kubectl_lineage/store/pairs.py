"""Loads two runs for a comparison, without reading through a large data set that both of them read."""

from __future__ import annotations

from collections.abc import Iterator

from kubectl_lineage.model import Run
from kubectl_lineage.store.links import Index

_FEWEST_FILES = 100


def load_pair(index: Index, a: str, b: str) -> Iterator[Run]:
    """Of a stretch of inputs that is known to be the same in both, the first stands for all."""
    alike = _alike(index, a, b)
    for run_id in (a, b):
        run, files = index.store.load_run(run_id, files=False), index.store.files(run_id)
        tasks = {task.id: task for task in run.tasks}
        for task in run.tasks:
            task.outputs, task.superseded = list(files(task, "outputs")), list(files(task, "superseded"))
        for read in index.uses(run_id, written=False, every_rank=True, abridged=alike):
            tasks[read.task].inputs.append(read.file)
        yield run


def _alike(index: Index, a: str, b: str) -> set[int]:
    """Listings in both runs whose files all have hashes, and whose names no listing of only one run comes between."""
    one, other = (index.listings(run, written=False) for run in (a, b))
    query = """
        SELECT min(uri), max(uri), count(sha256) = count(*) FROM entries CROSS JOIN versions ON key = version
        WHERE listing = ?
    """
    spans = {listing: index.db.execute(query, [listing]).fetchone() for listing in one | other}
    apart = [spans[listing] for listing in one.keys() ^ other.keys()]
    return {
        listing
        for listing, (first, last, is_hashed) in spans.items()
        if min(one.get(listing, 0), other.get(listing, 0)) >= _FEWEST_FILES
        and is_hashed
        and not any(first <= end and start <= last for start, end, _ in apart)
    }

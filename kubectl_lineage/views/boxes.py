"""Which of a run's files share a box in the graph."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterator

from kubectl_lineage.answers.graph.drawing import DrawnRun
from kubectl_lineage.model import FileUse
from kubectl_lineage.model.batches import distinct_uses
from kubectl_lineage.model.files import distinct, scratch_copies
from kubectl_lineage.model.folding import Line, rollup_line, shorten
from kubectl_lineage.model.roles import Roles
from kubectl_lineage.views import labels

MOST_BOXES = 6  # For one run's raw inputs, or its outputs.


def outputs(run: DrawnRun, sources: Container[object]) -> list[list[FileUse]]:
    """A pod's scratch copies are left out, unless they are among the `sources`, which an edge starts from."""
    writes = list(distinct_uses(run.writes))
    is_kept_elsewhere = scratch_copies(write.file for write in writes)
    shown = (
        it for it in writes if it.file.version in sources or not (it.key in run.downloads or is_kept_elsewhere(it.file))
    )
    return _folded(distinct(write.file for write in shown))


def raw_inputs(reads: list[FileUse], roles: Roles) -> Iterator[tuple[str, list[FileUse]]]:
    """Boxes of code and of data."""
    by_kind: dict[str, list[FileUse]] = defaultdict(list)
    for file in distinct(reads):
        by_kind["code" if roles.of(file) == "code" else "data"].append(file)
    if by_kind["code"]:
        yield "code", by_kind["code"]
    yield from (("data", files) for files in _folded(by_kind["data"]))


def rolled_up_inputs(run: DrawnRun) -> list[Line]:
    return shorten(map(rollup_line, run.record.rollups()), MOST_BOXES)


def _folded(files: list[FileUse]) -> list[list[FileUse]]:
    folders = [line for line in labels.folded(files, MOST_BOXES) if line.is_folder]
    groups: dict[object, list[FileUse]] = defaultdict(list)
    for file in files:
        groups[labels.folder_of(file, folders) or file.version].append(file)
    return list(groups.values())

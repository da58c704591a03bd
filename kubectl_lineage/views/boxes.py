"""The boxes of the graph, and which of a run's files share one."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from os.path import commonprefix

from kubectl_lineage.answers.graph.drawing import DrawnRun
from kubectl_lineage.model import FileUse
from kubectl_lineage.model.batches import Key, Use
from kubectl_lineage.model.files import distinct, scratch_copies
from kubectl_lineage.model.folding import Line, rollup_line, shorten
from kubectl_lineage.model.roles import Role, Roles, is_clutter
from kubectl_lineage.model.tags import HeldTag
from kubectl_lineage.views import labels, text
from kubectl_lineage.views.text import printable

MOST_BOXES = 6  # For one run's raw inputs, or its outputs.
CLUTTER = "logs and caches"
_MOST_BESIDE_A_MODEL = 50


@dataclass
class Box:
    label: str
    detail: str
    kind: str = "run"  # Or "data", or "code".
    id: str = ""
    target: bool = False
    run: DrawnRun | None = None
    uri: str = ""  # Of its one file, or of the folder that its files share.
    role: Role = "data"
    files: list[FileUse] = field(default_factory=list)
    unlisted: int = 0  # Files that it holds beside those.
    is_rolled_up: bool = False
    tags: list[HeldTag] = field(default_factory=list)  # Of its run, or of any of its files.
    file_tags: dict[int, list[HeldTag]] = field(default_factory=dict)  # By a file's place.


def outputs(
    writes: list[Use], downloads: Container[Key], wanted: Container[object]
) -> Iterator[tuple[str, list[FileUse]]]:
    """A pod's scratch copies are left out, unless they are `wanted`: the target, or where an edge starts."""
    is_kept_elsewhere = scratch_copies(write.file for write in writes)
    shown = (
        it for it in writes if it.file.version in wanted or not (it.key in downloads or is_kept_elsewhere(it.file))
    )
    return _boxes(distinct(write.file for write in shown), wanted)


def raw_inputs(reads: list[FileUse], roles: Roles, wanted: Container[object]) -> Iterator[tuple[str, list[FileUse]]]:
    by_kind: dict[str, list[FileUse]] = defaultdict(list)
    for file in distinct(reads):
        by_kind[kind_of(file, roles)].append(file)
    if by_kind["code"]:
        yield "code", by_kind["code"]
    yield from _boxes(by_kind["data"], wanted)


def kind_of(file: FileUse, roles: Roles) -> str:
    return "code" if roles.of(file) == "code" else "data"


def rolled_up_inputs(run: DrawnRun) -> list[Line]:
    return shorten(map(rollup_line, run.record.rollups()), MOST_BOXES)


def _boxes(files: list[FileUse], wanted: Container[object]) -> Iterator[tuple[str, list[FileUse]]]:
    """The kind and the files of each."""
    mattering, clutter = [], []
    for file in files:
        if is_clutter(file.uri) and file.version not in wanted:
            clutter.append(file)
        else:
            mattering.append(file)
    folders = [line for line in labels.folded(mattering, MOST_BOXES) if line.is_folder]
    groups: dict[object, list[FileUse]] = defaultdict(list)
    for file in mattering:
        groups[labels.folder_of(file, folders) or file.version].append(file)
    yield from (("data", group) for group in groups.values())
    if clutter:
        yield CLUTTER, clutter


def box_of(kind: str, files: list[FileUse], writer: DrawnRun | None, roles: Roles) -> Box:
    if kind == CLUTTER:
        return Box(CLUTTER, text.count(len(files), "file"), "data", role="bookkeeping", files=files)
    box = _file_box(files[0], writer) if len(files) == 1 else _stack(kind, files, writer)
    box.kind, box.files = kind, files
    box.role = roles.of(max(files, key=lambda file: file.size or 0))
    # A small adapter lies beside a larger tokenizer.
    if len(files) <= _MOST_BESIDE_A_MODEL and any(roles.of(file) == "model" for file in files):
        box.role = "model"
    return box


def _file_box(file: FileUse, writer: DrawnRun | None) -> Box:
    box = Box(printable(labels.short_uri(file.uri)), printable(labels.version_label(file)), uri=file.uri)
    if file.uri.endswith("/"):
        rollups = [it for task in writer.record.tasks for it in task.output_rollups] if writer else []
        files = sum(it.files for it in dict.fromkeys(rollups) if f"{it.uri.rstrip('/')}/" == file.uri)
        box.detail, box.is_rolled_up = f"{text.count(files, 'file') if files else 'files'}, rolled up", True
    return box


def _stack(kind: str, files: list[FileUse], writer: DrawnRun | None) -> Box:
    """Where only some of a folder's files are on the way, it says how many their writer put there."""
    folder = commonprefix([file.uri for file in files]).rpartition("/")[0] + "/"  # noqa: RUF071
    outputs = writer.outputs if writer else ()
    folder = next((line.uri for line in outputs if line.uri.endswith("/") and folder.startswith(line.uri)), folder)
    written = sum(line.files for line in outputs if line.uri.startswith(folder))
    is_one_folder = folder.count("/") > 2
    label = printable(labels.short_uri(folder)) if is_one_folder else kind
    return Box(
        label, f"{labels.some_files(len(files), written)}, {labels.size_of(files)}", uri=folder if is_one_folder else ""
    )

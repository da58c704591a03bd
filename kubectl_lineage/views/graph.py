"""Runs and files as boxes and arrows, with directories folded. Every label is printable text."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from os.path import commonprefix

from kubectl_lineage.answers.graph.drawing import Drawing, DrawnRun
from kubectl_lineage.answers.graph.edges import Evidence
from kubectl_lineage.answers.graph.flows import Flow
from kubectl_lineage.answers.targets import Target
from kubectl_lineage.model import FileUse
from kubectl_lineage.model.batches import Actor, Batch, Part, Use, distinct_uses
from kubectl_lineage.model.files import distinct
from kubectl_lineage.model.folding import shorten
from kubectl_lineage.model.roles import Role
from kubectl_lineage.views import boxes, labels, text
from kubectl_lineage.views.doubts import doubt_lines
from kubectl_lineage.views.text import printable

_PROOFS_OF_CONTENT = {"hash", "version", "etag"}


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


@dataclass
class Edge:
    source: str
    sink: str
    label: str
    inferred: bool  # Joined by no hash, version or ETag.
    uses: dict[int, set[int]]  # By a task's place in its run, the places of the files in their box.


@dataclass
class Graph:
    nodes: list[Box]
    edges: list[Edge]
    warnings: list[str]


def build_graph(drawing: Drawing, most_warnings: int | None) -> Graph:
    warnings = [f"Gap in {line}" for line in labels.gap_lines(drawing.gaps, most_warnings)]
    warnings += [line for lineage in drawing.lineages for line in doubt_lines(lineage, most_warnings)]
    if drawing.left_out:
        warnings.append(left_out_line(drawing))
    builder = _Builder(drawing)
    return Graph(builder.nodes, builder.edges(), list(map(printable, warnings)))


def left_out_line(drawing: Drawing) -> str:
    which = "further run" if drawing.lineages else "older run"
    return f"Not drawn: {text.count(drawing.left_out, which)}. Raise --limit to see more."


_Places = dict[object, tuple[str, int]]  # By version: a box's ID, and the file's place in it.


class _Builder:
    def __init__(self, drawing: Drawing) -> None:
        self.drawing = drawing
        self.nodes: list[Box] = []
        self.run_nodes: dict[str, Box] = {}
        self.task_places: dict[tuple[str, str], int] = {}
        self.totals: dict[str, int] = {}  # Files in each box.
        self.raw_boxes: dict[object, _Places] = {}
        # By the IDs of two nodes, then by task: the places of the files.
        self.parts: dict[tuple[str, str], dict[int, set[int]]] = defaultdict(lambda: defaultdict(set))
        self.evidence: dict[tuple[str, str], set[Evidence]] = defaultdict(set)
        self.target = drawing.lineages[0].target if drawing.lineages else Target("")
        own = (part for lineage in drawing.lineages for use in lineage.target_uses.values() for part in use.parts)
        drawn = {run.summary.id for run in drawing.runs}
        self.targets = {use.file.version for use in distinct_uses(it for it in own if it.batch.actor.run in drawn)}
        self.targets |= {file.version for file in self.target.versions}

        flows_from: dict[str, list[Flow]] = defaultdict(list)
        flows_into: dict[str, list[Flow]] = defaultdict(list)
        for flow in drawing.flows:
            flows_from[flow.write.actor.run].append(flow)
            flows_into[flow.read.actor.run].append(flow)
        for run in drawing.runs:
            self._add_run(run)
        for run in drawing.runs:
            self._add_outputs(run, flows_from[run.summary.id])
            self._add_raw_inputs(run, flows_into[run.summary.id])
            self._add_folded_inputs(run)
        if not self.nodes:
            self._add_files("data", distinct(self.target.versions))

    def edges(self) -> list[Edge]:
        edges = []
        for (source, sink), by_task in self.parts.items():
            proofs = self.evidence[source, sink]
            notes = sorted(labels.EVIDENCE[by] for by in proofs)
            read, held = len(set[int]().union(*by_task.values())), self.totals.get(source, 0)
            if 0 < read < held:
                notes.insert(0, f"{read:,} of {held:,} files")
            edges.append(Edge(source, sink, ", ".join(notes), bool(proofs - _PROOFS_OF_CONTENT), by_task))
        return edges

    def _add_outputs(self, run: DrawnRun, flows: list[Flow]) -> None:
        places: _Places = {}
        for files in boxes.outputs(run, {use.file.version for use in distinct_uses(flow.writes for flow in flows)}):
            places |= self._add_files("data", files, run)
        spread = _spreader(places)
        for part in run.writes:
            for box, files_in_box in spread(part).items():
                self._connect(box, self.run_nodes[run.summary.id].id, part.batch.actor, files_in_box, is_read=False)
        for flow in flows:
            reader = self.run_nodes[flow.read.actor.run].id
            for box, files_in_box in spread(flow.writes).items():
                self._connect(box, reader, flow.read.actor, files_in_box, is_read=True)
                self.evidence[box, reader].add(flow.by)

    def _add_raw_inputs(self, run: DrawnRun, flows: list[Flow]) -> None:
        made: dict[Batch, set[int]] = defaultdict(set)
        for flow in flows:
            made[flow.read] |= flow.pairs.reads
        raw = [Part(batch, positions - made[batch]) for batch, positions in run.reads]
        uses = {content: part.uses() for content, part in {it.content: it for it in raw if it.positions}.items()}
        reads = [use.file for own in uses.values() for use in own]
        places: _Places = {}
        for kind, files in boxes.raw_inputs(reads, self.drawing.roles):
            content = frozenset(file.version for file in files)
            if content not in self.raw_boxes:
                self.raw_boxes[content] = self._add_files(kind, files)
            places |= self.raw_boxes[content]
        spread = _spreader(places, lambda part: uses.get(part.content, []))
        for part in raw:
            for box, files_in_box in spread(part).items():
                self._connect(box, self.run_nodes[run.summary.id].id, part.batch.actor, files_in_box, is_read=True)

    def _add(self, node: Box) -> Box:
        node.id = f"n{len(self.nodes)}"
        self.nodes.append(node)
        return node

    def _add_run(self, drawn: DrawnRun) -> None:
        row, run = drawn.summary, drawn.record
        details = [row.id[:8], labels.run_state(row)]
        if row.tasks > 1:
            details.append(text.count(row.tasks, "task"))
        node = Box(printable(row.reference), " · ".join(details), target=row.id == self.target.run, run=drawn)
        self.task_places |= {(row.id, task.id): place for place, task in enumerate(run.tasks)}
        self.run_nodes[row.id] = self._add(node)
        for line in boxes.rolled_up_inputs(drawn):
            label, detail = printable(labels.short_uri(line.uri)), f"{text.count(line.files, 'file')}, rolled up"
            folder = self._add(Box(label, detail, "data", uri=line.uri, is_rolled_up=True))
            for task in run.tasks:
                if any(f"{rollup.uri}/".startswith(line.uri) for rollup in task.rollups):
                    self.parts[folder.id, node.id][self.task_places[row.id, task.id]].add(0)

    def _add_folded_inputs(self, run: DrawnRun) -> None:
        for line in shorten(run.folded_inputs, boxes.MOST_BOXES):
            if line.uri.endswith("/"):
                detail = f"{text.count(line.files, 'file')}, {labels.line_size(line)}"
                box = self._add(
                    Box(printable(labels.short_uri(line.uri)), detail, "data", uri=line.uri, unlisted=line.files)
                )
            else:
                self._add_files("data", [labels.file_of(line)])
                box = self.nodes[-1]
            self.parts[box.id, self.run_nodes[run.summary.id].id].clear()  # Which tasks read it is not known here.

    def _add_files(self, kind: str, files: list[FileUse], writer: DrawnRun | None = None) -> _Places:
        files = sorted(files, key=lambda file: (file.version not in self.targets, file.uri))
        node = _file_box(files[0], writer) if len(files) == 1 else _stack(kind, files, writer)
        node.kind, node.files, node.target = kind, files, files[0].version in self.targets
        node.role = self.drawing.roles.of(files[0])
        self.totals[self._add(node).id] = len(files)
        return {file.version: (node.id, place) for place, file in enumerate(files)}

    def _connect(self, box: str, run: str, actor: Actor, files: set[int], is_read: bool) -> None:
        ends = (box, run) if is_read else (run, box)
        self.parts[ends][self.task_places[actor.run, actor.task]] |= files


def _spreader(
    places: _Places, uses_of: Callable[[Part], list[Use]] = Part.uses
) -> Callable[[Part], dict[str, set[int]]]:
    """Tells the boxes that a part's files are in, and their places there. Ranks that used the same ask only once."""
    known: dict[object, dict[str, set[int]]] = {}

    def spread(part: Part) -> dict[str, set[int]]:
        if part.content not in known:
            known[part.content] = defaultdict(set)
            for box, place in filter(None, (places.get(use.file.version) for use in uses_of(part))):
                known[part.content][box].add(place)
        return known[part.content]

    return spread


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

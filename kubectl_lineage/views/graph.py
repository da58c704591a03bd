"""Runs and files as boxes and arrows, with directories folded. Every label is printable text."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from kubectl_lineage.answers.graph.drawing import Drawing, DrawnRun
from kubectl_lineage.answers.graph.edges import Evidence
from kubectl_lineage.answers.graph.flows import Flow
from kubectl_lineage.answers.targets import Target
from kubectl_lineage.model import FileUse
from kubectl_lineage.model.batches import Actor, Batch, Part, distinct_uses
from kubectl_lineage.model.files import distinct
from kubectl_lineage.model.folding import Line, shorten
from kubectl_lineage.views import boxes, labels, text
from kubectl_lineage.views.boxes import Box
from kubectl_lineage.views.doubts import doubt_lines
from kubectl_lineage.views.text import printable

_PROOFS_OF_CONTENT = {"hash", "version", "etag"}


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
        self.folded_boxes: dict[object, Box] = {}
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
        written, handed_on = _Files(run.writes), {flow.writes.content: flow.writes for flow in flows}.values()
        sources = {version for part in handed_on for version in written.versions(part)}
        places: _Places = {}
        for kind, files in boxes.outputs(written.uses, run.downloads, sources | self.targets):
            places |= self._add_files(kind, files, run)
        spread = written.spread([*run.writes, *handed_on], places)
        for part in run.writes:
            for box, files_in_box in spread[part.content].items():
                self._connect(box, self.run_nodes[run.summary.id].id, part.batch.actor, files_in_box, is_read=False)
        for flow in flows:
            reader = self.run_nodes[flow.read.actor.run].id
            for box, files_in_box in spread[flow.writes.content].items():
                self._connect(box, reader, flow.read.actor, files_in_box, is_read=True)
                self.evidence[box, reader].add(flow.by)

    def _add_raw_inputs(self, run: DrawnRun, flows: list[Flow]) -> None:
        made: dict[Batch, set[int]] = defaultdict(set)
        for flow in flows:
            made[flow.read] |= flow.pairs.reads
        raw = [Part(batch, positions - made[batch]) for batch, positions in run.reads]
        read = _Files(raw)
        places: _Places = {}
        for kind, files in boxes.raw_inputs([use.file for use in read.uses], self.drawing.roles, self.targets):
            places |= self._raw_box(kind, files)
        spread = read.spread(raw, places)
        for part in raw:
            for box, files_in_box in spread[part.content].items():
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
        node.tags = self.drawing.tags.of_run(row.id)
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
            file = labels.file_of(line)
            if line.sha256 or line.etag:
                places = self._raw_box(boxes.kind_of(file, self.drawing.roles), [file])
                box, _ = places[file.version]
            else:
                box = self._folded_box(line, run).id
            self.parts.setdefault((box, self.run_nodes[run.summary.id].id), defaultdict(set))  # Its tasks are unknown.

    def _raw_box(self, kind: str, files: list[FileUse]) -> _Places:
        """Runs that read the same files share it."""
        content = frozenset(file.version for file in files)
        if content not in self.raw_boxes:
            self.raw_boxes[content] = self._add_files(kind, files)
        return self.raw_boxes[content]

    def _folded_box(self, line: Line, reader: DrawnRun) -> Box:
        key = line, reader.listings
        if key not in self.folded_boxes:
            detail = f"{text.count(line.files, 'file')}, {labels.line_size(line)}"
            box = Box(printable(labels.short_uri(line.uri)), detail, "data", uri=line.uri, unlisted=line.files)
            box.tags = self.drawing.tags.of_file(labels.file_of(line))
            self.folded_boxes[key] = self._add(box)
        return self.folded_boxes[key]

    def _add_files(self, kind: str, files: list[FileUse], writer: DrawnRun | None = None) -> _Places:
        files = sorted(files, key=lambda file: (file.version not in self.targets, file.uri))
        node = boxes.box_of(kind, files, writer, self.drawing.roles)
        node.target = files[0].version in self.targets
        if tags := self.drawing.tags:
            run = writer.summary.id if writer else None
            node.file_tags = {place: held for place, file in enumerate(files) if (held := tags.of_file(file, run))}
            node.tags = list(dict.fromkeys(tag for held in node.file_tags.values() for tag in held))
        self.totals[self._add(node).id] = len(files)
        return {file.version: (node.id, place) for place, file in enumerate(files)}

    def _connect(self, box: str, run: str, actor: Actor, files: set[int], is_read: bool) -> None:
        ends = (box, run) if is_read else (run, box)
        self.parts[ends][self.task_places[actor.run, actor.task]] |= files


class _Files:
    """Those of some parts, fetched from the store only once, however many ranks and readers used them."""

    def __init__(self, parts: Iterable[Part]) -> None:
        self.uses = list(distinct_uses(parts))
        self._versions: dict[object, dict[int, object]] = defaultdict(dict)
        for use in self.uses:
            self._versions[use.batch.listing, use.batch.endpoint][use.position] = use.file.version

    def versions(self, part: Part) -> list[object]:
        by_position = self._versions[part.batch.listing, part.batch.endpoint]
        return [by_position[position] for position in part.positions]

    def spread(self, parts: Iterable[Part], places: _Places) -> dict[object, dict[str, set[int]]]:
        """By a part's content, the boxes that its files are in, and their places there."""
        spread: dict[object, dict[str, set[int]]] = {}
        for content, part in {part.content: part for part in parts}.items():
            spread[content] = defaultdict(set)
            for box, place in filter(None, map(places.get, self.versions(part))):
                spread[content][box].add(place)
        return spread

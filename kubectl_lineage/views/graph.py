"""Runs and files as boxes and arrows, with directories and ranks folded. Every label is printable text."""

from __future__ import annotations

import shlex
from collections import defaultdict
from dataclasses import dataclass, field
from os.path import commonprefix

from kubectl_lineage.answers.facts import distinct, version_of
from kubectl_lineage.answers.selection import Selection
from kubectl_lineage.model import FileUse, Run, Task
from kubectl_lineage.store.catalog import RunRow
from kubectl_lineage.store.links import Use
from kubectl_lineage.views import boxes, labels, text
from kubectl_lineage.views.boxes import MOST_BOXES, Group
from kubectl_lineage.views.text import printable

_MOST_TASKS = 24  # In an opened box. One more box stands for the rest.
_LONGEST_FACT = 2000


@dataclass
class Member:
    label: str
    detail: str
    facts: dict[str, str] = field(default_factory=dict)
    failed: bool = False


@dataclass
class Node(Member):
    id: str = ""
    kind: str = "run"  # Or "data", or "code".
    target: bool = False
    incomplete: bool = False
    gaps: list[str] = field(default_factory=list)
    members: list[Member] = field(default_factory=list)
    files: list[tuple[str, str]] = field(default_factory=list)  # Those after the members.


@dataclass
class Edge:
    source: str
    sink: str
    label: str
    inferred: bool  # Joined by no hash, version or ETag.
    parts: list[tuple[int, list[int]]]  # For opened boxes: a task's place among the members, and its files'.


@dataclass
class Graph:
    title: str
    nodes: list[Node]
    edges: list[Edge]
    warnings: list[str]


def build_graph(selection: Selection, title: str, warnings: list[str]) -> Graph:
    builder = _Builder(selection)
    return Graph(printable(title), builder.nodes, builder.edges(), list(map(printable, warnings)))


class _Builder:
    def __init__(self, selection: Selection) -> None:
        self.selection = selection
        self.nodes: list[Node] = []
        self.run_nodes: dict[str, Node] = {}
        self.task_places: dict[tuple[str, str], int] = {}
        self.file_places: dict[str, dict[object, int]] = {}
        self.totals: dict[str, int] = {}  # Files in each box.
        self.raw_nodes: dict[object, Node] = {}
        # By the IDs of two nodes, then by task: the places of the files.
        self.parts: dict[tuple[str, str], dict[int, set[int]]] = defaultdict(lambda: defaultdict(set))
        self.evidence: dict[tuple[str, str], set[str]] = defaultdict(set)

        written: dict[object, Node] = {}
        for row in selection.runs:
            self._add_run(row, selection.index.store.load_run(row.id, files=False))
            for group in boxes.outputs(selection, row.id):
                node = self._add_files("data", group)
                self._connect(node, group.uses)
                written |= dict.fromkeys((write.key for write in group.uses), node)
        made: dict[str, set[object]] = defaultdict(set)
        for write, read, by in selection.links:
            if write.key in written and read.run in self.run_nodes:
                made[read.run].add(version_of(read.file))
                self._connect(written[write.key], [read._replace(file=write.file)])
                self.evidence[written[write.key].id, self.run_nodes[read.run].id].add(labels.EVIDENCE[by])
        for row in selection.runs:
            for kind, group in boxes.raw_inputs(selection, row.id, made[row.id]):
                content = group.whole, frozenset(version_of(use.file) for use in group.uses)
                if content not in self.raw_nodes:
                    self.raw_nodes[content] = self._add_files(kind, group)
                self._connect(self.raw_nodes[content], group.uses)
        if not self.nodes:
            self._add_files("data", Group([Use("", "", file, 0) for file in selection.versions]))

    def edges(self) -> list[Edge]:
        edges = []
        for (source, sink), by_task in self.parts.items():
            proofs = sorted(self.evidence[source, sink])
            read, held = len(set[int]().union(*by_task.values())), self.totals.get(source, 0)
            label = ", ".join([f"{read:,} of {held:,} files"] * (read < held and not self.selection.is_summed) + proofs)
            # Where files were summed up, the box that stands for the rest is joined too.
            box = source if source in self.totals else sink
            most = min(self.selection.most_members, len(self.file_places.get(box, ())))
            rest = [most] * (self.selection.is_summed and self.totals.get(box, 0) > most)
            parts = [(task, sorted({min(it, most) for it in (*files, *rest)})) for task, files in by_task.items()]
            edges.append(Edge(source, sink, label, any("URI" in proof for proof in proofs), parts))
        return edges

    def _add(self, node: Node) -> Node:
        node.id = f"n{len(self.nodes)}"
        self.nodes.append(node)
        return node

    def _add_run(self, row: RunRow, run: Run) -> None:
        tasks = [text.count(row.tasks, "task")] * (row.tasks > 1)
        node = Node(printable(row.workload), " · ".join([row.id[:8], labels.run_state(row), *tasks]))
        node.facts = _facts(
            ID=row.id,
            Namespace=row.namespace,
            Started=text.timestamp(row.started),
            Took=row.started and row.finished and text.duration(row.finished - row.started),
            Image=", ".join(labels.image_labels(run.tasks)),
            Command=next((shlex.join(task.command) for task in run.tasks if task.command), None),
            Commit=labels.commit_label(run.origin),
        )
        node.failed, node.incomplete = row.status == "Failed", not row.complete
        node.target = row.id == self.selection.run
        node.gaps = list(map(printable, labels.capped([gap.message for gap in run.gaps], 10)))
        if len(run.tasks) > 1:
            node.members = [*map(_task_member, run.tasks[:_MOST_TASKS]), *_rest(len(run.tasks) - _MOST_TASKS, "task")]
        self.task_places |= {(row.id, task.id): min(place, _MOST_TASKS) for place, task in enumerate(run.tasks)}
        self.run_nodes[row.id] = self._add(node)
        for rollup in run.rollups()[:MOST_BOXES]:
            detail = f"{text.count(rollup.files, 'file')}, rolled up"
            folder = self._add(
                Node(printable(labels.short_uri(rollup.uri)) + "/", detail, kind="data", incomplete=True)
            )
            for task in (task for task in run.tasks if rollup in task.rollups):
                self.parts[folder.id, node.id][self.task_places[row.id, task.id]].add(0)

    def _add_files(self, kind: str, group: Group) -> Node:
        files = sorted(distinct(use.file for use in group.uses), key=lambda file: file.uri)
        total = max(group.whole.files if group.whole else 0, len(files))
        if total == 1:
            node = Node(**vars(_file_member(files[0], "")), kind=kind)
        else:
            folder = commonprefix([files[0].uri, files[-1].uri]).rpartition("/")[0] + "/"  # noqa: RUF071
            folder, size = (group.whole.uri, group.whole.size) if group.whole else (folder, _size(files))
            label = printable(labels.short_uri(folder)) if folder.count("/") > 2 else kind
            node = Node(label, f"{text.count(total, 'file')}, {text.size(size)}", kind=kind)
            members, others = files[: self.selection.most_members], files[self.selection.most_members :]
            node.members = [*(_file_member(file, folder) for file in members), *_rest(total - len(members), "file")]
            more = [(printable(file.uri.removeprefix(folder)), _file_detail(file)) for file in others]
            node.files = more + [(f"and {total - len(files):,} more", "")] * (total > len(files))
        node.target = any(map(self.selection.is_target, files))
        self.file_places[self._add(node).id] = {version_of(file): place for place, file in enumerate(files)}
        self.totals[node.id] = total
        return node

    def _connect(self, files: Node, uses: list[Use]) -> None:
        run, places = self.run_nodes[uses[0].run], self.file_places[files.id]
        parts = self.parts[(files.id, run.id) if uses[0].side == "inputs" else (run.id, files.id)]
        for use in uses:
            parts[self.task_places[use.run, use.task]].add(places[version_of(use.file)])


def _size(files: list[FileUse]) -> int:
    return sum(file.size or 0 for file in files)


def _task_member(task: Task) -> Member:
    detail = [f"rank {task.rank}"] * (task.rank is not None) + [f"exit {task.exit_code}"] * (task.exit_code is not None)
    facts = _facts(ID=task.id, Role=task.role, Node=task.node, Command=shlex.join(task.command))
    return Member(printable(labels.task_label(task)), " · ".join(detail), facts, bool(task.exit_code))


def _file_member(file: FileUse, folder: str) -> Member:
    facts = _facts(SHA256=file.sha256, ETag=file.etag, Version=file.version_id, Unhashed=file.unhashed)
    facts |= {} if folder else _facts(URI=file.uri, Endpoint=file.endpoint)
    return Member(printable(labels.short_uri(file.uri.removeprefix(folder))), _file_detail(file), facts)


def _file_detail(file: FileUse) -> str:
    return printable(labels.version_label(file))


def _rest(number: int, noun: str) -> list[Member]:
    return [Member(text.count(number, f"more {noun}"), "")] if number > 0 else []


def _facts(**facts: object) -> dict[str, str]:
    return {name: printable(str(value)[:_LONGEST_FACT]) for name, value in facts.items() if value}

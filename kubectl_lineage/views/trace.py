"""A lineage as a tree that fits a screen."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import TypeVar

from kubectl_lineage.answers.edges import Link
from kubectl_lineage.answers.facts import count_versions, is_code, is_pod_local, version_of
from kubectl_lineage.answers.lineage import Lineage
from kubectl_lineage.model import Run
from kubectl_lineage.store.folding import shorten
from kubectl_lineage.store.links import Use
from kubectl_lineage.views import labels, text
from kubectl_lineage.views.doubts import warning_lines

_Detail = TypeVar("_Detail")
_DEEPEST = 8  # Runs. Beyond this, indentation leaves no room for names.
_MOST_TASKS = 4  # When more of a run's tasks hand files to each other, they are counted and not named.


@dataclass
class Node:
    label: str
    children: list[Node] = field(default_factory=list)
    run: str | None = None  # Stands for this run's own branch, which is filled in if there is room.
    more: list[str] = field(default_factory=list)  # Further lines of the label.


def trace_lines(lineage: Lineage, height: int | None) -> list[str]:
    """Without a height, no run is left out."""
    tree = _Tree(lineage, folds=height is not None)
    notes = warning_lines(lineage, height and 6)
    lines, opened = tree.draw(height and height - len(notes) - 2)
    hidden = len(lineage.steps) + len(lineage.left_out) - len(opened)
    if hidden:
        further = any(not step.followed for step in lineage.steps.values()) or lineage.left_out
        amount = f"{'At least ' if further else ''}{text.count(hidden, 'more run')}"
        lines += ["", f"{amount} {'downstream' if lineage.down else 'upstream'}. Show them with --all or -o json."]
    if any(map(lineage.is_at_depth, lineage.steps)):
        lines += ["", f"Not followed beyond --depth {lineage.depth}."]
    return lines + notes


class _Tree:
    def __init__(self, lineage: Lineage, folds: bool) -> None:
        self.lineage, self.down = lineage, lineage.down
        self.most_runs = 5 if folds else None
        self.most_lines = 5 if folds else 30
        self.branch = cache(self._branch)
        self.record = cache(self._record)
        self.leaves: set[str] = set()
        self.links: dict[str, list[Link]] = defaultdict(list)
        for link in lineage.links:
            self.links[self._near(link).run].append(link)

    def draw(self, height: int | None) -> tuple[list[str], set[str]]:
        """Opens the nearest runs while there is room, and keeps some for where it all began."""
        roots = [self._root()]
        owners: dict[str, Node] = {}  # The one place where each opened run has its branch.
        used = _size(roots)
        queue = [(node, 1) for node in _runs_in(roots)]
        for node, depth in queue:
            if not node.run or node.run in owners:
                continue
            # The inputs of a run that was not followed would look like raw data.
            if not (self.lineage.steps[node.run].followed or self.lineage.is_at_depth(node.run)):
                continue
            branch = self.branch(node.run)
            if height and owners and (depth > _DEEPEST or used + _size(branch) > height - 6):
                continue
            owners[node.run], used = node, used + _size(branch)
            queue += [(child, depth + 1) for child in _runs_in(branch)]
        lines = self._lines(roots[0], owners)
        beginnings = [run for run in self._beginnings() if run not in owners][:1]
        for run in beginnings:
            owners[run] = Node(labels.run_label(self.lineage.runs[run]), run=run)
            lines += ["", "It began with:", *self._lines(owners[run], owners)]
        return lines, {*owners, *self.leaves}

    def _beginnings(self) -> Iterator[str]:
        for run, step in reversed(self.lineage.steps.items()):
            if not self.down and step.followed and all(link.write.run == run for link in self.links[run]):
                yield run

    def _lines(self, root: Node, owners: dict[str, Node]) -> list[str]:
        lines, pending = [], [(root, "", "")]
        while pending:
            node, lead, indent = pending.pop()
            children, mark = node.children, ""
            if node.run and owners.get(node.run) is node:
                children = self.branch(node.run)
            elif node.run:
                mark = "  (shown elsewhere)" if node.run in owners else "  ..."
            lines += [lead + node.label + mark, *(f"{indent}│      {line}" for line in node.more)]
            for position, child in enumerate(reversed(children)):
                twig, stem = ("├─ ", "│  ") if position else ("└─ ", "   ")
                pending.append((child, indent + twig, indent + stem))
        return lines

    def _root(self) -> Node:
        lineage, target = self.lineage, self.lineage.target
        if target.run:
            return Node(labels.run_label(lineage.runs[target.run]), run=target.run)
        by_run: dict[str, list[Use]] = defaultdict(list)
        for use in lineage.first:
            by_run[use.run].append(use)
        children = self._run_nodes(by_run, self._role, lineage.left_out_first)
        for node in children:
            # A copier's branch would only lead back to the run beside it.
            sources = {link.write.run for link in self.links[node.run or ""]}
            if node.run and lineage.steps[node.run].moment is None and sources and sources <= by_run.keys():
                self.leaves.add(node.run)
                node.run = None
        return Node(self._title(), children or [Node(self._nothing())])

    def _title(self) -> str:
        target = self.lineage.target
        files = target.local or target.current or target.versions[:1]
        if not files:
            return target.name
        if len(files) > 1 or os.path.isdir(target.name):
            known = {use.sha256 for use in target.versions} | {use.uri for use in target.versions}
            unknown = sum(bool(use.size) and not {use.sha256, use.uri} & known for use in files)
            amount = f"{text.count(len(files), 'file')}, {text.size(sum(use.size or 0 for use in files))}"
            return f"{target.name}  {amount}" + f", {unknown:,} not recorded" * bool(unknown)
        name = target.name if target.local else labels.short_uri(files[0].uri)
        versions = 1 if target.by_content else count_versions(target.versions)
        if self.down and versions > 1:
            return f"{name}  all {versions:,} versions"
        detail = labels.version_label(files[0])
        return f"{name}  {detail}" + f"  (the last of {versions:,} versions)" * (versions > 1)

    def _nothing(self) -> str:
        if not self.lineage.target.versions:
            return "no run lists it"
        if self.down:
            return "no recorded run read it"
        return "raw data: no recorded run wrote it. To see what read it, add --down."

    def _role(self, uses: list[Use]) -> str:
        """What a run next to the target did with it."""
        verb = "read" if self.down else "copied it to" if all(map(self.lineage.linker.is_copy, uses)) else "wrote"
        lasting = [use.file for use in uses if not is_pod_local(use.file)]
        places = labels.folded(lasting or (use.file for use in uses), 1)
        where = " and ".join([labels.short_uri(place.uri) for place in places[:2]] + ["more"] * (len(places) > 2))
        notes = [f"{verb} {where}"] * (self.down or verb != "wrote" or places[0].uri != self.lineage.target.place)
        notes += ["since replaced"] * all(use.side == "superseded" for use in uses)
        notes += ["ambiguous writer"] * any(use.file.ambiguous_writer for use in uses)
        if self.lineage.target.local and not any(use.file.sha256 for use in uses):
            notes.append(labels.EVIDENCE["etag" if uses[0].file.etag else "uri-size-time"])
        if not self.down and self.lineage.runs[uses[0].run].tasks > 1:
            notes.append(f"from {self._tasks(uses)}")
        return ", ".join(notes)

    def _tasks(self, uses: list[Use]) -> str:
        ids = {use.task for use in uses}
        if len(ids) > 1:
            return text.count(len(ids), "task")
        return labels.task_label(self.lineage.index.task(uses[0].run, uses[0].task))

    def _run_nodes(self, runs: dict[str, _Detail], note: Callable[[_Detail], str], left_out: int = 0) -> list[Node]:
        shown = list(runs)[: self.most_runs]
        labelled = {run: f"{labels.run_label(self.lineage.runs[run])}  {note(runs[run])}".rstrip() for run in shown}
        more = len(runs) - len(shown) + left_out
        rest = [Node(f"... and {text.count(more, 'more run')}")] * bool(more)
        return [*(Node(label, run=run) for run, label in labelled.items()), *rest]

    def _near(self, link: Link) -> Use:
        return link.write if self.down else link.read

    def _far(self, link: Link) -> Use:
        return link.read if self.down else link.write

    def _record(self, run: str) -> Run:
        return self.lineage.index.store.load_run(run, files=False, children=False)

    def _branch(self, run: str) -> list[Node]:
        files = self._overview(run) if self.lineage.is_sampled(run) else self._files(run)
        if self.down:
            return files
        rollups = [
            f"data   {labels.short_uri(it.uri)}/  {text.count(it.files, 'file')}, {text.size(it.size)}, rolled up"
            for it in self.record(run).rollups()
        ]
        return [*self._software(run), *files, *map(Node, labels.capped(rollups, self.most_lines))]

    def _overview(self, run: str) -> list[Node]:
        """For a run with too many files to read through: the folders that the store has summed up."""
        lines = self.lineage.index.store.overview(run)["outputs" if self.down else "inputs"]
        nodes = []
        for line in sorted(shorten(lines, 2 * self.most_lines), key=lambda line: not is_code(line.uri)):
            links = [link for link in self.links[run] if labels.holds(line, self._near(link).file)]
            label = f"{self._part(is_code(line.uri))}  {labels.line_label(line)}"
            nodes.append(Node(label, self._link_nodes(run, links)))
        return nodes

    def _part(self, code: bool) -> str:
        return "wrote" if self.down else "code " if code else "data "

    def _files(self, run: str) -> list[Node]:
        links_of: dict[object, list[Link]] = defaultdict(list)
        for link in self.links[run]:
            links_of[version_of(self._near(link).file)].append(link)
        # Files are grouped by the runs or tasks at their other end, and code is set apart from data.
        groups: dict[tuple[bool, frozenset[str]], list[Use]] = defaultdict(list)
        inside = {self._far(link).task for link in self.links[run] if link.write.run == link.read.run}
        named = inside if len(inside) <= _MOST_TASKS else set()
        for use in self.lineage.files(run):
            far = [self._far(link) for link in links_of.get(version_of(use.file), ())]
            ends = frozenset(end.task if end.run == run and end.task in named else end.run for end in far)
            if ends or (use.side != "superseded" and use.file.size != 0):
                groups[not self.down and is_code(use.file.uri), ends].append(use)
        nodes = []
        ordered = sorted(groups.items(), key=lambda group: (not group[0][0], bool(group[0][1]), -len(group[1])))
        shown = ordered[: self.most_runs and self.most_runs + 2]
        for (code, ends), uses in shown:
            role = self._part(code)
            described = self._file_labels(uses, self.most_lines // 2 + 1 if code or ends else self.most_lines)
            links = [link for key in {version_of(use.file) for use in uses} for link in links_of.get(key, ())]
            if links:  # One node of several lines, since the same runs hang from all of them.
                first, *others = described
                nodes.append(Node(f"{role}  {first}", self._link_nodes(run, links), more=others))
            else:
                nodes += [Node(f"{role}  {label}") for label in described]
        if rest := ordered[len(shown) :]:
            nodes.append(Node(f"... and {text.count(sum(len(uses) for _, uses in rest), 'more file')}"))
        return nodes

    def _software(self, run: str) -> list[Node]:
        record = self.record(run)
        nodes = [Node(f"image  {image}") for image in labels.image_labels(record.tasks)[: self.most_lines]]
        commit = labels.commit_label(record.origin)
        return nodes + [Node(f"git    {commit}")] * bool(commit)

    def _file_labels(self, uses: list[Use], most: int) -> list[str]:
        writers = self.lineage.steps[uses[0].run].tasks
        own = [use.file.uri for use in uses if use.task in writers]
        described = []
        for line, label in labels.described((use.file for use in uses), most).items():
            by_others = bool(writers) and not any(uri.startswith(line.uri) for uri in own)
            described.append(label + "  (read by other tasks)" * by_others)
        return labels.capped(described, self.most_lines)

    def _link_nodes(self, run: str, links: list[Link]) -> list[Node]:
        by_run: dict[str, list[Link]] = defaultdict(list)
        for link in sorted(links, key=lambda link: -self._far(link).at):
            by_run[self._far(link).run].append(link)
        inside = by_run.pop(run, [])
        nodes = self._run_nodes(by_run, self._proof)
        if inside:
            who = self._tasks([self._far(link) for link in inside])
            nodes.insert(0, Node(f"{who} of the same run  {self._proof(inside)}"))
        return nodes

    def _proof(self, links: list[Link]) -> str:
        notes = sorted({labels.EVIDENCE[link.by] for link in links})
        if len(links) == 1 and links[0].write.file.uri != links[0].read.file.uri:
            notes.append(f"as {labels.short_uri(self._far(links[0]).file.uri)}")
        notes += ["a copy"] * (not self.down and self.lineage.steps[links[0].write.run].moment is None)
        notes += ["ambiguous writer"] * any(link.write.file.ambiguous_writer for link in links)
        return ", ".join(notes)


def _size(nodes: list[Node]) -> int:
    return sum(1 + len(node.more) + _size(node.children) for node in nodes)


def _runs_in(nodes: list[Node]) -> Iterator[Node]:
    for node in nodes:
        yield from [node] if node.run else _runs_in(node.children)

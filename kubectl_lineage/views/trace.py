"""A lineage as a tree that fits a screen."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterator

from kubectl_lineage.answers.facts import count_versions, is_pod_local
from kubectl_lineage.answers.lineage import Lineage
from kubectl_lineage.store.links import Use
from kubectl_lineage.views import labels, text
from kubectl_lineage.views.doubts import warning_lines
from kubectl_lineage.views.trace_branches import Branches, Node

_DEEPEST = 8  # Runs. Beyond this, indentation leaves no room for names.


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
    if lineage.target.whole:
        lines += ["", "Followed through a sample of the folder's files. Use --all to follow each."]
    return lines + notes


class _Tree:
    def __init__(self, lineage: Lineage, folds: bool) -> None:
        self.lineage, self.down = lineage, lineage.down
        self.branches = Branches(lineage, folds)
        self.leaves: set[str] = set()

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
            branch = self.branches.branch(node.run)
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
            if not self.down and step.followed and all(link.write.run == run for link in self.branches.links[run]):
                yield run

    def _lines(self, root: Node, owners: dict[str, Node]) -> list[str]:
        lines, pending = [], [(root, "", "")]
        while pending:
            node, lead, indent = pending.pop()
            children, mark = node.children, ""
            if node.run and owners.get(node.run) is node:
                children = self.branches.branch(node.run)
            elif node.run:
                mark = "  (shown elsewhere)" if node.run in owners else "  ..."
            lines += [
                lead + node.label + mark,
                *(f"{indent}{'│' if children else ' '}      {line}" for line in node.more),
            ]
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
        children = self.branches.run_nodes(by_run, self._role, lineage.left_out_first)
        for node in children:
            if node.run and len(places := self._places(by_run[node.run])) > 1:
                node.more = places
            # A copier's branch would only lead back to the run beside it.
            sources = {link.write.run for link in self.branches.links[node.run or ""]}
            if node.run and lineage.steps[node.run].moment is None and sources and sources <= by_run.keys():
                self.leaves.add(node.run)
                node.run = None
        return Node(self._title(), children or [Node(self._nothing())])

    def _title(self) -> str:
        target = self.lineage.target
        files = target.local or target.current or target.versions[:1]
        if target.whole:
            return f"{target.name}  {text.count(target.whole[0], 'file')}, {text.size(target.whole[1])}"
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

    def _places(self, uses: list[Use]) -> list[str]:
        """Where a run next to the target had it, unless that is the very place that was asked about."""
        if self.lineage.target.whole:
            return []
        verb = "read" if self.down else "copied it to" if all(map(self.lineage.linker.is_copy, uses)) else "wrote"
        lasting = [use.file for use in uses if not is_pod_local(use.file)]
        places = [line.uri for line in labels.folded(lasting or (use.file for use in uses), 1)]
        if places == [self.lineage.target.place] and verb in ("read", "wrote"):
            return []
        return labels.capped([f"{verb} {labels.short_uri(place)}" for place in places], 2)

    def _role(self, uses: list[Use]) -> str:
        """Several places do not fit here, and get a line each."""
        notes = places if len(places := self._places(uses)) == 1 else []
        notes += ["since replaced"] * all(use.side == "superseded" for use in uses)
        notes += ["ambiguous writer"] * any(use.file.ambiguous_writer for use in uses)
        if self.lineage.target.local and not any(use.file.sha256 for use in uses):
            notes.append(labels.EVIDENCE["etag" if uses[0].file.etag else "uri-size-time"])
        if not self.down and self.lineage.runs[uses[0].run].tasks > 1:
            notes.append(f"from {self.branches.tasks(uses)}")
        return ", ".join(notes)


def _size(nodes: list[Node]) -> int:
    return sum(1 + len(node.more) + _size(node.children) for node in nodes)


def _runs_in(nodes: list[Node]) -> Iterator[Node]:
    for node in nodes:
        yield from [node] if node.run else _runs_in(node.children)

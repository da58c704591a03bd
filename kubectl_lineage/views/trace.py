"""A lineage as a tree that fits a screen. It folds what it is given, and says how much it left out."""

from __future__ import annotations

from collections.abc import Iterator

from kubectl_lineage.answers.graph.lineage import Lineage, TargetUse
from kubectl_lineage.model import FileUse
from kubectl_lineage.model.batches import Use, distinct_uses
from kubectl_lineage.views import labels, text
from kubectl_lineage.views.doubts import limit_lines, made_by_deleted, warning_lines
from kubectl_lineage.views.lineage_data import tag_lines
from kubectl_lineage.views.tags import short_labels
from kubectl_lineage.views.trace_branches import Branches, Twig

_DEEPEST = 8  # Runs. Beyond this, indentation leaves no room for names.
_DEEPEST_UNFOLDED = 40  # A run this deep starts a tree of its own.
_KEPT_FOR_THE_BEGINNING = 6  # Lines.


def trace_lines(lineage: Lineage, height: int | None) -> list[str]:
    """Without a height, no run is left out."""
    notes = tag_lines(lineage, 8 if height else None) + warning_lines(lineage, 6 if height else None)
    layout = _Layout(lineage, height - len(notes) - 2 if height else None)
    lines = layout.lines()
    if hidden := len(lineage.runs) - len(layout.shown):
        where = "downstream" if lineage.down else "upstream"
        lines += ["", f"{text.count(hidden, 'more run')} {where}. Show them with --all or -o json."]
    return lines + limit_lines(lineage) + notes


class _Layout:
    """Opens the nearest runs while there is room, and keeps some for where it all began."""

    def __init__(self, lineage: Lineage, height: int | None) -> None:
        self._lineage, self._down = lineage, lineage.down
        self._branches = Branches(lineage, folds=height is not None)
        self._owners: dict[str, Twig] = {}  # The one place where each opened run has its branch.
        self.shown: set[str] = set()
        self._trees = [("", self._root())]
        self._open(height)
        self.shown.update(self._owners)

    def lines(self) -> list[str]:
        lines = []
        for title, root in self._trees:
            if title:
                lines += ["", title]
            lines += self._drawn(root)
        return [text.printable(line).rstrip() for line in lines]

    def _open(self, height: int | None) -> None:
        root = self._trees[0][1]
        used, queue = _size([root]), [(twig, 1) for twig in _runs_in([root])]
        for twig, depth in queue:
            if not twig.run or twig.run in self._owners:
                continue
            if height and self._owners and (depth > _DEEPEST or used >= height - _KEPT_FOR_THE_BEGINNING):
                continue
            branch = self._branches.branch(twig.run)
            if height and self._owners and used + _size(branch) > height - _KEPT_FOR_THE_BEGINNING:
                continue
            if depth > _DEEPEST_UNFOLDED:
                self._own_tree("Further on:", twig.run)
                depth = 0
            self._owners.setdefault(twig.run, twig)
            used += _size(branch)
            queue += [(child, depth + 1) for child in _runs_in(branch)]
        if not self._down and (beginning := self._hidden_beginning()):
            self._own_tree("It began with:", beginning)

    def _own_tree(self, title: str, run: str) -> None:
        self._owners[run] = Twig([labels.run_label(self._lineage.runs[run].summary)], run=run)
        self._trees.append((title, self._owners[run]))

    def _hidden_beginning(self) -> str | None:
        """The furthest run that read only raw data, and has no branch yet."""
        for run_id, run in reversed(list(self._lineage.runs.items())):
            is_first = run.is_followed and all(flow.write.actor.run == run_id for flow in run.flows)
            if is_first and run_id not in self._owners:
                return run_id
        return None

    def _drawn(self, twig: Twig) -> list[str]:
        lines, children = list(twig.lines), twig.children
        if twig.run and (held := self._lineage.tags.of_run(twig.run)):
            lines[0] += f"  [{short_labels(held)}]"
        if twig.run and self._owners.get(twig.run) is twig:
            children = self._branches.branch(twig.run)
        elif twig.run:
            lines[0] += "  (shown elsewhere)" if twig.run in self._owners else "  ..."
        for number, child in enumerate(children, 1):
            fork, stem = ("└─ ", "   ") if number == len(children) else ("├─ ", "│  ")
            first, *rest = self._drawn(child)
            lines += [fork + first, *(stem + line for line in rest)]
        return lines

    def _root(self) -> Twig:
        lineage, target = self._lineage, self._lineage.target
        if target.run:
            return Twig([labels.run_label(lineage.runs[target.run].summary)], run=target.run)
        children = self._branches.run_twigs(list(lineage.target_uses), lambda run: self._role(lineage.target_uses[run]))
        for twig in children:
            if not twig.run:
                continue
            run = lineage.runs[twig.run]
            if len(places := self._places(lineage.target_uses[twig.run])) > 1:
                twig.lines += [f"       {place}" for place in places]
            # A copier's branch would only lead back to the run beside it.
            sources = {flow.write.actor.run for flow in run.flows}
            if run.is_copier and sources and sources <= lineage.target_uses.keys():
                self.shown.add(twig.run)
                twig.run = None
        children += self._branches.run_twigs(list(dict.fromkeys(target.runs)))
        return Twig([self._title()], children or [Twig([self._nothing()])])

    def _title(self) -> str:
        target = self._lineage.target
        files = target.files
        if not files or target.members:
            return target.name
        if len(files) > 1 or target.is_local_folder:
            known = {use.sha256 for use in target.versions} | {use.uri for use in target.versions}
            unknown = sum(bool(use.size) and use.sha256 not in known and use.uri not in known for use in files)
            title = f"{target.name}  {text.count(len(files), 'file')}, {labels.size_of(files)}"
            return f"{title}, {unknown:,} not recorded" if unknown else title
        name = target.name if target.local else labels.short_uri(files[0].uri)
        versions = 1 if target.by_content else _count_versions(target.versions)
        if versions == 1:
            return f"{name}  {labels.version_label(files[0])}"
        if self._down:
            return f"{name}  all {versions:,} versions"
        return f"{name}  {labels.version_label(files[0])}  (the last of {versions:,} versions)"

    def _nothing(self) -> str:
        if not self._lineage.target.versions:
            return "no run lists it"
        if self._down:
            return "no recorded run read it"
        if self._lineage.deleted_maker:
            return made_by_deleted(self._lineage)
        if self._lineage.doubts:
            return "no recorded run lists it as an output"
        return "raw data: no recorded run wrote it. To see what read it, add --down."

    def _places(self, target_use: TargetUse) -> list[str]:
        """Where a run next to the target had it, unless that is the very place that was asked about."""
        files = [use.file for use in distinct_uses(target_use.parts)]
        if all(file.fetched for file in files):
            verb = "fetched it to"
        elif target_use.is_copy:
            verb = "copied it to"
        else:
            verb = "read" if self._down else "wrote"
        places = [line.uri for line in labels.folded([file for file in files if not file.is_pod_local] or files, 1)]
        if places == [self._lineage.target.place] and verb in ("read", "wrote"):
            return []
        return labels.capped([f"{verb} {labels.short_uri(place)}" for place in places], 2)

    def _role(self, target_use: TargetUse) -> str:
        """Several places do not fit here, and get a line each."""
        uses: list[Use] = list(distinct_uses(target_use.parts))
        places = self._places(target_use)
        notes = places if len(places) == 1 else []
        if all(use.batch.side == "superseded" for use in uses):
            notes.append("since replaced")
        if any(use.file.ambiguous_writer for use in uses):
            notes.append("ambiguous writer")
        if local := {file.sha256 for file in self._lineage.target.local}:
            if not any(use.file.sha256 for use in uses):
                notes.append(labels.EVIDENCE["etag" if uses[0].file.etag else "uri-size-time"])
            elif not any(use.file.sha256 in local for use in uses):
                notes.append(labels.EVIDENCE["time"])
        if not self._down and self._lineage.runs[uses[0].actor.run].summary.tasks > 1:
            notes.append(f"from {self._branches.tasks([part.batch.actor for part in target_use.parts])}")
        return ", ".join(notes)


def _count_versions(uses: list[FileUse]) -> int:
    """Of one file, at least: a version may be recorded once by its hash and once by its ETag."""
    identified = max(len({getattr(use, name) for use in uses} - {None}) for name in ("sha256", "etag"))
    return identified or len({(use.size, use.modified) for use in uses})


def _size(twigs: list[Twig]) -> int:
    return sum(len(twig.lines) + _size(twig.children) for twig in twigs)


def _runs_in(twigs: list[Twig]) -> Iterator[Twig]:
    for twig in twigs:
        if twig.run:
            yield twig
        else:
            yield from _runs_in(twig.children)

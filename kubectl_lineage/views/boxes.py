"""Which of a run's files share a box in the graph."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from kubectl_lineage.answers.facts import is_code, scratch_copies, version_of
from kubectl_lineage.answers.selection import Selection
from kubectl_lineage.model import FileUse
from kubectl_lineage.store.folding import Line, shorten
from kubectl_lineage.store.links import Use
from kubectl_lineage.views import labels

MOST_BOXES = 6  # For one run's raw inputs, or its outputs.
MOST_MEMBERS = 24  # Files or tasks in an opened box. One more box stands for the rest.


class Group(NamedTuple):
    uses: list[Use]
    whole: Line | None = None  # The folder that these are only the first files of.


def outputs(selection: Selection, run: str) -> list[Group]:
    if selection.is_summed:
        return _summed(selection, run, True, selection.index.store.overview(run)["outputs"])
    writes = selection.uses(run, written=True)
    is_scratch = scratch_copies(write.file for write in writes)
    return _folded([write for write in writes if write.key in selection.sources or not is_scratch(write.file)])


def raw_inputs(
    selection: Selection, run: str, made: list[tuple[FileUse, str]], totals: Mapping[str, int]
) -> Iterator[tuple[str, Group]]:
    """Boxes of code and of data. `made` has the inputs that come from another box, and `totals` each box's files."""
    known = {version_of(file) for file, _ in made}
    if selection.is_summed:
        lines = [
            line
            for line in selection.index.store.overview(run)["inputs"]
            if sum(totals[box] for box in {box for file, box in made if labels.holds(line, file)}) < line.files
        ]
        for uses, whole in _summed(selection, run, False, lines):
            if raw := [use for use in uses if whole or version_of(use.file) not in known]:
                yield "code" if all(is_code(use.file.uri) for use in raw) else "data", Group(raw, whole)
        return
    raw = [read for read in selection.uses(run, written=False) if version_of(read.file) not in known]
    if code := [read for read in raw if is_code(read.file.uri)]:
        yield "code", Group(code)
    yield from (("data", group) for group in _folded([read for read in raw if not is_code(read.file.uri)]))


def _folded(uses: list[Use]) -> list[Group]:
    return _by_line(uses, labels.folded((use.file for use in uses), MOST_BOXES), is_sample=False)


def _summed(selection: Selection, run: str, written: bool, lines: list[Line]) -> list[Group]:
    needed = selection.needed(run, written)
    shown = [
        line
        for line in (shorten(lines, MOST_BOXES) if lines else ())
        if selection.is_shown(run, written) or any(labels.holds(line, use.file) for use in needed)
    ]
    first = (use for line in shown for use in selection.index.first_uses(run, written, line.uri, MOST_MEMBERS))
    return _by_line([*needed, *first], shown, is_sample=True)


def _by_line(uses: list[Use], lines: list[Line], is_sample: bool) -> list[Group]:
    groups: dict[object, list[Use]] = defaultdict(list)
    for use in uses:
        groups[labels.folder_of(use.file, lines) or version_of(use.file)].append(use)
    wholes: dict[object, Line] = {line.uri: line for line in lines if is_sample}
    return [Group(members, wholes.get(key)) for key, members in groups.items()]

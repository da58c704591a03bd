"""Compares two runs, then the runs that made their differing inputs, back to where the difference began."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from kubectl_lineage.answers import differences, targets
from kubectl_lineage.answers.differences import Difference
from kubectl_lineage.answers.edges import Linker
from kubectl_lineage.answers.facts import last_outputs, scratch_copies, version_of
from kubectl_lineage.answers.lineage import telling_writes
from kubectl_lineage.answers.targets import Target
from kubectl_lineage.model import FileUse, Run
from kubectl_lineage.store.links import Use
from kubectl_lineage.store.pairs import load_pair

Verdict = Literal["same", "different", "unknown"]
_MOST_COMPARISONS = 20


@dataclass
class Comparison:
    a: Run
    b: Run
    differences: list[Difference]
    outputs: list[Difference]
    upstream: list[Comparison] = field(default_factory=list)
    explains: list[Difference] = field(default_factory=list)  # The differing inputs that these two runs made.
    cut_short: bool = False
    is_sequence: bool = False  # One read what the other made, so their differences explain nothing downstream.

    def verdict(self, category: str) -> Verdict:
        found = self.outputs if category == "outputs" else [it for it in self.differences if it.category == category]
        # What an incomplete record misses may differ.
        rests_on_files = category in ("data", "code", "outputs")
        is_whole = self.a.tasks and self.b.tasks and (not rests_on_files or (self.a.complete and self.b.complete))
        return verdict_of(found) if is_whole or found else "unknown"

    def walk(self) -> Iterator[Comparison]:
        yield self
        for earlier in self.upstream:
            yield from earlier.walk()

    def cause(self) -> tuple[Comparison, Difference] | None:
        """The likeliest difference, followed as far upstream as the record goes."""
        first = next((it for it in self.differences if it.state != "unknown"), None)
        for earlier in self.upstream:
            if (
                first in earlier.explains
                and not earlier.is_sequence
                and (found := earlier.cause())
                and not found[1].minor
            ):
                return found
        return (self, first) if first else None


def verdict_of(found: list[Difference]) -> Verdict:
    return "different" if any(it.state != "unknown" for it in found) else "unknown" if found else "same"


def compare(linker: Linker, a: str, b: str, seen: set[tuple[str, str]] | None = None) -> Comparison:
    seen = {(a, b)} if seen is None else seen
    one, other = load_pair(linker.index, a, b)
    outputs = list(differences.between_files(_results(one), _results(other)))
    comparison = Comparison(one, other, differences.between(one, other), outputs)
    for pair, explains in _makers(linker, comparison).items():
        # Where one of the two continues from the other, going on would only repeat the comparison.
        if pair in seen or pair[0] == pair[1] or {a, b} & set(pair):
            continue
        if len(seen) >= _MOST_COMPARISONS:
            comparison.cut_short = True
            break
        seen.add(pair)
        comparison.upstream.append(earlier := compare(linker, *pair, seen))
        earlier.explains = explains
    return comparison


def _results(run: Run) -> list[FileUse]:
    is_copy = scratch_copies(use for task in run.tasks for use in (*task.inputs, *task.outputs))
    return [use for use in last_outputs(run) if not is_copy(use)]


def _makers(linker: Linker, comparison: Comparison) -> dict[tuple[str, str], list[Difference]]:
    files = [it for it in comparison.differences if isinstance(it.a or it.b, FileUse)]
    sides = []
    for run, uses in ((comparison.a, [it.a for it in files]), (comparison.b, [it.b for it in files])):
        wanted = {version_of(use) for use in uses if isinstance(use, FileUse)}
        reads = {
            version_of(use): Use(run.id, task.id, use, use.used or task.started or 0)
            for task in run.tasks
            for use in task.inputs
            if wanted and version_of(use) in wanted
        }
        links = linker.links_to(list(reads.values()))
        makers = {version_of(link.read.file): link.write.run for link in links}
        sides.append([makers.get(version_of(use)) if isinstance(use, FileUse) else None for use in uses])
    # A file that only one run read is put with the other side's maker, if that is clear.
    only = [{maker for maker in side if maker} for side in sides]
    comparison.is_sequence = comparison.b.id in only[0] or comparison.a.id in only[1]
    sole_a, sole_b = (next(iter(makers)) if len(makers) == 1 else None for makers in only)
    pairs: dict[tuple[str, str], list[Difference]] = {}
    for difference, maker_a, maker_b in zip(files, *sides, strict=True):
        one, other = maker_a if difference.a else sole_a, maker_b if difference.b else sole_b
        if one and other:
            pairs.setdefault((one, other), []).append(difference)
    return pairs


def files_behind(*asked: Target) -> list[FileUse]:
    """The targets as files, if each is one."""
    files = [target.local or target.current or target.versions[:1] for target in asked]
    return [each[0] for each in files] if all(len(each) == 1 for each in files) else []


def run_behind(linker: Linker, target: Target) -> str | None:
    """The run itself, or the latest that made the file and did not just copy it. None for raw data."""
    if target.run:
        return target.run
    if not target.versions:
        raise targets.NotRecorded(linker.index, target)
    writes = telling_writes(linker, target)
    seen = set()
    while writes and all(map(linker.is_copy, writes)) and writes[0].key not in seen:
        seen.add(writes[0].key)
        reads = linker.index.joinable(writes[0].run, written=False, every_rank=False)
        links = linker.links_to([read for read in reads if read.file.sha256 == writes[0].file.sha256])
        writes = [link.write for link in links] or writes
    if not writes:
        return None
    made = [write for write in writes if not linker.is_copy(write)] or writes
    # Of a folder, the biggest file is the one that is asked about.
    return max(made, key=lambda write: write.file.size or 0).run

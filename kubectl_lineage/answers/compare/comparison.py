"""Compares two runs, then the runs that made their differing inputs, back to where the difference began."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from posixpath import dirname

from kubectl_lineage.answers.compare import differences
from kubectl_lineage.answers.compare.difference import Difference, Sameness, State, sameness
from kubectl_lineage.answers.compare.files import between_files
from kubectl_lineage.answers.compare.folders import Folders, Used
from kubectl_lineage.answers.compare.sources import Sources, load_sources
from kubectl_lineage.answers.graph.makers import Maker, maker_of
from kubectl_lineage.answers.question import Question
from kubectl_lineage.answers.runs import gaps_of
from kubectl_lineage.answers.targets import RawData, Target
from kubectl_lineage.model import FileUse, Task
from kubectl_lineage.model.files import scratch_copies
from kubectl_lineage.model.roles import Roles, is_cached_dataset
from kubectl_lineage.model.summaries import RunGap, RunSummary

_MOST_COMPARISONS = 20
_MOST_NEIGHBOURS = 1000
RunPair = tuple[Maker, Maker]


@dataclass(frozen=True)
class RunComparison:
    a: RunSummary
    b: RunSummary
    differences: Sequence[Difference]
    outputs: Sequence[Difference]
    caches: Sequence[FileUse]  # Inputs that were compared by what they were made from.
    own_gaps: Sequence[RunGap]
    roles: Roles
    upstream: Sequence[RunComparison]
    is_cut_short: bool  # There was more upstream to compare.
    is_sequence: bool  # One read what the other made, so their differences explain nothing downstream.
    metrics: tuple[Mapping[str, float], Mapping[str, float]]
    trials: tuple[Sequence[Task], Sequence[Task]]  # Empty for a run that is compared whole.
    explains: Sequence[Difference] = ()  # The differing inputs that these two runs made.
    common_ancestor: RunSummary | None = None  # One of these two, if it made inputs of both the runs downstream.

    @property
    def gaps(self) -> list[RunGap]:
        """Here and upstream."""
        return list({(gap.run.id, gap.gap): gap for each in self.walk() for gap in each.own_gaps}.values())

    @property
    def telling(self) -> Sequence[Difference]:
        """Less the files that only the common ancestor read, since neither run downstream lacks those."""
        if not self.common_ancestor:
            return self.differences
        its_own = "removed" if self.common_ancestor.id == self.a.id else "added"
        return [it for it in self.differences if not (it.state == its_own and isinstance(it.a or it.b, FileUse))]

    def verdict(self, category: str) -> Sameness:
        found = self.outputs if category == "outputs" else [it for it in self.differences if it.category == category]
        found = [it for it in found if not (it.is_aside and category == "code")]
        # What an incomplete record misses may differ.
        rests_on_files = category in ("data", "code", "config", "packages", "outputs")
        is_whole = self.a.tasks and self.b.tasks and (not rests_on_files or (self.a.complete and self.b.complete))
        return sameness(found) if is_whole or found else "unknown"

    def walk(self) -> Iterator[RunComparison]:
        yield self
        for earlier in self.upstream:
            yield from earlier.walk()

    def cause(self, effect: State = "changed") -> tuple[RunComparison, Difference] | None:
        """The likeliest difference, followed as far upstream as the record goes.

        `effect` is how a file that these runs made differs. An extra shard comes of an extra source, not a missing one.
        """
        known = [it for it in self.telling if it.state != "unknown" and not it.is_aside]
        if not known:
            return None
        first = known[0]
        if effect != "changed" and first.state != "changed":
            alike = (it for it in known if (it.state, it.category, it.minor) == (effect, first.category, first.minor))
            first = next(alike, first)
        for earlier in self.upstream:
            found = earlier.cause(first.state) if first in earlier.explains and not earlier.is_sequence else None
            if found and not found[1].minor:
                return found
        return self, first


@dataclass(frozen=True)
class ContentComparison:
    """Of two files, where no recorded run made one of them."""

    differences: Sequence[Difference]
    raw: str
    roles: Roles


def compare(question: Question, a: Target, b: Target) -> RunComparison | ContentComparison:
    one, other = maker_of(question, a), maker_of(question, b)
    are_files = len(a.files) == len(b.files) == 1
    content = list(between_files(a.files, b.files, question.roles)) if are_files else []
    if one and other:
        comparison = compare_runs(question, one, other, {(one, other)})
        is_one_run = one.overlaps(other) and content  # Such as two of its checkpoints.
        return replace(comparison, outputs=content) if is_one_run else comparison
    raw = b if one else a
    if not are_files:
        raise RawData(question, raw)
    return ContentComparison(content, raw.name, question.roles)


def compare_runs(question: Question, a: Maker, b: Maker, seen: set[RunPair]) -> RunComparison:
    one, other = load_sources(question, a, b)
    found = differences.between(one, other, question.roles)
    makers = _makers(question, one, found), _makers(question, other, found)
    beside = _makers_beside(question, one, found), _makers_beside(question, other, found)
    usual = _sole({*makers[0].values()} or beside[0]), _sole({*makers[1].values()} or beside[1])
    upstream, is_cut_short = [], False
    for pair, explains in _by_makers(found, *makers, *usual).items():
        # Where one of the two continues from the other, going on would only repeat the comparison.
        if pair in seen or pair[0].overlaps(pair[1]) or any(it.overlaps(own) for it in pair for own in (a, b)):
            continue
        if is_cut_short := len(seen) >= _MOST_COMPARISONS:
            break
        seen.add(pair)
        earlier = replace(compare_runs(question, *pair, seen), explains=explains)
        if pair[0] in beside[1] and not makers[0]:
            earlier = replace(earlier, common_ancestor=earlier.a)
        elif pair[1] in beside[0] and not makers[1]:
            earlier = replace(earlier, common_ancestor=earlier.b)
        upstream.append(earlier)
    summaries = question.store.catalog.among([a.run, b.run])
    caches = [*one.caches, *other.caches]
    return RunComparison(
        summaries[a.run],
        summaries[b.run],
        found,
        _between_results(question, one, other, caches),
        caches,
        list(gaps_of(question.store, summaries.values())),
        question.roles,
        upstream,
        is_cut_short,
        is_sequence=any(map(b.overlaps, makers[0].values())) or any(map(a.overlaps, makers[1].values())),
        metrics=(one.run.metrics, other.run.metrics),
        trials=(one.run.tasks if one.is_trial else (), other.run.tasks if other.is_trial else ()),
    )


def _between_results(question: Question, one: Sources, other: Sources, caches: Sequence[FileUse]) -> list[Difference]:
    results = [_results(question, side, caches) for side in (one, other)]
    rollups = [[rollup for task in side.run.tasks for rollup in task.output_rollups] for side in (one, other)]
    a, b = (Used({"": files}, {"": each}) for files, each in zip(results, rollups, strict=True))
    folders = Folders(a, b, question.roles)
    listed = [[file for file in files if not folders.absorbs(file)] for files in results]
    return [*between_files(listed[0], listed[1], question.roles), *folders.differences()]


def _results(question: Question, sources: Sources, caches: Sequence[FileUse]) -> list[FileUse]:
    outputs, cached = sources.run.last_outputs(), {use.uri for use in caches}
    is_copy = scratch_copies([*sources.files, *outputs])
    own = (use for use in outputs if not (is_copy(use) or use.uri in cached or is_cached_dataset(use.uri)))
    return list(filter(question.linker.carries_descent, own))


def _makers(question: Question, sources: Sources, found: Sequence[Difference]) -> dict[object, Maker]:
    """By version, the runs that made the inputs of one side that differ."""
    differing = {file.version for it in found for file in (it.a, it.b) if isinstance(file, FileUse)}
    links = question.linker.links_to(read for version, read in sources.reads.items() if version in differing)
    return {link.read.file.version: Maker(link.write.actor.run, link.write.actor.group) for link in links}


def _makers_beside(question: Question, sources: Sources, found: Sequence[Difference]) -> set[Maker]:
    """Of this side's inputs in the folders where only one side has some file."""
    extra = (it.name for it in found if it.state in ("added", "removed") and isinstance(it.a or it.b, FileUse))
    folders = set(map(dirname, extra))
    beside = (read for read in sources.reads.values() if dirname(read.file.uri) in folders)
    links = question.linker.links_to(islice(beside, _MOST_NEIGHBOURS)) if folders else []
    return {Maker(link.write.actor.run, link.write.actor.group) for link in links}


def _sole(makers: set[Maker]) -> Maker | None:
    return next(iter(makers)) if len(makers) == 1 else None


def _by_makers(
    found: Sequence[Difference],
    of_a: dict[object, Maker],
    of_b: dict[object, Maker],
    usual_a: Maker | None,
    usual_b: Maker | None,
) -> dict[RunPair, list[Difference]]:
    """A file that only one run read is put with the other side's usual maker."""
    pairs: dict[RunPair, list[Difference]] = defaultdict(list)
    for difference in (it for it in found if isinstance(it.a or it.b, FileUse)):
        one = of_a.get(difference.a.version) if isinstance(difference.a, FileUse) else usual_a
        other = of_b.get(difference.b.version) if isinstance(difference.b, FileUse) else usual_b
        if one and other:
            pairs[one, other].append(difference)
    return pairs

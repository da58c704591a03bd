"""Follows edges from a target, upstream or downstream.

The unit is the run, since its pods exchange data over the network, unseen. Within a run, only what was read before
something was written can have shaped it. So every step goes back, or forward, in time, and nothing is its own ancestor.
"""

from __future__ import annotations

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from kubectl_lineage.answers import targets
from kubectl_lineage.answers.edges import SECOND, Link, Linker, evidence, is_marker, same_place
from kubectl_lineage.answers.facts import gaps_of, is_pod_local
from kubectl_lineage.answers.targets import END_OF_TIME, Target
from kubectl_lineage.model import FileUse, Gap
from kubectl_lineage.store.catalog import RunRow
from kubectl_lineage.store.links import Use

# A run's pods are on several nodes, whose clocks differ. When in doubt, an input counts.
_CLOCK_SKEW = 2 * SECOND


class Budget(NamedTuple):
    """Where a walk stops, for an answer that has no room for more."""

    runs: int | None = None
    links: int | None = None
    breadth: int | None = None  # Readers of the same files.
    files: int | None = None  # Of a run with more, only a sample is followed, which leads to the same runs.
    crowd: int | None = None  # Downstream, so it is of each run in a level that has more runs than this.
    every_rank: bool = True  # Else one task stands for all that read the same files.


@dataclass
class Step:
    """A run on the way, and how much of it is."""

    depth: int
    moment: int | None = None  # Upstream, what it read before this counts; downstream, what it wrote after this.
    passed_on: set[str] = field(default_factory=set)  # Hashes on the way: its copies of these count, and no others.
    tasks: set[str] = field(default_factory=set)  # Upstream, those that wrote what is on the way.
    followed: bool = False
    crowded: bool = False
    read_a_sample: bool = False  # So not all that it passed on is known.


class Doubt(NamedTuple):
    """A rolled-up directory of a run's inputs, which may hide an edge."""

    run: str
    uri: str


def telling_writes(linker: Linker, target: Target) -> list[Use]:
    """The target's writes, less those that say nothing of where content came from.

    Those are a pod's download of it, and the writes of a run that made just part of what another made whole, as two
    trainings save the same tokenizer.
    """
    writes = targets.writers(linker, target)
    if not target.by_content:
        return writes
    writes = [write for write in writes if not (is_pod_local(write.file) and linker.is_only_a_copy(write))]
    if len(target.local) < 2:
        return writes
    made: dict[str, set[str]] = {}
    for write in writes:
        if not linker.is_copy(write):
            made.setdefault(write.run, set()).add(write.file.sha256 or write.file.uri)
    most = max(made.values(), key=len, default=set())
    outdone = {run for run, part in made.items() if part < most}
    return [write for write in writes if write.run not in outdone]


class Lineage:
    def __init__(
        self, linker: Linker, target: Target, down: bool, depth: int | None, budget: Budget, one_maker: bool = False
    ) -> None:
        """With `one_maker`, content that several runs made is traced through the last of them only."""
        self.linker, self.index, self.target, self.down = linker, linker.index, target, down
        self.depth, self._budget = depth, budget
        self.steps: dict[str, Step] = {}
        self.first: list[Use] = []  # The target's own writes, or reads.
        self.left_out: set[str] = set()  # Runs beyond the budget that read files on the way.
        self._links: dict[tuple[object, ...], Link] = {}
        self._hashes = {use.sha256 for use in target.versions}
        self._waiting: dict[str, None] = {}
        self._start(one_maker)
        self.left_out_first = len(self.left_out)
        while level := self._next_level():
            self._follow_down(level) if down else self._follow_up(level)
        self.left_out -= self.steps.keys()
        self.runs: dict[str, RunRow] = {row.id: row for row in self.index.runs(self.steps)}

    @property
    def links(self) -> list[Link]:
        return list(self._links.values())

    def files(self, run: str) -> list[Use]:
        """The run's inputs (upstream) or outputs (downstream) that are on the way."""
        uses = self.index.uses(run, self.down, self._budget.every_rank, first=self.steps[run].tasks)
        return list(filter(self._counts, uses))

    def is_at_depth(self, run: str) -> bool:
        return self.depth is not None and self.steps[run].depth >= self.depth

    def is_sampled(self, run: str) -> bool:
        if self.steps[run].crowded or self._budget.files is None:
            return self.steps[run].crowded
        return sum(self.index.listings(run, self.down).values()) > self._budget.files

    def _counts(self, use: Use) -> bool:
        step = self.steps[use.run]
        if step.moment is None or use.file.sha256 in step.passed_on:
            return use.file.sha256 in step.passed_on
        if not self.down:
            return use.at <= step.moment + _CLOCK_SKEW
        may_be_foreign = use.run != self.target.run and use.file.sha256 not in self._hashes and not step.read_a_sample
        return use.at >= step.moment - _CLOCK_SKEW and not (may_be_foreign and self.linker.is_only_a_copy(use))

    def gaps(self) -> Iterator[tuple[RunRow, Gap]]:
        return gaps_of(self.index.store, (self.runs[run] for run in self.steps))

    def doubts(self) -> list[Doubt]:
        rollups = self.index.rollups()
        known = self.target.run or self.target.versions
        if known and not self.down:
            return [Doubt(run, uri) for uri, run, _ in rollups if run in self.steps and self.steps[run].moment]
        if not rollups:
            return []
        # When each folder first held something on the way.
        folders: dict[str, int] = {}
        places = [(use.uri, 0) for use in (*self.target.versions, *self.target.local)]
        places += [(f"{self.target.place}/", 0)] * bool(self.target.place)
        for run in self.steps:
            places += [(write.file.uri, write.at) for write in self.files(run)]
        for uri, at in sorted(places, key=lambda place: place[1]):
            while (uri := uri.rpartition("/")[0]) and uri not in folders:
                folders[uri] = at
        # Content that no record names could have been anywhere.
        anywhere = not known and "://" not in (self.target.place or "")
        inside = posixpath.join(self.target.place or "\0", "")
        return [
            Doubt(run, uri)
            for uri, run, finished in rollups
            if anywhere
            or uri.startswith(inside)
            or folders.get(uri.rstrip("/"), END_OF_TIME) < (finished or END_OF_TIME)
        ]

    def _start(self, one_maker: bool) -> None:
        if self.target.run:
            self._reach(self.target.run, 0, 0 if self.down else END_OF_TIME)
        elif self.down:
            versions = targets.with_aliases(self.index, self.target.versions)
            self.first = sorted(self._reads_of(versions), key=lambda read: -read.at)
            for read in self.first:
                self._reach_reader(read, 1, is_sample=bool(self.target.whole))
        else:
            self.first = telling_writes(self.linker, self.target)
            last_of_each = {write.run: write for write in reversed(self.first)}
            copiers = {run for run, write in last_of_each.items() if self.linker.is_copy(write)}
            self.first.sort(key=lambda write: write.run in copiers)
            if one_maker and self.target.by_content:
                makers_last = sorted(self.first, key=lambda write: (not self.linker.is_copy(write), write.at))
                self.first = list({write.file.sha256 or write.key: write for write in makers_last}.values())
            for write in self.first:
                if self.target.whole:  # The files left out may have been written later.
                    self._reach(write.run, 1, END_OF_TIME)
                self._reach_writer(write, 1)

    def _reads_of(self, versions: list[FileUse]) -> list[Use]:
        by_uri: dict[str, list[FileUse]] = {}
        for use in versions:
            by_uri.setdefault(use.uri, []).append(use)
        if self.target.by_content:
            hashes = {use.sha256 for use in versions if use.sha256 and use.size}
        else:
            hashes = {use.sha256 for use in versions if use.sha256 and use.size and not is_marker(use)}

        def is_target(read: FileUse) -> bool:
            return read.sha256 in hashes or any(
                same_place(use, read)
                and (
                    evidence(use, read) or (not read.sha256 and (use.size, use.modified) == (read.size, read.modified))
                )
                for use in by_uri.get(read.uri, ())
            )

        return [read for read in self._reads_like(versions) if is_target(read.file)]

    def _reads_like(self, files: list[FileUse]) -> list[Use]:
        reads, older = self.index.reads_like(files, self._budget.breadth)
        self.left_out.update(older)
        return reads

    def _next_level(self) -> list[str]:
        if self.down and self._budget.crowd and len(self._waiting) > self._budget.crowd:
            for run in self._waiting:
                self.steps[run].crowded = True
        level = [run for run in self._waiting if not self.is_at_depth(run)]
        self._waiting = {}
        if self._budget.runs is not None:
            level = level[: max(self._budget.runs - sum(step.followed for step in self.steps.values()), 0)]
        return [] if self._is_full() else level

    def _is_full(self) -> bool:
        return self._budget.links is not None and len(self._links) >= self._budget.links

    def _follow_up(self, level: list[str]) -> None:
        for run in level:
            step = self.steps[run]
            if self._is_full():
                return
            step.followed = True
            sampled = step.moment is not None and self.is_sampled(run)
            reads = self.index.joinable(run, False, self._budget.every_rank, sampled)
            links = self.linker.links_to(reads if sampled else list(filter(self._counts, reads)))
            for link in sorted(links, key=lambda link: -link.write.at):
                if link.write.task_started > (step.moment or END_OF_TIME):
                    continue
                self._links[link.write.key, link.read.key] = link
                if sampled and step.moment:  # The files left out may have been written later.
                    self._reach(link.write.run, step.depth + 1, step.moment)
                else:
                    self._reach_writer(link.write, step.depth + 1)

    def _follow_down(self, level: list[str]) -> None:
        writes: dict[tuple[int, int], Use] = {}
        sampled = set(filter(self.is_sampled, level))
        for run in level:
            self.steps[run].followed = True
            joinable = self.index.joinable(run, True, every_rank=True, sample=run in sampled)
            if run not in sampled:  # It may copy what it made itself.
                self.steps[run].passed_on |= {it.file.sha256 for it in joinable if it.file.sha256 and self._counts(it)}
            writes |= {write.key: write for write in joinable if run in sampled or self._counts(write)}
        for link in self.linker.links_to(self._reads_like([write.file for write in writes.values()])):
            write, read, _ = link
            if write.key in writes:
                self._links[write.key, read.key] = link
                self._reach_reader(read, self.steps[write.run].depth + 1, write.run in sampled)

    def _reach_reader(self, read: Use, depth: int, is_sample: bool) -> None:
        self._reach(read.run, depth, read.task_started if is_sample else read.at)
        self._pass_on(read)
        self.steps[read.run].read_a_sample |= is_sample

    def _reach_writer(self, write: Use, depth: int) -> None:
        step = self.steps.setdefault(write.run, Step(depth))
        step.tasks.add(write.task)
        if step.moment is not None and write.at <= step.moment:
            return
        if not self.linker.is_only_a_copy(write):
            self._reach(write.run, depth, write.at)
        else:
            self._pass_on(write)

    def _pass_on(self, use: Use) -> None:
        step = self.steps[use.run]
        if use.file.sha256 and use.file.sha256 not in step.passed_on:
            step.passed_on.add(use.file.sha256)
            self._follow_later(use.run)

    def _reach(self, run: str, depth: int, moment: int) -> None:
        step = self.steps.setdefault(run, Step(depth))
        if step.moment is None or (moment < step.moment if self.down else moment > step.moment):
            step.moment = moment
            self._follow_later(run)

    def _follow_later(self, run: str) -> None:
        step = self.steps[run]
        if not (self.down and step.followed and self.is_sampled(run)):  # Then all its outputs have counted.
            self._waiting[run] = None

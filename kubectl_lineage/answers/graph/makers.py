"""The one run that a file stands for."""

from __future__ import annotations

from itertools import takewhile
from typing import NamedTuple

from kubectl_lineage.answers.graph.starts import copies_among, telling_writes
from kubectl_lineage.answers.question import Question
from kubectl_lineage.answers.targets import NotRecorded, Target, UnrecordedWeights
from kubectl_lineage.model.batches import Key, Use, distinct_uses, parts_of


class Maker(NamedTuple):
    run: str
    group: int | None = None  # None for all of the run.

    def overlaps(self, other: Maker) -> bool:
        return self.run == other.run and (self.group == other.group or None in (self.group, other.group))


def maker_of(question: Question, target: Target) -> Maker | None:
    """The run itself, or the one that made the file and did not just copy it. None for raw data."""
    if target.run:
        return Maker(target.run)
    if not target.versions:
        raise NotRecorded(question, target)
    writes = originals(question, telling_writes(question, target))
    # Unrelated runs save the same tokenizer, so a folder with weights in it stands for their maker alone.
    weights = [file for file in target.local if question.roles.of(file) == "model"]
    if writes and weights and len(target.local) > 1:
        hashes = {file.sha256 for file in weights}
        writes = [it for it in writes if it.file.sha256 in hashes or question.roles.of(it.file) == "model"]
        if not writes:
            raise UnrecordedWeights(target, weights[0])
    if not writes:
        return None
    # Of a folder, the biggest file is the one that is asked about. Of the runs that made it, the closest in name.
    biggest = max(writes, key=lambda write: write.file.size or 0).file
    uri = next((file.uri for file in target.local if file.sha256 == biggest.sha256), "")
    alike = (write for write in writes if write.file.size == biggest.size)
    actor = max(alike, key=lambda write: shared_ending(uri, write.file.uri)).actor
    return Maker(actor.run, actor.group)


def shared_ending(one: str, other: str) -> int:
    """How many folders and names two paths end with alike."""
    steps = zip(reversed(one.split("/")), reversed(other.split("/")), strict=False)
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], steps))


def originals(question: Question, writes: list[Use]) -> list[Use]:
    """Goes back from copy to copy. Where no recorded run made the content, the first copier stands for it."""
    seen: set[Key] = set()
    while writes:
        copies = copies_among(question, writes)
        if made := [write for write in writes if write.key not in copies]:
            return made
        seen.update(copies)
        reads = parts_of(read for reads in question.linker.copied_from(writes).values() for read in reads)
        earlier = [link.write for link in question.linker.links_to(distinct_uses(reads)) if link.write.key not in seen]
        if not earlier:
            break
        writes = earlier
    return writes

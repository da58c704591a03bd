"""Inputs that may be something banned, though nothing proves it, since one of the two has no hash."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from kubectl_lineage.answers.check.ancestry import Ancestry, keys_of
from kubectl_lineage.answers.check.banned import Ban
from kubectl_lineage.answers.check.runs import unhashed_uses, unlisted_reads
from kubectl_lineage.answers.check.unseen import unnamed_downloads
from kubectl_lineage.answers.check.violations import Violation
from kubectl_lineage.answers.graph.edges import FILE_SYSTEMS
from kubectl_lineage.answers.tags.inheritance import descents
from kubectl_lineage.model import FileUse
from kubectl_lineage.model.batches import Key, Use
from kubectl_lineage.model.selections import Selection


def lookalikes(ancestry: Ancestry, bans: Sequence[Ban], follows_descent: bool) -> Iterator[Violation]:
    """With `follows_descent`, an input may also be a copy of something that was made from what is banned."""
    unhashed = {run: _without_known_content(ancestry, run) for run in ancestry.visits}
    reads = [use for uses in unhashed.values() for use in uses]
    twins = _Twins(ancestry, reads, [ban.selection for ban in bans], follows_descent)
    downloads = {run: unnamed_downloads(ancestry, run) for run in ancestry.visits}
    for ban in bans:
        selection = ban.selection
        for run in ancestry.visits:
            alike = [use.key for use in unhashed[run] if twins.may_be(use, selection)]
            if alike := alike + _of_the_same_size(ancestry, run, selection):
                message = f"for want of a hash, an input cannot be told from {ban.what}"
                yield ancestry.read_violation(ban.rule, alike, message, "Unhashed")._replace(tag=ban.tag)
            if selection.place and not selection.place.startswith(FILE_SYSTEMS) and downloads[run]:
                message = f"an input was downloaded from an unknown address, which may be in {ban.what}"
                yield ancestry.read_violation(ban.rule, downloads[run], message, "UnnamedDownload")
        yield from _in_rollups(ancestry, ban)


def _without_known_content(ancestry: Ancestry, run: str) -> list[Use]:
    if not (uses := unhashed_uses(ancestry, ancestry.reads(run))):
        return []
    links = (link for flow in ancestry.flows_into(run) if flow.by not in ("hash", "time") for link in flow.links())
    known = {link.read.key for link in links if link.write.file.sha256}
    return [use for use in uses if use.key not in known]


def _of_the_same_size(ancestry: Ancestry, run: str, selection: Selection) -> list[Key]:
    """As banned content that has no hash itself."""
    if selection.hashes or not selection.unhashed:
        return []
    entries = ancestry.entries(ancestry.unmade(run))
    others = ((batch, entry) for batch, entry in entries if entry.uri not in selection.unhashed_uris)
    return [(batch, it.position) for batch, it in others if it.sha256 and it.size and it.size in selection.sizes]


class _Twins:
    """The banned files that have the size of some unhashed read."""

    def __init__(
        self, ancestry: Ancestry, reads: Sequence[Use], selections: Sequence[Selection], follows_descent: bool
    ) -> None:
        question = ancestry.question
        self._files: dict[tuple[Selection, int | None], list[FileUse]] = defaultdict(list)
        if not reads:
            return
        written = set()
        for file, is_written in question.index.entries.of_sizes({use.file.size or 0 for use in reads}):
            for selection in (selection for selection in selections if selection.covers(file)):
                self._files[selection, file.size].append(file)
            if is_written and follows_descent:
                written.add(file.uri)
        sizes = {use.file.size for use in reads}
        writes = [it for line in question.linker.writes.at(written).values() for it in line.writes]
        writes = [write for write in writes if write.file.size in sizes]
        reached = descents(question, selections, {write.actor.run for write in writes}) if writes else {}
        for write in writes:
            for selection, parts in reached.get(write.actor.run, ()):
                if any(batch is write.batch and write.position in positions for batch, positions in parts):
                    self._files[selection, write.file.size].append(write.file)

    def may_be(self, read: Use, selection: Selection) -> bool:
        file = read.file
        if selection.covers(file):  # That is proven, and told as such.
            return False
        if file.size is None:
            return bool(selection.hashes or selection.unhashed)
        if recorded := self._files.get((selection, file.size)):
            return any(other.version != file.version and not _differ(file, other) for other in recorded)
        return file.size in selection.sizes or bool(selection.hashes and not selection.sizes)


def _differ(one: FileUse, other: FileUse) -> bool:
    """The same bytes get the same ETag, if they are uploaded in the same number of parts."""
    if not (one.etag and other.etag):
        return False
    return one.etag != other.etag and one.etag.partition("-")[2] == other.etag.partition("-")[2]


def _in_rollups(ancestry: Ancestry, ban: Ban) -> Iterator[Violation]:
    """Rolled-up files are known by name at best. That decides a rule on a prefix, but none on content."""
    selection = ban.selection
    is_a_file = bool(selection.place and ancestry.question.index.at(selection.place))
    is_content = is_a_file or bool(selection.hashes or selection.unhashed)
    for run in ancestry.visits:
        if is_content and (folders := keys_of([part for part in ancestry.reads(run) if part.batch.is_of_folders])):
            message = f"rolled-up inputs have no hashes of their own, and may hold a copy of {ban.what}"
            yield ancestry.read_violation(ban.rule, folders, message, "RolledUp")._replace(tag=ban.tag)
    for uri, run in unlisted_reads(ancestry):
        if is_content or selection.has_name(uri) or (selection.place and selection.stem.startswith(uri)):
            message = f"it read unlisted files in {uri}, which may include {ban.what}"
            yield ancestry.violation(ban.rule, run, message, "RolledUp")._replace(tag=ban.tag)

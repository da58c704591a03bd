"""Inputs whose maker has been deleted from the store, and which would otherwise pass for raw data."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence

from kubectl_lineage.answers.question import Question
from kubectl_lineage.model import FileUse, Gap
from kubectl_lineage.model.batches import Part, Use


def by_deleted_maker(question: Question, reads: Sequence[Part]) -> dict[str, list[Use]]:
    """Those of the reads that a deleted run made, by its ID."""
    orphans, found = question.store.orphans, defaultdict(list)
    if not orphans:
        return {}
    suspects = {part.batch.listing: question.index.entries.perhaps_orphaned(part.batch.listing) for part in reads}
    for batch, positions in question.flows.unmade([part for part in reads if suspects[part.batch.listing]]):
        for use in batch.uses(positions & suspects[batch.listing]):
            if question.linker.carries_descent(use.file) and (maker := orphans.maker_of(use.file)):
                found[maker].append(use)
    return found


def deleted_ancestors(question: Question, reads: Sequence[Part]) -> list[Gap]:
    return list(map(gap_for_deleted, by_deleted_maker(question, reads)))


def gap_for_deleted(maker: str) -> Gap:
    return Gap("AncestorDeleted", f"an input was made by run {maker}, which was deleted from this store")


def deleted_maker(question: Question, files: Iterable[FileUse], writes: Iterable[Use] = ()) -> str | None:
    """Of any of these files that the `writes` do not explain."""
    if not (orphans := question.store.orphans):
        return None
    explained = {content for write in writes for content in (write.file.sha256, write.file.etag) if content}
    unexplained = (file for file in files if explained.isdisjoint((file.sha256, file.etag)))
    return next(filter(None, map(orphans.maker_of, unexplained)), None)

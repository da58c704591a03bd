"""Ways by which data can have reached a complete run without an edge. Every rule on sources must rule them out."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from kubectl_lineage.answers.check.ancestry import Ancestry
from kubectl_lineage.answers.check.policy import Rule
from kubectl_lineage.answers.check.violations import Violation
from kubectl_lineage.answers.graph.starts import logs_among
from kubectl_lineage.model.batches import Key, Use

SOURCES = Rule("sources")


def unseen_sources(ancestry: Ancestry) -> Iterator[Violation]:
    for run in ancestry.makers:
        tasks = ancestry.containers(run)
        if not tasks or any(task.connections is None for task in tasks):
            message = "its connections were not watched, as in records from 0.1.0, so it may have read anything"
            yield ancestry.violation(SOURCES, run, message, "NetworkNotWatched")
        # A larger exchange is a gap already, and is accepted or not as that.
        told = [gap.message for gap in ancestry.record(run).gaps if gap.reason == "NetworkNotRecorded"]
        unexplained = (it for task in tasks for it in task.connections or () if it.unexplained_received or it.uncounted)
        for peer in dict.fromkeys(connection.peer for connection in unexplained):
            if not any(f" {peer} " in message for message in told):
                message = f"what came from {peer} is not recorded"
                yield ancestry.violation(SOURCES, run, message, "UnexplainedConnection")
        links = ancestry.question.linker.writes_seen_by(logs_read(ancestry, run))
        if logs := [link for link in links if link.write.actor.run != run]:
            message = f"it read a log of run {logs[0].write.actor.run}, and logs link no runs: give it a --role"
            yield ancestry.read_violation(SOURCES, [link.read.key for link in logs], message, "LogAsInput")


def logs_read(ancestry: Ancestry, run: str) -> list[Use]:
    find_logs = partial(ancestry.question.index.entries.ending_with, suffix=".log")
    return logs_among(ancestry.question, ancestry.uses_at(ancestry.reads(run), find_logs))


def unnamed_downloads(ancestry: Ancestry, run: str) -> list[Key]:
    """Fetched files that no run made, and that no recorded address accounts for."""
    fetched = [use for part in ancestry.unmade(run) if part.batch.is_written for use in part.uses()]
    if not fetched:
        return []
    read = [entry for _, entry in ancestry.entries([it for it in ancestry.reads(run) if not it.batch.is_written])]
    hashes, sizes = {it.sha256 for it in read if it.sha256}, {it.size for it in read if not it.sha256}
    telling = (use for use in fetched if use.file.size and ancestry.question.linker.carries_descent(use.file))
    return [use.key for use in telling if use.file.sha256 not in hashes and use.file.size not in sizes]

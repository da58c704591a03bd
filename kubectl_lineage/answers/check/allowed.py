"""The rule that all raw data and base models come from certain places: only-from."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator, Sequence

from kubectl_lineage.answers.check.ancestry import Ancestry
from kubectl_lineage.answers.check.policy import Rule
from kubectl_lineage.answers.check.runs import unlisted_reads
from kubectl_lineage.answers.check.unseen import logs_read, unnamed_downloads
from kubectl_lineage.answers.check.violations import Violation
from kubectl_lineage.answers.graph.edges import FILE_SYSTEMS
from kubectl_lineage.answers.local_files import local_uri
from kubectl_lineage.answers.question import Question
from kubectl_lineage.answers.selecting import exact_place
from kubectl_lineage.answers.tags.stored import stored_tags, tag_named
from kubectl_lineage.errors import LineageError
from kubectl_lineage.model import FileUse
from kubectl_lineage.model.batches import Use, parts_of
from kubectl_lineage.model.selections import Selection
from kubectl_lineage.store.folders import folder_of
from pod_shim.redaction import UNHASHED_CREDENTIALS

_LARGEST = {"config": 256 << 10, "code": math.inf}  # Of a file that is taken for what its name says.
_MOST_SOFTWARE = 2000  # Files, in one run.


class Allowed:
    def __init__(self, question: Question, rules: Sequence[Rule]) -> None:
        self._selections: list[Selection] = []
        self._paths: list[str] = []  # As a task saw them.
        for rule in rules:
            with rule.blamed():
                self._add(question, rule)
        # All below these is allowed, which is quick to see.
        self.folders = tuple(f"{it.place.rstrip('/')}/" for it in self._selections if it.place and not it.endpoint)

    def covers(self, file: FileUse) -> bool:
        return any(it.covers(file) for it in self._selections) or f"{file.path}/".startswith(tuple(self._paths))

    def has_content(self, file: FileUse) -> bool:
        return any(file.sha256 in selection.hashes for selection in self._selections)

    def _add(self, question: Question, rule: Rule) -> None:
        word, beside = rule.value, rule.folder / os.path.expanduser(rule.value)
        if wanted := tag_named(word):
            self._selections += [tag.on for tag in stored_tags(question.store, wanted)]
        elif "://" in word:
            self._selections += map(exact_place, question.store.web_names.of(word))
        elif word.startswith("/") or os.path.exists(beside):
            self._selections.append(Selection(word, place=local_uri(beside)))
            if word.startswith("/"):
                self._paths.append(f"{word.rstrip('/')}/")
        else:
            raise LineageError(f'"{word}" is not a prefix', "Give a URI, a path in the container, or a local folder.")


def foreign_sources(ancestry: Ancestry, rule: Rule, allowed: Allowed) -> Iterator[Violation]:
    for run in ancestry.visits:
        if foreign := [use.key for use in _raw_inputs(ancestry, run, allowed) if not allowed.covers(use.file)]:
            yield ancestry.read_violation(rule, foreign, "a raw input is from none of the allowed places")
        unnamed = (use for part in parts_of(unnamed_downloads(ancestry, run)) for use in part.uses())
        if downloads := [use.key for use in unnamed if not allowed.has_content(use.file)]:
            message = "an input was downloaded from an unknown address"
            yield ancestry.read_violation(rule, downloads, message, "UnnamedDownload")
    for uri, run in unlisted_reads(ancestry):
        if not allowed.covers(FileUse(uri, None, None, None)):
            yield ancestry.violation(rule, run, f"it read unlisted files in {uri}, which is not allowed")


def _raw_inputs(ancestry: Ancestry, run: str, allowed: Allowed) -> list[Use]:
    """Less those that are plainly allowed. A download is judged by the address that it came from."""
    parts = [part for part in ancestry.unmade(run) if not part.batch.is_written]
    unclear = ancestry.uses(parts, lambda entry: not entry.uri.startswith(allowed.folders))
    files = _less_software(ancestry.question, [use for use in unclear if _is_a_source(ancestry.question, use.file)])
    folders = [use for part in parts if part.batch.is_of_folders for use in part.uses()]
    if folders:
        links = (link for flow in ancestry.flows_into(run) if flow.read.is_of_folders for link in flow.links())
        made = {link.read.key for link in links if link.write.batch.is_of_folders and _is_alike(link.write, link.read)}
        folders = [use for use in folders if use.key not in made]
    return [*files, *folders, *logs_read(ancestry, run)]


def _is_a_source(question: Question, file: FileUse) -> bool:
    return question.roles.of(file) != "bookkeeping" and file.size != 0 and file.unhashed != UNHASHED_CREDENTIALS


def _less_software(question: Question, uses: list[Use]) -> list[Use]:
    """Code and configuration on a disk are the business of the rules on code and images. A corpus of them is data."""
    software = {
        use.key
        for use in uses
        if use.file.uri.startswith(FILE_SYSTEMS)
        and (use.file.size or 0) <= _LARGEST.get(question.roles.of(use.file), -1)
    }
    return uses if len(software) > _MOST_SOFTWARE else [use for use in uses if use.key not in software]


def _is_alike(write: Use, read: Use) -> bool:
    """That a run wrote in a folder does not make all of the folder its work."""
    written, seen = folder_of(write), folder_of(read)
    if written.rollup.tree_digest and written.rollup.tree_digest == seen.rollup.tree_digest:
        return True
    names = (seen.file.uri + name for name in seen.names)
    return written.rollup.is_named and seen.rollup.is_named and all(map(written.holds, names))

"""The rules that the code which ran is in a commit, and that the commit was pushed."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Protocol

from kubectl_lineage.answers.check.ancestry import Ancestry
from kubectl_lineage.answers.check.policy import Rule
from kubectl_lineage.answers.check.violations import Violation
from kubectl_lineage.model import FileUse, Run
from kubectl_lineage.model.batches import Key
from pod_shim.protocol.file_names import SOURCE_SUFFIXES

_SOURCES = tuple(f".{suffix.lower()}" for suffix in (*SOURCE_SUFFIXES.split(), "ipynb"))
_FETCH_HINT = 'run "check" in a full clone, after "git fetch"'


class Repository(Protocol):
    """The git repository at hand, which may be none."""

    def is_pushed(self, commit: str) -> bool: ...

    def has(self, commit: str) -> bool: ...

    def files_named(self, commit: str, name: str) -> dict[str, str]:
        """The SHA-256 of each file with this name, by its path in the commit."""


def unclean_code(ancestry: Ancestry, rule: Rule, repository: Repository) -> Iterator[Violation]:
    for run in ancestry.makers:
        origin = ancestry.record(run).origin
        if origin.git_dirty:
            message = f"it was started from commit {(origin.git_commit or '')[:12]} with uncommitted changes"
            yield ancestry.violation(rule, run, message)
        elif not origin.git_commit or origin.git_dirty is None:
            why = "it was started outside a git repository, or with plain kubectl"
            yield ancestry.violation(rule, run, f"{ancestry.runs[run].reference} has no commit: {why}", "NoCommit")
        if not origin.git_dirty:
            yield from _strange_files(ancestry, rule, run, repository)


def unpushed_code(ancestry: Ancestry, rule: Rule, repository: Repository) -> Iterator[Violation]:
    for run in ancestry.makers:
        checkouts = [checkout.commit for task in ancestry.containers(run) for checkout in task.checkouts]
        for commit in filter(None, dict.fromkeys([ancestry.record(run).origin.git_commit, *checkouts])):
            if repository.is_pushed(commit):
                continue
            if repository.has(commit):
                yield ancestry.violation(rule, run, f"commit {commit[:12]} is on no branch of a remote")
            else:
                message = f"commit {commit[:12]} is not in the repository here: {_FETCH_HINT}"
                yield ancestry.violation(rule, run, message, "CommitNotHere")


def _strange_files(ancestry: Ancestry, rule: Rule, run: str, repository: Repository) -> Iterator[Violation]:
    """A clean tree on the submitter's machine says nothing of the code on a volume, or in a pod's own checkout."""
    record = ancestry.record(run)
    found: dict[tuple[str, str | None], list[Key]] = {}
    for use in ancestry.uses(ancestry.unmade(run), lambda entry: entry.size and entry.uri.lower().endswith(_SOURCES)):
        if ancestry.question.roles.of(use.file) == "code" and (problem := _problem(record, use.file, repository)):
            found.setdefault(problem, []).append(use.key)
    return (ancestry.read_violation(rule, reads, message, gap) for (message, gap), reads in found.items())


def _problem(run: Run, file: FileUse, repository: Repository) -> tuple[str, str | None] | None:
    """A message, and the gap if it is for want of knowledge."""
    path = file.path or file.uri
    checkouts = [it for it in run.checkouts() if path.startswith(f"{it.path.rstrip('/')}/")]
    commit = max(checkouts, key=lambda it: len(it.path)).commit if checkouts else run.origin.git_commit
    was_judged_then = run.workload.is_local and commit == run.origin.git_commit and bool(checkouts)
    if not commit or was_judged_then or file.uri.startswith("hf://"):  # The hub's URIs name a commit.
        return None
    namesakes = repository.files_named(commit, path.rpartition("/")[2])
    if file.sha256 in namesakes.values():
        return None
    if file.sha256 and any(path.endswith(f"/{name}") for name in namesakes):
        return f"its code differs from commit {commit[:12]}", None
    is_in_image = file.is_pod_local and file.uri.startswith("file:")
    if is_in_image and not checkouts:
        return None
    if not repository.has(commit):
        return f"its code cannot be compared with commit {commit[:12]}: {_FETCH_HINT}", "CommitNotHere"
    return f"{path} is not known to be in commit {commit[:12]}", "CodeNotInCommit"

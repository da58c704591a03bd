"""Checks a local folder against the recorded folders that it is a copy of."""

from __future__ import annotations

import os
import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from kubectl_lineage.answers.graph.makers import shared_ending
from kubectl_lineage.answers.graph.starts import writers
from kubectl_lineage.answers.local_files import local_uri
from kubectl_lineage.answers.places import current_versions
from kubectl_lineage.answers.question import Question
from kubectl_lineage.answers.targets import Target
from kubectl_lineage.answers.verify.checks import Check, judge, unlisted
from kubectl_lineage.answers.verify.copies import locate, steps_of
from kubectl_lineage.model import FileUse, Run
from pod_shim.redaction import MASK, UNHASHED_CREDENTIALS

_MOST_CANDIDATES = 20  # Of folders that fit equally well, as when many runs made the same bytes. The newest are tried.


class _Original(NamedTuple):
    run: Run
    folder: str
    files: list[FileUse]  # All that the run left there.


def check_folder(question: Question, target: Target) -> list[Check]:
    local = {Path(file.path or ""): file for file in target.local}
    checks: dict[str, Check] = {}
    for original in _originals(question, target):
        for check in _against(question, target, original, local):
            if check.name not in checks or check.fails:
                checks[check.name] = check
    strangers = [file for file in target.local if file.path not in checks]
    checks |= {check.name: check for check in _without_original(question, target, strangers)}
    return sorted(checks.values(), key=lambda check: check.name)


def check_file(question: Question, target: Target, file: FileUse, likely_uri: str | None) -> Check:
    """Any recorded version will do, unless its name says which it should be."""
    index, name = question.index, file.path or ""
    versions = target.records[file.uri]
    namesakes = index.at(file.uri) or (index.at(likely_uri) if likely_uri else [])
    if likely_uri is None and not namesakes and not versions:
        namesakes = index.ending_with(f"/{os.path.basename(name)}")
    same = [use for use in namesakes if use.sha256 == file.sha256] or versions
    proof = min((use for use in same if use.sha256 or use.etag), key=lambda use: use.is_pod_local, default=None)
    if proof and (likely_uri is None or not namesakes or proof in namesakes or not proof.sha256):
        return Check(name, "ok", file, proof)
    if namesakes:
        return judge(index, file, max(current_versions(question, namesakes), key=lambda use: use.modified or 0))
    return Check(name, "unrecorded", file)


def _originals(question: Question, target: Target) -> Iterator[_Original]:
    """As few as explain all the files that some run wrote."""
    names: dict[str | None, list[str]] = defaultdict(list)
    for file in (file for file in target.local if file.size):
        for version in target.records[file.uri]:
            names[version.sha256 or version.etag].append(_relative(file, target))
    # By run and by the folder that the copy would be of: the local names that it explains, and their URIs.
    explained: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for write in writers(question, Target(target.name, versions=target.versions, by_content=True)):
        uri = write.file.uri
        for name in dict.fromkeys(names.get(write.file.sha256 or write.file.etag, ())):
            shared = shared_ending("/".join(steps_of(name)), "/".join(steps_of(uri)))
            explained[write.actor.run, uri.rsplit("/", max(shared, 1))[0]][name] = uri
    done: set[str] = set()
    home = local_uri(Path(target.name)) + "/"
    while most := max((len(uris.keys() - done) for uris in explained.values()), default=0):
        best = [(run, uris) for (run, _), uris in explained.items() if len(uris.keys() - done) == most]
        best.sort(key=lambda candidate: not next(iter(candidate[1].values())).startswith(home))
        candidates = [(_original(question, run, uris), uris) for run, uris in best[:_MOST_CANDIDATES]]
        original, uris = min(candidates, key=lambda candidate: _misfit(candidate[0], target))
        done |= uris.keys()
        yield original


def _original(question: Question, run_id: str, uris: dict[str, str]) -> _Original:
    run = question.store.load_run(run_id)
    folder = os.path.commonprefix(list(uris.values())).rpartition("/")[0] + "/"  # noqa: RUF071
    return _Original(run, folder, [use for use in run.last_outputs() if use.uri.startswith(folder)])


def _misfit(original: _Original, target: Target) -> tuple[bool, int]:
    """A folder that is still where it was written is that one. Otherwise, the one that it lacks least of."""
    here = {file.sha256 for file in target.local}
    is_home = original.folder.startswith(local_uri(Path(target.name)) + "/")
    return not is_home, sum(use.sha256 not in here for use in original.files)


def _against(question: Question, target: Target, original: _Original, local: dict[Path, FileUse]) -> Iterator[Check]:
    found = locate(original.files, list(local), local.__getitem__)
    for position, use in enumerate(original.files):
        if use.unhashed == UNHASHED_CREDENTIALS and position not in found:
            continue
        if file := found.get(position):
            check = judge(question.index, file, use)
            # A later run may have replaced it.
            latest = current_versions(question, question.index.at(use.uri)) if check.state == "changed" else []
            yield next((judge(question.index, file, it) for it in latest if it.sha256 == file.sha256), check)
        else:
            is_due = question.linker.carries_descent(use) and MASK not in use.uri
            name = os.path.join(target.name, use.uri.removeprefix(original.folder))
            yield Check(name, "missing" if is_due else "absent", None, use)
    yield from unlisted(original.run, original.folder)


def _without_original(question: Question, target: Target, files: list[FileUse]) -> Iterator[Check]:
    """Such as raw data. Each is expected under its own name in the folder where most of the others were seen."""
    if not files:
        return
    votes = Counter(
        folder
        for file in target.local
        for folder in {use.uri.removesuffix(_relative(file, target)) for use in target.records[file.uri]}
        if file.size and folder.endswith("/")
    )
    folder = max(votes, key=votes.__getitem__, default=local_uri(Path(target.name)))
    for file in files:
        yield check_file(question, target, file, posixpath.join(folder, _relative(file, target)))


def _relative(file: FileUse, target: Target) -> str:
    return os.path.relpath(file.path or "", target.name)

"""A store of runs, and the questions that it answers. Each imports what it needs, since commands must start fast."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from kubectl_lineage.answers.runs import RunFilter, find_run, select_runs
from kubectl_lineage.api.access import StoreAccess
from kubectl_lineage.cluster.arguments import Flag, KubectlArguments
from kubectl_lineage.errors import LineageError
from kubectl_lineage.model.roles import ROLES, Role
from kubectl_lineage.settings import STORE_FILE, load_settings, store_directory
from kubectl_lineage.store import Store
from kubectl_lineage.sync.keeping_up import send_now

if TYPE_CHECKING:
    from kubectl_lineage.api.check import Check
    from kubectl_lineage.api.comparison import Comparison
    from kubectl_lineage.api.records import RunRecord, Runs
    from kubectl_lineage.api.reproduction import Reproduction
    from kubectl_lineage.api.tags import TagChanges, Tags
    from kubectl_lineage.api.trace import Trace
    from kubectl_lineage.api.verification import Verification

Name = str | os.PathLike[str]
_IN_NO_NAME = re.compile("[\\0\ud800-\udc7f\udd00-\udfff]")  # Other surrogates stand for bytes.
_CHECK_PATIENCE = 30  # Seconds that `check` waits for the remotes.


def open_store(path: Name | None = None, *, context: str | None = None) -> LineageStore:
    """Opens the store in a folder, or in that folder's `.lineage`. By default it is the one that the commands use.

    With a kubeconfig's `context`, names mean runs and volumes on that cluster. Nothing is created.
    """
    folder = store_directory() if path is None else _store_in(Path(path).expanduser().absolute())
    kubectl = KubectlArguments((Flag("context", context),) if context else ())
    return LineageStore(folder, load_settings(store=folder), kubectl)


class LineageStore(StoreAccess):
    """Each method does what the command of its name does, on the store as it is then, or raises LineageError.

    A target is a local file or folder, a URI or prefix, a hash prefix, a run or tag:KEY; by default, the latest run.
    `endpoint` picks among the servers, clusters or machines that have the same URI.
    """

    def __repr__(self) -> str:
        return f"open_store({str(self.folder)!r})"

    def runs(
        self,
        *,
        namespace: str | None = None,
        kind: str | None = None,
        status: str | None = None,
        selector: str | None = None,
        since: str | None = None,
        older_than: str | None = None,
        tag: str | Sequence[str] = (),
        sort_by: str | None = None,
        with_tags: bool = True,
    ) -> Runs:
        """Newest first, or ascending by a column or field. Ages are written as 12h or 30d.

        A run must have or inherit each `tag`. `with_tags=False` saves working out the tags of those that are listed.
        """
        from kubectl_lineage.answers.details import tags_of_runs
        from kubectl_lineage.answers.tags.holders import NO_TAGS
        from kubectl_lineage.answers.tags.stored import valid_tag
        from kubectl_lineage.api.records import Runs
        from kubectl_lineage.views.runs import metric_in, sorted_by

        with self.opened(namespace) as (store, scope):
            runs = select_runs(store, scope, RunFilter(kind, status, selector, since, older_than))
            for wanted in map(valid_tag, _several(tag)):
                having = tags_of_runs(store, self._roles, [run.id for run in runs], wanted)
                runs = [run for run in runs if having.of_run(run.id)]
            tags = tags_of_runs(store, self._roles, [run.id for run in runs]) if with_tags else NO_TAGS
        return Runs(sorted_by(runs, sort_by) if sort_by else runs, store.gaps, metric_in(sort_by or ""), tags)

    def show(self, run: str | None = None, *, namespace: str | None = None, ray_tasks: bool = True) -> RunRecord:
        """What a run read and wrote. Name it by an ID prefix or as job/train."""
        from kubectl_lineage.answers.details import details
        from kubectl_lineage.api.records import RunRecord

        with self.opened(namespace) as (store, scope):
            return RunRecord(details(store, find_run(store, _word(run), scope), self._roles, ray_tasks))

    def trace(
        self,
        target: Name | None = None,
        *,
        down: bool = False,
        depth: int | None = None,
        exclude: str | Sequence[str] = (),
        only: str | Sequence[str] = (),
        namespace: str | None = None,
        endpoint: str | None = None,
    ) -> Trace:
        """What made the target or, with `down`, what was made from it.

        Files that match a glob or a role in `exclude` are left out and not followed. `only` names the roles of the
        files to list; all others are still followed.
        """
        from kubectl_lineage.answers.graph.lineage import trace_down, trace_up, with_tags
        from kubectl_lineage.answers.targets import NotRecorded, resolve
        from kubectl_lineage.api.trace import Trace

        roles, depth = list(map(_role, _several(only))), _depth(depth)
        with self.question(namespace, _several(exclude)) as question:
            found = resolve(question, _word(target), endpoint, several=True)
            lineage = trace_down(question, found, depth) if down else trace_up(question, found, depth)
            if not (found.is_recorded or (down and lineage.doubts)):
                raise NotRecorded(question, found)
            return Trace(with_tags(question, lineage), roles)

    def compare(self, a: Name, b: Name, *, namespace: str | None = None, endpoint: str | None = None) -> Comparison:
        """What differs between two runs, or between the runs that made two files."""
        from kubectl_lineage.answers.compare.comparison import compare
        from kubectl_lineage.answers.targets import resolve
        from kubectl_lineage.api.comparison import Comparison

        with self.question(namespace) as question:
            one, other = (resolve(question, _word(target), endpoint) for target in (a, b))
            return Comparison(compare(question, one, other))

    def verify(
        self,
        target: Name | None = None,
        *,
        copy: Name | None = None,
        namespace: str | None = None,
        endpoint: str | None = None,
    ) -> Verification:
        """Whether files on this machine are the recorded ones. `copy` is where those of a run or a URI were put."""
        from kubectl_lineage.answers.targets import resolve
        from kubectl_lineage.answers.verify.verification import verify
        from kubectl_lineage.api.verification import Verification

        with self.question(namespace) as question:
            found = resolve(question, _word(target), endpoint)
            return Verification(verify(question, found, None if copy is None else Path(copy)))

    def export(
        self,
        target: Name | None = None,
        *,
        format: str | None = None,
        to: Name | None = None,
        sign: Name | None = None,
        ancestors: bool = False,
        snapshots: bool = False,
        namespace: str | None = None,
        endpoint: str | None = None,
    ) -> str:
        """The text that the command prints. With `to`, it is written to that file instead. `sign` is a key's file."""
        from kubectl_lineage.api.exports import Export

        export = Export(_word(target), format, sign, ancestors, snapshots, namespace, endpoint)
        return export.text(self, self._warn, to)

    def reproduce(
        self, target: Name | None = None, *, depth: int | None = None, endpoint: str | None = None
    ) -> Reproduction:
        """The steps that made a target. Nothing runs until the result's `run` is called."""
        from kubectl_lineage.api.reproduction import Reproduction

        return Reproduction(self, self._settings, self._kubectl, _word(target), _depth(depth), endpoint)

    def check(
        self,
        target: Name,
        *,
        policy: Name | Sequence[Name] = (),
        not_from: Name | Sequence[Name] = (),
        not_read: Name | Sequence[Name] = (),
        not_tagged: str | Sequence[str] = (),
        only_from: Name | Sequence[Name] = (),
        clean_code: bool = False,
        pushed_code: bool = False,
        allow_image: str | Sequence[str] = (),
        hashed_inputs: bool = False,
        accept_gap: str | Sequence[str] = (),
        namespace: str | None = None,
        endpoint: str | None = None,
    ) -> Check:
        """Whether the target's whole ancestry meets the rules. It first syncs, and what cannot be known fails."""
        from kubectl_lineage.answers.check.checking import judge
        from kubectl_lineage.answers.targets import resolve
        from kubectl_lineage.api.check import Check, policy_from
        from kubectl_lineage.recording.commits import Repository

        lists = {"not-from": not_from, "not-read": not_read, "not-tagged": not_tagged, "only-from": only_from}
        lists |= {"allow-image": allow_image, "accept-gap": accept_gap}
        switches = {"clean-code": clean_code, "pushed-code": pushed_code, "hashed-inputs": hashed_inputs}
        rules = policy_from(_several(policy), {name: _several(given) for name, given in lists.items()}, switches)
        with closing(Store.open(self.folder, create=False)) as store:
            staleness = [each.reason for each in self._catch_up(store, _CHECK_PATIENCE)]
        with self.question(namespace) as question:
            found = resolve(question, _text(target), endpoint, several=True)
            return Check(judge(question, found, rules, staleness, Repository()))

    def tag(
        self,
        target: Name,
        *tags: str,
        remove: str | Sequence[str] = (),
        reason: str = "",
        namespace: str | None = None,
        endpoint: str | None = None,
    ) -> TagChanges:
        """Puts tags, each KEY or KEY=VALUE, on the target, takes others off, and sends that to the store's remotes."""
        from kubectl_lineage.answers.tags.changing import plan_changes, save_changes
        from kubectl_lineage.api.tags import TagChanges
        from kubectl_lineage.recording.git import author

        if not (tags or remove):
            raise LineageError("no tag is given", "Name some, or list the target's with tags().")
        with self.question(namespace) as question:
            plan = plan_changes(question, _text(target), _several(tags), _several(remove), reason, author(), endpoint)
        for warning in plan.warnings:
            self._warn(warning)
        with closing(Store.open(self.folder)) as store:
            changes = save_changes(store, plan.changes)
            for trouble in send_now(store):
                self._warn(f"the team may get this only with a later sync: {trouble}")
        return TagChanges(changes)

    def tags(self, target: Name | None = None, *, namespace: str | None = None, endpoint: str | None = None) -> Tags:
        """Those that the target has or inherits. Without a target, all in the store."""
        from kubectl_lineage.answers.tags.listing import listed_tags
        from kubectl_lineage.api.tags import Tags

        with self.question(namespace) as question:
            return Tags(listed_tags(question, _word(target), endpoint), of_target=target is not None)


def _store_in(path: Path) -> Path:
    for folder in (path, path / ".lineage"):
        if (folder / STORE_FILE).is_file():
            return folder
    if path.name == STORE_FILE and path.is_file():
        return path.parent
    if not path.is_dir():
        raise LineageError(f"there is no store in {path}", f"Name the folder that holds {STORE_FILE}.")
    return path / ".lineage" if (path / ".lineage").is_dir() else path


def _word(target: Name | None) -> str | None:
    return None if target is None else _text(target)


def _several(given: Name | Sequence[Name]) -> list[str]:
    return [_text(given)] if isinstance(given, str | os.PathLike) else list(map(_text, given))


def _text(name: Name) -> str:
    """Python can pass what no command line could."""
    if _IN_NO_NAME.search(text := os.fspath(name)):
        raise LineageError(f"{text!a} has a NUL or half a character", "No file, run or tag is named so.")
    return text


def _depth(depth: int | None) -> int | None:
    if depth is not None and depth < 0:
        raise LineageError(f"invalid depth {depth}", "Give 0 or more, or None for no limit.")
    return depth


def _role(word: str) -> Role:
    for role in ROLES:
        if word.lower() in (role, f"{role}s"):
            return role
    raise LineageError(f'unknown role "{word}"', f"Use one of {', '.join(ROLES)}.")

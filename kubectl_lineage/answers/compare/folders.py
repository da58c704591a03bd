"""Compares the folders in which either run has files that are not listed.

Which files got an entry of their own depends on the order of reads. So those are added to their folder's digest, and
whole folders are compared.
"""

from __future__ import annotations

import posixpath
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

from kubectl_lineage.answers.compare.difference import Difference, State
from kubectl_lineage.answers.compare.files import name_used
from kubectl_lineage.model import FileUse, Rollup
from kubectl_lineage.model.files import to_blob
from kubectl_lineage.model.roles import Roles
from pod_shim.protocol.rollups import MODULUS, lifted, object_digest, term
from pod_shim.redaction import MASK


@dataclass(frozen=True)
class Used:
    """What one run read, or wrote, by task."""

    files: Mapping[str, Sequence[FileUse]]
    rollups: Mapping[str, Sequence[Rollup]]


class _Total(NamedTuple):
    files: int = 0
    digest: int | None = 0

    def plus(self, other: _Total) -> _Total:
        if self.digest is None or other.digest is None:
            return _Total(self.files + other.files, None)
        return _Total(self.files + other.files, (self.digest + other.digest) % MODULUS)


class Folders:
    def __init__(self, a: Used, b: Used, roles: Roles) -> None:
        self._sides, self._roles = (a, b), roles
        rollups = [rollup for side in self._sides for each in side.rollups.values() for rollup in each]
        self._uris = {rollup.path: rollup.uri for rollup in rollups}
        self._trees = {rollup.path for rollup in rollups if rollup.is_tree}
        self._is_older = any(rollup.is_tree is None for rollup in rollups)  # Its trees have another kind of digest.
        self._roots: dict[str, str | None] = {}
        one, other = ({name_used(file) for files in side.files.values() for file in files} for side in self._sides)
        self._listed_in_both = one & other

    def absorbs(self, file: FileUse) -> bool:
        """Whether the file is compared only as part of its folder."""
        name = name_used(file)
        return name not in self._listed_in_both and self._root(posixpath.dirname(name)) is not None

    def differences(self) -> Iterator[Difference]:
        one, other = map(self._totals, self._sides)
        moved = _moved(one, other)
        for path in sorted({*one, *other} - {*moved.values()}):
            a, b = one.get(path, []), other.get(moved.get(path, path), [])
            if verdict := self._verdict(path, a, b):
                state, note = verdict
                yield Difference("data", f"{self._uris[path]}/", state, _label(a), _label(b), note)

    def _verdict(self, path: str, a: list[_Total], b: list[_Total]) -> tuple[State, str] | None:
        """Ranks read the same files, or each its own. Where they overlap in part, their digests cannot be joined."""
        if not a or not b:
            return "added" if b else "removed", ""
        is_hashed = all(total.digest is not None for total in (*a, *b))
        if is_hashed and ({*a} == {*b} or _sum(a) == _sum(b)):
            return None
        if not is_hashed and len(a) + len(b) > 2:
            return "unknown", "rolled up, and not all hashed"
        if self._is_older or len({*a}) > 1 or len({*b}) > 1:
            return "unknown", "rolled up, and its tasks did not use the same files"
        if a[0].files != b[0].files or (is_hashed and path.startswith("/")):
            return "changed", ""
        return "unknown", "rolled up, and the ETags differ" if is_hashed else "rolled up, and not all hashed"

    def _totals(self, side: Used) -> dict[str, list[_Total]]:
        """By folder, one for each task that used it."""
        totals: dict[str, dict[str, _Total]] = defaultdict(lambda: defaultdict(_Total))
        for task, folder, total in (*self._of_rollups(side), *self._of_files(side)):
            if root := self._root(folder):
                digest = total.digest and lifted(total.digest, to_blob(folder), to_blob(root))
                if MASK in folder[len(root) :]:  # The pod summed it up under its true name.
                    digest = None
                totals[root][task] = totals[root][task].plus(total._replace(digest=digest))
        return {root: list(by_task.values()) for root, by_task in totals.items()}

    def _of_rollups(self, side: Used) -> Iterator[tuple[str, str, _Total]]:
        for task, rollups in side.rollups.items():
            yield from ((task, it.path, _Total(it.files, _number(it.tree_digest))) for it in rollups)

    def _of_files(self, side: Used) -> Iterator[tuple[str, str, _Total]]:
        """A script or its settings may lie among the data, and are compared by themselves."""
        for task, files in side.files.items():
            for file in files:
                folder, _, name = name_used(file).rpartition("/")
                if self._root(folder) and (self.absorbs(file) or self._roles.of(file) in ("data", "model")):
                    digest = None if MASK in name and self.absorbs(file) else _digest(file)
                    yield task, folder, _Total(1, None if digest is None else term(digest, to_blob(name)))

    def _root(self, folder: str) -> str | None:
        """The outermost tree around it, or else itself, if it is rolled up."""
        if folder not in self._roots:
            trees = [tree for tree in self._trees if f"{folder}/".startswith(f"{tree}/")]
            self._roots[folder] = min(trees, key=len, default=folder if folder in self._uris else None)
        return self._roots[folder]


def _digest(file: FileUse) -> bytes | None:
    if not file.path:
        return object_digest(file.etag) if file.etag else None
    return bytes.fromhex(file.sha256) if file.sha256 else None


def _number(digest: str | None) -> int | None:
    try:
        return int(digest or "", 16)
    except ValueError:
        return None


def _sum(totals: Iterable[_Total]) -> _Total:
    return reduce(_Total.plus, totals, _Total())


def _moved(one: Mapping[str, object], other: Mapping[str, object]) -> dict[str, str]:
    """Where a data set was moved as a whole: the folders that only one side has, by their paths below its top."""

    def below_top(paths: set[str]) -> dict[str, str]:
        top = posixpath.commonprefix([f"{path}/" for path in paths]).rpartition("/")[0]
        return {path[len(top) :]: path for path in paths}

    left, right = below_top(one.keys() - other.keys()), below_top(other.keys() - one.keys())
    return {path: right[ending] for ending, path in left.items() if ending in right}


def _label(totals: list[_Total]) -> str | None:
    if not totals:
        return None
    total = totals[0] if len({*totals}) == 1 else _sum(totals)
    if not total.digest:
        return f"{total.files:,} files"
    digits = f"{total.digest:064x}"
    return f"{total.files:,} files (tree {digits[:8]})"

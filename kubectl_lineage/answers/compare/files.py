"""Lines up the files of two runs, and says which differ."""

from __future__ import annotations

import posixpath
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial

from kubectl_lineage.answers.compare.difference import Difference
from kubectl_lineage.answers.graph.edges import evidence
from kubectl_lineage.model import FileUse
from kubectl_lineage.model.roles import Roles

FilePair = tuple[FileUse | None, FileUse | None]
RENAMED = "the same bytes, under a name that sets them apart differently"


def between_files(a: Sequence[FileUse], b: Sequence[FileUse], roles: Roles) -> Iterator[Difference]:
    return (difference for pair in pairs(a, b, roles) if (difference := of_pair(*pair, roles)))


def between_inputs(a: Sequence[FileUse], b: Sequence[FileUse], roles: Roles) -> Iterator[Difference]:
    """A name is part of the data where it tells a file from others like it, as the folder of a class does."""
    layouts = _Layout(a), _Layout(b)
    for one, other in pairs(a, b, roles):
        if difference := of_pair(one, other, roles):
            yield difference
        elif one and other and one.uri != other.uri and _is_relabelled(one, other, layouts):
            yield Difference(_category(other, roles), other.uri, "changed", one, other, RENAMED)


def of_pair(a: FileUse | None, b: FileUse | None, roles: Roles) -> Difference | None:
    """None only if they are known to be the same."""
    either = next(use for use in (b, a) if use)
    uri, category = either.uri, _category(either, roles)
    if not a or not b:
        is_scratch = category == "data" and either.is_pod_local and not either.fetched
        return Difference(category, uri, "added" if b else "removed", a, b, minor=is_scratch)
    if evidence(a, b):
        return None
    if (a.sha256 and b.sha256) or (a.size != b.size and None not in (a.size, b.size)):
        return Difference(category, uri, "changed", a, b)
    if a.etag and b.etag and a.etag != b.etag:
        # Only a single-part upload's ETag depends on nothing but the bytes.
        is_of_bytes = "-" not in a.etag + b.etag and uri.startswith(("s3:", "gs:", "hf:"))
        return Difference(category, uri, "changed" if is_of_bytes else "unknown", a, b, "the ETags differ")
    return Difference(category, uri, "unknown", a, b, a.unhashed or b.unhashed or "not hashed")


def pairs(a: Sequence[FileUse], b: Sequence[FileUse], roles: Roles) -> Iterator[FilePair]:
    """Matches files that played the same part, by the best clue that they share."""
    clues: list[Callable[[FileUse], object]] = [
        lambda use: (name_used(use), use.sha256 or use.etag),
        name_used,
        lambda use: use.uri,
        *(partial(_content_and_ending, depth) for depth in (3, 2, 1)),
        lambda use: use.sha256,
        *(partial(_volume_and_ending, depth) for depth in (3, 2, 1)),
        lambda use: posixpath.basename(use.uri),
    ]
    for clue in clues:
        waiting = defaultdict(list)
        for use in reversed(b):
            waiting[clue(use)].append(use)
        unmatched = []
        for use in a:
            if (key := clue(use)) and waiting[key]:
                yield use, waiting[key].pop()
            else:
                unmatched.append(use)
        a, b = unmatched, [use for uses in waiting.values() for use in reversed(uses)]
    for category in ("data", "code", "config"):
        left, right = ([use for use in uses if _category(use, roles) == category] for uses in (a, b))
        if len(left) == len(right) == 1:
            yield left[0], right[0]
        else:
            yield from ((use, None) for use in left)
            yield from ((None, use) for use in right)


class _Layout:
    def __init__(self, files: Sequence[FileUse]) -> None:
        self._files = files

    def branches_at(self, parts: list[str], step: int) -> bool:
        """Whether files like this one are told apart by this step of their paths."""
        return self._steps[_place(parts, step)] is None

    def suffixes_in(self, folder: list[str], apart_from: FileUse) -> set[str]:
        """Of the files at any depth that have this one's role. Empty for a folder that it is in itself."""
        if name_used(apart_from).split("/")[: len(folder)] == folder:
            return set()
        return self._suffixes.get((tuple(folder), Roles().of(apart_from)), set())

    @cached_property
    def _suffixes(self) -> dict[tuple[tuple[str, ...], str], set[str]]:
        suffixes: dict[tuple[tuple[str, ...], str], set[str]] = defaultdict(set)
        for use in self._files:
            parts, role = name_used(use).split("/"), Roles().of(use)
            for depth in range(1, len(parts)):
                suffixes[tuple(parts[:depth]), role].add(_suffix(parts[-1]))
        return suffixes

    @cached_property
    def _steps(self) -> dict[tuple[object, ...], str | None]:
        """The one name that is found at each place, or None where there are several."""
        steps: dict[tuple[object, ...], str | None] = {}
        for parts in (name_used(use).split("/") for use in self._files):
            for step, name in enumerate(parts):
                if steps.setdefault(place := _place(parts, step), name) != name:
                    steps[place] = None
        return steps


def _is_relabelled(a: FileUse, b: FileUse, layouts: tuple[_Layout, _Layout]) -> bool:
    """A data set that was moved as a whole is the same."""
    one, other = name_used(a).split("/"), name_used(b).split("/")
    start, end = _alike(one, other), _alike(one[::-1], other[::-1])
    sides = zip((one, other), layouts, strict=True)
    if any(layout.branches_at(parts, step) for parts, layout in sides for step in range(start, len(parts) - end)):
        return True
    # Failing that, by what stayed in the folder that it left, and what was already in the one that it entered.
    carried = _alike(one[-2::-1], other[-2::-1])  # How many folders moved with it.
    stayed = layouts[1].suffixes_in(one[: -1 - carried], apart_from=b)
    met = layouts[0].suffixes_in(other[: -1 - carried], apart_from=a)
    if not carried:
        return bool(stayed or met)
    return bool(stayed and met) or _suffix(one[-1]) in stayed | met


def _place(parts: list[str], step: int) -> tuple[object, ...]:
    """Files are alike if they have one suffix, and lie equally deep below a folder."""
    return "/".join(parts[:step]), len(parts), _suffix(parts[-1])


def _suffix(name: str) -> str:
    return posixpath.splitext(name)[1].lower()


def _alike(one: list[str], other: list[str]) -> int:
    differing = (step for step, (left, right) in enumerate(zip(one, other, strict=False)) if left != right)
    return next(differing, min(len(one), len(other)))


def _category(use: FileUse, roles: Roles) -> str:
    role = roles.of(use)
    return role if role in ("code", "config") else "data"


def name_used(use: FileUse) -> str:
    """The name that the program knew it by."""
    return use.path or use.uri


def _content_and_ending(depth: int, use: FileUse) -> tuple[str, ...] | None:
    return (use.sha256, *name_used(use).split("/")[-depth:]) if use.sha256 else None


def _volume_and_ending(depth: int, use: FileUse) -> tuple[str, ...]:
    parts = use.uri.split("/")
    return *parts[:3], *parts[-depth:]

"""Folds many files into the few lines that say the most: small folders are opened, big ones are counted."""

from __future__ import annotations

import heapq
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from kubectl_lineage.model.files import Rollup

Foldable = tuple[str, int | None, str | None, str | None]  # A file's URI, size, hash and ETag.
_MAX_OPENED = 24  # A folder with more names than this stays one line.
_MAX_NODES = 20_000
_MAX_DEPTH = 40


class Line(NamedTuple):
    """One file, or a folder, whose URI ends in a slash. Lines are stored as lists, so a new field goes last."""

    uri: str
    files: int
    size: int  # Of those whose size is known.
    sha256: str | None = None
    unhashed: int = 0  # How many of the files have no hash.
    rolled_up: bool = False  # By the pod, which did not send their names.
    etag: str | None = None
    unsized: int = 0  # How many of the files have no known size.

    @property
    def is_folder(self) -> bool:
        return self.uri.endswith("/")

    @property
    def exact_size(self) -> int | None:
        return None if self.unsized else self.size

    def holds(self, uri: str) -> bool:
        return uri.startswith(self.uri) if self.is_folder else uri == self.uri


def rollup_line(rollup: Rollup) -> Line:
    return Line(rollup.folder, rollup.files, rollup.size, rolled_up=True)


def joined(uri: str, lines: Sequence[Line]) -> Line:
    """One line for all of these."""
    return Line(
        uri,
        files=sum(line.files for line in lines),
        size=sum(line.size for line in lines),
        unhashed=sum(line.unhashed for line in lines),
        rolled_up=all(line.rolled_up for line in lines),
        unsized=sum(line.unsized for line in lines),
    )


class _Folder:
    def __init__(self, uri: str) -> None:
        self.uri = uri
        self.files = self.size = self.unhashed = self.unsized = 0  # Not counting what is in `folders`.
        self.folders: dict[str, _Folder] = {}
        self.lines: list[Line] = []
        self.crowded = False

    @property
    def names(self) -> int:
        return len(self.folders) + len(self.lines)

    def has_room(self) -> bool:
        if self.names >= _MAX_OPENED:
            self.close()
        return not self.crowded

    def close(self) -> None:
        total = self.total()
        self.files, self.size, self.unhashed, self.unsized = total.files, total.size, total.unhashed, total.unsized
        self.crowded, self.folders, self.lines = True, {}, []

    def total(self) -> Line:
        """Of the files here and below."""
        own = Line(self.uri, self.files, self.size, unhashed=self.unhashed, unsized=self.unsized)
        return joined(self.uri, [own, *(below.total() for below in self.folders.values())])


class _Tree:
    def __init__(self) -> None:
        self.top = _Folder("")
        self._nodes = 0

    def folder_for(self, directory: str) -> _Folder:
        """Its own, or the closed one above it that counts its files."""
        folder = self.top
        for depth, name in enumerate(_steps(directory)):
            if name not in folder.folders:
                if (self._nodes > _MAX_NODES and depth) or depth > _MAX_DEPTH:
                    folder.close()
                if folder is not self.top and not folder.has_room():
                    break
                folder.folders[name] = _Folder(folder.uri + name)
                self._nodes += 1
            folder = folder.folders[name]
            if folder.crowded:
                break
        return folder


def fold(files: Iterable[Foldable], max_lines: int = 30) -> list[Line]:
    """Memory stays bounded, however many there are."""
    tree = _Tree()
    folder, directory = tree.top, None
    for uri, size, digest, etag in files:
        is_beside_last = folder.crowded and uri.startswith(folder.uri)
        if not is_beside_last and (parent := uri[: uri.rfind("/") + 1]) != directory:
            folder, directory = tree.folder_for(parent), parent
        folder.files += 1
        if size is None:
            folder.unsized += 1
        else:
            folder.size += size
        if digest is None:
            folder.unhashed += 1
        if not folder.crowded and folder.has_room():
            folder.lines.append(
                Line(uri, 1, size or 0, digest, unhashed=int(digest is None), etag=etag, unsized=int(size is None))
            )
    return sorted(_open_smallest(tree.top, max_lines), key=lambda line: line.uri)


def _steps(directory: str) -> list[str]:
    """The scheme and bucket are one step."""
    scheme, separator, rest = directory.partition("://")
    names = [f"{name}/" for name in (rest if separator else directory).split("/")[:-1]]
    if separator:
        names[:1] = [scheme + separator + "".join(names[:1])]
    return names


def _open_smallest(top: _Folder, max_lines: int) -> Iterator[Line]:
    shown = top.names
    waiting = [(0, "", top)]  # By how many lines opening each would add.
    while waiting:
        added, _, folder = heapq.heappop(waiting)
        is_revision = folder.uri.startswith("hf://") and "@" in folder.uri and folder.total().files > 1
        if folder.crowded or is_revision or (added and shown + added > max_lines):
            yield folder.total()
            continue
        shown += added
        yield from folder.lines
        for below in folder.folders.values():
            heapq.heappush(waiting, (max(below.names - 1, 0), below.uri, below))


def shorten(lines: Iterable[Line], max_lines: int) -> list[Line]:
    """Folds the deepest folders first. Lines of different volumes are never joined, so more may remain."""
    result = list(lines)
    for depth in range(max((len(_steps(line.uri)) for line in result), default=0), 0, -1):
        excess = len(result) - max_lines
        if excess <= 0:
            break
        folders: dict[str, list[Line]] = {}
        for line in result:
            folders.setdefault("".join(_steps(line.uri)[:depth]), []).append(line)
        result = []
        for uri, members in sorted(folders.items(), key=lambda item: -len(item[1])):
            if excess > 0 and len(members) > 1 and len(_steps(uri)) == depth:
                excess -= len(members) - 1
                result.append(joined(uri, members))
            else:
                result += members
    return sorted(result, key=lambda line: line.uri)

"""Files on this machine, as they are now, and the recorded versions that they are."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path

from kubectl_lineage.errors import LineageError
from kubectl_lineage.model import Endpoint, FileUse
from kubectl_lineage.store.index import FileIndex

_NEVER_RECORDED = {".git", ".lineage", "__pycache__"}
_PAPERS = {"README.md", ".gitattributes"}


def this_machine() -> Endpoint:
    return Endpoint("host", os.uname().nodename)


def local_uri(path: Path) -> str:
    return f"file://{os.path.realpath(path)}"


def is_paperwork(file: FileUse) -> bool:
    """A model card, or what the hub adds to a model's folder. It comes after the training, and no program loads it."""
    return os.path.basename(file.path or file.uri) in _PAPERS


def local_files(path: Path) -> list[FileUse]:
    """Hashes a file, or all below a folder. Each one's `path` is as the user would type it."""
    if not path.is_dir():
        return [local_file(path)]
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(local_file, paths_below(path)))


def paths_below(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Links to folders are followed, but not in a circle."""
    real = folder.resolve()
    if real in above:
        return
    for path in sorted(folder.iterdir()):
        if path.is_file():
            yield path
        elif path.is_dir() and path.name not in _NEVER_RECORDED:
            yield from paths_below(path, above | {real})


def local_file(path: Path) -> FileUse:
    if not path.is_file():
        raise LineageError(f"{path} is not a regular file", "Name a file or a folder.")
    status = path.stat()
    sha256 = _hash(path, "sha256")
    return FileUse(local_uri(path), str(path), sha256, status.st_size, status.st_mtime_ns, endpoint=this_machine())


def _hash(path: Path, algorithm: str) -> str:
    digest = hashlib.new(algorithm, usedforsecurity=False)
    with path.open("rb", buffering=0) as file:
        while block := file.read(1 << 18):
            digest.update(block)
    return digest.hexdigest()


def recorded_as(index: FileIndex, file: FileUse) -> list[FileUse]:
    """The recorded versions that a local file is. Empty files are alike, so they are known only in their place."""
    if file.size and (versions := index.with_hash(file.sha256 or "")):
        return versions
    in_place = [use for use in index.at(file.uri) if use.is_in_place_of(file) and use.size == file.size]
    if versions := [use for use in in_place if not file.size or (not use.sha256 and use.modified == file.modified)]:
        return versions
    if not file.size or file.size not in index.unhashed_object_sizes:
        return []
    # An ETag need not be the MD5 of the bytes, but one that equals it is.
    return [use for use in index.with_etag(_hash(Path(file.path or ""), "md5")) if not use.sha256]

"""Files on this machine, as they are now, and the recorded versions that they are."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path

from kubectl_lineage.errors import LineageError
from kubectl_lineage.model import Endpoint, FileUse
from kubectl_lineage.store.index import FileIndex

_NEVER_RECORDED = {".git", ".lineage", "__pycache__"}
_PAPERS = {"README.md", ".gitattributes"}
_WORTH_A_THREAD = 1 << 20  # Bytes.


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

    read, paths = file_reader(), list(paths_below(path))
    with ThreadPoolExecutor(4) as pool:
        large = {each: pool.submit(read, each) for each in paths if each.stat().st_size > _WORTH_A_THREAD}
        return [large[each].result() if each in large else read(each) for each in paths]


def file_reader() -> Callable[[Path], FileUse]:
    """As `local_file`, for many. It reads each file, and resolves each folder, only once."""
    real_folder = cache(os.path.realpath)

    @cache
    def read(path: Path) -> FileUse:
        if path.is_symlink():
            return local_file(path)
        folder, name = os.path.split(path)
        return _hashed(path, f"file://{os.path.join(real_folder(folder), name)}")

    return read


def paths_below(folder: Path, above: frozenset[str] = frozenset()) -> Iterator[Path]:
    """Links to folders are followed, but not in a circle."""
    real = os.path.realpath(folder)
    if real in above:
        return
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        path = folder / entry.name
        known = path if entry.is_symlink() else entry  # An entry needs no system call, but fails on a circle of links.
        if known.is_file():
            yield path
        elif known.is_dir() and entry.name not in _NEVER_RECORDED:
            yield from paths_below(path, above | {real})


def local_file(path: Path) -> FileUse:
    if not path.is_file():
        raise LineageError(f"{path} is not a regular file", "Name a file or a folder.")
    return _hashed(path, local_uri(path))


def _hashed(path: Path, uri: str) -> FileUse:
    status = path.stat()
    return FileUse(uri, str(path), _hash(path, "sha256"), status.st_size, status.st_mtime_ns, endpoint=this_machine())


def _hash(path: Path, algorithm: str) -> str:
    digest = hashlib.new(algorithm, usedforsecurity=False)
    with path.open("rb", buffering=0) as file:
        while block := file.read(1 << 16):
            digest.update(block)
    return digest.hexdigest()


def records_of(index: FileIndex, files: Sequence[FileUse]) -> dict[str, list[FileUse]]:
    """By URI, the recorded versions that local files are. Empty files are alike, so they are known only in place."""
    by_hash = index.with_hashes({file.sha256 for file in files if file.sha256 and file.size})
    return {file.uri: by_hash.get(file.sha256 or "") or _unhashed_records(index, file) for file in files}


def _unhashed_records(index: FileIndex, file: FileUse) -> list[FileUse]:
    in_place = [use for use in index.at(file.uri) if use.is_in_place_of(file) and use.size == file.size]
    if versions := [use for use in in_place if not file.size or (not use.sha256 and use.modified == file.modified)]:
        return versions
    if not file.size or file.size not in index.unhashed_object_sizes:
        return []
    # An ETag need not be the MD5 of the bytes, but one that equals it is.
    return [use for use in index.with_etag(_hash(Path(file.path or ""), "md5")) if not use.sha256]

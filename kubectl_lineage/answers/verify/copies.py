"""Finds recorded files in a copy, however it is laid out and however its names are encoded."""

from __future__ import annotations

import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from urllib.parse import unquote

from kubectl_lineage.model import FileUse

_DEEPEST = 12


def steps_of(name: str) -> list[str]:
    """macOS decomposes accents, and downloaders leave names percent-encoded."""
    return unicodedata.normalize("NFC", unquote(name, errors="surrogateescape")).split("/")


def locate(recorded: Sequence[FileUse], paths: Sequence[Path], read: Callable[[Path], FileUse]) -> dict[int, FileUse]:
    """By position, the file that stands for each: the one whose path ends most like it, or else has its content."""
    found: dict[int, FileUse] = {}
    wanted = {position: steps_of(use.uri) for position, use in enumerate(recorded)}
    names = {steps[-1] for steps in wanted.values()}
    free = {path: steps_of(str(path.absolute())) for path in paths if steps_of(path.name)[-1] in names}
    taken = set()
    for depth in range(_DEEPEST, 0, -1):
        positions, namesakes = defaultdict(list), defaultdict(list)  # By their last steps.
        for position, steps in wanted.items():
            positions[tuple(steps[-depth:])].append(position)
        for path, steps in free.items():
            namesakes[tuple(steps[-depth:])].append(path)
        for ending in filter(namesakes.__contains__, positions):
            for position, path in _pair(recorded, positions[ending], namesakes[ending], read, by_name=True):
                found[position] = read(path)
                taken.add(path)
                del wanted[position], free[path]
    sizes = {recorded[position].size for position in wanted}
    others = [path for path in paths if sizes and path not in taken and path.stat().st_size in sizes]
    return found | {position: read(path) for position, path in _pair(recorded, [*wanted], others, read, by_name=False)}


def usurpers(
    recorded: Sequence[FileUse],
    found: dict[int, FileUse],
    copy: Path,
    spare: list[Path],
    read: Callable[[Path], FileUse],
) -> dict[int, FileUse]:
    """By position, a spare file of the same name and other bytes that lies where the recorded one may be expected.

    That is beside the files that it was recorded with or, if it was found out of place, no deeper in the copy.
    """
    namesakes: dict[str, list[Path]] = defaultdict(list)
    for path in spare:
        namesakes[steps_of(path.name)[-1]].append(path)
    places = {position: Path(file.path or "") for position, file in found.items()}
    folders = {position: recorded[position].uri.rpartition("/")[0] for position in found}
    homes = {(folders[position], place.parent) for position, place in places.items()}
    others = {}
    for position, place in places.items():
        if recorded[position].sha256 not in (None, found[position].sha256):
            continue  # It fails as it is, and its namesake must not pass for it.
        steps, steps_here = steps_of(recorded[position].uri), steps_of(str(place.relative_to(copy)))
        is_in_place = steps[-len(steps_here) :] == steps_here
        for path in namesakes[steps[-1]]:
            is_as_likely = not is_in_place and len(path.parts) <= len(place.parts)
            is_expected = is_as_likely or (folders[position], path.parent) in homes
            if is_expected and read(path).sha256 != found[position].sha256:
                others[position] = read(path)
    return others


def _pair(
    recorded: Sequence[FileUse], positions: list[int], paths: list[Path], read: Callable[[Path], FileUse], by_name: bool
) -> list[tuple[int, Path]]:
    """Those of equal content first. With `by_name`, the rest are paired as they come."""
    by_hash: dict[str | None, list[Path]] = defaultdict(list)
    for path in paths:
        by_hash[read(path).sha256].append(path)
    pairs, left = [], []
    for position in sorted(positions, key=lambda position: recorded[position].is_pod_local):
        if equal := by_hash.get(recorded[position].sha256):
            pairs.append((position, equal.pop()))
        else:
            left.append(position)
    unequal = (path for paths in by_hash.values() for path in paths)
    return [*pairs, *zip(left, unequal, strict=False)] if by_name else pairs

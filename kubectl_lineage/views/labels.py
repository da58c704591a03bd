"""The few words by which answers name runs, tasks and files."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from itertools import pairwise
from operator import attrgetter
from typing import TYPE_CHECKING

from kubectl_lineage.model import FileUse, Origin, Task
from kubectl_lineage.model.files import distinct
from kubectl_lineage.model.folding import Line, fold
from kubectl_lineage.model.roles import DATASET_CACHE
from kubectl_lineage.model.sizes import size, total_size
from kubectl_lineage.model.summaries import RunGap, RunSummary
from kubectl_lineage.views import text

if TYPE_CHECKING:
    from kubectl_lineage.answers.graph.edges import Evidence

HASH_DIGITS = 12
_LONGEST_COMMAND = 76
_SCRIPT = re.compile(r"[^=]+\.(py|sh|R|jl)")
EVIDENCE: dict[Evidence, str] = {
    "hash": "by hash",
    "version": "by object version",
    "etag": "by ETag",
    "uri-size-time": "by URI, size and time",
    "uri-time": "by URI and time",
    "folder": "by name and time, in a rollup",
    "time": "by time alone",
}


def short_uri(uri: str) -> str:
    """A file by its plain path. A revision on the hub, and the hashes in a cache's folders, are cut short."""
    if uri.startswith("hf://"):
        return re.sub(r"(@[0-9a-f]{12})[0-9a-f]{28}", r"\1", uri, count=1)
    if uri.startswith("file:///"):
        uri = uri.removeprefix("file://")
    return re.sub(DATASET_CACHE, lambda folders: f"/{folders[0].split('/')[1]}/.../", uri)


def folded(uses: Iterable[FileUse], most: int) -> list[Line]:
    """A folder that holds several versions of one file counts each."""
    files = sorted(distinct(uses), key=attrgetter("uri"))
    return fold(map(attrgetter("uri", "size", "sha256", "etag"), files), most)


def folder_of(use: FileUse, lines: Sequence[Line]) -> str | None:
    """The folded directory that holds the file, if it has no line of its own."""
    for line in lines:
        if use.uri.startswith(line.uri) and line.is_folder:
            return line.uri
    return None


def line_size(line: Line) -> str:
    return total_size(line.size, line.unsized)


def size_of(files: Sequence[FileUse]) -> str:
    return total_size(sum(file.size or 0 for file in files), sum(file.size is None for file in files))


def some_files(number: int, among: int = 0) -> str:
    return f"{number:,} of {among:,} files" if among > number else text.count(number, "file")


def described(uses: Iterable[FileUse], most: int) -> dict[Line, str]:
    files = list(uses)
    by_uri = {use.uri: use for use in files}
    return {line: line_label(line, by_uri.get(line.uri)) for line in folded(files, most)}


def line_label(line: Line, file: FileUse | None = None, among: int = 0) -> str:
    """The file itself knows more than its line does. `among` counts a folder's files on all lines."""
    if line.is_folder:
        label = f"{short_uri(line.uri)}  {some_files(line.files, among)}, {line_size(line)}"
        return f"{label}, {line.unhashed:,} without a hash" if line.unhashed else label
    if not file or file.sha256 != line.sha256:
        file = file_of(line)
    return f"{short_uri(line.uri)}  {version_label(file)}"


def file_of(line: Line) -> FileUse:
    return FileUse(line.uri, None, line.sha256, line.exact_size, etag=line.etag)


def version_label(use: FileUse) -> str:
    if use.sha256:
        identity = f"sha256:{use.sha256[:HASH_DIGITS]}"
    else:
        identity = f"ETag {use.etag[:HASH_DIGITS]}" if use.etag else "no hash"
    return identity if use.size is None else f"{identity} ({size(use.size)})"


def run_state(row: RunSummary) -> str:
    return row.status if row.complete else f"{row.status}, incomplete"


def run_label(row: RunSummary) -> str:
    return f"{row.reference}  {row.id}  {run_state(row)}  {text.age(row.moment)} ago"


def task_name(task: Task) -> str:
    name = "/".join(filter(None, (task.pod or task.pod_uid, task.container)))
    return f"{name} (attempt {task.attempt})" if task.attempt else name


def task_label(task: Task) -> str:
    return f"{task.name} on {task.pod}" if task.name else task_name(task)


def full_image(task: Task) -> str:
    return " ".join(filter(None, (task.image, task.image_hash)))


def image_labels(tasks: Iterable[Task]) -> list[str]:
    """An image that was named by its digest has it only once."""
    images = ((task.image.partition("@")[0], task.image_hash) for task in tasks if task.image)
    shown = len("sha256:") + HASH_DIGITS
    return list(dict.fromkeys(f"{image}  {digest[:shown] if digest else 'no digest'}" for image, digest in images))


def command_label(tasks: Iterable[Task]) -> str | None:
    """The first that is known. A long one keeps its program, its script and as many options as fit."""
    task = next((task for task in tasks if task.command), None)
    if not task:
        return None
    # What a shell's script ran tells more than the script.
    words = "; ".join(" ".join(command) for command in task.programs or [task.command]).split()
    if len(" ".join(words)) <= _LONGEST_COMMAND:
        return " ".join(words) or None
    program, start = words[0][-_LONGEST_COMMAND // 3 :], _script_position(words)
    lead = [program, "..."] if start > 1 else [program]
    shown = " ".join(lead + words[start:])
    if len(shown) <= _LONGEST_COMMAND:
        return shown
    return f"{shown[: _LONGEST_COMMAND - 3].rsplit(' ', 1)[0]} ..."


def _script_position(words: Sequence[str]) -> int:
    """Launchers are scripts too, so the last is meant, unless that is the value of an option."""
    position = None
    for at, (before, word) in enumerate(pairwise(words), 1):
        is_value = before.startswith("--") and "=" not in before
        if (before == "-m" or _SCRIPT.fullmatch(word)) and (position is None or not is_value):
            position = at
    return position or 1


def commit_label(origin: Origin) -> str | None:
    commit = origin.git_commit and origin.git_commit[:HASH_DIGITS]
    return f"{commit} with uncommitted changes" if commit and origin.git_dirty else commit


def gap_lines(gaps: Iterable[RunGap], most: int | None = None) -> list[str]:
    """Gaps of one kind in one run are one line, and past `most` lines the rest are counted by kind."""
    kinds: dict[tuple[str, str], list[RunGap]] = {}
    for each in gaps:
        kinds.setdefault((each.run.id, each.gap.reason), []).append(each)
    lines = []
    for (run, gap), *alike in list(kinds.values())[:most]:
        line = f"{run.reference} {run.id}: {gap.reason}: {gap.message}"
        lines.append(f"{line} (and {len(alike)} like it)" if alike else line)
    if rest := list(kinds)[len(lines) :]:
        reasons = ", ".join(sorted({reason for _, reason in rest}))
        lines.append(f"and more in {text.count(len({run for run, _ in rest}), 'run')}: {reasons}")
    return lines


def capped(lines: Sequence[str], most: int | None) -> list[str]:
    if most is None or len(lines) <= most + 1:
        return list(lines)
    return [*lines[:most], f"... and {len(lines) - most:,} more"]


def indented(lines: Iterable[str]) -> list[str]:
    return [f"  {line}" for line in lines]


def section(title: str, lines: Sequence[str]) -> list[str]:
    return ["", title, *indented(lines)] if lines else []


def safe(lines: Iterable[str]) -> list[str]:
    """Tabs are harmless, and a manifest's scripts may depend on them."""
    return ["\t".join(map(text.printable, line.split("\t"))) for line in lines]

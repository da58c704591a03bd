"""Writes the code that a step ran into a folder: its commit, and over that each file as the step read it."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from kubectl_lineage.answers.reproduction import Step
from kubectl_lineage.answers.restoring.contents import exact_content
from kubectl_lineage.answers.restoring.layout import places
from kubectl_lineage.errors import LineageError
from kubectl_lineage.model import FileUse
from kubectl_lineage.model.files import distinct, to_blob
from kubectl_lineage.model.roles import Roles
from kubectl_lineage.recording.commits import Repository
from pod_shim.redaction import MASK

_LARGEST = 16 << 20
_LARGEST_CONFIG = 32 << 10  # A larger one is a vocabulary or an index, and has no snapshot.


class RestoredFile(NamedTuple):
    name: str  # In the folder.
    # The first two have the recorded hash. A "lost" one was not written, so the commit's version may be in its place.
    state: Literal["committed", "restored", "masked", "lost"]
    masked_lines: Sequence[int] = ()


@dataclass(frozen=True)
class RestoredStep:
    step: Step
    folder: Path
    commit: str | None  # The one that was checked out.
    files: Sequence[RestoredFile]

    @property
    def is_exact(self) -> bool:
        """Whether all the code that the step read is known, and is here."""
        return self.step.run.complete and all(file.state in ("committed", "restored") for file in self.files)


def restore_code(steps: Sequence[Step], folder: Path, roles: Roles) -> list[RestoredStep]:
    """Several steps get a folder each."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise LineageError(f"{folder} exists, and is not an empty folder", "Name a new one; nothing is overwritten.")
    names = [f"{number}-{step.run.workload.name}".replace("/", "-") for number, step in enumerate(steps, 1)]
    folders = [folder / name for name in names] if len(steps) > 1 else [folder]
    return [_restore(step, own, roles) for step, own in zip(steps, folders, strict=True)]


def _restore(step: Step, folder: Path, roles: Roles) -> RestoredStep:
    run = step.run
    working_folder = next((task.working_directory for task in run.tasks), None)
    is_here = step.is_local and os.path.isdir(working_folder or "")
    repository = Repository(str(working_folder) if is_here else ".")
    # A checkout says where the run had its tree. The submitted commit does not.
    roots: dict[str | None, str | None] = {it.commit: it.path for it in run.checkouts()}
    commit = next((it for it in (*roots, run.origin.git_commit) if it and repository.has(it)), None)
    folder.mkdir(parents=True, exist_ok=True)
    tree = repository.write_tree(commit, folder) if commit else []
    reads = sorted(distinct(use for task in run.tasks for use in task.inputs), key=lambda use: use.used or 0)
    files = [file for file in reads if _is_source(file, step, roles)]
    names = places([str(file.path) for file in files], tree, roots.get(commit), working_folder)
    restored = []
    for file, name in zip(files, names, strict=True):
        others = [Path(repository.root, name), *([Path(str(file.path))] if step.is_local else [])]
        restored.append(_restore_file(file, step.snapshots.get(file.sha256 or ""), folder, name, others))
    return RestoredStep(step, folder, commit, sorted(restored))


def _is_source(file: FileUse, step: Step, roles: Roles) -> bool:
    role = roles.of(file)
    if not file.path or file.uri.startswith("hf://") or role == "bookkeeping":
        return False
    is_config = role == "config" and (file.size or 0) <= _LARGEST_CONFIG
    return role == "code" or is_config or file.sha256 in step.snapshots


def _restore_file(file: FileUse, snapshot: str | None, folder: Path, name: str, others: list[Path]) -> RestoredFile:
    """`others` may hold the file as it is today."""
    path = folder / name
    if path.is_symlink() and exact_content(file.sha256, None, _contents([path])) is None:
        path.unlink()
    if not path.resolve().is_relative_to(folder.resolve()):  # A link in the commit leads out of it.
        return RestoredFile(name, "lost")
    if exact_content(file.sha256, None, _contents([path])) is not None:
        return RestoredFile(name, "committed")
    content = b"" if file.size == 0 else exact_content(file.sha256, snapshot, _contents([path, *others]))
    if content is not None:
        _write(path, content)
        return RestoredFile(name, "restored")
    if snapshot is None:
        return RestoredFile(name, "lost")
    _write(path, to_blob(snapshot))
    return RestoredFile(name, "masked", [at for at, line in enumerate(snapshot.split("\n"), 1) if MASK in line])


def _contents(paths: Sequence[Path]) -> Iterator[bytes]:
    for path in filter(os.path.isfile, paths):
        with suppress(OSError), open(path, "rb") as file:
            yield file.read(_LARGEST)


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    if content.startswith(b"#!"):
        path.chmod(path.stat().st_mode | 0o100)

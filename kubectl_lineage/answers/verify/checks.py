"""The verdict on one file."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from kubectl_lineage.answers.graph.starts import with_aliases
from kubectl_lineage.answers.local_files import records_of
from kubectl_lineage.model import FileUse, Run
from kubectl_lineage.store.index import FileIndex

# "unknown" is a file that was recorded without a hash. "absent" is one that is not here, and is not due to be.
FileState = Literal["ok", "changed", "unrecorded", "missing", "unknown", "absent"]


@dataclass(frozen=True)
class Check:
    name: str
    state: FileState
    found: FileUse | None = None
    recorded: FileUse | None = None

    @property
    def fails(self) -> bool:
        return self.state not in ("ok", "absent")


def judge(index: FileIndex, file: FileUse, recorded: FileUse) -> Check:
    state: FileState
    if recorded.sha256:
        state = "ok" if recorded.sha256 == file.sha256 else "changed"
    elif recorded.size not in (None, file.size):
        state = "changed"
    else:
        aliases = with_aliases(index, records_of(index, [file])[file.uri])
        is_proven = recorded.etag and any(it.is_in_place_of(recorded) and it.etag == recorded.etag for it in aliases)
        state = "ok" if is_proven else "unknown"
    return Check(file.path or "", state, file, recorded)


def unlisted(run: Run, folder: str = "") -> list[Check]:
    """The run's outputs in or around a folder that were too many to list, so that no copy can be shown whole."""
    rollups = (rollup for task in run.tasks for rollup in task.output_rollups)
    return [
        Check(uri, "unknown", None, FileUse(uri, rollup.path, None, rollup.size, unhashed="its files were rolled up"))
        for rollup in rollups
        if (uri := f"{rollup.uri.rstrip('/')}/").startswith(folder) or folder.startswith(uri)
    ]

"""Small questions about one run or one file, which several answers ask."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator

from kubectl_lineage.model import FileUse, Gap, Origin, Run, Task
from kubectl_lineage.store import Store
from kubectl_lineage.store.catalog import RunRow

_CODE = re.compile(
    r".*\.(py[ciwx]?|ipynb|(ba|z)?sh|[rR]|jl|lua|pl|rb|[mc]?js|jar|scala|java|go|rs|sql|cuh?|c|cc|cpp|h|hpp|so(\.\d+)*)"
    r"|Makefile|requirements.*\.txt|pyproject\.toml|setup\.cfg",
    re.DOTALL,
)


def is_code(uri: str) -> bool:
    return _CODE.fullmatch(uri, uri.rfind("/") + 1) is not None


def is_pod_local(use: FileUse) -> bool:
    """Whether the file lived and died with its pod."""
    return (use.endpoint or "").startswith("pod/")


def scratch_copies(files: Iterable[FileUse]) -> Callable[[FileUse], bool]:
    """A test for a file that died with its pod, and whose content one of these holds in a place that lasts."""
    lasting = {use.sha256 for use in files if use.sha256 and use.size and not is_pod_local(use)}
    return lambda use: is_pod_local(use) and use.sha256 in lasting


def version_of(use: FileUse) -> tuple[object, ...]:
    """Equal for uses of the same version by different tasks."""
    return use.uri, use.sha256 or use.etag or (use.size, use.modified)


def distinct(uses: Iterable[FileUse]) -> list[FileUse]:
    return list({version_of(use): use for use in uses}.values())


def count_versions(uses: list[FileUse]) -> int:
    """Of one file, at least: a version may be recorded once by its hash and once by its ETag."""
    identified = max(len({getattr(use, name) for use in uses} - {None}) for name in ("sha256", "etag"))
    return identified or len({(use.size, use.modified) for use in uses})


def last_outputs(run: Run) -> list[FileUse]:
    """What each place held when the run ended."""
    uses = sorted((use for task in run.tasks for use in task.outputs), key=lambda use: use.used or 0)
    return sorted(distinct({(use.uri, use.endpoint): use for use in uses}.values()), key=lambda use: use.uri)


def gaps_of(store: Store, rows: Iterable[RunRow]) -> Iterator[tuple[RunRow, Gap]]:
    for row in rows:
        if row.gaps:
            yield from ((row, gap) for gap in store.load_run(row.id, files=False, children=False).gaps)
        elif not row.complete:
            yield row, Gap("Unfinished", f"its status is {row.status}, so its record may still grow")


def image_digest(task: Task) -> str | None:
    return task.image_digest and task.image_digest.rpartition("@")[2]


def git_url(origin: Origin) -> str | None:
    """The remote as a URI, which neither git@host:path nor a folder's path is."""
    remote = origin.git_remote or ""
    if short := re.fullmatch(r"([\w.-]+@[\w.-]+):(\S+)", remote):
        return f"ssh://{short[1]}/{short[2]}"
    return remote if re.fullmatch(r"[a-z+]+://\S+", remote) else None

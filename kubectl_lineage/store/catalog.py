"""Finds and lists runs, without reading their records."""

from __future__ import annotations

import sqlite3
from pathlib import Path
from typing import NamedTuple

from kubectl_lineage.errors import LineageError
from kubectl_lineage.store.listings import to_blob


class RunRow(NamedTuple):
    """A row of the table `runs`."""

    key: int
    id: str
    label: str
    kind: str
    namespace: str
    name: str
    status: str
    complete: int
    started: int | None
    finished: int | None
    moment: int
    cluster: str | None
    labels: str  # JSON.
    git_commit: str | None
    tasks: int
    gaps: int
    inputs: int
    input_bytes: int
    outputs: int
    output_bytes: int

    @property
    def workload(self) -> str:
        return f"{self.kind.lower()}/{self.name}"


def list_runs(db: sqlite3.Connection, where: str = "1", *values: object, limit: int = -1) -> list[RunRow]:
    """Newest first."""
    query = f"SELECT * FROM runs WHERE {where} ORDER BY moment DESC, key DESC LIMIT ?"
    return list(map(RunRow._make, db.execute(query, (*values, limit))))


def match_runs(db: sqlite3.Connection, reference: str, namespace: str | None = None) -> list[RunRow]:
    """The runs that an ID prefix, `run/ID`, `kind/name` or a bare name may mean; of a workload, its latest."""
    kind, _, name = storable(reference).partition("/") if "/" in reference else ("", "", storable(reference))
    is_id = name and kind in ("", "run", "runs")
    by_id = list_runs(db, "id BETWEEN ? AND ?", name.lower(), name.lower() + "~") if is_id else []
    latest: dict[tuple[str, str], RunRow] = {}
    for row in list_runs(db, "name = ?", name):
        if (not kind or is_kind(kind, row.kind)) and namespace in (None, row.namespace):
            latest.setdefault((row.kind, row.namespace), row)
    return list(dict.fromkeys([*by_id, *latest.values()]))


def find_run(db: sqlite3.Connection, folder: Path, reference: str | None, namespace: str | None = None) -> RunRow:
    if reference is None:
        found = list_runs(db, "namespace = coalesce(?, namespace)", namespace and storable(namespace), limit=1)
    else:
        found = match_runs(db, reference, namespace) or _of_pod(db, reference, namespace)
    if len(found) == 1:
        return found[0]
    if found:
        candidates = "".join(f"\n  {row.id}   {row.workload}   {row.namespace}" for row in found[:10])
        more = f"\n  and {len(found) - 10} more" * (len(found) > 10)
        raise LineageError(f'"{reference}" matches {len(found)} runs:{candidates}{more}', "Name one by its ID.")
    where = f" in namespace {namespace}" * bool(namespace)
    if reference is None:
        # The store follows the git root, so this may not be the one that was meant.
        hint = 'Record one with "kubectl lineage apply -f FILE", or fetch some with "kubectl lineage attach --all".'
        raise LineageError(f"no runs are recorded{where} in {folder}", hint)
    from difflib import get_close_matches

    names = {row.workload for row in list_runs(db)} - {reference}
    guess = "".join(f"Did you mean {name}? " for name in get_close_matches(reference, names, 1, cutoff=0.85))
    fetch = f', or fetch it with "kubectl lineage attach {reference}"' * ("/" in reference.removeprefix("run/"))
    raise LineageError(
        f'run "{reference}" not found{where}', f'{guess}List the runs with "kubectl lineage runs"{fetch}.'
    )


def _of_pod(db: sqlite3.Connection, reference: str, namespace: str | None) -> list[RunRow]:
    """The latest run that had a pod of this name."""
    kind, _, name = storable(reference).rpartition("/")
    if not name or (kind and not is_kind(kind, "Pod")):
        return []
    pods = "SELECT run FROM tasks WHERE parent IS NULL AND json_extract(record, '$.pod') = ?"
    return list_runs(db, f"key IN ({pods}) AND namespace = coalesce(?, namespace)", name, namespace, limit=1)


def is_kind(word: str, kind: str) -> bool:
    """As kubectl spells it: job, Jobs or job.batch."""
    return word.lower().partition(".")[0] in (kind.lower(), f"{kind.lower()}s")


def storable(text: str) -> str:
    """For text columns, which hold only UTF-8."""
    return text if text.isascii() else to_blob(text).decode(errors="backslashreplace")

"""Finds the outputs of a run that a task of another run wrote at the same time."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Iterator

from kubectl_lineage.model.batches import Batch, Use, overlap
from kubectl_lineage.store.index import FileIndex

# No run that ended lasted longer than the longest, which bounds how far back the index is read.
_MEANWHILE = """
    SELECT other.id FROM runs own CROSS JOIN runs other WHERE own.id = :run AND other.key != own.key AND other.outputs
    AND other.moment BETWEEN own.moment - (SELECT max(finished - moment) FROM runs) AND coalesce(own.finished, :never)
    AND other.finished >= own.moment
    UNION ALL
    SELECT other.id FROM runs own CROSS JOIN runs other WHERE own.id = :run AND other.key != own.key AND other.outputs
    AND other.finished - other.moment IS NULL AND other.moment <= coalesce(own.finished, :never)
"""
_NEVER = 2**63 - 1
_CONTESTED = """
    SELECT DISTINCT own.position FROM entries own CROSS JOIN versions v ON v.key = own.version
    CROSS JOIN versions twin ON twin.uri = v.uri CROSS JOIN entries other ON other.version = twin.key AND other.written
    WHERE own.listing = ? AND +other.listing IN (SELECT value FROM json_each(?))
"""


class Rivals:
    def __init__(self, db: sqlite3.Connection, index: FileIndex, run: str) -> None:
        self._db, self._index, self._run = db, index, run
        meanwhile = db.execute(_MEANWHILE, {"run": run, "never": _NEVER}).fetchall()
        others = [batch for (other,) in meanwhile for batch in index.batches(other)]
        self._listings = list({batch.listing for batch in others if batch.is_written})

    def contested(self, batch: Batch) -> set[int]:
        """Positions in one of the run's batches."""
        if not (self._listings and batch.is_written):
            return set()
        shared = self._db.execute(_CONTESTED, (batch.listing, json.dumps(self._listings)))
        return {write.position for write in self._with_rivals(batch.uses([position for (position,) in shared]))}

    def _with_rivals(self, writes: list[Use]) -> Iterator[Use]:
        others: dict[str, list[Use]] = {write.file.uri: [] for write in writes}
        for other in self._index.writes_at(others):
            if other.actor.run != self._run:
                others.setdefault(other.file.uri, []).append(other)
        return (write for write in writes if any(overlap(write, other) for other in others[write.file.uri]))

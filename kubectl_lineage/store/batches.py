"""A row of `uses` as a Batch."""

from __future__ import annotations

import json
from collections.abc import Collection, Sequence
from functools import lru_cache
from itertools import islice
from typing import Any

from kubectl_lineage.errors import LineageError
from kubectl_lineage.model.batches import Actor, Batch, Use
from kubectl_lineage.model.files import FileUse, from_blob
from kubectl_lineage.redacting import REDACTION, redacted_file
from kubectl_lineage.store.codec import cluster_from, endpoint_from
from kubectl_lineage.store.database import StoreFile
from kubectl_lineage.store.listings import NO_TIME, VERSION, Place, file_use, unpack_times

Row = Sequence[Any]

ACTOR = "runs.id, tasks.id, coalesce(tasks.started, runs.moment), coalesce(tasks.finished, runs.finished, runs.moment)"
BATCHES = f"""SELECT uses.key, {ACTOR}, task_group, side, listing, listings.digest, files, times, reused, redaction,
        endpoint, path_prefix, uri_cut, cluster, cluster_id
    FROM {{}} CROSS JOIN listings ON listings.key = listing"""
# A result may be kept while the store changes, and a listing's key may then be given to another.
_ENTRIES = f"""SELECT position, {VERSION} FROM listings CROSS JOIN entries ON listing = listings.key
    CROSS JOIN versions v ON v.key = version WHERE digest = ?"""


class StoredBatch(Batch):
    __slots__ = ("_db", "_digest", "_place", "_reused", "_times", "is_redacted", "key")

    def __init__(self, db: StoreFile, row: Row) -> None:
        """`row` is one of BATCHES."""
        self._db = db
        columns = iter(row)
        self.key: int = next(columns)
        self.actor = Actor._make(islice(columns, len(Actor._fields)))
        self.side, self.listing, self._digest, self.files, self._times, self._reused, redaction, *place = columns
        self._place = place_of(*place)
        self.endpoint = self._place.endpoint
        self.is_redacted: bool = redaction == REDACTION

    def times(self) -> Sequence[int]:
        times = unpack_times(self._times)
        return [self._or_own(time) for time in times] if NO_TIME in times else times

    def time(self, position: int) -> int:
        return self._or_own(unpack_times(self._times)[position])

    def uses(self, positions: Collection[int]) -> list[Use]:
        if not positions:
            return []
        if len(positions) == self.files:
            entries = self._db.fetch(f"{_ENTRIES} ORDER BY position", [self._digest])
        else:
            query = f"{_ENTRIES} AND position IN (SELECT value FROM json_each(?)) ORDER BY position"
            entries = self._db.fetch(query, (self._digest, json.dumps(list(positions))))
        uses = [self.use(entry) for entry in entries]
        if len(uses) < len(positions):
            raise LineageError(f"run {self.actor.run} has been changed or deleted since this answer", "Ask again.")
        return uses

    def use(self, entry: Row) -> Use:
        """`entry` is a position, and the columns of VERSION."""
        position = entry[0]
        time = unpack_times(self._times)[position]
        file = file_use(entry[1:], self._place, None if time == NO_TIME else time)
        if self._reused:
            file.reused = bool(self._reused[position // 8] >> position % 8 & 1)
        return Use(self, position, file if self.is_redacted else redacted_file(file), self._or_own(time))

    def named(self, uri: bytes) -> FileUse:
        """One of its files, with only the names that tell its role."""
        _, prefix, cut = self._place
        return FileUse(from_blob(uri), None if prefix is None else from_blob(prefix + uri[cut:]), None, None)

    def _or_own(self, time: int) -> int:
        if time != NO_TIME:
            return time
        return self.actor.finished if self.is_written else self.actor.started


@lru_cache(maxsize=1024)
def place_of(
    endpoint: str | None, prefix: bytes | None, cut: int, address: str | None, cluster_id: str | None
) -> Place:
    return Place(endpoint_from(endpoint, cluster_from(address, cluster_id)), prefix, cut)

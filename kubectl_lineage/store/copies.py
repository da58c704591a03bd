"""A run exactly as it is stored, for another store. Its listings go by their digests, so that none travels twice."""

from __future__ import annotations

import json
import sqlite3
import zlib
from collections import defaultdict
from dataclasses import dataclass, replace
from hashlib import sha256
from typing import Any

from kubectl_lineage.model import Run
from kubectl_lineage.model.runs import TaskKey
from kubectl_lineage.store.codec import endpoint_from
from kubectl_lineage.store.database import decoding
from kubectl_lineage.store.listings import VERSION, ListingUse, Version, find_listing, listing_digest, unpack_times

__all__ = ["Copies", "ListingUse", "RunCopy", "SeenIn", "Version", "listing_digest"]

SeenIn = TaskKey  # The task in whose log a frame was.
_OF_RUN = "FROM runs CROSS JOIN tasks ON run = runs.key"
_USES = f"{_OF_RUN} CROSS JOIN uses ON task = tasks.key CROSS JOIN listings ON listings.key = listing WHERE runs.id = ?"


@dataclass
class RunCopy:
    run: Run  # With all that is known of its rollups.
    uses: dict[str, list[ListingUse]]  # By task.
    ledger: dict[str, Any]
    frames: list[tuple[SeenIn | None, bytes]]
    snapshots: dict[str, str]
    redaction: int


class Copies:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def fingerprint(self, run_id: str) -> str:
        """Equal in two stores if they hold the same of the run, whatever their snapshots."""
        queries = (
            "SELECT record FROM runs CROSS JOIN run_details ON run = key WHERE id = ?",
            f"SELECT record {_OF_RUN} WHERE runs.id = ? ORDER BY position",
            f"SELECT tasks.position, side, hex(digest), endpoint, hex(path_prefix) {_USES} ORDER BY uses.key",
        )
        digest = sha256()
        for query in queries:
            for row in self._db.execute(query, [run_id]):
                digest.update(json.dumps(row).encode())
        return digest.hexdigest()[:32]

    def uses(self, run_id: str) -> dict[str, list[ListingUse]]:
        columns = "tasks.id, side, digest, endpoint, path_prefix, uri_cut, size, times, reused"
        uses = defaultdict(list)
        for task, *row, times, reused in self._db.execute(f"SELECT {columns} {_USES} ORDER BY uses.key", [run_id]):
            uses[task].append(ListingUse._make((*row, unpack_times(times), int.from_bytes(reused or b"", "little"))))
        return uses

    @decoding()
    def fill_rollups(self, run: Run) -> None:
        """Gives the exact ones their endpoints and names."""
        query = f"""SELECT rollups.endpoint, names {_OF_RUN} CROSS JOIN rollups ON task = tasks.key
            WHERE runs.id = ? AND tasks.id = ? AND written = ? AND rollups.position NOTNULL ORDER BY rollups.position"""
        for task in run.tasks:
            for written, rollups in enumerate((task.rollups, task.output_rollups)):
                exact = [index for index, rollup in enumerate(rollups) if rollup.is_exact]
                rows = self._db.execute(query, (run.id, task.id, written)) if exact else ()
                for index, (endpoint, packed) in zip(exact, rows, strict=True):
                    names = json.loads(zlib.decompress(packed)) if packed else ()
                    rollups[index] = replace(rollups[index], endpoint=endpoint_from(endpoint, run.cluster), names=names)

    def listing_length(self, digest: bytes) -> int:
        """0 if the store lacks it."""
        query = "SELECT max(position) + 1 FROM entries WHERE listing = ?"
        return self._db.execute(query, [find_listing(self._db, digest)]).fetchone()[0] or 0

    def versions(self, digest: bytes) -> list[Version]:
        query = f"SELECT {VERSION} FROM entries CROSS JOIN versions v ON v.key = version WHERE listing = ?"
        return self._db.execute(f"{query} ORDER BY position", [find_listing(self._db, digest)]).fetchall()

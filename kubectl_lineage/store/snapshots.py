"""The masked texts of a run's code and configuration, by the hash of the file that each shows."""

from __future__ import annotations

import sqlite3
import zlib
from collections.abc import Iterator, Mapping
from hashlib import sha256

from kubectl_lineage.model.files import from_blob, to_blob
from kubectl_lineage.store.database import decoding

_OF_RUN = "FROM runs JOIN snapshots ON run = runs.key JOIN texts ON texts.key = text WHERE id = ?"


class Snapshots:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def add(self, run_id: str, texts: Mapping[str, str]) -> None:
        """Those that the run has already stay."""
        for file_hash, text in texts.items():
            if self._db.execute(f"SELECT 1 {_OF_RUN} AND sha256 = ?", (run_id, file_hash)).fetchone():
                continue
            digest = sha256(to_blob(text)).digest()
            self._db.execute("INSERT OR IGNORE INTO texts VALUES (NULL, ?, ?)", (digest, zlib.compress(to_blob(text))))
            query = "INSERT INTO snapshots SELECT runs.key, ?, texts.key FROM runs, texts WHERE id = ? AND digest = ?"
            self._db.execute(query, (file_hash, run_id, digest))

    def get(self, run_id: str, file_hash: str | None) -> str | None:
        row = self._db.execute(f"SELECT packed {_OF_RUN} AND sha256 = ?", (run_id, file_hash)).fetchone()
        return _text(row[0]) if row else None

    def of_run(self, run_id: str) -> Iterator[tuple[str, str]]:
        rows = self._db.execute(f"SELECT sha256, packed {_OF_RUN}", [run_id])
        return ((file_hash, _text(packed)) for file_hash, packed in rows)

    def drop_unused(self) -> None:
        self._db.execute("DELETE FROM texts WHERE key NOT IN (SELECT text FROM snapshots)")


@decoding()
def _text(packed: bytes) -> str:
    return from_blob(zlib.decompress(packed))

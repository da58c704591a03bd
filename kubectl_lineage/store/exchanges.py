"""What this store has sent to each remote, and fetched from it."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import NamedTuple


class Sent(NamedTuple):
    saves: int  # How often the run had been saved by then.
    fingerprint: str
    with_snapshots: bool
    names: list[str]  # Of the entry, then of the parts that it names.

    @property
    def entry(self) -> str:
        return self.names[0]


class OwnRun(NamedTuple):
    id: str
    saves: int
    sent: Sent | None


class Exchanges:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self.is_relaying = False

    @contextmanager
    def relaying(self) -> Iterator[None]:
        """Saving a run meanwhile does not make it one that was recorded here."""
        was_relaying, self.is_relaying = self.is_relaying, True
        try:
            yield
        finally:
            self.is_relaying = was_relaying

    def note_deleted(self, run_ids: Collection[str]) -> None:
        """Their entries count as new again, for when a run is restored or recorded anew."""
        ids = json.dumps(list(run_ids))
        self._db.execute("DELETE FROM exchanged WHERE run IN (SELECT value FROM json_each(?))", [ids])
        self._db.execute("INSERT OR IGNORE INTO deleted SELECT value FROM json_each(?)", [ids])

    def deleted(self) -> set[str]:
        """The runs that were deleted, and have not been stored again."""
        return {run for (run,) in self._db.execute("SELECT run FROM deleted WHERE run NOT IN (SELECT id FROM runs)")}

    def own_runs(self, remote: str) -> Iterator[OwnRun]:
        query = """SELECT id, runs.saves, sent.saves, fingerprint, with_snapshots, names
            FROM runs LEFT JOIN sent ON run = key AND remote = ? WHERE is_own ORDER BY key"""
        for run_id, saves, saves_then, fingerprint, snapshots, names in self._db.execute(query, [remote]).fetchall():
            sent = Sent(saves_then, fingerprint, bool(snapshots), names.split()) if names else None
            yield OwnRun(run_id, saves, sent)

    def note_sent(self, remote: str, run_id: str, sent: Sent) -> None:
        row = (remote, sent.saves, sent.fingerprint, sent.with_snapshots, " ".join(sent.names), run_id)
        self._db.execute("INSERT OR REPLACE INTO sent SELECT key, ?, ?, ?, ?, ? FROM runs WHERE id = ?", row)
        self.note_exchanged(remote, sent.entry, run_id)

    def exchanged(self, remote: str) -> set[str]:
        return {name for (name,) in self._db.execute("SELECT name FROM exchanged WHERE remote = ?", [remote])}

    def note_exchanged(self, remote: str, name: str, run_id: str | None = None) -> None:
        self._db.execute("INSERT OR IGNORE INTO exchanged VALUES (?, ?, ?)", (remote, name, run_id))

    def mark(self, name: str) -> str | None:
        row = self._db.execute("SELECT value FROM marks WHERE name = ?", [name]).fetchone()
        return str(row[0]) if row else None

    def set_mark(self, name: str, value: str) -> None:
        self._db.execute("INSERT OR REPLACE INTO marks VALUES (?, ?)", (name, value))

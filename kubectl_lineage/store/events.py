"""Tags, remaps and erasures, as the events that made them. None is ever removed."""

from __future__ import annotations

import json
import sqlite3
import time
from dataclasses import replace

from kubectl_lineage.model.events import Event, EventKind
from kubectl_lineage.model.files import to_blob
from kubectl_lineage.store.database import decoding


class Events:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def add(self, event: Event) -> Event:
        """One of this store's own. It comes after all that are known of its subject, whatever their clocks said."""
        last = self.last(event.kind, event.subject)
        event = replace(event, at=max(time.time_ns(), last.at + 1 if last else 0))
        self.insert(event, is_own=True)
        return event

    def insert(self, event: Event, is_own: bool) -> None:
        """As it is, with its own time. Only a store's own events are sent to its remotes."""
        row = (event.id, event.kind, to_blob(event.subject), event.at, is_own, event.text)
        self._db.execute("INSERT OR IGNORE INTO events VALUES (?, ?, ?, ?, ?, ?)", row)

    def last(self, kind: EventKind, subject: str) -> Event | None:
        events = self._select("kind = ? AND subject = ?", kind, to_blob(subject))
        return events[-1] if events else None

    def history(self, kind: EventKind) -> list[Event]:
        """Oldest first."""
        return self._select("kind = ?", kind)

    def current(self, kind: EventKind) -> dict[str, Event]:
        """The last of each subject."""
        return {event.subject: event for event in self.history(kind)}

    def own_ids(self) -> list[str]:
        return [each for (each,) in self._db.execute("SELECT id FROM events WHERE is_own ORDER BY at")]

    def get(self, event_id: str) -> Event:
        return self._select("id = ?", event_id)[0]

    @decoding()
    def _select(self, where: str, *values: object) -> list[Event]:
        rows = self._db.execute(f"SELECT record FROM events WHERE {where} ORDER BY at, id", values)
        return [Event(**json.loads(record)) for (record,) in rows]

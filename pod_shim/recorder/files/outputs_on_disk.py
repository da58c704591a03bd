"""Keeps settled outputs on disk, so that writing a million files does not cost the container memory."""

from __future__ import annotations

import marshal
import os
from typing import TYPE_CHECKING

from pod_shim.protocol.journal import INODE
from pod_shim.recorder.files.output import Output

if TYPE_CHECKING:
    import sqlite3

_SCHEMA = """
    PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF; PRAGMA locking_mode = EXCLUSIVE;
    CREATE TABLE outputs (path BLOB UNIQUE, inode INTEGER, rest BLOB);
    CREATE INDEX by_inode ON outputs (inode);
"""
_SIGNED = (1 << 63) - 1
_MARKS = 1 << 24
_ROWS_AT_ONCE = 300  # In one statement, which is twice as fast as one each. An old SQLite takes 999 values.


def open_outputs_on_disk(folder: str) -> OutputsOnDisk | None:
    """None where Python was built without SQLite, or the disk is full."""
    try:
        import sqlite3
    except ImportError:
        return None
    path = f"{folder}/outputs-{os.urandom(6).hex()}"
    try:
        db = sqlite3.connect(path)
        db.executescript(_SCHEMA)
    except sqlite3.Error:
        return None
    return OutputsOnDisk(db)


def _output(path: bytes, rest: bytes) -> Output:
    return Output.unpack(path, marshal.loads(rest))


class OutputsOnDisk:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        # A bit for each path that was ever added, and for each folder above one. It spares most new files a query.
        self._marks = bytearray(_MARKS // 8)

    def add(self, outputs: list[Output]) -> bool:
        paths = {output.path for output in outputs}
        while paths:
            for path in paths:
                byte, bit = divmod(hash(path) % _MARKS, 8)
                self._marks[byte] |= 1 << bit
            paths = {path.rpartition(b"/")[0] for path in paths if path}
        self._db.commit()
        try:
            with self._db:
                for start in range(0, len(outputs), _ROWS_AT_ONCE):
                    self._insert(outputs[start : start + _ROWS_AT_ONCE])
        except self._db.Error:
            return False
        return True

    def take(self, path: bytes, below: bool = False) -> list[Output]:
        byte, bit = divmod(hash(path) % _MARKS, 8)
        if not self._marks[byte] & 1 << bit:
            return []
        found = self._take("path = ?", path)
        return self._take("path > ? AND path < ?", path + b"/", path + b"0") if below and not found else found

    def take_inode(self, inode: int) -> list[Output]:
        return self._take("inode = ?", inode & _SIGNED)

    def _insert(self, outputs: list[Output]) -> None:
        values: list[object] = []
        for output in outputs:
            values += output.path, output.stamp[INODE] & _SIGNED, marshal.dumps(output.pack())
        self._db.execute(f"INSERT OR REPLACE INTO outputs VALUES {','.join(['(?, ?, ?)'] * len(outputs))}", values)

    def _take(self, where: str, *values: object) -> list[Output]:
        rows = self._db.execute(f"SELECT path, rest FROM outputs WHERE {where}", values).fetchall()
        if rows:
            self._db.execute(f"DELETE FROM outputs WHERE {where}", values)
        return [_output(*row) for row in rows]

"""Opens the store's SQLite file: private, up to date, and safe for several commands at once."""

from __future__ import annotations

import atexit
import os
import re
import sqlite3
import time
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from kubectl_lineage.errors import MALFORMED, LineageError
from kubectl_lineage.settings import STORE_FILE
from kubectl_lineage.store.schema import MIGRATIONS

LOCK_PATIENCE = 600  # Seconds. Far longer than the largest ingest.
_LARGEST_CHECKED = 8 << 20
_VALUES_AT_ONCE = 900
_SIGNS_OF_DAMAGE = re.compile("Could not decode|malformed")
_DAMAGED = "database disk image is malformed"  # As SQLite says it.


class StoreFile(sqlite3.Connection):
    folder: Path

    def fetch(self, query: str, values: Sequence[object]) -> list[Any]:
        """For reads that a result makes later, outside any transaction."""
        try:
            return self.execute(query, values).fetchall()
        except sqlite3.Error as error:
            raise explain(error, self.folder) from error

    def where_in(self, query: str, values: Iterable[Any], ending: str = "") -> Iterator[Any]:
        """`query` ends with a column. In order, the values' pages of its index are each read once."""
        values = sorted(values)
        for start in range(0, len(values), _VALUES_AT_ONCE):
            some = values[start : start + _VALUES_AT_ONCE]
            yield from self.execute(f"{query} IN ({','.join('?' * len(some))}) {ending}", some)


def connect(folder: Path, create: bool, patience: float) -> StoreFile:
    """Without `create`, a missing store reads as an empty one and nothing is written."""
    path = folder / STORE_FILE
    if create and not path.exists():
        _create(path)
    if not path.exists():
        return _connect(":memory:", folder, patience)
    db = _connect(path, folder, patience)
    _checkpoint_at_exit(path.absolute())
    return db


def connect_temporary() -> StoreFile:
    return _connect("", Path(), 0)


def check(db: sqlite3.Connection, with_indexes: bool = False) -> None:
    """Writing to a damaged file may succeed, and spread the damage. A large one would take too long to check."""
    (size,) = db.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size").fetchone()
    pragma = "integrity_check" if with_indexes else "quick_check"
    with decoding():
        if size <= _LARGEST_CHECKED and db.execute(f"PRAGMA {pragma}(1)").fetchone() != ("ok",):
            raise sqlite3.DatabaseError(_DAMAGED)


@contextmanager
def decoding() -> Iterator[None]:
    """Around what reads a stored value. SQLite keeps no checksums, so only that finds a damaged one."""
    try:
        yield
    except (*MALFORMED, zlib.error) as error:
        raise sqlite3.DatabaseError(_DAMAGED) from error


@decoding()  # SQLite's own message may quote a damaged schema.
def _connect(name: Path | str, folder: Path, patience: float) -> StoreFile:
    db = sqlite3.connect(name, timeout=1, isolation_level=None, check_same_thread=False, factory=StoreFile)
    db.folder = folder
    if _version(db, folder, patience) < len(MIGRATIONS):
        _migrate(db, folder, patience)
    for setting in ("synchronous = NORMAL", "foreign_keys = ON", "cache_size = -131072", "threads = 1"):
        db.execute(f"PRAGMA {setting}")
    return db


@contextmanager
def transaction(db: sqlite3.Connection, write: bool, patience: float) -> Iterator[None]:
    """All or nothing, on one snapshot. Inside another transaction, it is part of that one."""
    if db.in_transaction:
        yield
        return
    _when_unlocked(db, "BEGIN IMMEDIATE" if write else "BEGIN", patience)
    with db:
        yield


def explain(error: sqlite3.Error, folder: Path) -> LineageError:
    if _SIGNS_OF_DAMAGE.match(str(error)):  # Their messages may quote a whole record.
        error = sqlite3.DatabaseError(_DAMAGED)
    if isinstance(error, sqlite3.OperationalError):
        hint = "Check its permissions and the free disk space, or name another folder in KUBECTL_LINEAGE_STORE."
    else:
        hint = f"Restore {STORE_FILE} from a backup, or move it away and attach to your runs again."
    return LineageError(f"cannot use the store in {folder}: {error}", hint)


def _create(path: Path) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    ignore = path.with_name(".gitignore")
    if not ignore.exists():
        # KUBECTL_LINEAGE_STORE may name a folder that holds other things too.
        ignore.write_text(f"/.gitignore\n/{STORE_FILE}*\n")
    os.close(os.open(path, os.O_CREAT | os.O_RDONLY, 0o600))  # SQLite gives its side files the same mode.


@cache
def _checkpoint_at_exit(path: Path) -> None:
    """Empties the write-ahead log into the store's file. Results read lazily, so a connection may never be closed."""

    @atexit.register
    def checkpoint() -> None:
        address = f"{path.as_uri()}?mode=rw"
        with suppress(sqlite3.Error), closing(sqlite3.connect(address, uri=True, timeout=0)) as db:
            db.execute("PRAGMA wal_checkpoint(TRUNCATE)")


def _version(db: sqlite3.Connection, folder: Path, patience: float) -> int:
    version: int = _when_unlocked(db, "PRAGMA user_version", patience).fetchone()[0]
    if version > len(MIGRATIONS):
        raise LineageError(
            f"the store in {folder} is from a newer version of kubectl lineage (format {version}; "
            f"this one reads up to {len(MIGRATIONS)})",
            "Upgrade the plugin, or name another folder in KUBECTL_LINEAGE_STORE. The store was not changed.",
        )
    return version


def _migrate(db: sqlite3.Connection, folder: Path, patience: float) -> None:
    db.execute("PRAGMA synchronous = NORMAL")
    _when_unlocked(db, "PRAGMA auto_vacuum = FULL", patience)  # Deleting a run shrinks the file.
    _when_unlocked(db, "PRAGMA journal_mode = WAL", patience)  # Questions do not wait for an ingest.
    with transaction(db, True, patience):
        for script in MIGRATIONS[_version(db, folder, patience) :]:
            for statement in script.split(";\n"):  # executescript would commit.
                db.execute(statement)
        db.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")


def _when_unlocked(db: sqlite3.Connection, statement: str, patience: float) -> sqlite3.Cursor:
    """Waits here, because Ctrl-C does not interrupt SQLite's own waiting."""
    deadline = time.monotonic() + patience
    while True:
        try:
            return db.execute(statement)
        except sqlite3.OperationalError as error:
            if "locked" not in str(error) or time.monotonic() > deadline:
                raise
            time.sleep(0.01)

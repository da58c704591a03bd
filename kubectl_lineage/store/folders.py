"""Questions about a folder that holds too many files to read through."""

from __future__ import annotations

import sqlite3

from kubectl_lineage.store.listings import to_blob

AFTER = b"\xff"  # Sorts after every name with the same start.
_INSIDE = "uri BETWEEN :first AND :last"


def folder_totals(db: sqlite3.Connection, prefix: str) -> tuple[int, int]:
    """Versions and bytes."""
    count, size = db.execute(f"SELECT count(*), total(size) FROM versions WHERE {_INSIDE}", _names(prefix)).fetchone()
    return count, int(size)


def folder_sample(db: sqlite3.Connection, prefix: str, count: int) -> set[bytes]:
    """A URI from each listing that was read in the folder, or was written there and not wholly replaced."""
    (in_store,) = db.execute("SELECT max(key) FROM versions").fetchone()
    # If much of the store is in the folder, most listings are done with at their first entry.
    listings = "SELECT key FROM listings"
    if count < in_store // 4:
        listings = f"SELECT DISTINCT listing AS key FROM versions JOIN entries ON version = key WHERE {_INSIDE}"
    query = f"""
        SELECT (SELECT uri FROM entries CROSS JOIN versions v ON v.key = version
            WHERE listing = holder.key AND +{_INSIDE} AND size IS NOT 0
            AND NOT (written AND EXISTS (SELECT 1 FROM versions later WHERE later.uri = v.uri AND later.key > v.key))
        ) FROM ({listings}) holder
    """
    return {uri for (uri,) in db.execute(query, _names(prefix)) if uri}


def _names(prefix: str) -> dict[str, bytes]:
    return {"first": to_blob(prefix), "last": to_blob(prefix) + AFTER}

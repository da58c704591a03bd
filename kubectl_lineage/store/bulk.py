"""Inserts many rows quickly."""

from __future__ import annotations

import sqlite3
from collections.abc import Sequence
from itertools import chain, compress, islice
from typing import Any

_ROWS_AT_ONCE = 16  # A statement costs about as much as a row.


def insert_columns(db: sqlite3.Connection, statement: str, columns: Sequence[Sequence[Any]]) -> None:
    """`{}` in the statement stands for a row's values."""
    # Python binds None and bytes five times slower than other values. So an empty column is written into the statement,
    # and bytes go as bytearrays.
    is_filled = [column.count(None) < len(column) for column in columns]
    row = ", ".join("?" if each else "NULL" for each in is_filled)
    rows = zip(*map(_quick_to_bind, compress(columns, is_filled)), strict=True)
    several = statement.format("), (".join([row] * _ROWS_AT_ONCE))
    full_groups = len(columns[0]) // _ROWS_AT_ONCE
    db.executemany(several, (tuple(chain.from_iterable(islice(rows, _ROWS_AT_ONCE))) for _ in range(full_groups)))
    db.executemany(statement.format(row), rows)


def _quick_to_bind(column: Sequence[Any]) -> Sequence[Any]:
    return [value and bytearray(value) for value in column] if type(column[0]) is bytes else column

"""A backup is gzipped lines of JSON: a header, a line for each row, and an end. It suits either kind of database.

Each row's line starts with its own checksum, since rows are restored long before gzip's is reached.
"""

from __future__ import annotations

import base64
import gzip
import json
import zlib
from collections.abc import Iterator
from itertools import islice
from typing import Any, BinaryIO

import sqlalchemy as sql

from kubectl_lineage.errors import LineageError
from kubectl_lineage.server.collector import tables
from kubectl_lineage.server.collector.tables import insert_into, matching, renew_identity

_FORMAT, _VERSION, _END = "kubectl-lineage-collector-backup", 1, "end"
# Each after those that its rows refer to.
_TABLES = (tables.runs, tables.batches, tables.accounts, tables.pieces, tables.entries, tables.purges)
_ROWS_AT_ONCE = 50  # Bounds the memory used, and how long a running collector waits for a restore.
Row = dict[str, Any]


def back_up(engine: sql.Engine, output: BinaryIO) -> int:
    """It is of one moment, while the collector goes on. Returns the number of rows."""
    count = 0
    with engine.connect() as connection, gzip.open(output, "wb", compresslevel=1) as lines:
        is_sqlite = engine.dialect.name == "sqlite"
        connection.exec_driver_sql("BEGIN" if is_sqlite else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        lines.write(json.dumps([_FORMAT, _VERSION]).encode() + b"\n")
        for table in _TABLES:
            query = table.select().order_by(*table.primary_key).execution_options(yield_per=_ROWS_AT_ONCE)
            for row in connection.execute(query):
                lines.write(_checked([table.name, row._asdict()]))
                count += 1
        lines.write(_checked([_END, count]))
    return count


def restore(engine: sql.Engine, backup: BinaryIO) -> int:
    """Adds what the database lacks, and removes nothing. Returns the number of rows in the backup."""
    count, rows = 0, _rows(backup)
    try:
        while some := list(islice(rows, _ROWS_AT_ONCE)):
            with engine.begin() as connection:
                for table, row in some:
                    _add(connection, table, row)
            count += len(some)
    finally:
        if count:
            with engine.begin() as connection:
                renew_identity(connection)
    return count


def _add(connection: sql.Connection, table: sql.Table, row: Row) -> None:
    """Pods may have delivered since, so positions are given anew."""
    if table is tables.runs:
        row["batches"] = 0
    elif table in (tables.batches, tables.accounts):
        same = matching(table, **{column: value for column, value in row.items() if column != "position"})
        if connection.scalar(sql.select(sql.exists().where(same))):
            return
        runs, of_run = tables.runs, matching(tables.runs, namespace=row["namespace"], label=row["label"])
        counting = runs.update().where(of_run).values(batches=runs.c.batches + 1).returning(runs.c.batches)
        row["position"] = connection.scalar(counting)
        if row["position"] is None:  # It has expired meanwhile.
            return
    connection.execute(insert_into(table, connection).on_conflict_do_nothing(), [row])


def _rows(backup: BinaryIO) -> Iterator[tuple[sql.Table, Row]]:
    by_name = {table.name: table for table in _TABLES}
    try:
        with gzip.open(backup) as lines:
            name, version = json.loads(lines.readline(100))
            if name != _FORMAT:
                raise ValueError
            if version > _VERSION:
                raise LineageError("the backup is from a newer collector", "Restore it with that release.")
            while (line := _parsed(lines.readline()))[0] != _END:
                table = by_name[line[0]]
                yield table, {column.name: _value(column, line[1][column.name]) for column in table.c}
            lines.read()  # Checks the checksum.
    except (ValueError, TypeError, LookupError, EOFError, gzip.BadGzipFile, zlib.error):
        hint = 'Give what "serve backup" wrote, through "kubectl exec -i" without -t. Nothing was removed.'
        raise LineageError("this is not a whole backup of a collector", hint) from None


def _checked(value: object) -> bytes:
    text = json.dumps(value, default=_as_text).encode()
    return b"%08x %s\n" % (zlib.crc32(text), text)


def _parsed(line: bytes) -> Any:
    checksum, _, text = line.rstrip(b"\n").partition(b" ")
    if int(checksum, 16) != zlib.crc32(text):
        raise ValueError
    return json.loads(text)


def _as_text(content: bytes) -> str:
    return base64.b64encode(content).decode()


def _value(column: sql.Column[Any], written: Any) -> Any:
    kind = column.type.python_type
    return base64.b64decode(written, validate=True) if kind is bytes else kind(written)

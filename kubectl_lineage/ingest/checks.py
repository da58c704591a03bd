"""Checks every field of a frame, since a workload can print frames of its own.

Fields are checked a column at a time, which keeps the loops out of Python.
"""

from __future__ import annotations

import json
import math
import re
import zlib
from collections.abc import Callable
from itertools import chain, groupby, repeat
from typing import Any

from kubectl_lineage.model.files import MAX_INTEGER, STRAY_SURROGATE
from pod_shim.protocol.frames import MAX_UNPACKED, Frame, Source, unpack

Column = list[Any]
ColumnTest = Callable[[Column], bool]
Checked = dict[str, Any]  # A record that passed.

MAX_RECORD = MAX_UNPACKED // 2  # As JSON. Leaves room to send it again in a frame of our own.
_MAX_PATH = 16384
_MAX_ROLLUP_DEPTH = 64  # Folding them takes a pass for each level.


def _all(kind: type, column: Column) -> bool:
    return set(map(type, column)) <= {kind}


def _text(longest: int) -> ColumnTest:
    def check(column: Column) -> bool:
        if not _all(str, column) or max(map(len, column), default=0) > longest:
            return False
        joined = "".join(column)
        return "\0" not in joined and (joined.isascii() or not STRAY_SURROGATE.search(joined))

    return check


def _matching(pattern: str) -> ColumnTest:
    return lambda column: _all(str, column) and all(re.fullmatch(pattern, value) for value in set(column))


def _integer(lowest: int) -> ColumnTest:
    return lambda column: _all(int, column) and (not column or lowest <= min(column) <= max(column) <= MAX_INTEGER)


def _optional(check: ColumnTest) -> ColumnTest:
    return lambda column: check([value for value in column if value is not None] if None in column else column)


def _list_of(check: ColumnTest) -> ColumnTest:
    return lambda column: _all(list, column) and check(list(chain.from_iterable(column)))


def _pair(first: ColumnTest, second: ColumnTest) -> ColumnTest:
    def check(column: Column) -> bool:
        if not _all(list, column) or set(map(len, column)) - {2}:
            return False
        return first([pair[0] for pair in column]) and second([pair[1] for pair in column])

    return check


def _mapping(column: Column) -> bool:
    return _all(dict, column) and _TEXT([text for mapping in column for item in mapping.items() for text in item])


def _paths(column: Column) -> bool:
    """Only a text that starts with a slash sorts between it and the next character, which is 0."""
    return _text(_MAX_PATH)(column) and (not column or "/" <= min(column) <= max(column) < "0")


def _uris(column: Column) -> bool:
    return _text(_MAX_PATH)(column) and _matching("(?s)[a-z0-9]+:/.*")(column)


def _folders(column: Column) -> bool:
    """A rolled-up folder may be a bucket's prefix."""
    return all((_paths([value]) or _uris([value])) and value.count("/") <= _MAX_ROLLUP_DEPTH for value in column)


def _short(column: Column) -> bool:
    return _text(2048)(column) and "".join(column).isprintable()


def _digests(column: Column) -> bool:
    if not _all(str, column) or set(map(len, column)) - {64}:
        return False
    return not "".join(column).encode(errors="replace").translate(None, b"0123456789abcdef")


def _checksums(column: Column) -> bool:
    return _mapping(column) and all(sum(map(len, chain(*each.items()))) <= 1024 for each in column if each)


def _ranges(column: Column) -> bool:
    return _pair(_COUNT, _COUNT)(column) and all(first <= last for first, last in column)


def _flags(column: Column) -> bool:
    return _all(bool, column)


def _numbers(column: Column) -> bool:
    return _all(float, column) and all(map(math.isfinite, column))


_TEXT = _text(MAX_RECORD)
_NAME = _matching("[ -~]{0,512}")
_WORD = _matching("[!-~]{1,256}")
_SIDE = _matching("in|out")
_COUNT = _integer(0)
_TIME = _integer(-MAX_INTEGER)
_VERSION = {"size": _optional(_COUNT), "modified": _optional(_TIME), "at": _TIME, "sha256": _optional(_digests)}
_ROLLUP = {"scope": _NAME, "path": _folders, "files": _COUNT, "size": _COUNT, "digest": _optional(_NAME)}
_ROLLUP |= dict.fromkeys(["first", "last", "edition"], _optional(_TIME))
_ROLLUP |= dict.fromkeys(["is_tree", "is_whole"], _optional(_flags))
_NAME_PART = _text(_MAX_PATH)

# A field that is missing counts as null. Fields and types that are not listed are dropped.
_FIELDS: dict[str, dict[str, ColumnTest]] = {
    "start": {
        "at": _TIME,
        "pod": _short,
        "namespace": _NAME,
        "workload": _NAME,
        "labels": _mapping,
        "command": _list_of(_TEXT),
        "environment": _mapping,
        "cwd": _TEXT,
        "mounts": _list_of(_pair(_paths, _uris)),
        "declared": _optional(_list_of(_TEXT)),
        "tasks": _optional(_COUNT),
        "no_retries": _optional(_flags),
    },
    "program": {"command": _list_of(_TEXT)},
    "environment": {"variables": _mapping},
    "file": {
        "scope": _NAME,
        "side": _SIDE,
        "version": _COUNT,
        "path": _paths,
        **_VERSION,
        "unhashed": _optional(_short),
        "state": _matching("current|superseded|withdrawn"),
        "identity": _optional(_matching(r"[0-9a-f]{24}\+?|=|")),
    },
    "object": {
        "scope": _NAME,
        "side": _SIDE,
        "uri": _uris,
        **_VERSION,
        "endpoint": _optional(_short),
        "etag": _optional(_short),
        "version_id": _optional(_short),
        "checksums": _checksums,
        "ranges": _optional(_list_of(_ranges)),
        "widened": _optional(_flags),
    },
    "rollup": _ROLLUP,
    "output_rollup": _ROLLUP,
    "names": {
        "scope": _NAME,
        "side": _SIDE,
        "path": _folders,
        "edition": _COUNT,
        "part": _COUNT,
        "prefix": _NAME_PART,
        "suffix": _text(255),
        "width": lambda column: _COUNT(column) and max(column) <= 255,
        "steps": _list_of(_COUNT),
        "rests": _list_of(_NAME_PART),
    },
    "scope": {"id": _WORD, "name": _TEXT, "started": _TIME, "finished": _optional(_TIME)},
    "network": {"addresses": _list_of(_NAME), "ports": _list_of(_COUNT), "paths": _list_of(_NAME)},
    "connection": {
        "address": _NAME,
        "host": _short,
        "purpose": _NAME,
        **dict.fromkeys(["port", "received", "sent", "unexplained_received", "unexplained_sent"], _COUNT),
        **dict.fromkeys(["inbound", "uncounted", "is_store"], _flags),
    },
    "download": {"sha256": _digests},
    "hardware": {
        "architecture": _NAME,
        "cpus": _COUNT,
        "gpus": _list_of(_NAME),
        **dict.fromkeys(["cpu_model", "gpu_driver"], _optional(_NAME)),
        **dict.fromkeys(["cpu_limit", "memory_limit"], _optional(_COUNT)),
    },
    "package": {"name": _text(512), "version": _optional(_text(512)), "build": _optional(_WORD), "edited": _flags},
    "repository": {"path": _paths, "commit": _matching("[0-9a-f]{40,64}"), "url": _optional(_text(2048))},
    "snapshot": {"sha256": _digests, "part": _COUNT, "parts": _COUNT, "text": _TEXT},
    "unsent_snapshot": {"sha256": _digests, "name": _text(512), "digest": _WORD},
    "metric": {"source": _text(512), "name": _short, "value": _optional(_numbers), "at": _TIME},
    "link": {"tracker": _WORD, "id": _text(512), "url": _optional(_text(2048))},
    "helper": {"name": _text(512)},
    "gap": {"reason": _WORD, "message": _TEXT},
    "idle": {"at": _TIME},
    "end": {"at": _TIME, "exit_code": _optional(_TIME), "terminated": _optional(_flags)},
}
_UNREADABLE = {"reason": ["InvalidRecords"], "message": ["some of its records were malformed and were left out"]}
Columns = dict[str, Column]


def read_frame(plain: bytes) -> Frame | None:
    try:
        frame = unpack(plain)
    except ValueError:
        return None
    return frame if _is_well_addressed(frame) else None


def read_source(plain: bytes) -> Source | None:
    """Unpacks only the start of the frame."""
    try:
        head = zlib.decompressobj().decompress(plain, 2048).decode(errors="replace")
        source = Source(*json.JSONDecoder().raw_decode(head, 1)[0])
    except (ValueError, TypeError, RecursionError, zlib.error):
        return None
    return source if _is_well_addressed(Frame(source, 0, [])) else None


def _is_well_addressed(frame: Frame) -> bool:
    source = frame.source
    return (
        _WORD([source.label, source.stream])
        and _NAME([source.pod_uid, source.container])
        and _COUNT([source.attempt, frame.number, 0 if source.completion_index is None else source.completion_index])
        and isinstance(frame.records, list)
    )


def checked_records(frame: Frame) -> list[tuple[str, Columns]]:
    """The frame's records in order, as columns for each stretch of one type. A gap stands for those that fail."""
    passed, failed = [], False
    for kind, stretch in groupby(frame.records, lambda record: record.get("t") if type(record) is dict else None):
        records: list[Any] = list(stretch)
        if not isinstance(kind, str) or kind not in _FIELDS:
            failed = True
        elif columns := _columns(kind, records):
            passed.append((kind, columns))
        else:
            for record in records:
                # A file system can hold a time beyond 2262, which 64 bits cannot.
                if columns := _columns(kind, [record]) or _columns(kind, [record | {"modified": None}]):
                    passed.append((kind, columns))
                else:
                    failed = True
    return [("gap", _UNREADABLE), *passed] if failed else passed


def is_partly_unreadable(checked: list[tuple[str, Columns]]) -> bool:
    return ("gap", _UNREADABLE) in checked[:1]


def records_of(kind: str, columns: Columns) -> list[Checked]:
    return [dict(zip(columns, row, strict=True), t=kind) for row in zip(*columns.values(), strict=True)]


def _columns(kind: str, records: list[Checked]) -> Columns | None:
    columns = {name: list(map(dict.get, records, repeat(name))) for name in _FIELDS[kind]}
    if not all(check(columns[name]) for name, check in _FIELDS[kind].items()):
        return None
    if kind != "file" and any(len(json.dumps(record)) > MAX_RECORD for record in records_of(kind, columns)):
        return None
    return columns

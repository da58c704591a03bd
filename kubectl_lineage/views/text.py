"""Plain text as kubectl prints it. Whatever a user or a pod wrote goes through `printable`."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterable, Sequence


def printable(text: str) -> str:
    """Escapes line breaks, terminal controls, direction overrides and bytes that were not UTF-8."""
    if text.isprintable():
        return text
    return "".join(character if character.isprintable() else _escape(character) for character in text)


def _escape(character: str) -> str:
    is_raw_byte = "\udc80" <= character <= "\udcff"
    return f"\\x{ord(character) - 0xDC00:02x}" if is_raw_byte else ascii(character)[1:-1]


def note(message: str) -> None:
    print("\n".join(map(printable, message.splitlines())), file=sys.stderr, flush=True)


def warn(message: str) -> None:
    from pod_shim.redaction import mask_text

    note(f"Warning: {mask_text(message)}")


def dry_run_mark(is_dry_run: bool) -> str:
    return " (dry run)" if is_dry_run else ""


def table(header: Sequence[str] | None, rows: Iterable[Sequence[object]]) -> list[str]:
    cells = [["<none>" if cell is None or cell == "" else str(cell) for cell in row] for row in rows]
    if header:
        cells.insert(0, list(header))
    columns = [_padded(column) for column in zip(*cells, strict=True)]
    return ["   ".join(row).rstrip() for row in zip(*columns, strict=True)]


def _padded(column: Sequence[str]) -> list[str]:
    if not "".join(column).isprintable():
        column = list(map(printable, column))
    width = max(map(len, column))
    return [cell.ljust(width) for cell in column]


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


_MINUTE, _HOUR, _DAY, _YEAR = 60, 3600, 86400, 365 * 86400


def duration(nanoseconds: int) -> str:
    """In kubectl's steps."""
    seconds = max(nanoseconds, 0) // 10**9
    if seconds < 2 * _MINUTE:
        return f"{seconds}s"
    if seconds < 10 * _MINUTE:
        return _with_rest(f"{seconds // _MINUTE}m", seconds % _MINUTE, "s")
    if seconds < 3 * _HOUR:
        return f"{seconds // _MINUTE}m"
    if seconds < 8 * _HOUR:
        return _with_rest(f"{seconds // _HOUR}h", seconds % _HOUR // _MINUTE, "m")
    if seconds < 2 * _DAY:
        return f"{seconds // _HOUR}h"
    if seconds < 8 * _DAY:
        return _with_rest(f"{seconds // _DAY}d", seconds % _DAY // _HOUR, "h")
    if seconds < 2 * _YEAR:
        return f"{seconds // _DAY}d"
    return _with_rest(f"{seconds // _YEAR}y", seconds % _YEAR // _DAY, "d")


def _with_rest(whole: str, rest: int, unit: str) -> str:
    return f"{whole}{rest}{unit}" if rest else whole


def took(started: int | None, finished: int | None) -> str | None:
    return duration(finished - started) if started and finished else None


def seconds_between(started: int | None, finished: int | None) -> float | None:
    return (finished - started) / 1e9 if started and finished else None


def age(moment: int | None) -> str:
    return "<unknown>" if moment is None else duration(time.time_ns() - moment)


def timestamp(moment: int | None) -> str | None:
    """RFC 3339, in UTC."""
    return None if moment is None else time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(moment // 10**9))

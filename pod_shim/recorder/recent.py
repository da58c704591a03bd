"""Keeps a table from growing for as long as a task runs."""

from __future__ import annotations

from typing import TypeVar

REMEMBERED = 4096
Key = TypeVar("Key")
Value = TypeVar("Value")


def remember(known: dict[Key, Value], key: Key, value: Value) -> None:
    """The oldest entry makes room."""
    known.pop(key, None)
    known[key] = value
    if len(known) > REMEMBERED:
        del known[next(iter(known))]

"""Reads small files that may well be missing."""

from __future__ import annotations


def read_file(path: str | bytes, most: int = -1) -> bytes:
    """Empty if it cannot be read, or if its name, which may come from another file, is impossible."""
    try:
        with open(path, "rb") as file:
            return file.read(most)
    except (OSError, ValueError):
        return b""


def read_counts(path: str) -> dict[bytes, int]:
    """One of the kernel's files that has a name and a number on each line."""
    words = read_file(path).split()
    return dict(zip(words[::2], map(int, words[1::2])))

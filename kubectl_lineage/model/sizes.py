"""Numbers of bytes in words."""

from __future__ import annotations


def size(byte_count: int | None) -> str:
    if byte_count is None:
        return "unknown"
    power = min(max(byte_count.bit_length() - 1, 0) // 10, 5)
    return f"{byte_count / 1024**power:.1f} {'KMGTP'[power - 1]}iB" if power else f"{byte_count} B"


def total_size(known: int, unsized: int) -> str:
    """Of some files, of which `unsized` have no known size."""
    if not unsized:
        return size(known)
    return f"at least {size(known)}" if known else "size unknown"

"""Tells how much of a response's body the program really read.

The libraries count that themselves. Watching their counter sees every way to read, and adds no frame to a traceback.
"""

from __future__ import annotations

from typing import Any, Callable

_READING = "_lineage_reading"


class _Reading:
    """Reports at the end, and each time the count doubles, since the process may be killed without warning."""

    __slots__ = ("content", "count", "length", "report", "reported")

    def __init__(self, length: int | None, report: Callable[[int], None], content: Any) -> None:
        self.length, self.report, self.content = length, report, content
        self.count = self.reported = 0

    def advance(self, count: int) -> None:
        self.count = count
        if count > self.reported and (count >= 2 * self.reported or count == self.length):
            self.reported = count
            self.report(count)

    def __del__(self) -> None:
        try:
            # aiobotocore also hands out aiohttp's own response, whose reads pass its counter by.
            if self.content and self.content.at_eof():
                self.count = self.content.total_bytes
            if self.count > self.reported:
                self.report(self.count)
        except Exception:  # Python is shutting down.
            pass


def watch(body: Any, length: int | None, report: Callable[[int], None]) -> None:
    """Calls `report`, which must not raise, with a growing count of the bytes read."""
    raw = getattr(body, "_raw_stream", body)
    if hasattr(raw, "_fp_bytes_read"):
        vars(raw)[_READING] = _Reading(length, report, None)
    else:
        content = vars(raw).get("content")
        vars(raw)[_READING] = vars(body)[_READING] = _Reading(length, report, content)


def count_urllib3(response: Any) -> None:
    _watch_counter(response.HTTPResponse, "_fp_bytes_read")


def count_aiobotocore(response: Any) -> None:
    if hasattr(response, "AioStreamingBodyBase"):
        _watch_counter(response.AioStreamingBodyBase, "_amount_read")
    else:
        _watch_counter(response.StreamingBody, "_self_amount_read")


def _watch_counter(owner: type, name: str) -> None:
    def store(stream: Any, count: int) -> None:
        fields = stream.__dict__
        fields[name] = count
        if _READING in fields:
            fields[_READING].advance(count)

    setattr(owner, name, property(lambda stream: stream.__dict__.get(name, 0), store))

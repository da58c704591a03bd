"""Keeps the last value of each number that the workload gave a tracker or wrote to a small result file."""

from __future__ import annotations

import csv
import json
import math
import os
import re
import time
from hashlib import sha256
from typing import TYPE_CHECKING, Any, Iterable, Iterator

from pod_shim.recorder.reading import read_file
from pod_shim.redaction import is_secret
from pod_shim.redaction.harmless import looks_random

if TYPE_CHECKING:
    from pod_shim.protocol.records import Metric
    from pod_shim.recorder.transport.sender import Sender
    from pod_shim.recorder.workers import Workers

LARGEST_FILE = 256 << 10
MAX_METRICS, _MOST_IN_A_FILE, _LONGEST_NAME = 200, 100, 100
_FIRST_PACE = 30  # Seconds until they are first sent. Then it doubles, so that a long training takes little log.


class Metrics:
    def __init__(self, workers: Workers, sender: Sender) -> None:
        self._workers, self._sender = workers, sender
        self._known: set[tuple[str, str]] = set()
        self._changed: dict[tuple[str, str], Metric] = {}
        self._pace, self._sent_at = _FIRST_PACE, time.monotonic()

    def add_note(self, at: int, payload: bytes) -> None:
        """A tracker's name, and then a line `VALUE NAME` for each number."""
        tracker, *lines = payload.decode(errors="replace").split("\n")
        pairs = (line.partition(" ") for line in lines)
        self._add((tracker, at), [(name, float(value)) for value, _, name in pairs])

    def add_file(self, path: bytes, size: int, digest: bytes, at: int) -> None:
        source = os.path.splitext(os.path.basename(path))[0].decode(errors="replace")
        if size <= LARGEST_FILE and (len(self._known) < MAX_METRICS or any(source == it for it, _ in self._known)):
            self._workers.quick((_numbers_in, (path, digest), self._add, (source, at)))

    def flush(self, at_once: bool) -> None:
        if self._changed and (at_once or time.monotonic() - self._sent_at > self._pace):
            self._pace, self._sent_at = self._pace * 2, time.monotonic()
            for metric in self._changed.values():
                self._sender.record(metric)
            self._changed = {}

    def _add(self, origin: tuple[str, int], numbers: Iterable[tuple[str, float]]) -> None:
        source, at = origin
        for name, value in numbers:
            if (source, name) not in self._known:
                if len(self._known) >= MAX_METRICS or not _is_metric(name, value):
                    continue
                self._known.add((source, name))
            finite = value if math.isfinite(value) else None
            self._changed[source, name] = {"t": "metric", "source": source, "name": name, "value": finite, "at": at}


def _is_metric(name: str, value: float) -> bool:
    """A fraction is no secret, whatever its name: pass@1, token_accuracy."""
    is_fit = name.isprintable() and 0 < len(name) <= _LONGEST_NAME and not looks_random(name)
    return is_fit and not (value > 100 and value.is_integer() and is_secret(name, f"{value:.0f}"))


def _numbers_in(path: bytes, digest: bytes) -> list[tuple[str, float]]:
    """Of a table or a log, the last of each column. A file with very many holds a result for each sample."""
    content = read_file(path, LARGEST_FILE)
    if sha256(content).digest() != digest:
        return []
    try:
        rows = _rows(path, content.decode("utf-8-sig"))
        numbers = {name: value for row in rows for name, value in _flattened(row, "")}
    except (ValueError, OverflowError, RecursionError, csv.Error):
        return []
    return list(numbers.items()) if len(numbers) <= _MOST_IN_A_FILE else []


def _rows(path: bytes, text: str) -> Iterable[Any]:
    if path.endswith(b".json"):
        return [json.loads(text)]
    if path.endswith(b".txt"):
        return [_parsed(re.findall(r"(?m)^[ \t]*(\w[\w ./@-]{0,99}?) *[:=] *(\S+)[ \t\r]*$", text))]
    if path.endswith(b".jsonl"):
        rows = [json.loads(line) for line in text.splitlines() if line.strip()]
    else:
        rows = [_parsed(row.items()) for row in csv.DictReader(text.splitlines(), skipinitialspace=True, restval="")]
    has_steps = any(isinstance(row, dict) and row.keys() & {"step", "epoch", "iteration"} for row in rows)
    return rows if has_steps or len(rows) == 1 else []


def _parsed(fields: Iterable[tuple[Any, Any]]) -> dict[str, float]:
    number = r"(?i)[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|-?inf"
    return {name.strip(): float(text) for name, text in fields if name and re.fullmatch(number, text.strip()[:40])}


def _flattened(value: Any, name: str) -> Iterator[tuple[str, float]]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _flattened(item, f"{name}.{key}" if name else key)
    elif type(value) in (int, float):
        yield name, float(value)

"""Reads and writes a collector's entries, in pieces that pass the API server and any proxy in front of it."""

from __future__ import annotations

import io
import os
import re
import threading
from collections.abc import Iterator, Sequence
from typing import Any

from kubectl_lineage.recording.collector.client import Collector
from pod_shim.protocol.collector import PIECE_BYTES

_NAMES_AT_ONCE = 500
_MOST_AHEAD = 64


class SealedEntries:
    """Those of one namespace and key. Every method raises CollectorError."""

    def __init__(self, collector: Collector, namespace: str, key_digest: str) -> None:
        self._collector, self._namespace, self._key = collector, namespace, key_digest
        self._reading_ahead = threading.Lock()
        self._ahead: dict[str, bytes] = {}
        self._window = 1

    def names(self) -> Iterator[str]:
        page: Any = {"names": [""], "hasMore": True}
        while page["hasMore"]:
            page = self._collector.json(self._namespace, "history/names", key=self._key, name=page["names"][-1])
            yield from page["names"]

    def read_in_turn(self, name: str) -> bytes | None:
        """As `read`, for small entries that are mostly read in the order of their names. One request brings many."""
        with self._reading_ahead:
            if name not in self._ahead:
                if len(self._ahead) > _MOST_AHEAD:  # The reader skips about, so reading ahead is wasted.
                    self._window, self._ahead = 1, {}
                else:
                    self._window = min(self._window * 2, _MOST_AHEAD)
                self._ahead.update(self._several(name))
            found = self._ahead.pop(name, None)
        return found or self.read(name)

    def _several(self, first: str) -> Iterator[tuple[str, bytes]]:
        page = io.BytesIO(self._call("GET", "entries", None, name=first, most=self._window))
        while head := re.fullmatch(rb"([\w.-]+) (\d+)\n", page.readline()):
            yield head[1].decode(), page.read(int(head[2]))

    def read(self, name: str) -> bytes | None:
        """None if it is not there, or was deleted while it was read."""
        pieces: list[bytes] = []
        heads: set[bytes] = set()
        while True:
            head, _, piece = self._call("GET", "pieces", None, name=name, position=len(pieces)).partition(b"\n")
            pieces.append(piece)
            heads.add(head)
            if not head or len(heads) > 1:
                return None
            if head.endswith(b" %d" % len(pieces)):
                return b"".join(pieces)

    def write(self, name: str, sealed: bytes) -> None:
        upload = os.urandom(16).hex()
        for position, start in enumerate(range(0, len(sealed), PIECE_BYTES)):
            piece, is_last = sealed[start : start + PIECE_BYTES], start + PIECE_BYTES >= len(sealed)
            self._call("POST", "pieces", piece, upload=upload, position=position, name=name if is_last else None)

    def refresh(self, names: Sequence[str]) -> None:
        """Keeps them for as long as what is written next."""
        for start in range(0, len(names), _NAMES_AT_ONCE):
            self._call("POST", "refreshes", " ".join(names[start : start + _NAMES_AT_ONCE]).encode())

    def delete(self, name: str) -> None:
        self._call("POST", "deletions", None, name=name)

    def _call(self, method: str, what: str, body: bytes | None, **query: Any) -> bytes:
        return self._collector.call(method, self._namespace, f"history/{what}", body, key=self._key, **query)

"""What is known of one recorder's stream, apart from its files: which frames came, and how it began and ended."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from operator import itemgetter

from kubectl_lineage.ingest.checks import MAX_RECORD, Checked
from kubectl_lineage.model.runs import TaskKey
from kubectl_lineage.store.copies import SeenIn
from pod_shim.protocol.frames import RECOVERED, REPLAY, Frame, Source, pack

_PROXY = "proxy-"
# What tells the records of a type apart. A later one with the same key replaces the earlier.
_KEYS = {
    "rollup": ("scope", "path"),
    "output_rollup": ("scope", "path"),
    "names": ("scope", "side", "path", "part"),
    "scope": ("id",),
    "gap": ("reason", "message"),
    "network": ("addresses", "ports", "paths"),
    "connection": ("address", "port", "inbound"),
    "download": ("sha256",),
    "package": ("name", "version"),
    "repository": ("path", "commit"),
    "unsent_snapshot": ("sha256",),
    "metric": ("source", "name"),
    "link": ("tracker", "id"),
    "helper": ("name",),
    "program": ("command",),
}
_NO_KEY = json.dumps([])  # Of any other type, a stream has one record.
RESTATED = "restated-"  # Our own stream of the files that the store already holds.


@dataclass(eq=False)
class Stream:
    key: int
    source: Source
    seen_in: SeenIn | None = None
    numbers: set[int] = field(default_factory=set)
    last: int = -1
    replayed_by: Stream | None = None  # Its recorder was evicted, and a later one read the same journal again.
    scopes: set[str] = field(default_factory=set)
    # By type, then key: the frame's number and the record. Kept as JSON, whose size a forger cannot inflate.
    _records: dict[str, dict[str, tuple[int, str]]] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return stream_name(self.source, self.seen_in)

    @property
    def mark(self) -> str:
        """Names the stream as far as it has come."""
        return f"{self.name}/{self.last}"

    @property
    def pod_uid(self) -> str:
        return self.seen_in[0] if self.seen_in else self.source.pod_uid

    @property
    def is_proxy(self) -> bool:
        return self.source.stream.startswith(_PROXY)

    @property
    def is_restated(self) -> bool:
        return self.source.stream.startswith(RESTATED)

    @property
    def is_supplement(self) -> bool:
        """Whether it only adds files to what another stream says of its task."""
        return self.is_restated or self.replayed_by is not None

    @property
    def is_recovered(self) -> bool:
        return self.source.stream.endswith(RECOVERED)

    @property
    def task(self) -> TaskKey:
        """The log that a frame came from wins over what it claims, except where it speaks for another by design."""
        pod, container, attempt = self.seen_in or (self.source.pod_uid, self.source.container, self.source.attempt)
        if self.is_proxy:
            return pod, self.source.container, 0
        if self.is_recovered:
            return pod, container, min(self.source.attempt, attempt)
        # Just after a restart, the kubelet serves the next attempt's log before the pod's status tells of it.
        return pod, container, attempt + 1 if self.source.attempt == attempt + 1 else attempt

    def note(self, number: int, record: Checked) -> int:
        """Returns roughly the memory that keeping it takes."""
        kind, text = record["t"], json.dumps(record)
        keys = _KEYS.get(kind, ())
        key = text if kind == "environment" else json.dumps([record[name] for name in keys])
        known = self._records.setdefault(kind, {})
        is_new = key not in known
        if is_new or known[key][0] <= number:
            known[key] = number, text
        if not is_new:
            return 0
        return 300 + 2 * len(text) + (0 if kind == "names" else 20 * text.count('"'))  # Each string becomes an object.

    def records(self, kind: str) -> Iterator[Checked]:
        """In the order of their frames. Within a frame, only the order of programs means anything."""
        noted = sorted(self._records.get(kind, {}).values(), key=itemgetter(0) if kind == "program" else None)
        return (json.loads(text) for _, text in noted)

    def record(self, kind: str) -> Checked | None:
        return next(self.records(kind), None)

    def ends_with(self, kind: str) -> Checked | None:
        """The Idle or End record, if it is in the newest frame."""
        number, text = self._records.get(kind, {}).get(_NO_KEY, (None, ""))
        return json.loads(text) if number == self.last else None

    def rewrite(self, kind: str, change: Callable[[Checked], Checked]) -> None:
        for number, text in self._records.pop(kind, {}).values():
            self.note(number, change(json.loads(text)))

    def lost(self) -> int:
        return self.last + 1 - len(self.numbers)

    def outline(self) -> Iterator[bytes]:
        """The stream as frames without its files."""
        kinds = sorted(self._records, key=lambda kind: (kind != "start", kind == "end"))
        return frames_of(self.source, (record for kind in kinds for record in self.records(kind)))


def link_replays(streams: Iterable[Stream]) -> None:
    """Among the streams of one task."""
    latest: dict[str, Stream] = {}
    for stream in sorted(streams, key=lambda each: (len(each.source.stream), each.source.stream), reverse=True):
        last = latest.setdefault(stream.source.stream.partition(REPLAY)[0], stream)
        stream.replayed_by = None if last.source.stream == stream.source.stream else last


def stream_name(source: Source, seen_in: SeenIn | None) -> str:
    """The same by whichever way a frame came, but never the same for the logs of two pods."""
    return f"{seen_in[0] if seen_in else source.pod_uid}/{source.container}/{source.attempt}/{source.stream}"


def frames_of(source: Source, records: Iterable[Checked]) -> Iterator[bytes]:
    batch: list[Checked] = []
    number = size = 0
    for record in records:
        if record["t"] == "file":  # An upper bound is much quicker.
            length = 300 + 12 * len(record["path"] + record["scope"] + (record["unhashed"] or ""))
        else:
            length = len(json.dumps(record))
        if batch and size + length > MAX_RECORD:
            yield pack(Frame(source, number, batch))  # type: ignore[arg-type]
            batch, number, size = [], number + 1, 0
        batch.append(record)
        size += length
    if batch:
        yield pack(Frame(source, number, batch))  # type: ignore[arg-type]

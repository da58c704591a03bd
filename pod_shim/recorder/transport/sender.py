"""Gathers records into numbered frames, each of which fits one line of the log."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, Any, Callable

from pod_shim.protocol.frames import FileRow, Frame, Source, pack, pack_files
from pod_shim.recorder.files import hashing
from pod_shim.recorder.files.paths import as_mounted, is_lock
from pod_shim.recorder.transport.listing import Listing
from pod_shim.redaction import UNHASHED_CREDENTIALS, Secrets, looks_like_credentials

if TYPE_CHECKING:
    from pod_shim.protocol.records import Record

MAX_GAPS_OF_A_KIND = 8
_GAPS: dict[bytes | str, tuple[str, str]] = {
    hashing.OVER_BUDGET: ("HashBudgetExhausted", "some inputs have no hash: raise --hash-budget, or use --hash all"),
    hashing.UNREADABLE: ("FileUnreadable", "some files have no hash, as the recorder could not read them"),
}
_TOO_LARGE: Record = {"t": "gap", "reason": "RecordTooLarge", "message": "an entry was too large to send"}
_TEXTS = ("name", "message", "host", "url", "source")
_MOST_FOR_A_ROW, MOST_FOR_A_RECORD = 120, 1000  # Bytes of log, beside its path or text, if nothing compresses.
_MOST_ROWS, _MOST_RECORDS = 1000, 64  # In a frame.
_ENVELOPE = 500  # The most that a frame's source and a record's other fields take.


class Sender:
    def __init__(
        self,
        source: Source,
        deliver: Callable[[list[bytes]], None],
        limit: int,
        secrets: Secrets,
        log_budget: int = 1 << 62,
        log_used: Callable[[], int] = int,
    ) -> None:
        """`deliver` takes packed frames of at most `limit` bytes."""
        self._source, self._deliver, self._limit, self.secrets = source, deliver, limit, secrets
        self._log_used = log_used
        self.listing = Listing(self, log_budget)
        self.why_late = "the workload used files faster than they could be hashed"
        self.touched: set[str] = set()  # Scopes that have a record.
        self.waiting_since = 0.0
        self.active_at = 0.0
        self._versions = self._frames = 0
        self._files: dict[int, FileRow] = {}
        self._records: list[Record] = []
        self._rows_a_frame, self._records_a_frame = limit // 64, _MOST_RECORDS
        self._unsent = 0  # The most bytes of log that those rows and records may take.
        self._gaps: dict[str, set[str]] = {}
        self._helpers: set[str] = set()

    def new_version(self) -> int:
        self._versions += 1
        return self._versions

    def file(self, row: FileRow) -> None:
        if is_lock(row.path, row.size) and row.state != "withdrawn":
            return
        if looks_like_credentials(row.path):
            row = row._replace(result=UNHASHED_CREDENTIALS, identity="")
        if (path := as_mounted(row.path)) != row.path:
            row = row._replace(path=path)
        self._files[row.version] = row
        self._unsent += _cost_of_row(row)
        self.count(row.scope, row.result)
        if self.might_fill_log():
            self._send(whole=True)
        elif len(self._files) >= 4 * self._rows_a_frame:
            self._send(whole=False)

    def record(self, record: Record) -> None:
        self._records.append(self._masked(record))
        self._unsent += _cost_of_record(record)
        self.expect(record["scope"] if record["t"] == "object" else "")
        if self.might_fill_log() or len(self._records) > 1000:
            self._send(whole=True)

    def might_fill_log(self, more: int = 0) -> bool:
        """With all that is unsent, and so many `more` bytes. Less than a frame is not worth sending to find out."""
        unsent = self._unsent + more
        return unsent > self._limit and self.listing.might_fill(unsent)

    def expect(self, scope: str) -> None:
        """A record is being put together elsewhere, and will be here before the next flush."""
        self.count(scope, b"")

    def gap(self, reason: str, message: str) -> None:
        messages = self._gaps.setdefault(reason, set())
        if message not in messages and len(messages) < MAX_GAPS_OF_A_KIND:
            messages.add(message)
            self.record({"t": "gap", "reason": reason, "message": message[:1000]})

    def helper(self, name: str) -> None:
        if name not in self._helpers:
            self._helpers.add(name)
            self.record({"t": "helper", "name": name})

    def flush(self, last: Record | None = None) -> None:
        """Sends at least one frame."""
        sums = self.listing.take_sums(at_once=bool(last))
        self._records += map(self._masked, sums)
        if last:
            if sums:
                self._send(whole=True)  # Only then is it known how much room there is for names.
            names = self.listing.take_names(is_last=last["t"] == "end", longest=self._limit - _ENVELOPE)
            self._records += [*map(self._masked, names), last]
        self._send(whole=True)
        self.waiting_since = 0.0

    def count(self, scope: str, result: bytes | str) -> None:
        """Notes that there is something to send, and the gap that a file with this result makes."""
        self.active_at = time.monotonic()
        self.waiting_since = self.waiting_since or self.active_at
        if scope:
            self.touched.add(scope)
        if result == hashing.OUT_OF_TIME:
            self.gap("HashTimeout", f"some files have no hash, as {self.why_late}")
        elif result in _GAPS:
            self.gap(*_GAPS[result])

    def _masked(self, record: Any) -> Any:
        """Only the pod knows the values of its Secrets, and so only the pod can find their copies."""
        names: dict[str, Any] = {
            field: self.secrets.names([record[field]])[0] for field in ("uri", "path") if field in record
        }
        texts = {field: self.secrets.text(record[field]) for field in _TEXTS if record.get(field)}
        if "uri" in record and looks_like_credentials(record["uri"].encode(errors="surrogateescape")):
            names.update(sha256=None, etag=None, checksums={})
        return {**record, **names, **texts}

    def _masked_rows(self, rows: list[FileRow]) -> list[FileRow]:
        paths = b"\0".join([row.path for row in rows]).decode(errors="surrogateescape").split("\0")
        masked = self.secrets.names(paths)
        if masked == paths:
            return rows
        return [row._replace(path=path.encode(errors="surrogateescape")) for row, path in zip(rows, masked)]

    def _send(self, whole: bool) -> None:
        """Files go before the other records, some of which say that all before them was sent.

        Unless it is to send the `whole`, it keeps those, and the rows that would not fill a frame.
        """
        rows = self._masked_rows(list(self._files.values()))
        frames: list[bytes] = []
        while len(rows) > self._rows_a_frame:
            taken = self._add_frame(frames, rows[: self._rows_a_frame], [])
            del rows[:taken]
        while whole and (rows or self._records or not frames):
            offered = self._records[: self._records_a_frame]
            taken = self._add_frame(frames, rows, offered)
            records_taken = max(taken - len(rows), 0)
            if 0 < records_taken < len(offered):
                self._records_a_frame = records_taken + 1
            else:
                self._records_a_frame = min(2 * self._records_a_frame, _MOST_RECORDS)
            del rows[:taken], self._records[:records_taken]
        self._files = {row.version: row for row in rows}
        self._unsent = sum(map(_cost_of_row, rows)) + sum(map(_cost_of_record, self._records))
        self._deliver(frames)
        self.listing.used = self._log_used()

    def _add_frame(self, frames: list[bytes], rows: list[FileRow], records: list[Record]) -> int:
        """Returns how many of the rows and then the records it took."""
        count = len(rows) + len(records)
        while True:
            table, digests = pack_files(rows[:count])
            frame = Frame(self._source, self._frames, [*table, *records[: max(count - len(rows), 0)]])
            packed = pack(frame, digests)
            size = len(packed) if packed else 2 * self._limit
            if size <= self._limit:
                break
            if count <= 1:
                self._records.insert(0 if rows else 1, _TOO_LARGE)  # In its place.
                return 1
            count = max(min(count * self._limit // size, count - 1), 1)
        if count >= self._rows_a_frame or count < len(rows):
            self._rows_a_frame = min(max(int(count * self._limit / size * 0.99), 1), _MOST_ROWS)
        frames.append(packed)
        self._frames += 1
        return count


def _cost_of_row(row: FileRow) -> int:
    return _MOST_FOR_A_ROW + len(row.path) * 4 // 3


def _cost_of_record(record: Record) -> int:
    return MOST_FOR_A_RECORD + (len(record["text"]) * 4 // 3 if record["t"] == "snapshot" else 0)

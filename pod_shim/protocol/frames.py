"""The frame format, for both ends: records are compressed, numbered, sealed and written as one line."""

from __future__ import annotations

import binascii
import json
import operator
import re
import zlib
from itertools import accumulate
from typing import TYPE_CHECKING, Any, Callable, Iterator, NamedTuple, Sequence

if TYPE_CHECKING:
    from pod_shim.protocol.records import Record

MARKER = b"[lineage:1]"  # The digit is the format's version.
MAX_LINE = 4096  # One write of this size is atomic on a pipe.
SEAL_OVERHEAD = 48
# A line is JSON, for logs that must hold nothing else. Its leading newline ends any unfinished progress bar, and the
# full stop shows that it is whole.
_LINE_START, _LINE_END = b'\n{"lineage":"' + MARKER, b'."}\n'
MAX_PLAIN = (MAX_LINE - len(_LINE_START) - len(_LINE_END)) // 4 * 3 - SEAL_OVERHEAD
MAX_UNPACKED = 1 << 18  # Bounds what a forged frame can make a reader allocate.
LEFT_OUT = "..."  # Ends a list or a text that was cut short to fit.
SHORTEST_CUT = 80  # A text keeps at least so many characters.

_FRAME = re.compile(re.escape(MARKER) + rb"([A-Za-z0-9+/=]{64,%d})\." % MAX_LINE)
# What a container says in the clear when it cannot send frames at all.
_NOTICE = re.compile(re.escape(MARKER) + rb"!(NoPython|NoShim|NoKey|NoJournal|NoMemory|RecorderFailed)\.")
NOTICES = {
    "NoPython": "the image has no Python 3.8 or later for the recorder; stage one with --runtime-image",
    "NoShim": "a ConfigMap with part of the shim was missing",
    "NoKey": "the pod had no public key to seal its record to",
    "NoJournal": "the journal could not be made: its emptyDir is full or not writable",
    "NoMemory": "the container's memory limit left no room for the recorder, even after the workload had ended",
    "RecorderFailed": "the recorder crashed or was killed",
}
# Ends the name of a stream that a later attempt sends for an earlier one, whose recorder was killed.
RECOVERED = "-recovered"
# In a stream's name, before the count of earlier recorders of the same journal, whose streams it replaces.
REPLAY = "+"


class Source(NamedTuple):
    """Who sent a frame. Every frame says it, so that losing one loses only its own records."""

    label: str
    pod_uid: str
    container: str
    completion_index: int | None
    attempt: int
    stream: str


class Frame(NamedTuple):
    source: Source
    number: int  # From 0, within the stream.
    records: Sequence[Record]


class FileRow(NamedTuple):
    """A File record as the recorder holds it."""

    scope: str
    side: str
    version: int
    path: bytes
    size: int | None
    modified: int | None
    at: int
    result: bytes | str  # The digest, or the reason for having none.
    state: str = "current"
    identity: str = ""


def is_cut_short(text: str) -> bool:
    return text == LEFT_OUT or (len(text) > SHORTEST_CUT and text.endswith(LEFT_OUT))


def pack(frame: Frame, digests: bytes = b"") -> bytes:
    """Empty if it is too large to unpack. Digests follow the compressed text, as they would only spoil it."""
    text = json.dumps(frame, separators=(",", ":")).encode()
    return zlib.compress(text) + digests if len(text) <= MAX_UNPACKED else b""


def pack_files(rows: Sequence[FileRow]) -> tuple[list[Any], bytes]:
    """File records as one record of columns, which compresses far better, and the digests to pack with it."""
    if not rows:
        return [], b""
    scopes, sides, versions, paths, sizes, modified, at, results, states, identities = zip(*rows)
    columns = [
        scopes,
        sides,
        _differences(versions),
        b"\0".join(paths).decode(errors="surrogateescape").split("\0"),
        sizes,
        _differences([moment or 0 for moment in modified]),
        _differences([moment // 1000 for moment in at]),
        [result if isinstance(result, str) else None for result in results],
        states,
        identities,
    ]
    return [{"t": "files", "columns": columns}], b"".join([result for result in results if isinstance(result, bytes)])


def _differences(numbers: Sequence[int]) -> list[int]:
    return list(map(operator.sub, numbers, [0, *numbers]))


def unpack(plain: bytes) -> Frame:
    """Raises ValueError. The records' own fields are not checked."""
    try:
        stream = zlib.decompressobj()
        source, number, records = json.loads(stream.decompress(plain, MAX_UNPACKED))
        if isinstance(records, list) and records and isinstance(records[0], dict) and records[0].get("t") == "files":
            records[:1] = _unpack_files(records[0]["columns"], stream.unused_data.hex())
        return Frame(Source(*source), number, records)
    except (zlib.error, TypeError, KeyError, AttributeError, RecursionError) as error:
        raise ValueError("not a frame") from error


def _unpack_files(columns: list[Any], digests: str) -> list[dict[str, Any]]:
    scopes, sides, versions, paths, sizes, modified, at, reasons, states = columns[:9]
    identities = columns[9] if len(columns) > 9 else [""] * len(states)  # Release 0.1 sends none.
    if reasons.count(None) * 64 != len(digests) or set(map(type, [*versions, *modified, *at])) != {int}:
        raise ValueError("not a frame")
    next_digest = iter([digests[start : start + 64] for start in range(0, len(digests), 64)]).__next__
    versions, modified, at = map(accumulate, (versions, modified, at))
    rows = zip(scopes, sides, versions, paths, sizes, modified, at, reasons, states, identities)
    return [
        {
            "t": "file",
            "scope": scope,
            "side": side,
            "version": version,
            "path": path,
            "size": size,
            "modified": None if size is None else moment,
            "at": microseconds * 1000,
            "sha256": next_digest() if reason is None else None,
            "unhashed": reason,
            "state": state,
            "identity": identity,
        }
        for scope, side, version, path, size, moment, microseconds, reason, state, identity in rows
    ]


def to_line(sealed: bytes) -> bytes:
    return _LINE_START + binascii.b2a_base64(sealed, newline=False) + _LINE_END


def find_sealed(text: bytes) -> Iterator[bytes]:
    """The sealed frames anywhere in a piece of log."""
    for match in _FRAME.finditer(text):
        try:
            yield binascii.a2b_base64(match[1])
        except binascii.Error:
            continue


def find_notices(text: bytes) -> list[str]:
    """Keys of NOTICES, each the reason of a gap."""
    return [reason.decode() for reason in _NOTICE.findall(text)]


def without_frames(text: bytes) -> bytes:
    """What the workload itself wrote. Pods of release 0.1 print the marker with no JSON around it."""
    ours = rb"%s[\w+/=!]+\." % re.escape(MARKER)
    return re.sub(rb'\n?(?:\{"lineage":"%s"\}|%s)\r?\n?' % (ours, ours), b"", text) if MARKER in text else text


Seal = Callable[[bytes], bytes]

"""The frame format, for both ends: records are compressed, numbered, sealed and written as one line."""

from __future__ import annotations

import binascii
import json
import re
import zlib
from typing import TYPE_CHECKING, Callable, Iterator, NamedTuple, Sequence

if TYPE_CHECKING:
    from pod_shim.records import Record

MARKER = b"[lineage:1]"  # The digit is the format's version.
MAX_LINE = 4096  # One write of this size is atomic on a pipe.
SEAL_OVERHEAD = 48
MAX_PLAIN = (MAX_LINE - len(MARKER) - len(b"\n.\n")) // 4 * 3 - SEAL_OVERHEAD
MAX_UNPACKED = 1 << 18  # Bounds what a forged frame can make a reader allocate.

_FRAME = re.compile(re.escape(MARKER) + rb"([A-Za-z0-9+/=]{64,%d})\." % MAX_LINE)
# What a container says in the clear when it cannot send frames at all.
_NOTICE = re.compile(re.escape(MARKER) + rb"!(NoPython|NoKey|NoJournal|RecorderFailed)\.")
NOTICES = {
    "NoPython": "the image has no Python 3.8 or later for the recorder; stage one with --runtime-image",
    "NoKey": "the pod had no public key to seal its record to",
    "NoJournal": "the journal could not be made: its emptyDir is full or not writable",
    "RecorderFailed": "the recorder crashed or was killed",
}
# Ends the name of a stream that a later attempt sends for an earlier one, whose recorder was killed.
RECOVERED = "-recovered"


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


def pack(frame: Frame) -> bytes:
    return zlib.compress(json.dumps(frame, separators=(",", ":")).encode())


def unpack(plain: bytes) -> Frame:
    """Raises ValueError. The records' own fields are not checked."""
    try:
        source, number, records = json.loads(zlib.decompressobj().decompress(plain, MAX_UNPACKED))
        return Frame(Source(*source), number, records)
    except (zlib.error, TypeError, RecursionError) as error:
        raise ValueError("not a frame") from error


def to_line(sealed: bytes) -> bytes:
    """The leading newline ends any unfinished progress bar, and the full stop shows that the line is whole."""
    return b"\n" + MARKER + binascii.b2a_base64(sealed, newline=False) + b".\n"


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
    return _NOTICE.sub(b"", _FRAME.sub(b"", text))


Seal = Callable[[bytes], bytes]

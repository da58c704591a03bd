"""Streams HTTP bodies in bounded memory, and takes apart the chunked encodings."""

from __future__ import annotations

import contextlib
import fcntl
import io
import os
import re
import select
from collections.abc import Iterator

Reader = io.BufferedIOBase
Piece = bytes | memoryview  # A view is valid until the next piece is asked for.

PIECE_SIZE = 128 << 10
_PIPE_SIZE = 512 << 10
_MAX_LINE = 8192
_MAX_TRAILERS = 16


class BrokenBody(Exception):
    """The client's body ended early or is not in the encoding that it claims."""


def exactly(reader: Reader, length: int) -> Iterator[Piece]:
    buffer = memoryview(bytearray(min(length, PIECE_SIZE)))
    while length:
        count = reader.readinto1(buffer[: min(length, PIECE_SIZE)])
        if not count:
            raise BrokenBody("the body ended early")
        length -= count
        yield buffer[:count]


def spliced(source: int, target: int, length: int, timeout: float) -> Iterator[int]:
    """Moves up to `length` bytes between sockets inside the kernel, and yields the counts as they leave."""
    outlet, inlet = os.pipe()
    readable = select.poll()
    readable.register(source, select.POLLIN)
    try:
        with contextlib.suppress(PermissionError):  # A user's pipes may hold only so much in all.
            fcntl.fcntl(inlet, fcntl.F_SETPIPE_SZ, _PIPE_SIZE)
        while length and readable.poll(timeout * 1000) and (held := os.splice(source, inlet, min(length, _PIPE_SIZE))):
            length -= held
            while held:
                count = os.splice(outlet, target, held)
                held -= count
                yield count
    finally:
        os.close(outlet)
        os.close(inlet)


def as_chunk(piece: Piece) -> bytes:
    return b"".join((b"%x\r\n" % len(piece), piece, b"\r\n"))


def without_chunks(reader: Reader, trailers: list[bytes]) -> Iterator[Piece]:
    """Decodes HTTP's chunks, or the like ones of aws-chunked, whose signatures it drops."""
    while size := _chunk_size(reader.readline(_MAX_LINE)):
        yield from exactly(reader, size)
        if reader.readline(2) != b"\r\n":
            raise BrokenBody("a chunk is longer than it says")
    while line := reader.readline(_MAX_LINE).strip():
        trailers.append(line)
        if len(trailers) > _MAX_TRAILERS:
            raise BrokenBody("too many trailers")


def unsigned_chunks(pieces: Iterator[Piece], keep_trailers: bool) -> Iterator[Piece]:
    """An aws-chunked body without its signatures, which held only for the client's own request."""
    reader = io.BufferedReader(_Pieces(pieces), PIECE_SIZE)
    trailers: list[bytes] = []
    content = without_chunks(reader, trailers)
    if keep_trailers:
        even = io.BufferedReader(_Pieces(content), PIECE_SIZE)  # S3 refuses small chunks before the last.
        while chunk := even.read(PIECE_SIZE):
            yield as_chunk(chunk)
        kept = (line + b"\r\n" for line in trailers if not line.lower().startswith(b"x-amz-trailer-signature"))
        yield b"0\r\n%b\r\n" % b"".join(kept)
    else:
        yield from content
    while reader.read(PIECE_SIZE):
        pass


def _chunk_size(line: bytes) -> int:
    match = re.fullmatch(rb"([0-9a-fA-F]{1,15})(;.*)?\r\n", line)
    if not match:
        raise BrokenBody("a chunk has no size")
    return int(match[1], 16)


class _Pieces(io.RawIOBase):
    def __init__(self, pieces: Iterator[Piece]) -> None:
        self._pieces, self._rest = pieces, memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        self._rest = self._rest or memoryview(next(self._pieces, b""))
        count = min(len(buffer), len(self._rest))
        buffer[:count], self._rest = self._rest[:count], self._rest[count:]
        return count

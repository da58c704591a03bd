"""Turns S3's answers into notes for recorder/network/objects.py. The hooks and the proxy both speak through this."""

from __future__ import annotations

import re
from typing import Any, Dict, Iterable, Mapping
from urllib.parse import unquote

from pod_shim.protocol.endpoints import bucket_name

# Fields of an Object record. `range` holds one inclusive pair, `modified` an HTTP date, and `file` the path, size
# and time of a local file with the same bytes. `copy_of` holds the note of a copy's source. A note with
# `gap` says only that.
Note = Dict[str, Any]
Headers = Mapping[str, str]  # With lower-case names.

HOOKED_HEADER = "x-lineage-hooked"  # Tells the proxy that the hooks record this request.
UPSTREAM_HEADER = "x-lineage-upstream"  # Tells the hooks where the proxy sent it.

_CHECKSUM_HEADERS = [(name, f"x-amz-checksum-{name}") for name in ("crc32", "crc32c", "crc64nvme", "sha1", "sha256")]
_RANGE = re.compile(r"bytes[ =](\d+)-(\d+)(?:/(\d+))?")
_COPY_SOURCE = re.compile(r"/?(?:(arn:.+?)/object|([^/]+))/([^?]+)(?:\?versionId=(.+))?")
_SHA256 = re.compile(r"[0-9a-f]{64}")
_MAX_OPEN_UPLOADS = 1000


def read_note(endpoint_url: str, bucket: str, key: str, headers: Headers) -> tuple[Note, int]:
    """The object behind a GetObject response, and the offset at which the response's body starts."""
    note = _note("in", endpoint_url, bucket, key, headers)
    note["modified"] = headers.get("last-modified")
    if span := _RANGE.match(headers.get("content-range", "")):
        note["size"] = span[3] and int(span[3])
        return note, int(span[1])  # Any checksum here is that of a part.
    note["size"] = int(headers["content-length"]) if "content-length" in headers else None
    note["checksums"] = _checksums(headers)
    return note, 0


def write_note(endpoint_url: str, bucket: str, key: str, headers: Headers, size: int | None, payload: str = "") -> Note:
    """`payload` is the request's x-amz-content-sha256, where the request carried the whole object."""
    note = _note("out", endpoint_url, bucket, key, headers)
    note.update(size=size, checksums=_checksums(headers), sha256=payload if _SHA256.fullmatch(payload) else None)
    return note


def with_result(headers: Headers, result: Iterable[tuple[str, Any]]) -> Headers:
    """Copies and multipart uploads answer in the body what others answer in headers."""
    fields = {name.lower().replace("checksum", "x-amz-checksum-"): value for name, value in result}
    return {**headers, **{name: value for name, value in fields.items() if isinstance(value, str)}}


def source_note(endpoint_url: str, source: str, etag: str | None, span: str | None, headers: Headers) -> Note:
    """What a copy read, by its x-amz-copy-source, -if-match and -range. S3 tells only the source's version."""
    match = _COPY_SOURCE.fullmatch(source.replace("%2F", "/"))
    if not match:
        raise ValueError("not a copy source")
    version = headers.get("x-amz-copy-source-version-id") or unquote(match[4] or "")
    bucket, key = unquote(match[1] or match[2]), unquote(match[3])
    note = _note("in", endpoint_url, bucket, key, {"etag": etag or "", "x-amz-version-id": version})
    if bounds := _RANGE.match(span or ""):
        note["range"] = int(bounds[1]), int(bounds[2])
    return note


class Uploads:
    """Adds up multipart uploads, whose completion tells no size."""

    def __init__(self) -> None:
        self._parts: dict[str, dict[int, int | None]] = {}

    def add_part(self, upload: str, number: int, size: int | None) -> None:
        self._parts.setdefault(upload, {})[number] = size
        if len(self._parts) > _MAX_OPEN_UPLOADS:
            self._parts.pop(next(iter(self._parts)), None)

    def add_copied_part(self, upload: str, number: int, source: Note) -> None:
        span = source.get("range")
        self.add_part(upload, number, span and span[1] - span[0] + 1)

    def complete(self, upload: str, numbers: Iterable[int]) -> int | None:
        """The object's size, unless another process sent some of its parts."""
        parts = self._parts.pop(upload, {})
        sizes = [parts.get(number) for number in numbers]
        return None if None in sizes else sum(filter(None, sizes))


def _note(side: str, endpoint_url: str, bucket: str, key: str, headers: Headers) -> Note:
    uri, endpoint = bucket_name(endpoint_url, bucket)
    version = headers.get("x-amz-version-id")
    return {
        "side": side,
        "uri": f"{uri}/{key}",
        "endpoint": endpoint,
        "etag": headers.get("etag", "").strip('"') or None,
        "version_id": version if version and version != "null" else None,  # "null" is reused, and identifies nothing.
    }


def _checksums(headers: Headers) -> dict[str, str]:
    """Only those of the whole content. That of a multipart object is made from its parts' unless it says otherwise."""
    kind = headers.get("x-amz-checksum-type") or ("COMPOSITE" if "-" in headers.get("etag", "") else "FULL_OBJECT")
    if kind != "FULL_OBJECT":
        return {}
    given = {name: headers.get(header) for name, header in _CHECKSUM_HEADERS}
    return {name: value for name, value in given.items() if value and "-" not in value}

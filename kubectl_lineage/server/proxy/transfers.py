"""Tells from a request and its answer which objects were read or written."""

from __future__ import annotations

import re
from collections.abc import Iterator
from xml.etree import ElementTree

from kubectl_lineage.server.proxy.bodies import Piece
from kubectl_lineage.server.proxy.upstream import Request
from pod_shim.protocol import s3_notes
from pod_shim.protocol.s3_notes import Headers, Note

# Any other parameter, such as `tagging` or `acl`, asks for something other than the object's bytes.
_OF_A_TRANSFER = re.compile(r"versionId|partNumber|uploadId|x-id|response-.*|(?i:x-amz-.*)")
_MAX_XML = 4 << 20  # A list of 10,000 parts fits.


class Transfer:
    """Watches one exchange go by."""

    def __init__(self, request: Request) -> None:
        self._request, self._query = request, dict(request.query)
        self._sent = 0
        self._request_xml, self._answer_xml = bytearray(), bytearray()
        self.answered = 0  # Bytes of the answer's body that have left for the client.
        if request.body:
            request.body = self._counting(request.body)

    def answer_with(self, piece: Piece) -> None:
        self.answered += len(piece)
        if self._request.method != "GET" and len(self._answer_xml) < _MAX_XML:
            self._answer_xml += piece

    def notes(self, endpoint_url: str, status: int, headers: Headers, uploads: s3_notes.Uploads) -> Iterator[Note]:
        request, upload = self._request, self._query.get("uploadId")
        if status >= 300 or not request.key or not all(map(_OF_A_TRANSFER.fullmatch, self._query)):
            return
        place = endpoint_url, request.bucket, request.key
        if request.method == "GET" and not upload:
            note, start = s3_notes.read_note(*place, headers)
            if self.answered:
                yield {**note, "range": (start, start + self.answered - 1)}
            elif note["size"] == 0:
                yield note
        elif request.method == "PUT" and "x-amz-copy-source" not in request.headers:
            size = int(request.headers.get("x-amz-decoded-content-length", self._sent))
            if upload:
                uploads.add_part(upload, int(self._query["partNumber"]), size)
            elif int(request.headers.get("x-amz-write-offset-bytes", 0)):
                yield s3_notes.write_note(*place, headers, None)
            else:
                yield s3_notes.write_note(*place, headers, size, request.payload)
        elif request.method in ("PUT", "POST") and (result := self._result()):
            headers = s3_notes.with_result(headers, result)
            if request.method == "PUT":
                source = request.headers["x-amz-copy-source"]
                etag = request.headers.get("x-amz-copy-source-if-match")
                span = request.headers.get("x-amz-copy-source-range")
                note = s3_notes.source_note(endpoint_url, source, etag, span, headers)
                if upload:
                    uploads.add_copied_part(upload, int(self._query["partNumber"]), note)
                    yield note
                else:
                    yield {**s3_notes.write_note(*place, headers, None), "copy_of": note}
            elif upload:
                numbers = map(int, re.findall(rb"<PartNumber>\s*(\d+)", self._request_xml))
                yield s3_notes.write_note(*place, headers, uploads.complete(upload, numbers))

    def _counting(self, body: Iterator[Piece]) -> Iterator[Piece]:
        for piece in body:
            self._sent += len(piece)
            if self._request.method == "POST" and self._sent < _MAX_XML:
                self._request_xml += piece
            yield piece

    def _result(self) -> list[tuple[str, str | None]]:
        """Copies and completions can fail inside a 200."""
        root = ElementTree.fromstring(bytes(self._answer_xml).strip())
        fields = [(child.tag.rpartition("}")[2], child.text) for child in root]
        return fields if root.tag.endswith("Result") else []

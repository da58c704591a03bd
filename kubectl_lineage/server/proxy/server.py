"""Takes S3 requests on loopback, and passes them and their answers through."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Iterator
from http.client import HTTPException, HTTPResponse
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote
from xml.etree.ElementTree import ParseError
from xml.sax.saxutils import escape

from botocore.exceptions import BotoCoreError, ClientError

from kubectl_lineage.server.proxy import bodies
from kubectl_lineage.server.proxy.transfers import Transfer
from kubectl_lineage.server.proxy.upstream import SIGNED_HEADERS, TIMEOUT, Request, Upstream
from pod_shim.protocol import s3_notes

_OF_ONE_HOP = {"connection", "keep-alive", "proxy-authorization", "proxy-connection", "te", "trailer", "upgrade"}
_NOT_FORWARDED = {*_OF_ONE_HOP, "host", "expect", "authorization", "date", s3_notes.HOOKED_HEADER}
_NOT_FORWARDED |= {"x-amz-date", "x-amz-security-token", "x-amz-content-sha256"}
_PRESIGNING = re.compile(
    r"x-amz-(algorithm|credential|date|expires|signedheaders|signature|security-token)|awsaccesskeyid|signature|expires",
    re.IGNORECASE,
)
_SIGNED_REGION = re.compile(r"Credential=[^,]*/\d{8}/([^/]+)/s3/")


class ProxyServer(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, port: int, upstream: Upstream, record: Callable[[s3_notes.Note], None]) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.upstream, self.record = upstream, record
        self.uploads = s3_notes.Uploads()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: ProxyServer

    def log_message(self, *_: object) -> None:
        """A request line can hold a presigned query."""

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):
            super().handle()

    def _forward(self) -> None:
        self._answering = False
        try:
            request = self._request()
            transfer = Transfer(request)
            with self.server.upstream.exchange(request) as response:
                self._answer(response, transfer)
        except (BotoCoreError, ClientError) as error:
            self._fail(503, "ServiceUnavailable", f"the proxy got no credentials ({type(error).__name__})")
        except (OSError, HTTPException) as error:
            self._fail(502, "BadGateway", f"no answer from {self.server.upstream.url()} ({type(error).__name__})")
        except bodies.BrokenBody as error:
            self._fail(400, "InvalidRequest", str(error))
        except ValueError:  # Its message may quote a header.
            self._fail(400, "InvalidRequest", "bad request")

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = do_OPTIONS = _forward

    def _request(self) -> Request:
        if not self.path.startswith("/"):
            raise bodies.BrokenBody("this is an S3 endpoint, and forwards only to its own upstream")
        headers = {name.lower(): self._header(name) for name in self.headers}
        path, _, query = self.path.partition("?")
        bucket, _, key = unquote(path[1:].encode("latin-1"), errors="surrogateescape").partition("/")
        parameters = parse_qsl(query, keep_blank_values=True, errors="surrogateescape")
        region = _SIGNED_REGION.search(headers.get("authorization", ""))
        request = Request(
            method=self.command,
            bucket=bucket,
            key=key,
            path=path,
            query=[(name, value) for name, value in parameters if not _PRESIGNING.fullmatch(name)],
            headers={name: value for name, value in headers.items() if name not in _NOT_FORWARDED},
            payload=headers.get("x-amz-content-sha256", "UNSIGNED-PAYLOAD"),
            body=None,
            region=region[1] if region else None,
        )
        request.body = self._body(request.headers)
        if request.payload.startswith("STREAMING-AWS4") and request.body:
            _drop_chunk_signatures(request, request.body)
        return request

    def _header(self, name: str) -> str:
        """Only UTF-8 can be signed. Any other header passes as it is."""
        value = ",".join(self.headers.get_all(name, ())).encode("latin-1")
        return value.decode("utf-8", "strict" if name.lower().startswith(SIGNED_HEADERS) else "surrogateescape")

    def _body(self, headers: dict[str, str]) -> Iterator[bodies.Piece] | None:
        if headers.pop("transfer-encoding", "identity").lower() == "chunked":
            headers.pop("content-length", None)
            headers["transfer-encoding"] = "chunked"
            return bodies.without_chunks(self.rfile, [])
        length = headers.get("content-length", "0")
        if not length.isdecimal():
            raise bodies.BrokenBody("Content-Length is not a number")
        return bodies.exactly(self.rfile, int(length)) if int(length) else None

    def _answer(self, response: HTTPResponse, transfer: Transfer) -> None:
        self._answering = True
        hooked = s3_notes.HOOKED_HEADER in self.headers
        self.send_response_only(response.status, response.reason)
        for name, value in response.getheaders():
            if name.lower() not in _OF_ONE_HOP:
                self.send_header(name, value)
        if hooked:
            self.send_header(s3_notes.UPSTREAM_HEADER, self.server.upstream.url())
        if self.close_connection or (response.length is None and not response.chunked):
            self.send_header("Connection", "close")
        try:
            self.end_headers()
            self._copy_body(response, transfer)
        finally:
            if not hooked:
                self._record(response, transfer)

    def _copy_body(self, response: HTTPResponse, transfer: Transfer) -> None:
        chunked = response.chunked and self.command != "HEAD"
        can_splice = self.command == "GET" and self.server.upstream.url().startswith("http:")
        # Chunks are passed on as they come: S3 keeps slow copies alive with white space.
        read = response.read1 if can_splice or response.length is None else response.read
        while piece := read(bodies.PIECE_SIZE):
            self.wfile.write(bodies.as_chunk(piece) if chunked else piece)
            transfer.answer_with(piece)
            if can_splice and (response.length or 0) > bodies.PIECE_SIZE:  # That read emptied the response's buffer.
                for count in bodies.spliced(response.fileno(), self.connection.fileno(), response.length or 0, TIMEOUT):
                    transfer.answered += count
                    response.length = (response.length or 0) - count
                break
        if response.length:
            raise HTTPException("the answer ended early")
        response.close()
        if chunked:
            self.wfile.write(b"0\r\n\r\n")

    def _record(self, response: HTTPResponse, transfer: Transfer) -> None:
        headers = {name.lower(): value for name, value in response.getheaders()}
        try:
            for note in transfer.notes(self.server.upstream.url(), response.status, headers, self.server.uploads):
                self.server.record(note)
        except (ValueError, KeyError, ParseError):
            self.server.record({"gap": "the S3 proxy passed on a call whose answer it could not understand"})

    def _fail(self, status: int, code: str, message: str) -> None:
        """Midway through an answer, only a closed connection tells the client."""
        self.close_connection = True
        if self._answering:
            return
        body = f"<Error><Code>{code}</Code><Message>kubectl-lineage: {escape(message)}</Message></Error>".encode()
        self.send_response_only(status)
        self.send_header("Content-Type", "application/xml")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Connection", "close")
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)


def _drop_chunk_signatures(request: Request, body: Iterator[bodies.Piece]) -> None:
    headers, has_trailer = request.headers, request.payload.endswith("TRAILER")
    request.body = bodies.unsigned_chunks(body, has_trailer)
    headers.pop("content-length", None)
    headers.pop("transfer-encoding", None)
    encodings = [name for name in re.findall(r"[^,\s]+", headers.pop("content-encoding", "")) if name != "aws-chunked"]
    if has_trailer:
        request.payload, headers["transfer-encoding"] = "STREAMING-UNSIGNED-PAYLOAD-TRAILER", "chunked"
        encodings.append("aws-chunked")
    else:
        request.payload = "UNSIGNED-PAYLOAD"
        headers["content-length"] = str(int(headers.pop("x-amz-decoded-content-length", "")))
    if encodings:
        headers["content-encoding"] = ",".join(encodings)

"""The one place that the proxy forwards to, and the credentials that it signs with."""

from __future__ import annotations

import contextlib
import os
import re
import select
import ssl
import threading
import time
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from http.client import HTTPConnection, HTTPResponse, HTTPSConnection
from urllib.parse import quote, unquote_to_bytes, urlsplit

import botocore.session
from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.httpsession import ProxyConfiguration, get_cert_path
from botocore.utils import get_environ_proxies

from kubectl_lineage.server.proxy.bodies import Piece, as_chunk

_REGION = re.compile(r"[a-z0-9-]{1,40}")  # It becomes part of a host name.
TIMEOUT = 300  # Longer than any client's, so that theirs decides.
SIGNED_HEADERS = ("x-amz-", "content-md5")  # By how their names start.
_SEARCH_PAUSE = 30  # A fruitless search for credentials can take seconds.
_MAX_IDLE = 32
_MAX_REGIONS = 1000


@dataclass
class Request:
    method: str
    bucket: str
    key: str
    path: str  # As the client encoded it.
    query: list[tuple[str, str]]
    headers: dict[str, str]  # With lower-case names.
    payload: str  # The value of x-amz-content-sha256.
    body: Iterator[Piece] | None
    region: str | None  # That which the client signed for.


class _Signer(S3SigV4Auth):  # type: ignore[misc]
    def payload(self, request: AWSRequest) -> str:
        return str(request.context["payload"])  # The body streams by, so it cannot be hashed first.


class Upstream:
    def __init__(self, url: str) -> None:
        """An empty URL means AWS."""
        parts = urlsplit(url if "://" in url else f"https://{url}")
        self._url = url and f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"
        self._session = botocore.session.Session()
        self._searching, self._next_search = threading.Lock(), 0.0
        self._regions: dict[str, str] = {}
        self._idle: dict[str, deque[HTTPConnection]] = defaultdict(deque)

    def url(self, region: str = "us-east-1") -> str:
        return self._url or f"https://s3.{region}.amazonaws.com{'.cn' if region.startswith('cn-') else ''}"

    @contextlib.contextmanager
    def exchange(self, request: Request) -> Iterator[HTTPResponse]:
        """Redirects are never followed, but a bucket's region is learnt from them."""
        for may_repeat in (request.body is None, False):
            known = (self._regions.get(request.bucket), request.region, self._region, "us-east-1")
            region = next(region for region in known if region and _REGION.fullmatch(region))
            url = self.url(region)
            connection, reusable = self._connection(url), False
            try:
                response = self._send(connection, url, region, request)
                if self._learn_region(request.bucket, region, response) and may_repeat:
                    continue
                yield response
                reusable = not response.will_close and len(self._idle[url]) < _MAX_IDLE
                return
            finally:
                if reusable:
                    self._idle[url].append(connection)
                else:
                    connection.close()

    def _send(self, connection: HTTPConnection, url: str, region: str, request: Request) -> HTTPResponse:
        # S3 checks the signature against this one spelling of the path and query.
        target = quote(unquote_to_bytes(request.path.encode("latin-1")), safe="/~")
        if request.query:
            target += "?" + "&".join(f"{_encode(name)}={_encode(value)}" for name, value in request.query)
        signed = {name: value for name, value in request.headers.items() if name.startswith(SIGNED_HEADERS)}
        signing = AWSRequest(request.method, url + target, signed)
        signing.context["payload"] = request.payload
        if credentials := self._credentials():
            _Signer(credentials.get_frozen_credentials(), "s3", region).add_auth(signing)
        headers = {**request.headers, "x-amz-content-sha256": request.payload}
        headers.update((name.lower(), value) for name, value in signing.headers.items())
        connection.putrequest(request.method, urlsplit(url).path + target, skip_accept_encoding=True)
        for name, value in headers.items():
            connection.putheader(name, value.encode("utf-8", "surrogateescape"))
        connection.endheaders()
        if request.body:
            _send_body(connection, request.body, chunked="transfer-encoding" in headers)
        return connection.getresponse()

    def _learn_region(self, bucket: str, tried: str, response: HTTPResponse) -> bool:
        region = response.getheader("x-amz-bucket-region", "")
        if response.status not in (301, 307, 400) or region == tried or not _REGION.fullmatch(region):
            return False
        if len(self._regions) > _MAX_REGIONS:
            self._regions.clear()
        self._regions[bucket] = region
        return True

    def _connection(self, url: str) -> HTTPConnection:
        with contextlib.suppress(IndexError):
            while idle := self._idle[url].pop():
                closed = select.poll()
                closed.register(idle.sock, select.POLLIN)
                if not closed.poll(0):
                    return idle
                idle.close()
        parts = urlsplit(url)
        if parts.scheme == "http":
            return HTTPConnection(parts.netloc, timeout=TIMEOUT)
        tunnels = ProxyConfiguration(get_environ_proxies(url))
        tunnel = tunnels.proxy_url_for(url)
        host = urlsplit(tunnel or url).netloc.rpartition("@")[2]
        connection = HTTPSConnection(host, timeout=TIMEOUT, context=self._tls)
        if tunnel:
            connection.set_tunnel(parts.netloc, headers=tunnels.proxy_headers_for(tunnel))
        return connection

    def _credentials(self) -> botocore.credentials.Credentials | None:
        """Looked for at first use, since an init container may write them. Public buckets need none."""
        with self._searching:
            if time.monotonic() < self._next_search:
                return None
            credentials = self._session.get_credentials()
            if credentials is None:
                self._next_search = time.monotonic() + _SEARCH_PAUSE
            return credentials

    @cached_property
    def _region(self) -> str | None:
        return os.environ.get("AWS_REGION") or self._session.get_config_variable("region")

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        return ssl.create_default_context(cafile=self._session.get_config_variable("ca_bundle") or get_cert_path(True))


def _encode(text: str) -> str:
    return quote(text, safe="~", errors="surrogateescape")


def _send_body(connection: HTTPConnection, body: Iterator[Piece], chunked: bool) -> None:
    """S3 may refuse before it has read all. The client must still get that answer, so the rest is read and dropped."""
    refused = False

    def send(data: Piece) -> None:
        nonlocal refused
        try:
            if not refused:
                connection.send(data)
        except (ConnectionError, ssl.SSLError):
            refused = True

    for piece in body:
        send(as_chunk(piece) if chunked else piece)
    if chunked:
        send(b"0\r\n\r\n")

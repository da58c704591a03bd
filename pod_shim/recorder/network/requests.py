"""Turns the HTTP hook's notes into objects, and says which sockets they explain."""

from __future__ import annotations

import json
import re
from typing import TYPE_CHECKING, Callable, NamedTuple
from urllib.parse import SplitResult, unquote, urljoin, urlsplit

from pod_shim.protocol.endpoints import port_of
from pod_shim.protocol.file_names import hub_uri
from pod_shim.protocol.http_notes import AWAITS_BODY, BY_BOTOCORE, BY_TRACKER, UPLOAD_TO_GOOGLE
from pod_shim.recorder.network.hosts import CHOSEN, INSTALLER, PLATFORM, PROXIED, TRACKER
from pod_shim.recorder.network.urls import Headers, Name, name_of, on_google
from pod_shim.recorder.recent import REMEMBERED, remember

if TYPE_CHECKING:
    from pod_shim.protocol.journal import Event
    from pod_shim.protocol.s3_notes import Note
    from pod_shim.recorder.network.connections import Connections
    from pod_shim.recorder.network.downloads import Downloads
    from pod_shim.recorder.network.hosts import Hosts

AddObject = Callable[[str, int, "Note"], None]  # Given the scope and the time.

_PATIENCE = 20 * 10**9  # For a body's hash. After that, the object is listed without.
_MLFLOW = r".*/(ajax-)?api/\d\.0/mlflow/.*"
_FILE_NAME = r".*/[^/]+\.[A-Za-z]\w{0,7}"
_LONGEST_TAG = 200
_LONGEST_STATUS = 64  # Such as a health check's answer.
_RANGE = r"bytes (\d+)-(\d+)/(\d+)?"


class Request(NamedTuple):
    event: Event
    method: str
    url: SplitResult
    status: int
    sent: int | None
    headers: Headers

    @property
    def length(self) -> int | None:
        return _number(self.headers.get("content-length", ""))


class Redirect(NamedTuple):
    name: Name
    headers: Headers


def object_note(side: str, name: Name, **facts: object) -> Note:
    return {"side": side, "uri": name.uri, "endpoint": name.endpoint, "etag": None, "version_id": None, **facts}


class Requests:
    def __init__(self, hosts: Hosts, connections: Connections, downloads: Downloads, add_object: AddObject) -> None:
        self._hosts, self._connections, self._downloads, self._add_object = hosts, connections, downloads, add_object
        self._redirects: dict[str, Redirect] = {}
        self._for_cache: dict[str, None] = {}  # The ETags of what is being put in the hub's cache.
        self._for_commit: dict[str, None] = {}  # The hashes of what is being uploaded to the hub.
        self._waiting: dict[tuple[int, int], tuple[Request, Note | None]] = {}  # No note yet for an upload to Google.

    def caching(self, etag: str) -> None:
        """A cached file counts when it is read, so that a cold cache gives the same record as a warm one."""
        remember(self._for_cache, etag, None)

    def add(self, event: Event, payload: bytes) -> None:
        summary, address, *lines = payload.decode(errors="replace").split("\n")
        number, inode, status, sent, mark, method = summary.split(" ", 5)
        socket = self._connections.sockets.get(int(inode))
        if socket and socket.purpose == INSTALLER:
            return
        headers = {name: value.strip() for name, _, value in (line.partition(":") for line in lines if line)}
        request = Request(event, method, urlsplit(address), int(status), _number(sent), headers)
        is_explained = self._explain(request, (event.process, int(number)), mark)
        if socket:
            socket.in_requests = socket.in_requests or 0
            if is_explained and method != "HEAD":
                socket.in_requests += request.length or 0
                socket.sent_in_requests += request.sent or 0
            socket.has_chatter |= not is_explained
            self._connections.has_news = True

    def add_body(self, event: Event, payload: bytes) -> None:
        number, _, content = payload.decode().partition("\n")
        if waiting := self._waiting.pop((event.process, int(number)), None):
            self._finish(*waiting, content)

    def add_lfs(self, _: Event, sha256: bytes) -> None:
        """Only the commit that follows makes it a file."""
        remember(self._for_commit, sha256.decode(), None)

    def add_pushed(self, event: Event, payload: bytes) -> None:
        size, sha256, source, kind, repository, revision, file = payload.decode(errors="replace").split("\n", 6)
        note = object_note(
            "out", Name(hub_uri(kind, repository, revision, file)), size=int(size), sha256=sha256 or None
        )
        if source:
            modified, _, path = source.partition(" ")
            note["file"] = [path, int(size), int(modified)]
        self._downloads.expect_from_hub(event.process, 0)
        self._add_object(event.scope, event.at, note)

    def add_xet(self, event: Event, payload: bytes) -> None:
        size, sha256, address = payload.decode(errors="replace").split("\n")
        commit = re.search(r"/resolve/([0-9a-f]{40})/", address)
        if commit and (name := name_of(urlsplit(address), {"x-repo-commit": commit[1]}, is_store=False)):
            note = object_note("in", name, size=_number(size))
            self._downloads.expect_from_hub(event.process, note["size"] or 0, note, sha256)

    def flush(self, now: int | None) -> None:
        """Gives up on the bodies that are overdue, or without `now` on all."""
        for key, (request, note) in list(self._waiting.items()):
            if now is None or now - request.event.at > _PATIENCE:
                del self._waiting[key]
                self._finish(request, note, "")

    @property
    def is_waiting(self) -> bool:
        return bool(self._waiting)

    def _explain(self, request: Request, key: tuple[int, int], mark: str) -> bool:
        url, headers = request.url, request.headers
        host, port = url.hostname or "", port_of(url)
        purpose = self._hosts.purpose(host, port)
        if purpose in (PLATFORM, CHOSEN, PROXIED) or mark == BY_TRACKER or re.fullmatch(_MLFLOW, url.path):
            return True
        if mark == BY_BOTOCORE:  # Its own hook notes the objects. Other services, and queries, are not recorded.
            return "x-amz-request-id" in headers and "select-type=" not in url.query
        name = name_of(url, headers, self._hosts.is_store(host, port))
        if request.status < 200:  # The connection goes on as a WebSocket.
            return purpose == TRACKER
        if request.method == "PUT" and url.path.rpartition("/")[2] in self._for_commit:
            return True
        if name and name.is_plain and self._hosts.is_hub_api(host, port, url.path):
            return True
        if request.status >= 300 or request.method in ("HEAD", "DELETE", "OPTIONS"):
            self._follow(request, name)
            return request.method != "POST" or request.status not in (301, 302, 303)  # Those follow a success.
        if UPLOAD_TO_GOOGLE in url.path:
            self._wait(key, request, None, mark)
            return mark == AWAITS_BODY or "location" in headers  # That only begins an upload.
        if not name:
            return _moves_no_object(request)
        joins_parts = not name.is_plain and "uploadId=" in url.query
        if request.method == "GET":
            name, headers = self._origin(request, name)
        is_file = not name.is_plain or re.fullmatch(_FILE_NAME, urlsplit(name.uri).path) is not None
        is_status = request.status == 200 and request.length is not None and request.length <= _LONGEST_STATUS
        is_api = not is_file and (is_status or "json" in headers.get("content-type", ""))
        if request.method == "GET" and not is_api:
            if not joins_parts and not (name.is_on_hub and _etag(headers) in self._for_cache):
                self._wait(key, request, _read_note(request._replace(headers=headers), name), mark)
            return True
        if (request.method == "PUT" and is_file) or joins_parts:
            self._add_object(request.event.scope, request.event.at, _write_note(request, name))
            return True
        return purpose == TRACKER

    def _follow(self, request: Request, name: Name | None) -> None:
        headers, event = request.headers, request.event
        if not name:
            return
        name, headers = self._origin(request, name)
        target = urlsplit(urljoin(request.url.geturl(), request.headers.get("location", "")))
        if "location" in request.headers or name.is_on_hub:  # A mirror may name the revision only when asked by HEAD.
            remember(self._redirects, _place(target), Redirect(name, headers))
        if name.is_on_hub and "x-xet-hash" in headers:  # A native library will fetch it.
            size = _number(headers.get("x-linked-size", "")) or 0
            self._downloads.expect_from_hub(event.process, size, object_note("in", name, size=size), _etag(headers))

    def _origin(self, request: Request, name: Name) -> tuple[Name, Headers]:
        """A CDN's address says less than the one that led to it."""
        earlier = self._redirects.get(_place(request.url))
        if earlier and earlier.name.is_on_hub and "x-repo-commit" not in request.headers:
            return earlier.name, {**request.headers, "x-linked-etag": _etag(earlier.headers)}
        if earlier and name.is_plain and request.url.query:
            return earlier.name, request.headers
        return name, request.headers

    def _wait(self, key: tuple[int, int], request: Request, note: Note | None, mark: str) -> None:
        if mark != AWAITS_BODY:
            self._finish(request, note, "")
            return
        if len(self._waiting) >= REMEMBERED:
            self.flush(None)
        self._waiting[key] = request, note

    def _finish(self, request: Request, note: Note | None, content: str) -> None:
        event = request.event
        if note is None:
            note = _receipt_note(request, bytes.fromhex(content)) if content else None
        elif content and note["range"] is None and note["size"]:
            note["sha256"] = content
            self._downloads.withdraw_arrival(event.process, note["size"])
        if note:
            self._add_object(event.scope, event.at, note)


def _place(url: SplitResult) -> str:
    return unquote(f"{url.hostname}:{port_of(url)}{url.path}?{url.query}")


def _moves_no_object(request: Request) -> bool:
    """Of a request to a store that names none. A form upload, a query and a copy at Google are all POSTs."""
    if request.method == "POST":
        target = f"{request.url.path}?{request.url.query}"
        return re.search(r"/storage/v1/b/?\?|[?&](uploads|delete)\b", target) is not None
    if request.method == "GET":
        return not request.length or re.search("xml|json", request.headers.get("content-type", "xml")) is not None
    return "comp=page" not in request.url.query


def _number(text: str) -> int | None:
    return int(text) if text.isascii() and text.isdecimal() and len(text) < 19 else None


def _etag(headers: Headers) -> str:
    return re.sub(r'^W/|"', "", headers.get("x-linked-etag") or headers.get("etag", ""))[:_LONGEST_TAG]


def _versions(name: Name, headers: Headers) -> dict[str, str | None]:
    """Google's two APIs give one object different ETags, and a weak ETag may stand for different bytes."""
    version = headers.get("x-goog-generation") or headers.get("x-amz-version-id") or headers.get("x-ms-version-id")
    is_weak = headers.get("etag", "").startswith("W/") and not name.is_on_hub
    etag = None if is_weak or "x-goog-generation" in headers else _etag(headers)
    return {"etag": etag or None, "version_id": version[:_LONGEST_TAG] if version and version != "null" else None}


def _read_note(request: Request, name: Name) -> Note:
    headers, size, span = request.headers, request.length, None
    if part := re.match(_RANGE, headers.get("content-range", "")):
        size = _number(part[3] or "")
        span = None if int(part[2]) - int(part[1]) + 1 == size else [int(part[1]), int(part[2])]
    elif request.status == 206 or "transfer-encoding" in headers:  # Several ranges at once, or no true length.
        size = None
    if headers.get("content-encoding", "identity") != "identity":
        size = None
    modified = headers.get("last-modified", "")[:_LONGEST_TAG]
    # The hub names a large file by its SHA-256.
    sha256 = _etag(headers) if name.is_on_hub and re.fullmatch("[0-9a-f]{64}", _etag(headers)) else None
    facts = {"size": size, "range": span, "modified": modified, "sha256": sha256}
    return object_note("in", name, **_versions(name, headers), **facts)


def _write_note(request: Request, name: Name) -> Note:
    """The request that joins an upload's parts holds only their list."""
    is_whole = not re.search(r"\b(uploadId|comp)=|\bx-amz-copy-source", request.url.query)
    size = request.sent if is_whole and request.sent else None
    return object_note("out", name, **_versions(name, request.headers), size=size)


def _receipt_note(request: Request, receipt: bytes) -> Note | None:
    made = json.loads(receipt)
    if not {"bucket", "name", "size"} <= made.keys():
        return None
    name = on_google(request.url, made["bucket"], made["name"])
    return object_note("out", name, size=int(made["size"]), version_id=str(made.get("generation") or "") or None)

"""Serves the page and its answers on loopback, to whoever has the token."""

from __future__ import annotations

import hashlib
import hmac
import inspect
import json
import re
import secrets
import time
from collections.abc import Callable
from socketserver import TCPServer, ThreadingMixIn
from typing import Any, get_type_hints
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer

import bottle
from bottle import HTTPResponse, request

from kubectl_lineage.api.browsing import Browser
from kubectl_lineage.errors import MALFORMED, LineageError
from kubectl_lineage.model.shapes import require
from kubectl_lineage.web.page import html_page
from pod_shim.redaction import mask_text

USUAL_PORT = 7473  # Bookmarks work only while the port stays the same.
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?")  # On any port, since SSH may forward another to ours.
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
_NO_TOKEN = 'Open the link that "kubectl lineage ui" printed. It has a new token each time that command starts.'


class Notices:
    """The store's warnings. It repeats those that still hold whenever it has tried its remotes again."""

    _LIFE = 40  # Seconds.

    def __init__(self) -> None:
        self._heard: dict[str, float] = {}

    def add(self, message: str) -> None:
        self._heard[mask_text(message)] = time.monotonic()

    def current(self) -> list[str]:
        return [message for message, at in list(self._heard.items()) if time.monotonic() - at < self._LIFE]


class Site:
    def __init__(self, browser: Browser, notices: Notices) -> None:
        self.token = secrets.token_urlsafe(24)
        # Browsers send a cookie to every port of a host, so ours opens only the page, which holds no record.
        self._pass = hashlib.sha256(self.token.encode()).hexdigest()
        self._browser, self._notices, self._page = browser, notices, html_page()
        self.app = bottle.Bottle()
        self.app.add_hook("before_request", _refuse_other_sites)
        self.app.get("/", callback=self._serve_page)
        self.app.get("/api/<name:re:[a-z]+>", callback=self._serve_answer)
        self.app.default_error_handler = _plain_error

    def _serve_page(self) -> Any:
        cookie = f"lineage-{request.environ['SERVER_PORT']}"
        # Python's parser gives up at any odd cookie, and other programs on this machine set those.
        has_pass = any(_equals(it.strip(), f"{cookie}={self._pass}") for it in _header("COOKIE").split(";"))
        has_token = _equals(_parameter("token"), self.token)
        if not (has_pass or has_token):
            return _reply(403, "text/plain", f"{_NO_TOKEN}\n")
        if request.query_string and not has_token:  # The page would keep an old link's token in place of the right one.
            return HTTPResponse("", 303, {"Location": "/", **_HEADERS})
        reply = _reply(200, "text/html", self._page)
        reply.set_cookie(cookie, self._pass, httponly=True, samesite="lax", max_age=30 * 86400)
        return reply

    def _serve_answer(self, name: str) -> Any:
        if not _equals(_header("AUTHORIZATION"), f"Bearer {self.token}"):
            return _json(403, {"error": "this tab's token is missing or out of date", "hint": _NO_TOKEN})
        if not (method := getattr(self._browser, name, None)):
            return _json(404, {"error": f'there is no question "{name}"'})
        try:
            arguments = checked_arguments(method, _parameter("with") or "{}")
        except MALFORMED:
            return _json(400, {"error": "this address is not valid", "hint": "Check that all of it was copied."})
        try:
            revision = self._browser.revision()  # First, so that the answer is no older.
            return _json(200, {"answer": method(**arguments), "revision": revision, "notices": self._notices.current()})
        except LineageError as error:
            return _json(200, {"error": str(error), "hint": error.hint})


class _Server(ThreadingMixIn, WSGIServer):
    daemon_threads = True
    request_queue_size = 64

    def server_bind(self) -> None:
        """Without looking up the host's name, which can take seconds."""
        TCPServer.server_bind(self)
        self.server_name, self.server_port = "127.0.0.1", self.server_address[1]
        self.setup_environ()

    def handle_error(self, *_: object) -> None:
        """A browser drops the connections that it no longer needs."""


class _Quiet(WSGIRequestHandler):
    timeout = 60

    def log_message(self, *_: object) -> None:
        """The log would hold the token."""


def listen(site: Site, port: int | None) -> WSGIServer:
    """Without a port, on the usual one, or else on any that is free."""
    try:
        server = _Server(("127.0.0.1", USUAL_PORT if port is None else port), _Quiet)
    except OSError as error:
        if port is None:
            return listen(site, 0)
        raise LineageError(f"cannot listen on port {port}: {error.strerror}", "Choose another with --port.") from None
    server.set_app(site.app)
    return server


def _refuse_other_sites() -> None:
    """A foreign Host is a name that was pointed at this machine, to get around the browser's own checks."""
    host = _header("HOST")
    if not _LOOPBACK.fullmatch(host) or _header("ORIGIN") not in ("", f"http://{host}"):
        raise _reply(403, "text/plain", "This server answers only its own page, at 127.0.0.1 or localhost.\n")


def checked_arguments(method: Callable[..., object], given: str) -> dict[str, Any]:
    arguments: dict[str, Any] = json.loads(given)
    inspect.signature(method).bind(**arguments)
    hints = get_type_hints(method)
    for name, value in arguments.items():
        require(value, hints[name])
        if isinstance(value, int) and not 0 <= value < 2**40:
            raise ValueError(name)
    return arguments


def _header(name: str) -> str:
    return str(request.environ.get(f"HTTP_{name}", ""))


def _parameter(name: str) -> str:
    """Bottle leaves a query's bytes as Latin-1."""
    return str(request.query.get(name, "")).encode("latin-1").decode(errors="replace")


def _equals(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode())


def _plain_error(error: Any) -> str:
    bottle.response.content_type = "text/plain"
    return f"{error.status_line}\n"


def _json(status: int, data: object) -> Any:
    return _reply(status, "application/json", json.dumps(data, separators=(",", ":")))


def _reply(status: int, kind: str, body: str) -> Any:
    return HTTPResponse(body, status, {"Content-Type": f"{kind}; charset=utf-8", **_HEADERS})

"""Runs an application over TLS, with a certificate that is reloaded on rotation, and with metrics."""

from __future__ import annotations

import gc
import logging
import resource
import socket
import ssl
import threading
import time
from pathlib import Path

import prometheus_client
import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from kubectl_lineage.errors import LineageError

_MAX_HEAD = 64 << 10
_RELOAD_INTERVAL = 1


async def _alive(_request: Request) -> Response:
    return PlainTextResponse("ok")


HEALTH_ROUTE = Route("/healthz", _alive)


def certificate_authority(tls_dir: Path) -> str:
    """Read each time, so that new sessions follow a rotation."""
    return (tls_dir / "ca.crt").read_text()


class _BoundedHeads(HttpToolsProtocol):
    """httptools is several times faster than uvicorn's other parser, but would buffer headers without end."""

    _head_bytes = 0

    def data_received(self, data: bytes) -> None:
        self._head_bytes += len(data)
        super().data_received(data)
        if self._head_bytes > _MAX_HEAD:
            self.transport.close()

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._head_bytes = 0
        super().on_message_complete()


def serve(app: Starlette, address: str, port: int, metrics_port: int, tls_dir: Path) -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    pair = tls_dir / "tls.crt", tls_dir / "tls.key"
    config = uvicorn.Config(
        app,
        http=_BoundedHeads,
        ws="none",
        ssl_certfile=pair[0],
        ssl_keyfile=pair[1],
        log_config=None,
        access_log=False,
        proxy_headers=False,
        timeout_keep_alive=120,  # Longer than the API server keeps an idle connection.
        timeout_graceful_shutdown=10,
    )
    try:
        loaded = [path.read_bytes() for path in pair]
        config.load()
    except OSError as error:
        hint = "It must hold tls.crt, tls.key and ca.crt, in PEM."
        raise LineageError(f"cannot load the certificate in {tls_dir}: {error.strerror}", hint) from None
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]  # Each pod keeps a connection open.
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    is_dual = not address and socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if is_dual or ":" in address else socket.AF_INET
    listener = socket.create_server((address, port), family=family, dualstack_ipv6=is_dual)
    prometheus_client.start_http_server(metrics_port, address or ("::" if is_dual else "0.0.0.0"))
    threading.Thread(target=_follow_rotation, args=(config.ssl, pair, loaded), daemon=True).start()
    gc.freeze()  # A full collection of all that was imported would stall a request for tens of milliseconds.
    logging.info("listening on port %d, with metrics on port %d", port, metrics_port)
    uvicorn.Server(config).run([listener])


def _follow_rotation(context: ssl.SSLContext, pair: tuple[Path, Path], seen: list[bytes]) -> None:
    while True:
        time.sleep(_RELOAD_INTERVAL)
        try:
            previous, seen = seen, [path.read_bytes() for path in pair]
            if seen != previous:
                # On a spare context first: a pair that does not match would leave the real one with no key.
                ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(*pair)
                context.load_cert_chain(*pair)
                logging.info("loaded a new certificate")
        except OSError as error:
            logging.warning("keeping the old certificate: %s", error)

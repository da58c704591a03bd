"""Posts frames to the collector. A frame is delivered only once the collector says that it is committed."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from pod_shim.protocol.collector import IDENTITY_FILE, IDENTITY_HEADER, NAMESPACE_HEADER, POD_HEADER, TOKEN_HEADER
from pod_shim.protocol.frames import to_line
from pod_shim.protocol.layout import COLLECTOR_CA_FILE, SHIM_DIR, TOKEN_FILE
from pod_shim.recorder.reading import read_file

if TYPE_CHECKING:
    from http.client import HTTPSConnection

TIMEOUT = 5.0


class CollectorClient:
    def __init__(self, url: str, pod_name: str, folder: str = SHIM_DIR) -> None:
        self._address = url.partition("://")[2]
        namespace = read_file(os.path.join(folder, "pod-namespace")).decode().strip()
        self._sender = {POD_HEADER: pod_name, NAMESPACE_HEADER: namespace}
        self._folder = folder
        self._token = ""
        self._connection: HTTPSConnection | None = None

    def deliver(self, frames: list[bytes]) -> str | None:
        """Returns the collector's name for its storage, if that does not last."""
        body = b"".join(map(to_line, frames))
        status, answer = self._post("/v1/frames", body, self._sender)
        if status == 403:
            self._renew()
            status, answer = self._post("/v1/frames", body, self._sender)
        if status == 413 and len(frames) > 1:
            first = self.deliver(frames[: len(frames) // 2])
            if self.deliver(frames[len(frames) // 2 :]) != first:
                raise ConnectionError("the collector was replaced")
            return first
        if status not in (202, 204):
            raise ConnectionError(f"the collector answered {status}")
        return answer.decode() or None

    def _renew(self) -> None:
        self._token = ""  # The Secret may hold a newer one by now.
        status, token = self._post("/v1/renewals", b"", {IDENTITY_HEADER: self._read(IDENTITY_FILE)})
        if status != 200:
            raise ConnectionError(f"the collector answered {status} to a renewal")
        self._token = token.decode()

    def _post(self, path: str, body: bytes, headers: dict[str, str]) -> tuple[int, bytes]:
        headers = {**headers, TOKEN_HEADER: self._token or self._read(TOKEN_FILE)}
        connection, self._connection = self._connection, None
        is_reused = connection is not None
        connection = connection or self._connect()
        try:
            connection.request("POST", path, body, headers)
            response = connection.getresponse()
            answer = response.status, response.read()
        except OSError:
            connection.close()
            if is_reused:  # The collector closes idle connections.
                return self._post(path, body, headers)
            raise
        self._connection = connection
        return answer

    def _connect(self) -> HTTPSConnection:
        # Imported here, in the relay's thread, because they are slow to load and some Pythons lack `ssl`.
        import http.client
        import ssl

        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.verify_flags |= getattr(ssl, "VERIFY_X509_PARTIAL_CHAIN", 0)  # The authority may be an intermediate.
        context.load_verify_locations(os.path.join(self._folder, COLLECTOR_CA_FILE))
        return http.client.HTTPSConnection(self._address, timeout=TIMEOUT, context=context)

    def _read(self, name: str) -> str:
        with open(os.path.join(self._folder, name)) as file:
            return file.read().strip()

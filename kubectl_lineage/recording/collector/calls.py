"""Calls a collector through the API server's service proxy.

The user's credential never reaches the collector. To prove their rights in a namespace, they take a ticket from it
and write the ticket's digest into a ConfigMap there, which the collector then reads.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
from collections.abc import Iterator
from typing import Any

from kubectl_lineage.cluster.api import Api
from kubectl_lineage.cluster.resources import ApiError, resource_path
from kubectl_lineage.errors import LineageError
from kubectl_lineage.model.objects import Object
from pod_shim.protocol.collector import PROOF_CONFIG_MAP, READING_PROOF_CONFIG_MAP, TOKEN_HEADER

# Seconds. A collector that hangs costs a submission no more than the first of these. Reading waits for the database.
_HASTY_GREETING = 1.0
_GREETING = 5.0
SUBMITTING_PATIENCE = 3.0
_PATIENCE = 15.0
# Where a ticket is redeemed, and the ConfigMap that proves the right to that.
_FULL = ("access", PROOF_CONFIG_MAP)
_ONLY_READING = ("reading", READING_PROOF_CONFIG_MAP)
Body = Object | bytes | None
_BYTES = {"Content-Type": "application/octet-stream"}
_HINTS = {
    403: f"It serves those who may create and patch the ConfigMap {PROOF_CONFIG_MAP} in their namespace.",
    404: "It may be half uninstalled, or older than this plugin: have its Helm chart upgraded.",
}


class CollectorError(LineageError):
    """The collector is installed but did not serve. Submissions go on without it."""

    status = 0  # As in ApiError.


class Caller:
    """Every public method raises CollectorError."""

    def __init__(self, api: Api, namespace: str, service: str) -> None:
        self._api = api
        self._name = f"{namespace}/{service}"
        self._proxy = resource_path("v1", "services", namespace) + f"/https:{service}:https/proxy/v1"
        self._tokens: dict[str, str] = {}
        self._only_read: set[str] = set()

    def may_write(self, namespace: str) -> bool:
        """Known after any call about the namespace."""
        return namespace not in self._only_read

    def json(self, namespace: str, what: str, **query: Any) -> Any:
        with self._explained():
            return json.loads(self.call("GET", namespace, what, **query))

    def call(
        self, method: str, namespace: str, what: str, body: Body = None, patience: float = _PATIENCE, **query: Any
    ) -> bytes:
        def attempt() -> bytes:
            token = self._tokens.get(namespace) or self._prove_any_rights(namespace)
            self._tokens[namespace] = token
            return self._request(method, f"/{namespace}/{what}", token, body, patience, **query)

        had_token = namespace in self._tokens
        with self._explained():
            try:
                return attempt()
            except ApiError as error:
                if error.status != 403 or not had_token:
                    raise
                self._tokens.pop(namespace, None)  # It may have expired.
                return attempt()

    def _request(
        self, method: str, path: str, token: str, body: Body = None, patience: float = _PATIENCE, **query: Any
    ) -> bytes:
        headers = {TOKEN_HEADER: token} | (_BYTES if isinstance(body, bytes) else {})
        return self._api.request(method, f"{self._proxy}/namespaces{path}", body, headers, patience, **query)

    def _prove_any_rights(self, namespace: str) -> str:
        try:
            return self._prove_rights(namespace, _FULL, _GREETING)
        except ApiError as error:
            if error.status != 403:
                raise
            with contextlib.suppress(ApiError):
                token = self._prove_rights(namespace, _ONLY_READING, _GREETING)
                self._only_read.add(namespace)
                return token
            raise

    def _prove_rights_in_haste(self, namespace: str) -> None:
        with self._explained():
            self._tokens[namespace] = self._prove_rights(namespace, _FULL, _HASTY_GREETING)

    def _prove_rights(self, namespace: str, rights: tuple[str, str], patience: float) -> str:
        granting, config_map = rights
        ticket = self._request("GET", f"/{namespace}/ticket", "", patience=patience)
        digest = hashlib.sha256(ticket).hexdigest()
        self._apply_proof(namespace, config_map, digest, {digest: ""})
        try:
            patience = max(patience, SUBMITTING_PATIENCE)
            return self._request("POST", f"/{namespace}/{granting}", ticket.decode(), patience=patience).decode()
        finally:
            with contextlib.suppress(ApiError):  # A digest that stays behind is of no use to anyone.
                self._apply_proof(namespace, config_map, digest, {})

    def _apply_proof(self, namespace: str, config_map: str, digest: str, data: dict[str, str]) -> None:
        """Server-side apply under a manager of its own, so that proofs made at the same time keep each other."""
        body = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": config_map}}
        path = resource_path("v1", "configmaps", namespace, config_map)
        headers = {"Content-Type": "application/apply-patch+yaml"}
        content = body | {"data": data} if data else body
        self._api.request("PATCH", path, content, headers, fieldManager=f"lineage-{digest[:16]}")

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except ApiError as error:
            reason = str(error) if error.status else "no answer came in time"
            failure = CollectorError(
                f"the collector {self._name} cannot be used: {reason}", _HINTS.get(error.status, "")
            )
            failure.status = error.status
            raise failure from None
        except (ValueError, KeyError, TypeError):
            raise CollectorError(f"the Service {self._name} did not answer as a collector does") from None

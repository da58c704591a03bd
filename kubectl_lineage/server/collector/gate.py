"""Decides who may call the collector. docs/security.md describes the tokens."""

from __future__ import annotations

import asyncio
import hashlib
import re

from prometheus_client import Counter
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from kubectl_lineage.cluster.api import Api
from kubectl_lineage.cluster.resources import resource_path
from kubectl_lineage.recording.collector.client import announcements
from kubectl_lineage.server.limits import RateLimit
from kubectl_lineage.server.tokens import Grant, Purpose, Signer
from pod_shim.protocol.collector import (
    IDENTITY_AUDIENCE,
    IDENTITY_HEADER,
    NAMESPACE_HEADER,
    PROOF_CONFIG_MAP,
    READING_PROOF_CONFIG_MAP,
    TOKEN_HEADER,
)

_TICKET_LIFETIME = 60
_ACCESS_LIFETIME = 600
_CHECKS_A_SECOND = 50  # For each caller's address. Each costs a call to the API server.
_NAME = re.compile(r"[\w.-]{0,253}", re.ASCII)
_NUMBER = re.compile(r"[0-9]{1,18}")
_RENEWALS = Counter("lineage_collector_renewals", "Sessions renewed by pods.")


class Gate:
    def __init__(self, api: Api, signer: Signer, session_lifetime: float) -> None:
        self._api, self._signer, self._session_lifetime = api, signer, session_lifetime
        self._check_rate = RateLimit(_CHECKS_A_SECOND)
        self._announced: set[str] = set()

    def grant(self, request: Request, *purposes: Purpose, may_be_expired: bool = False) -> Grant:
        grant = self._signer.read(request.headers.get(TOKEN_HEADER, ""))
        if not grant or grant.purpose not in purposes:
            raise HTTPException(403, "the token is not valid here")
        named = request.path_params.get("namespace") or request.headers.get(NAMESPACE_HEADER)
        if named and named != grant.namespace:
            raise HTTPException(403, "the token is for another namespace")
        if grant.is_expired and not may_be_expired:
            raise HTTPException(403, "the token has expired")
        return grant

    def to_read(self, request: Request) -> str:
        """The namespace."""
        return self.grant(request, "access", "reading").namespace

    def to_write(self, request: Request) -> str:
        return self.grant(request, "access").namespace

    def session_token(self, session: Grant) -> str:
        return self._signer.issue(session, self._session_lifetime)

    async def check_is_user(self, request: Request) -> None:
        """Users can read the collector's announcement, and so know its UID. A stranger on the pod network does not."""
        shown = request.headers.get(TOKEN_HEADER, "")
        if shown not in self._announced:
            self._check_rate.spend(_address(request))
            self._announced = {each.uid for each in await asyncio.to_thread(announcements, self._api)}
        if shown not in self._announced:
            raise HTTPException(403, "only users of the cluster may list namespaces")

    async def renew(self, request: Request) -> Response:
        """An expired token alone renews nothing: it must come with the identity of a live pod in its namespace."""
        session = self.grant(request, "session", may_be_expired=True)
        self._check_rate.spend(_address(request))
        spec = {"token": request.headers.get(IDENTITY_HEADER) or "none", "audiences": [IDENTITY_AUDIENCE]}
        path = resource_path("authentication.k8s.io/v1", "tokenreviews")
        review = await asyncio.to_thread(self._api.create, path, {"spec": spec})
        user = review["status"].get("user", {}).get("username", "") if review["status"].get("authenticated") else ""
        if not user.startswith(f"system:serviceaccount:{session.namespace}:"):
            raise HTTPException(403, "only a pod in the session's namespace can renew it")
        _RENEWALS.inc()
        return PlainTextResponse(self.session_token(session))

    async def issue_ticket(self, request: Request) -> Response:
        ticket = Grant("ticket", checked(request.path_params["namespace"]))
        return PlainTextResponse(self._signer.issue(ticket, _TICKET_LIFETIME))

    async def grant_access(self, request: Request) -> Response:
        return await self._redeem(request, "access", PROOF_CONFIG_MAP)

    async def grant_reading(self, request: Request) -> Response:
        return await self._redeem(request, "reading", READING_PROOF_CONFIG_MAP)

    async def _redeem(self, request: Request, purpose: Purpose, config_map: str) -> Response:
        namespace = self.grant(request, "ticket").namespace
        self._check_rate.spend(_address(request))
        path = resource_path("v1", "configmaps", namespace, config_map)
        proofs = (await asyncio.to_thread(self._api.find, path) or {}).get("data", {})
        if hashlib.sha256(request.headers[TOKEN_HEADER].encode()).hexdigest() not in proofs:
            raise HTTPException(403, f"the ticket's digest is not in the ConfigMap {config_map}")
        lifetime = min(_ACCESS_LIFETIME, self._session_lifetime)
        return PlainTextResponse(self._signer.issue(Grant(purpose, namespace), lifetime))


def checked(text: str, pattern: re.Pattern[str] = _NAME) -> str:
    if not pattern.fullmatch(text):
        raise HTTPException(400, "a name or number in the request is malformed")
    return text


def name_in(request: Request, parameter: str) -> str:
    return checked(request.query_params.get(parameter, ""))


def number_in(request: Request, parameter: str) -> int:
    return int(checked(request.query_params.get(parameter, "0"), _NUMBER))


def _address(request: Request) -> str:
    return request.client.host if request.client else ""

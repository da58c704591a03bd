"""Limits on the size and rate of requests."""

from __future__ import annotations

import asyncio
import time

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request

_BODY_PATIENCE = 15
_BURST_SECONDS = 4
_MAX_KEYS = 10_000


async def read_body(request: Request, limit: int) -> bytes:
    too_large = HTTPException(413, f"a request may hold {limit} bytes")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large

    async def read() -> bytes:
        body = bytearray()
        async for piece in request.stream():
            body += piece
            if len(body) > limit:
                raise too_large
        return bytes(body)

    try:
        return await asyncio.wait_for(read(), _BODY_PATIENCE)
    except (asyncio.TimeoutError, ClientDisconnect):
        raise HTTPException(408, "the request did not arrive whole") from None


class RateLimit:
    """Allows each key `rate` units a second, and a few seconds' worth at once."""

    def __init__(self, rate: float) -> None:
        self._rate = rate
        self._paid_until: dict[str, float] = {}

    def spend(self, key: str, units: int = 1) -> None:
        now = time.monotonic()
        paid_until = max(self._paid_until.get(key, now), now)
        if paid_until - now > _BURST_SECONDS:
            raise HTTPException(429, "too many requests", {"Retry-After": "1"})
        if len(self._paid_until) > _MAX_KEYS:
            self._paid_until = {other: until for other, until in self._paid_until.items() if until > now}
        self._paid_until[key] = paid_until + units / self._rate

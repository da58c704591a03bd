"""Keeps calls to the API server off the webhook's path while a namespace is busy."""

from __future__ import annotations

import asyncio
import logging
import math
import time
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor

from prometheus_client import Counter

from kubectl_lineage.errors import LineageError

_TRUSTED_FOR = 10  # Seconds.
_MOST_BEHIND = 16  # So that a burst of workloads cannot get further ahead of their objects than a pod takes to start.
_HEAD_START = 0.002  # For the answer, which would otherwise wait for the interpreter while a thread works.
_LATE_FAILURES = Counter("lineage_webhook_late_failures", "Steps that failed after their workload was admitted.")


class Routine:
    """A step that is waited for, unless it has lately succeeded for the same key. Then it runs behind the answer."""

    def __init__(self, repeat_after: float) -> None:
        self._repeat_after = repeat_after
        self._succeeded_at: dict[Hashable, float] = {}
        self._behind: set[asyncio.Task[None]] = set()
        self._pool = ThreadPoolExecutor(4)

    async def run(self, key: Hashable, step: Callable[[], None]) -> None:
        age = time.monotonic() - self._succeeded_at.get(key, -math.inf)
        if age < self._repeat_after:
            return
        if age > _TRUSTED_FOR or len(self._behind) >= _MOST_BEHIND:
            await self._attempt(key, step)
        else:
            self._succeeded_at[key] = time.monotonic()
            self._behind.add(task := asyncio.create_task(self._attempt_later(key, step)))
            task.add_done_callback(self._behind.discard)

    async def _attempt(self, key: Hashable, step: Callable[[], None]) -> None:
        try:
            await asyncio.wrap_future(self._pool.submit(step))
        except Exception:
            self._succeeded_at.pop(key, None)
            raise
        self._succeeded_at[key] = time.monotonic()

    async def _attempt_later(self, key: Hashable, step: Callable[[], None]) -> None:
        await asyncio.sleep(_HEAD_START)
        try:
            await self._attempt(key, step)
        except (LineageError, OSError) as error:
            _LATE_FAILURES.inc()
            logging.warning("after a workload was admitted in %s: %s", key, error)

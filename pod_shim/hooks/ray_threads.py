"""Carries a Ray call's scope into the threads, executors and coroutines that work for it.

Each patch sits below the code that catches exceptions, so the user's tracebacks stay as they were.
"""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Coroutine
from concurrent.futures import thread as executors
from typing import Any, Callable

from pod_shim.hooks import set_scope
from pod_shim.hooks.wrapping import hide_frame

# Threads that a call started and that are still alive, except those of executors, which only work when asked.
in_background: set[int] = set()


class _Current(threading.local):
    scope = ""


_current = _Current()


def enter(scope: str) -> str:
    """Switches this thread to a scope, and returns the one it had."""
    previous = _current.scope
    if scope != previous:
        _current.scope = scope
        set_scope(scope)
    return previous


def carry_scopes() -> None:
    _remember_scope(threading.Thread, "start")
    _remember_scope(executors._WorkItem, "__init__")
    _run_in_scope(threading.Thread, "_bootstrap_inner")
    _run_in_scope(executors._WorkItem, "run")
    hand_over = asyncio.run_coroutine_threadsafe

    # This is how Ray starts an async actor's calls, and how s3fs reaches its own event loop.
    def run_coroutine_threadsafe(coro: Any, loop: asyncio.AbstractEventLoop) -> Any:
        if _current.scope and loop.get_task_factory() is None:
            loop.set_task_factory(_make_task)
        return hand_over(_scoped(coro), loop)

    asyncio.run_coroutine_threadsafe = run_coroutine_threadsafe


def _remember_scope(owner: type, name: str) -> None:
    original = getattr(owner, name)

    def method(self: Any, *arguments: Any, **options: Any) -> Any:
        self._lineage_scope = _current.scope
        return original(self, *arguments, **options)

    setattr(owner, name, method)


def _run_in_scope(owner: type, name: str) -> None:
    original = getattr(owner, name)

    def method(self: Any, *arguments: Any) -> Any:
        previous = enter(getattr(self, "_lineage_scope", ""))
        if _current.scope and getattr(self, "_target", executors._worker) is not executors._worker:
            in_background.add(id(self))
        try:
            return original(self, *arguments)
        finally:
            in_background.discard(id(self))
            enter(previous)

    setattr(owner, name, method)


def _make_task(loop: asyncio.AbstractEventLoop, coroutine: Any, **options: Any) -> Any:
    return asyncio.Task(_scoped(coroutine), loop=loop, **options)


def _scoped(coroutine: Any) -> Any:
    wanted = _current.scope and asyncio.iscoroutine(coroutine) and not isinstance(coroutine, _ScopedCoroutine)
    return _ScopedCoroutine(coroutine, _current.scope) if wanted else coroutine


def _step(name: str) -> Callable[..., Any]:
    def method(self: _ScopedCoroutine, *arguments: Any) -> Any:
        previous = enter(self.scope)
        try:
            return getattr(self.coroutine, name)(*arguments)
        except BaseException as error:
            hide_frame(error)
            raise
        finally:
            enter(previous)

    return method


class _ScopedCoroutine(Coroutine):  # type: ignore[type-arg]
    """Switches the event loop's thread to a scope for each step of a coroutine."""

    def __init__(self, coroutine: Any, scope: str) -> None:
        self.coroutine, self.scope = coroutine, scope

    send, throw, close = _step("send"), _step("throw"), _step("close")

    def __await__(self) -> Any:
        return self.coroutine.__await__()

    def __getattr__(self, name: str) -> Any:
        return getattr(self.coroutine, name)

"""Has a store's remotes synced in the background, and waits for that only as long as the caller will."""

from __future__ import annotations

import json
import os
import select
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, NamedTuple

from kubectl_lineage.errors import LineageError
from kubectl_lineage.settings import Settings
from kubectl_lineage.store import Store
from kubectl_lineage.subscriptions import Subscription, Subscriptions, start_sync
from kubectl_lineage.sync.addresses import configured_address

if TYPE_CHECKING:
    from kubectl_lineage.sync.exchange import Report

_SENDING_PATIENCE = 10  # Seconds.
_FRESH_FOR = 60  # Seconds after a whole fetch in which a slow remote is not worth a warning.


class Staleness(NamedTuple):
    """Why the store may lack what a remote has."""

    reason: str
    is_expected: bool = False  # The user's own filters are the cause, or the store was fresh a moment ago.


def catch_up(store: Store, settings: Settings, patience: float) -> list[Staleness]:
    """Waits at most `patience` seconds. What is still being fetched then is there for the next question."""
    try:
        return list(_staleness(store, settings, patience))
    except (LineageError, OSError) as error:  # The store can still answer.
        return [Staleness(str(error))]


def _staleness(store: Store, settings: Settings, patience: float) -> Iterator[Staleness]:
    subscriptions = Subscriptions(store.identity).all()
    yield from (Staleness(f"it only sends to {each}", is_expected=True) for each in subscriptions if not each.fetches)
    for subscription, news in _news(store.folder, [each for each in subscriptions if each.fetches], patience, lines=1):
        if trouble := _trouble(subscription, news):
            yield Staleness(trouble, is_expected=news is None and _is_fresh(store, subscription))
        elif news and news["left_out"]:
            yield Staleness(f"filters leave out {news['left_out']:,} runs of {subscription}", is_expected=True)
    if settings.remote and configured_address(settings, store.folder) not in (each.address for each in subscriptions):
        yield Staleness(f"this store has never been synced with {settings.remote}")


def note_fetched(store: Store, subscription: Subscription, report: Report) -> None:
    stamp = subscription.side_file(store.folder, "fetched")
    if subscription.fetches and not report.skipped:
        stamp.touch()
    else:
        stamp.unlink(missing_ok=True)


def _is_fresh(store: Store, subscription: Subscription) -> bool:
    stamp = subscription.side_file(store.folder, "fetched")
    return stamp.exists() and 0 <= time.time() - stamp.stat().st_mtime < _FRESH_FOR


def send_now(store: Store) -> list[str]:
    """Returns why a remote may not have what is new here. It then gets that with a later sync."""
    try:
        subscriptions = Subscriptions(store.identity).all()
        if not (sending := [each for each in subscriptions if each.sends]):
            return [f"this store only fetches from {each}" for each in subscriptions]
        troubles = (_trouble(*each) for each in _news(store.folder, sending, _SENDING_PATIENCE, lines=2))
        return list(filter(None, troubles))
    except (LineageError, OSError) as error:
        return [str(error)]


def _trouble(subscription: Subscription, news: dict[str, Any] | None) -> str | None:
    if news is None:
        return f"the sync with {subscription} has not finished"
    if "failure" in news:
        return f"the sync with {subscription} failed: {news['failure']}"
    return f"in {subscription}, {news['problems'][0]}" if news["problems"] else None


def _news(
    folder: Path, subscriptions: list[Subscription], patience: float, lines: int
) -> Iterator[tuple[Subscription, dict[str, Any] | None]]:
    """What each sync last said, once it has said so many lines. None if time ran out."""
    deadline = time.monotonic() + patience
    processes = [start_sync(folder, each, is_awaited=True) for each in subscriptions]
    for subscription, process in zip(subscriptions, processes, strict=True):
        assert process.stdout
        with process.stdout:
            yield subscription, _last_said(process.stdout, lines, deadline)


def _last_said(output: IO[bytes], lines: int, deadline: float) -> dict[str, Any] | None:
    said, waiting = b"", select.poll()  # A long-lived program may have more files open than `select` takes.
    waiting.register(output, select.POLLIN)
    while said.count(b"\n") < lines:
        if not waiting.poll(max(deadline - time.monotonic(), 0) * 1000):
            return None
        if not (more := os.read(output.fileno(), 1 << 16)):
            break
        said += more
    *whole_lines, _ = said.split(b"\n")
    news: list[dict[str, Any]] = [json.loads(line) for line in whole_lines[:lines]]
    if len(news) == lines or (news and "failure" in news[-1]):
        return news[-1]
    return {"failure": "it was ended"}

"""The process that syncs by itself, after a run and before an answer. `subscriptions.start_sync` starts it.

It prints a line of JSON when it has fetched, and another when it has sent: a Report's problems, or what stopped it.
"""

from __future__ import annotations

import fcntl
import json
import os
import select
import signal
import sys
from contextlib import nullcontext, suppress
from typing import BinaryIO

from kubectl_lineage.errors import LineageError
from kubectl_lineage.store import Store
from kubectl_lineage.subscriptions import Subscription, failure_noted, take_failures
from kubectl_lineage.sync.exchange import Report
from kubectl_lineage.sync.keeping_up import note_fetched
from kubectl_lineage.sync.remote import opened
from kubectl_lineage.sync.syncing import sync

_PATIENCE = 600  # Seconds without progress, after which the process ends. The largest run takes less.
_TURN_PATIENCE = 60  # Seconds that it waits for an earlier one.
_NEXT, _WORKING = 0, 1  # The bytes of the lock file that stand for those places.
_RETRY = 20  # Milliseconds.


def main() -> None:
    fields, is_awaited = json.load(sys.stdin)
    subscription, pipe = Subscription(**fields), os.dup(1)
    os.dup2(2, 1)  # A driver may print, as when it wants a login.
    try:
        store = Store.open(create=False)
        with (
            open(subscription.side_file(store.folder, "lock"), "ab") as lock,
            nullcontext() if is_awaited else failure_noted(store.folder, subscription),
        ):
            if _take_turn(lock, pipe):
                _sync(store, subscription, pipe)
    except (LineageError, OSError) as error:
        _tell(pipe, {"failure": str(error)})


def _take_turn(lock: BinaryIO, pipe: int) -> bool:
    """One works, and one is next. Any other leaves its work to that one once its command has stopped waiting."""
    signal.alarm(_TURN_PATIENCE)
    command = select.poll()
    command.register(pipe, select.POLLHUP)
    while not _took(lock, _NEXT):
        if command.poll(_RETRY):
            return False
    fcntl.lockf(lock, fcntl.LOCK_EX, 1, _WORKING)
    fcntl.lockf(lock, fcntl.LOCK_UN, 1, _NEXT)
    return True


def _took(lock: BinaryIO, byte: int) -> bool:
    try:
        fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, byte)
    except (BlockingIOError, PermissionError):
        return False
    return True


def _sync(store: Store, subscription: Subscription, pipe: int) -> None:
    def keep_alive(*_: object) -> None:
        signal.alarm(_PATIENCE)

    def on_fetched(report: Report) -> None:
        note_fetched(store, subscription, report)
        _tell(pipe, {"problems": report.skipped, "left_out": len(report.left_out)})

    keep_alive()
    with opened(store, subscription, may_create=False) as remotes:
        report = sync(store, remotes, subscription, progress=keep_alive, on_fetched=on_fetched)
    if report.refused:
        raise LineageError(report.refused[0])
    if subscription.sends:
        take_failures(store.folder, subscription)  # They have been made good.
    _tell(pipe, {"problems": []})


def _tell(pipe: int, news: dict[str, object]) -> None:
    with suppress(BrokenPipeError):  # The command has stopped waiting.
        os.write(pipe, json.dumps(news).encode() + b"\n")

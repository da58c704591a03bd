"""What a remote must be able to do: hold entries by name, which never change once they are there."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from kubectl_lineage.subscriptions import COLLECTOR, Subscription

if TYPE_CHECKING:
    from kubectl_lineage.model.events import Event
    from kubectl_lineage.model.summaries import RunSummary
    from kubectl_lineage.store import Store


class Unreadable(Exception):
    """An entry cannot be taken. The message completes "it is"."""


class Refused(Exception):
    """The remote does not take an entry, as when it is full. The message says why."""


class Remote(ABC):
    """Entries are read, written and deleted from several threads. A failure is a LineageError or an OSError."""

    key: str  # Stays the same while it holds the same history.
    namespace: str | None = None  # If it is set, the remote is trusted only on that namespace, and on local runs.
    is_writable = True
    is_new = False  # Whether this sync made it.
    drops_entries = False  # If it does so on purpose, they are not sent again.

    @abstractmethod
    def names(self) -> Iterable[str]: ...

    @abstractmethod
    def read(self, name: str) -> bytes | None:
        """None if it is not there. May raise Unreadable."""

    @abstractmethod
    def write(self, name: str, content: bytes) -> None:
        """Whole or not at all, and lasting once it returns. May raise Refused."""

    @abstractmethod
    def delete(self, name: str) -> None:
        """It need not be there. May raise Refused."""

    def keep(self, names: list[str]) -> None:  # noqa: B027
        """A remote that drops old entries must keep these for as long as the one that is written next."""

    def takes_run(self, run: RunSummary) -> bool:
        return True

    def takes_event(self, event: Event) -> bool:
        return True

    def unattended(self, store: Store, earliest: float | None, dry_run: bool, restores: bool) -> Iterable[str]:
        """Stores what the remote has newly heard from the cluster itself, and gives the IDs of those runs."""
        return ()

    def forget(self, erasure: Event) -> None:  # noqa: B027
        """Drops what it has heard of an erased run from the cluster itself."""


@contextmanager
def opened(store: Store, subscription: Subscription, may_create: bool, dry_run: bool = False) -> Iterator[list[Remote]]:
    """A collector is a remote for each namespace."""
    if subscription.address == COLLECTOR:
        from kubectl_lineage.sync.collector import collector_remotes

        with collector_remotes(store, subscription) as remotes:
            yield remotes
    else:
        from kubectl_lineage.sync.folders import open_folder

        yield [open_folder(subscription.address, may_create, dry_run)]

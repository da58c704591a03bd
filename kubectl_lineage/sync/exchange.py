"""What the steps of one sync with one remote share."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import TypeVar

from kubectl_lineage.answers.runs import moment_ago
from kubectl_lineage.model.events import Event, EventKind
from kubectl_lineage.store import Store
from kubectl_lineage.store.exchanges import Sent
from kubectl_lineage.subscriptions import Subscription
from kubectl_lineage.sync.names import in_a_name
from kubectl_lineage.sync.remote import Remote

Item = TypeVar("Item")
Result = TypeVar("Result")
OnProgress = Callable[[str, int, int], None]  # What is being done, how many are done, and of how many.
_AT_ONCE = 8


@dataclass
class Report:
    """Runs are given by their IDs."""

    fetched: set[str] = field(default_factory=set)
    sent: set[str] = field(default_factory=set)
    erased: set[str] = field(default_factory=set)
    fetched_events: Counter[EventKind] = field(default_factory=Counter)
    sent_events: Counter[EventKind] = field(default_factory=Counter)
    left_out: set[str] = field(default_factory=set)  # Not fetched, because of a filter.
    skipped: list[str] = field(default_factory=list)  # Why entries were not fetched.
    refused: list[str] = field(default_factory=list)  # Why others were not sent.
    is_new: bool = False  # Whether the remote was made now.


class Exchange:
    def __init__(
        self,
        store: Store,
        remote: Remote,
        subscription: Subscription,
        report: Report,
        progress: OnProgress,
        dry_run: bool,
    ) -> None:
        self.store, self.remote, self.subscription, self.report = store, remote, subscription, report
        self.progress, self.dry_run = progress, dry_run
        self.earliest = moment_ago(subscription.since, "--since")
        self.unsaved: list[Event] = []  # Those that a dry run has read.
        self.look()

    def look(self) -> None:
        self.names = set(() if self.remote.is_new and self.dry_run else self.remote.names())
        self.has_changed = False  # Whether the remote was found to differ from those names.
        with self.store.transaction(write=False):
            self.exchanged = self.store.exchanges.exchanged(self.remote.key)

    def is_wanted(self, namespace: str, moment: int) -> bool:
        wanted = self.subscription.namespace
        is_recent = self.earliest is None or moment >= self.earliest
        return is_recent and (wanted is None or in_a_name(wanted) == in_a_name(namespace))

    def still_holds(self, sent: Sent) -> bool:
        """Whether the remote has all that it should of a run, given that the run has not changed."""
        if self.subscription.with_snapshots and not sent.with_snapshots:
            return False
        return self.remote.drops_entries or self.names.issuperset(sent.names)

    def erased(self) -> set[tuple[str, str]]:
        """The namespace, as in a name, and the ID of each erased run."""
        erasures = self.store.events.history("erase") + [each for each in self.unsaved if each.kind == "erase"]
        return {(in_a_name(namespace), each.subject) for each in erasures for namespace in each.namespaces}


def overlapped(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[tuple[Item, Future[Result]]]:
    """Works on a few items ahead, in threads, and yields them in order."""
    pool = ThreadPoolExecutor(_AT_ONCE)
    try:
        pending: deque[tuple[Item, Future[Result]]] = deque()
        for item in items:
            pending.append((item, pool.submit(work, item)))
            if len(pending) > _AT_ONCE:
                yield pending.popleft()
        yield from pending
    finally:
        pool.shutdown(wait=False)  # Ctrl-C must not wait for a remote that hangs.

"""Opens the store for one question: fresh from its remotes, unchanging meanwhile, and scoped as kubectl's flags say."""

from __future__ import annotations

import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from kubectl_lineage.answers.runs import Scope
from kubectl_lineage.cluster.arguments import KubectlArguments
from kubectl_lineage.errors import LineageError
from kubectl_lineage.model import Cluster
from kubectl_lineage.model.roles import Roles
from kubectl_lineage.settings import Settings
from kubectl_lineage.store import Store
from kubectl_lineage.sync.keeping_up import Staleness, catch_up

if TYPE_CHECKING:
    from kubectl_lineage.answers.question import Question

_CLUSTER_FLAGS = ("context", "cluster", "server", "kubeconfig")
# In seconds: how long a question waits for the remotes, and how long later questions then do without them.
_FETCH_PATIENCE, _FRESH_FOR = 1, 30


class StoreAccess:
    def __init__(
        self,
        folder: Path,
        settings: Settings,
        kubectl: KubectlArguments,
        progress: Callable[[int], None] = lambda _: None,
        warn: Callable[[str], None] = warnings.warn,
    ) -> None:
        self.folder = folder
        self._settings, self._warn = settings, warn
        self._caught_up: float | None = None
        self._roles, self._kubectl, self._progress = Roles(settings.role), kubectl, progress

    @contextmanager
    def opened(self, namespace: str | None = None, write: bool = False) -> Iterator[tuple[Store, Scope]]:
        """For commands that have no method here. It is not part of the documented API, nor is `question`."""
        store = Store.open(self.folder, create=False)
        if self._caught_up is None or time.monotonic() - self._caught_up > _FRESH_FOR:
            for staleness in self._catch_up(store, _FETCH_PATIENCE):
                if not staleness.is_expected:
                    self._warn(f'the answer may be stale: {staleness.reason}. Run "kubectl lineage sync".')
        with store.transaction(write):
            yield store, Scope(namespace, self._chosen_cluster(store), self._current_cluster)

    @contextmanager
    def question(self, namespace: str | None = None, exclude: Sequence[str] = ()) -> Iterator[Question]:
        from kubectl_lineage.answers.question import Question

        with self.opened(namespace) as (store, scope), store.reading() as index:
            yield Question(store, index, self._roles, scope, exclude, self._progress)

    def _catch_up(self, store: Store, patience: float) -> list[Staleness]:
        """Fetches what is new in the store's remotes, and returns why it may still lack some."""
        staleness = catch_up(store, self._settings, patience)
        self._caught_up = time.monotonic()
        return staleness

    def _chosen_cluster(self, store: Store) -> Cluster | None:
        if not (choice := next(filter(None, map(self._kubectl.last, _CLUSTER_FLAGS)), None)):
            return None
        if not any(run.cluster for run in store.catalog.all()):  # Then it does not matter where that is.
            return Cluster(choice)
        from kubectl_lineage.cluster.kubeconfig import current_context

        return Cluster(current_context(self._kubectl).address)

    def _current_cluster(self) -> Cluster | None:
        from kubectl_lineage.cluster.kubeconfig import current_context, read_again

        read_again()
        with suppress(LineageError):
            return Cluster(current_context(self._kubectl).address)
        return None

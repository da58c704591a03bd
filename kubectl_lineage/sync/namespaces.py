"""One namespace in a collector, as a remote. Entries are sealed and opened here, so the collector can read none."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from hashlib import sha256
from typing import NamedTuple

from nacl.public import PrivateKey, PublicKey, SealedBox

from kubectl_lineage.cluster.api import Api
from kubectl_lineage.cluster.resources import ApiError
from kubectl_lineage.keys import unseal
from kubectl_lineage.model import Cluster
from kubectl_lineage.model.events import Event
from kubectl_lineage.model.summaries import RunSummary
from kubectl_lineage.recording.collector.client import CollectorError, Holding, Overview
from kubectl_lineage.recording.collector.history import SealedEntries
from kubectl_lineage.recording.namespace.keys import namespace_key
from kubectl_lineage.store import Store
from kubectl_lineage.subscriptions import Subscription
from kubectl_lineage.sync.names import RunName
from kubectl_lineage.sync.remote import Refused, Remote, Unreadable
from kubectl_lineage.sync.unattended import Unattended
from pod_shim.protocol.collector import EVENT_PREFIX


class Scope(NamedTuple):
    subscription: Subscription
    cluster: Cluster
    is_home: bool  # Whether it is the namespace that gets what belongs to none.

    def takes_run(self, namespace: str, run: RunSummary) -> bool:
        if run.workload.is_local:
            return self.is_home and self.subscription.with_local
        return run.workload.namespace == namespace and bool(run.cluster and run.cluster.matches(self.cluster))

    def takes_event(self, namespace: str, event: Event) -> bool:
        if namespace in event.namespaces:
            return True
        return self.is_home and (not event.namespaces or ("" in event.namespaces and self.subscription.with_local))


def key_digest(key: PrivateKey) -> str:
    return sha256(bytes(key.public_key)).hexdigest()[:16]


class NamespaceRemote(Remote):
    """What is sealed to one key. A namespace that is made again has a new key, and so starts with no history."""

    namespace: str

    def __init__(
        self, api: Api, holding: Holding, overview: Overview, key: PrivateKey | None, scope: Scope, is_current: bool
    ) -> None:
        """`key` is None if the namespace has none yet. Only the current key's remote takes anything."""
        self.namespace, self.drops_entries = holding.namespace, overview.drops_entries
        self.is_writable = holding.collector.may_write(holding.namespace)
        self._api, self._collector, self._scope, self._is_current = api, holding.collector, scope, is_current
        self._database = f"collector/{overview.identity}/{holding.namespace}"
        self._unattended = Unattended(holding, self._database, scope.subscription.since)
        self._making_key = threading.Lock()
        self._local_runs: set[str] = set()  # Those that it was last seen to hold.
        self._use(key)

    def _use(self, key: PrivateKey | None) -> None:
        digest = key_digest(key) if key else ""
        self.key, self._entries = f"{self._database}/{digest}", SealedEntries(self._collector, self.namespace, digest)
        self._keys = [key] if key else []

    def names(self) -> Iterable[str]:
        names = list(self._entries.names())
        self._local_runs = {run.run for run in map(RunName.parse, names) if run and not run.namespace}
        return names

    def read(self, name: str) -> bytes | None:
        reading = self._entries.read_in_turn if name.startswith(("run.", EVENT_PREFIX)) else self._entries.read
        if (sealed := reading(name)) is None:
            return None
        if (content := unseal(sealed, self._keys)) is None:
            raise Unreadable("damaged")
        return content

    def write(self, name: str, content: bytes) -> None:
        sealed = SealedBox(self._sealing_key()).encrypt(content)
        with self._refusals():
            self._entries.write(name, sealed)

    def keep(self, names: list[str]) -> None:
        self._entries.refresh(names)

    def delete(self, name: str) -> None:
        self._entries.delete(name)

    def takes_run(self, run: RunSummary) -> bool:
        return self._is_current and self._scope.takes_run(self.namespace, run)

    def takes_event(self, event: Event) -> bool:
        """The erasure of a local run goes where that run is, or its owner would send it again."""
        is_erased_here = event.kind == "erase" and "" in event.namespaces and event.subject in self._local_runs
        return self._is_current and (is_erased_here or self._scope.takes_event(self.namespace, event))

    def unattended(self, store: Store, earliest: float | None, dry_run: bool, restores: bool) -> Iterable[str]:
        return self._unattended.fetch(store, earliest, dry_run, restores) if self._is_current else ()

    def forget(self, erasure: Event) -> None:
        if self.namespace in erasure.namespaces:
            self._unattended.forget(erasure)

    def _sealing_key(self) -> PublicKey:
        """A namespace gets a key only once there is something to seal to it."""
        with self._making_key:
            try:
                if not self._keys:
                    self._use(namespace_key(self._api, self.namespace))
            except ApiError as error:
                raise Refused(f"namespace {self.namespace} has no key, and none can be made: {error}") from None
            return self._keys[0].public_key

    @contextmanager
    def _refusals(self) -> Iterator[None]:
        try:
            yield
        except CollectorError as error:
            if error.status != 507:
                raise
            ways_out = 'erase runs with "delete", or have the chart\'s collector.maxHistory values raised'
            raise Refused(f"there is no room for more history of namespace {self.namespace}: {ways_out}") from None


class NoRights(Remote):
    """The context's namespace, where the user has no rights. It says so if something belongs only there."""

    def __init__(self, namespace: str, scope: Scope) -> None:
        self.key, self._name, self._scope = f"collector//{namespace}", namespace, scope

    def names(self) -> Iterable[str]:
        return ()

    def read(self, name: str) -> bytes | None:
        return None

    def write(self, name: str, content: bytes) -> None:
        raise Refused(f"what belongs to no other namespace goes to {self._name}, which is closed to you: use -n")

    def delete(self, name: str) -> None:
        return

    def takes_run(self, run: RunSummary) -> bool:
        return self._scope.takes_run(self._name, run)

    def takes_event(self, event: Event) -> bool:
        return self._scope.takes_event(self._name, event)

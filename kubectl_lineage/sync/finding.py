"""Finds the namespaces of a cluster's collector that a user can sync with. Each is a remote of its own."""

from __future__ import annotations

from nacl.public import PrivateKey

from kubectl_lineage.cluster.api import Api
from kubectl_lineage.cluster.resources import ApiError, resource_path
from kubectl_lineage.errors import LineageError
from kubectl_lineage.keys import personal_key_path, read_key_file
from kubectl_lineage.manifest.rewrite.support_objects import KEY_SECRET
from kubectl_lineage.recording.collector.client import Collector, CollectorError, Holding, announcements, serving
from kubectl_lineage.recording.namespace.keys import namespace_key
from kubectl_lineage.settings import load_settings
from kubectl_lineage.store import Store
from kubectl_lineage.subscriptions import Subscription
from kubectl_lineage.sync.exchange import overlapped
from kubectl_lineage.sync.namespaces import NamespaceRemote, NoRights, Scope, key_digest
from kubectl_lineage.sync.remote import Remote

_NO_RIGHTS = 'Ask for the "edit" role or the chart\'s reader role there, or choose another namespace with -n.'


class Finder:
    def __init__(self, api: Api, store: Store, subscription: Subscription) -> None:
        self._api, self._store, self._subscription = api, store, subscription
        self._home = subscription.namespace or api.namespace
        self._given = [read_key_file(path) for path in load_settings().key_file]
        self._own = [read_key_file(personal_key_path())] if personal_key_path().exists() else []
        try:
            self._announced = announcements(api)
        except ApiError as error:
            if not error.is_refusal:
                raise
            self._announced = []
        self._collectors = {each: Collector(api, each.namespace, each.service) for each in self._announced}
        if not self._announced:
            raise LineageError(
                f"no collector was found in the cluster at {api.address}", "Install the Helm chart there."
            )

    def remotes(self) -> list[Remote]:
        found = {namespace: opening.result() for namespace, opening in overlapped(self._open, self._namespaces())}
        remotes: list[Remote] = [remote for each in found.values() for remote in each]
        if not remotes and serving(self._announced, self._home):
            raise LineageError(f"you have no rights to the lineage of namespace {self._home}", _NO_RIGHTS)
        if not remotes:
            hint = "Choose another with -n, or have it added to the chart's `namespaces`."
            raise LineageError(f"no collector serves namespace {self._home}", hint)
        if not found[self._home]:
            remotes.append(NoRights(self._home, self._scope(self._home)))
        return remotes

    def _namespaces(self) -> list[str]:
        if self._subscription.namespace:
            return [self._home]
        namespaces = {self._home}
        for announcement, collector in self._collectors.items():
            namespaces.update(announcement.served or collector.namespaces(announcement))
        if self._subscription.sends:
            namespaces |= self._own_namespaces()
        return sorted(namespaces)

    def _own_namespaces(self) -> set[str]:
        """Those of this cluster in which the store has recorded runs."""
        with self._store.transaction(write=False):
            runs = self._store.catalog.among(run.id for run in self._store.exchanges.own_runs("")).values()
        cluster = self._api.cluster(self._home)
        return {run.workload.namespace for run in runs if run.cluster and run.cluster.matches(cluster)} - {""}

    def _scope(self, namespace: str) -> Scope:
        return Scope(self._subscription, self._api.cluster(namespace), is_home=namespace == self._home)

    def _open(self, namespace: str) -> list[NamespaceRemote]:
        """One for the namespace's key, and one to read for each earlier key that is at hand."""
        if not (announcement := serving(self._announced, namespace)):
            return []
        collector = self._collectors[announcement]
        try:
            at_hand = self._keys(namespace)
            overview = collector.overview(namespace)
        except (ApiError, CollectorError) as error:
            if error.status == 403 or (error.status == 404 and self._is_absent(namespace)):
                return []
            raise
        scope = self._scope(namespace)
        holding = Holding(collector, namespace, scope.cluster, [*at_hand, *self._own])
        current = next(iter(at_hand), None)
        earlier = [key for key in dict.fromkeys(at_hand) if key != current and key_digest(key) in overview.keys]
        return [
            NamespaceRemote(self._api, holding, overview, key, scope, key is current) for key in (current, *earlier)
        ]

    def _keys(self, namespace: str) -> list[PrivateKey]:
        """The namespace's, if it has one, and then those that were given."""
        try:
            has_key = self._api.find(resource_path("v1", "secrets", namespace, KEY_SECRET))
            return [namespace_key(self._api, namespace), *self._given] if has_key else self._given
        except ApiError as error:
            if error.status != 403 or not self._given:
                raise
            return self._given

    def _is_absent(self, namespace: str) -> bool:
        """The collector outlives namespaces."""
        return not self._api.find(resource_path("v1", "namespaces", name=namespace))

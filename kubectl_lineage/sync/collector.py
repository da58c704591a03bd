"""The cluster's collector as a remote for each namespace."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager

from kubectl_lineage.cluster.arguments import GLOBAL_FLAGS, split
from kubectl_lineage.cluster.connection import Connection
from kubectl_lineage.errors import LineageError
from kubectl_lineage.store import Store
from kubectl_lineage.subscriptions import Subscription
from kubectl_lineage.sync.remote import Remote

_OTHER_REMOTES = 'A folder or a bucket needs no collector: "kubectl lineage sync s3://team/lineage".'


@contextmanager
def collector_remotes(store: Store, subscription: Subscription) -> Iterator[list[Remote]]:
    with _kubeconfig(subscription.kubeconfig):
        context = [f"--context={subscription.context}"] if subscription.context else []
        connection = Connection(split([*subscription.flags, *context], GLOBAL_FLAGS, (), ())[1])
        # These are slow to import, and kubectl starts meanwhile.
        from kubectl_lineage.cluster.api import Api
        from kubectl_lineage.sync.finding import Finder

        try:
            remotes = Finder(Api(connection), store, subscription).remotes()
        except LineageError as error:
            raise LineageError(str(error), f"{error.hint} {_OTHER_REMOTES}".strip()) from None
        yield remotes


@contextmanager
def _kubeconfig(files: str) -> Iterator[None]:
    """kubectl takes several files only from the variable."""
    before = os.environ.get("KUBECONFIG", "")
    os.environ["KUBECONFIG"] = files
    try:
        yield
    finally:
        os.environ["KUBECONFIG"] = before

"""The sync that a user asks for, which also decides what the automatic ones do from then on."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from kubectl_lineage.answers.runs import moment_ago
from kubectl_lineage.cluster.arguments import Flag, KubectlArguments
from kubectl_lineage.errors import LineageError
from kubectl_lineage.settings import Settings
from kubectl_lineage.store import Store
from kubectl_lineage.subscriptions import COLLECTOR, Subscription, Subscriptions, take_failures
from kubectl_lineage.sync.addresses import address_of, configured_address
from kubectl_lineage.sync.exchange import OnProgress, Report
from kubectl_lineage.sync.keeping_up import note_fetched
from kubectl_lineage.sync.remote import opened
from kubectl_lineage.sync.syncing import sync

_PATH_FLAGS = ("kubeconfig", "kuberc", "cache-dir", "certificate-authority", "client-certificate", "client-key")


class Synced(NamedTuple):
    subscription: Subscription
    outcome: Report | LineageError
    is_changed: bool = False  # Whether what is done automatically differs from before.


def chosen_remotes(store: Store, word: str | None, settings: Settings, kubectl: KubectlArguments) -> list[Subscription]:
    """The one that is named; else those of earlier syncs and of the settings; else the cluster's collector."""
    if word is not None:
        return [_remote(address_of(word, Path.cwd()), kubectl)]
    remotes = Subscriptions(store.identity).all()
    addresses = {each.address for each in remotes}
    if settings.remote and (configured := configured_address(settings, store.folder)) not in addresses:
        remotes.append(_remote(configured, kubectl))
    if COLLECTOR in addresses and kubectl.connection():  # Flags such as --context pick the collector.
        remotes = [*(each for each in remotes if each.address != COLLECTOR), _remote(COLLECTOR, kubectl)]
    return remotes or [_remote(COLLECTOR, kubectl)]


def sync_each(
    store: Store, subscriptions: list[Subscription], dry_run: bool, restores: bool, progress: OnProgress
) -> Iterator[Synced]:
    """A remote that fails does not keep the others from their turn."""
    for subscription in subscriptions:
        moment_ago(subscription.since, "--since")  # A malformed age is the fault of no remote, and ends the command.
        try:
            yield _sync(store, subscription, dry_run, restores, progress)
        except LineageError as error:
            yield Synced(subscription, error)
        except OSError as error:
            hint = "Check its name, that it is mounted, and your rights and the free space there."
            yield Synced(subscription, LineageError(f"cannot use {subscription}: {error.strerror or error}", hint))


def forget(store: Store, remotes: list[Subscription], dry_run: bool) -> list[Subscription]:
    """Returns those that were synced with automatically."""
    subscriptions = Subscriptions(store.identity)
    known = [each for each in subscriptions.all() if each.key in (remote.key for remote in remotes)]
    if not dry_run:
        for subscription in known:
            subscriptions.remove(subscription)
            take_failures(store.folder, subscription)
    return known


def _sync(store: Store, subscription: Subscription, dry_run: bool, restores: bool, progress: OnProgress) -> Synced:
    subscriptions = Subscriptions(store.identity)
    former = next((each for each in subscriptions.all() if each.key == subscription.key), None)
    lasting = replace(subscription, flags=[flag for flag in subscription.flags if not _is_credential(flag)])
    # A remote that has been there and is gone is more likely unmounted than new.
    may_create = subscription.sends and not former and not restores
    with opened(store, subscription, may_create=may_create, dry_run=dry_run) as remotes:
        if not dry_run:
            subscriptions.add(lasting)
        report = sync(store, remotes, subscription, dry_run=dry_run, restores=restores, progress=progress)
    if not dry_run:
        note_fetched(store, subscription, report)
        if subscription.sends:
            take_failures(store.folder, subscription)  # The report tells what is still so.
    return Synced(subscription, report, is_changed=not dry_run and lasting != former)


def _remote(address: str, kubectl: KubectlArguments) -> Subscription:
    """A collector stays that of today's context, from whichever folder and shell it is used later."""
    if address != COLLECTOR:
        return Subscription(address)
    from kubectl_lineage.cluster.kubeconfig import NoCluster, current_context

    try:
        context = current_context(kubectl).name
    except NoCluster as error:
        raise LineageError(f"no remote is named, and {error}", "Name a folder or a URL, or choose a cluster.") from None
    flags = tuple(map(_with_absolute_path, kubectl.without("context", "namespace").flags))
    files = filter(None, os.environ.get("KUBECONFIG", "").split(os.pathsep))
    kubeconfig = os.pathsep.join(map(os.path.abspath, files))
    return Subscription(COLLECTOR, context, KubectlArguments(flags).connection(), kubeconfig)


def _with_absolute_path(flag: Flag) -> Flag:
    return Flag(flag.name, os.path.abspath(flag.value)) if flag.value and flag.name in _PATH_FLAGS else flag


def _is_credential(flag: str) -> bool:
    return flag.startswith(("--token=", "--password="))

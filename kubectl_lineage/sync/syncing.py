"""One sync: decides what to fetch, erase and send. What does those is imported only if there is work for it."""

from __future__ import annotations

from collections.abc import Callable

from kubectl_lineage.model.events import Event
from kubectl_lineage.store import Store
from kubectl_lineage.store.exchanges import OwnRun
from kubectl_lineage.subscriptions import Subscription
from kubectl_lineage.sync.erasing import erase_here, erase_there, erased_entries
from kubectl_lineage.sync.exchange import Exchange, OnProgress, Report
from kubectl_lineage.sync.names import RunName, event_name, is_event
from kubectl_lineage.sync.remote import Refused, Remote

_MOST_LOOKS = 3


def sync(
    store: Store,
    remotes: list[Remote],
    subscription: Subscription,
    *,
    dry_run: bool = False,
    restores: bool = False,
    progress: OnProgress = lambda *_: None,
    on_fetched: Callable[[Report], None] = lambda _: None,
) -> Report:
    """With `restores`, runs that were deleted only here are fetched again."""
    report = Report(is_new=any(remote.is_new for remote in remotes))
    with store.faults_explained():
        exchanges = [Exchange(store, remote, subscription, report, progress, dry_run) for remote in remotes]
        for exchange in exchanges:
            if subscription.fetches:
                _fetch(exchange, restores)
            else:
                _fetch_erasures(exchange)
            erase_here(exchange)
        on_fetched(report)
        if not subscription.sends:
            return report
        for exchange in exchanges:
            try:
                _send(exchange)
            except Refused as error:
                report.refused.append(str(error))
    return report


def _fetch(exchange: Exchange, restores: bool) -> None:
    for _ in range(_MOST_LOOKS):
        _fetch_entries(exchange, restores)
        if not exchange.has_changed:
            break
        exchange.look()
    else:
        exchange.report.skipped.append("some entries are listed, but cannot be read")
    with exchange.store.exchanges.relaying():
        unattended = exchange.remote.unattended(exchange.store, exchange.earliest, exchange.dry_run, restores)
        exchange.report.fetched.update(unattended)


def _fetch_erasures(exchange: Exchange) -> None:
    """Without them, a store that only sends would put back each run that the team erases."""
    passed_over = f"{exchange.remote.key} passed over"  # Other events are read once, and stay to be fetched.
    known = exchange.exchanged | exchange.store.exchanges.exchanged(passed_over)
    if events := sorted(filter(is_event, exchange.names - known)):
        from kubectl_lineage.sync.fetching import read_events, save_event

        for name, event in read_events(exchange, events):
            if event.kind == "erase":
                save_event(exchange, event)
            elif not exchange.dry_run:
                with exchange.store.transaction():
                    exchange.store.exchanges.note_exchanged(passed_over, name)


def _fetch_entries(exchange: Exchange, restores: bool) -> None:
    """Events go first, so that no erased run is fetched."""
    if events := sorted(filter(is_event, exchange.names - exchange.exchanged)):
        from kubectl_lineage.sync.fetching import read_events, save_event

        for _, event in read_events(exchange, events):
            save_event(exchange, event)
    runs = _runs_to_fetch(exchange, restores)
    if exchange.dry_run:
        exchange.report.fetched.update(name.run for name in runs)
    elif runs:
        from kubectl_lineage.sync.fetching import fetch_runs

        fetch_runs(exchange, runs)


def _runs_to_fetch(exchange: Exchange, restores: bool) -> list[RunName]:
    """Oldest first."""
    lacking = filter(None, map(RunName.parse, exchange.names - exchange.exchanged))
    erased = exchange.erased()
    deleted = set() if restores else exchange.store.exchanges.deleted()
    names = [name for name in lacking if (name.namespace, name.run) not in erased and name.run not in deleted]
    wanted = {name for name in names if exchange.is_wanted(name.namespace, name.seconds * 10**9)}
    exchange.report.left_out.update(name.run for name in names if name not in wanted)
    return sorted(wanted, key=lambda name: (name.seconds, name))


def _send(exchange: Exchange) -> None:
    report, doomed = exchange.report, erased_entries(exchange)
    events, runs = _events_to_send(exchange, {name.run for name in doomed}), _runs_to_send(exchange)
    if not exchange.remote.is_writable:
        if events or runs:
            raise Refused("you may only read it, which --pull does without this warning")
    elif exchange.dry_run:
        report.sent_events.update(event.kind for event in events)
        report.sent.update(run.id for run in runs if _has_changed(exchange, run) and run.id not in report.erased)
    elif events or doomed or runs:
        from kubectl_lineage.sync.sending import send_events, send_runs

        for erasure in (event for event in events if event.kind == "erase"):
            exchange.remote.forget(erasure)
        send_events(exchange, events)
        erase_there(exchange, doomed)
        send_runs(exchange, runs)


def _events_to_send(exchange: Exchange, erased_there: set[str]) -> list[Event]:
    """This store's own, and others' erasures of runs that the remote has, or may have heard of from its cluster."""
    events, remote = exchange.store.events, exchange.remote
    erasures = [each.id for each in events.history("erase") if each.subject in erased_there or remote.namespace]
    held = exchange.names | exchange.exchanged if remote.drops_entries else exchange.names
    lacking = [events.get(each) for each in dict.fromkeys(events.own_ids() + erasures) if event_name(each) not in held]
    wanted = exchange.subscription.namespace

    def is_wanted(event: Event) -> bool:
        """No filter holds back an erasure, which is for everywhere."""
        return wanted is None or wanted in event.namespaces or not event.namespaces or event.kind == "erase"

    return [event for event in lacking if remote.takes_event(event) and is_wanted(event)]


def _runs_to_send(exchange: Exchange) -> list[OwnRun]:
    store = exchange.store
    pending = [
        run
        for run in store.exchanges.own_runs(exchange.remote.key)
        if not (run.sent and run.sent.saves == run.saves and exchange.still_holds(run.sent))
    ]
    wanted = {
        run.id
        for run in store.catalog.among(run.id for run in pending).values()
        if exchange.is_wanted(run.workload.namespace, run.moment) and exchange.remote.takes_run(run)
    }
    return [run for run in pending if run.id in wanted]


def _has_changed(exchange: Exchange, run: OwnRun) -> bool:
    if not (run.sent and exchange.still_holds(run.sent)):
        return True
    return run.sent.fingerprint != exchange.store.copies.fingerprint(run.id)

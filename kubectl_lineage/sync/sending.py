"""Gives a remote what was recorded in this store and it lacks. Parts go first, so an entry is whole once it shows."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from kubectl_lineage.model.events import Event
from kubectl_lineage.store import Store
from kubectl_lineage.store.exchanges import OwnRun, Sent
from kubectl_lineage.sync.entries import entry_for, pack_event, pack_part, pack_run
from kubectl_lineage.sync.exchange import Exchange, overlapped
from kubectl_lineage.sync.names import RunName, digest_in, digest_of, event_name, in_a_name, part_name
from kubectl_lineage.sync.remote import Refused


class _Parcel(NamedTuple):
    run: OwnRun
    sent: Sent
    content: bytes | None  # None if the remote has it already.


def send_events(exchange: Exchange, events: list[Event]) -> None:
    remote = exchange.remote
    for event, writing in overlapped(lambda event: remote.write(event_name(event.id), pack_event(event)), events):
        writing.result()
        with exchange.store.transaction():
            exchange.store.exchanges.note_exchanged(remote.key, event_name(event.id))
        exchange.report.sent_events[event.kind] += 1


def send_runs(exchange: Exchange, runs: list[OwnRun]) -> None:
    store, remote = exchange.store, exchange.remote

    def deliver(parcel: _Parcel) -> None:
        if parcel.content:
            remote.write(parcel.sent.entry, parcel.content)
        # A stored run is only added to, so its earlier entry holds nothing that this one lacks.
        if parcel.run.sent and parcel.run.sent.entry != parcel.sent.entry:
            with suppress(Refused):
                remote.delete(parcel.run.sent.entry)

    for done, (parcel, delivery) in enumerate(overlapped(deliver, _parcels(exchange, runs)), 1):
        try:
            delivery.result()
        except Refused as error:
            exchange.report.refused.append(str(error))
            continue
        with store.transaction():
            store.exchanges.note_sent(remote.key, parcel.run.id, parcel.sent)
        if parcel.content:
            exchange.report.sent.add(parcel.run.id)
        exchange.progress("Sending", done, len(runs))


def _parcels(exchange: Exchange, runs: list[OwnRun]) -> Iterator[_Parcel]:
    for run in runs:
        try:
            with exchange.store.transaction(write=False):
                parcel = _parcel(exchange, run) if exchange.store.catalog.get(run.id) else None
        except Refused as error:
            exchange.report.refused.append(str(error))
        else:
            if parcel:
                yield parcel


def _parcel(exchange: Exchange, run: OwnRun) -> _Parcel:
    store, before = exchange.store, run.sent
    fingerprint = store.copies.fingerprint(run.id)
    if before and before.fingerprint == fingerprint and exchange.still_holds(before):
        return _Parcel(run, before._replace(saves=run.saves), None)
    summary = store.catalog.get(run.id)
    assert summary
    with_snapshots = exchange.subscription.with_snapshots or bool(before and before.with_snapshots)
    source = store if store.is_redacted(run.id) else _redacted(store, run.id)
    entry = entry_for(source.load_copy(run.id, with_snapshots), fingerprint, source.copies.versions)
    parts = {part_name(digest): digest for digest in entry.parts}
    lacking = ((name, pack_part(source.copies.versions(parts[name]))) for name in parts if name not in exchange.names)
    for (name, _), writing in overlapped(lambda part: exchange.remote.write(*part), lacking):
        writing.result()
        exchange.names.add(name)
    exchange.remote.keep(list(parts))
    former = [name for name in (before.names[1:] if before else ()) if name in exchange.names and name not in parts]
    entry.former_parts = list(map(digest_in, former))
    content, named = pack_run(entry), [*parts, *former]
    seconds = max(summary.moment // 10**9, 0)
    name = str(RunName(bool(named), in_a_name(summary.workload.namespace), seconds, run.id, digest_of(content)))
    return _Parcel(run, Sent(run.saves, fingerprint, with_snapshots, [name, *named]), content)


def _redacted(store: Store, run_id: str) -> Store:
    """A store with only this run, under today's rule on secrets."""
    from kubectl_lineage.ingest.archive import merge_run

    merge_run(store, run_id, redacted := Store.temporary())
    return redacted

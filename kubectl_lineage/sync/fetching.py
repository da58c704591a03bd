"""Takes what a remote has and the store lacks. Each entry is stored whole, with the note that it was fetched."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, NoReturn

from kubectl_lineage.ingest.archive import merge_run
from kubectl_lineage.ingest.remap import apply_remap
from kubectl_lineage.model import Run, run_id
from kubectl_lineage.model.events import Event
from kubectl_lineage.model.summaries import RunSummary
from kubectl_lineage.store import Store
from kubectl_lineage.store.copies import ListingUse, Version
from kubectl_lineage.sync.entries import RunEntry, unpack_event, unpack_part, unpack_run, versions_in
from kubectl_lineage.sync.exchange import Exchange, overlapped
from kubectl_lineage.sync.names import RunName, digest_of, event_name, in_a_name, part_name
from kubectl_lineage.sync.remote import Unreadable

_OF_ANOTHER_NAMESPACE = "about another namespace"
_BYTES_A_COMMIT = 4 << 20  # A commit rewrites much of the indexes, and other commands wait until it comes.


class _Fetched(NamedTuple):
    name: str
    entry: RunEntry
    parts: dict[bytes, bytes]  # Those that the store lacked, by their digests.
    size: int


def read_events(exchange: Exchange, names: list[str]) -> Iterator[tuple[str, Event]]:
    for name, content in _contents(exchange, names):
        with _skipping(exchange, name):
            event = unpack_event(content)
            if event_name(event.id) != name:
                raise Unreadable("damaged")
            if not _may_tell(exchange.remote.namespace, event):
                raise Unreadable(_OF_ANOTHER_NAMESPACE)
            yield name, event


def save_event(exchange: Exchange, event: Event) -> None:
    store = exchange.store
    if exchange.dry_run:
        exchange.unsaved.append(event)
    else:
        with store.transaction():
            store.events.insert(event, is_own=False)
            if event.kind == "remap":
                apply_remap(store, event.subject)
            store.exchanges.note_exchanged(exchange.remote.key, event_name(event.id))
    exchange.report.fetched_events[event.kind] += 1


def fetch_runs(exchange: Exchange, names: list[RunName]) -> None:
    """No lock is held while the remote is waited for."""
    by_text = {str(name): name for name in names}

    def checked() -> Iterator[_Fetched]:
        for text, content in _contents(exchange, list(by_text)):
            with _skipping(exchange, text):
                yield _checked(exchange, by_text[text], content)

    for batch in _batches(checked()):
        try:
            _save_all(exchange, batch)
        except Unreadable:  # It is rare, and a savepoint for each run would slow all the others by a tenth.
            for fetched in batch:
                with _skipping(exchange, fetched.name):
                    _save_all(exchange, [fetched])


def _save_all(exchange: Exchange, batch: list[_Fetched]) -> None:
    with exchange.store.transaction(), exchange.store.exchanges.relaying():
        for fetched in batch:
            _save(exchange, fetched)


def _contents(exchange: Exchange, names: list[str]) -> Iterator[tuple[str, bytes]]:
    for done, (name, reading) in enumerate(overlapped(exchange.remote.read, names), 1):
        with _skipping(exchange, name):
            if (content := reading.result()) is None:
                exchange.has_changed = True  # A later record of its run may have taken its place.
            else:
                yield name, content
        exchange.progress("Fetching", done, len(names))


@contextmanager
def _skipping(exchange: Exchange, name: str) -> Iterator[None]:
    try:
        yield
    except Unreadable as error:
        exchange.report.skipped.append(f"{name} is {error}")


def _batches(all_fetched: Iterable[_Fetched]) -> Iterator[list[_Fetched]]:
    batch, size = [], 0
    for fetched in all_fetched:
        batch.append(fetched)
        size += fetched.size
        if size > _BYTES_A_COMMIT:
            yield batch
            batch, size = [], 0
    yield batch


def _may_tell(namespace: str | None, event: Event) -> bool:
    if namespace is None or event.kind == "tag":
        return True
    return set(event.namespaces) <= {namespace, ""}


def _checked(exchange: Exchange, name: RunName, content: bytes) -> _Fetched:
    remote, copies = exchange.remote, exchange.store.copies
    if digest_of(content) != name.digest:
        raise Unreadable("damaged")
    entry = unpack_run(content)
    workload = entry.copy.run.workload
    if (entry.copy.run.id, in_a_name(workload.namespace)) != (name.run, name.namespace):
        raise Unreadable("damaged")
    if remote.namespace is not None and workload.namespace != ("" if workload.is_local else remote.namespace):
        raise Unreadable(_OF_ANOTHER_NAMESPACE)
    lacking = [digest for digest in entry.parts if not copies.listing_length(digest)]
    readings = overlapped(lambda digest: remote.read(part_name(digest)), lacking)
    parts = {digest: reading.result() or _missing(digest) for digest, reading in readings}
    return _Fetched(str(name), entry, parts, len(content) + sum(map(len, parts.values())))


def _save(exchange: Exchange, fetched: _Fetched) -> None:
    store, entry, run = exchange.store, fetched.entry, fetched.entry.copy.run

    def versions_of(use: ListingUse) -> list[Version]:
        if use.digest in entry.listings:
            return versions_in(entry.listings[use.digest], use)
        if use.digest not in fetched.parts:
            return store.copies.versions(use.digest) or _missing(use.digest)
        try:
            return unpack_part(fetched.parts[use.digest], use)
        except Unreadable as error:
            raise Unreadable(f"incomplete: {part_name(use.digest)} is {error}") from None

    stored = store.catalog.get(run.id) or _namesake(store, run)
    if stored and exchange.remote.namespace is not None and stored.workload.namespace != run.workload.namespace:
        if stored.id == run.id:
            raise Unreadable(_OF_ANOTHER_NAMESPACE)
        stored = None
    _check_lengths(store, entry)
    # Of a run and its namesake, the one that knows its workload gives the ID.
    kept_id = stored.id if stored and run.id == run_id(run.label, "") else run.id
    before = store.copies.fingerprint(kept_id) if stored else None
    if not stored:
        store.save_copy(entry.copy, versions_of)
    elif before == entry.fingerprint:
        store.snapshots.add(kept_id, entry.copy.snapshots)
    else:
        theirs = Store.temporary()
        theirs.save_copy(entry.copy, versions_of)
        theirs.rename_run(run.id, kept_id)
        merge_run(theirs, kept_id, store)
    apply_remap(store, kept_id)
    store.exchanges.note_exchanged(exchange.remote.key, fetched.name, run.id)
    if not stored or before != store.copies.fingerprint(kept_id):
        exchange.report.fetched.add(kept_id)


def _namesake(store: Store, run: Run) -> RunSummary | None:
    """What may be the same run under another ID: one that is ingested from files lacks its workload's UID."""
    if run.id != (without_uid := run_id(run.label, "")):
        return store.catalog.get(without_uid)
    owners = store.catalog.by_pod(run.label)
    return next((store.catalog.get(owners[task.pod_uid]) for task in run.tasks if task.pod_uid in owners), None)


def _check_lengths(store: Store, entry: RunEntry) -> None:
    """Each use of a listing must have a time for each of its files."""
    lengths: dict[bytes, int] = {}
    for use in (use for uses in entry.copy.uses.values() for use in uses):
        if use.digest not in lengths:
            lengths[use.digest] = store.copies.listing_length(use.digest) or len(use.times)
        if lengths[use.digest] != len(use.times):
            raise Unreadable("damaged")


def _missing(digest: bytes) -> NoReturn:
    raise Unreadable(f"incomplete: {part_name(digest)} is missing")

"""What the cluster itself reported of each submission: its pods' frames, and the observer's accounts."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Container, Iterable, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sql

from kubectl_lineage.model.objects import POD_NAME_STEM
from kubectl_lineage.server.collector.tables import (
    ROW_OVERHEAD,
    accounts,
    batches,
    insert_into,
    matching,
    open_database,
    purges,
    runs,
    versions,
)
from pod_shim.protocol.layout import WorkloadReference

PAGE_BYTES = 4 << 20
_PAGE_ROWS = 4096
_ERASED = ""  # In the place of an observer, in an empty account that keeps a run from being noted again.


class Delivery(NamedTuple):
    namespace: str
    label: str
    workload: str
    pod: str
    lines: bytes

    @property
    def size(self) -> int:
        return len(self.lines) + ROW_OVERHEAD


class SealedAccount(NamedTuple):
    namespace: str
    label: str
    workload: str
    run: str
    observer: str
    name: str  # Of the run's own workload, which for a schedule is not the one that was submitted.
    is_final: bool
    sealed: bytes


class Database:
    def __init__(self, location: str) -> None:
        self.engine = open_database(location)
        insert = insert_into(runs, self.engine)
        grown = {"batches": runs.c.batches + insert.excluded.batches, "last_received": insert.excluded.last_received}
        upsert = insert.on_conflict_do_update(index_elements=["namespace", "label"], set_=grown)
        self._count_batches = upsert.returning(runs.c.namespace, runs.c.label, runs.c.batches)

    def append(self, deliveries: Sequence[Delivery]) -> None:
        """Returns once they are on disk."""
        now = time.time()
        with self.engine.begin() as connection:
            rows = [
                {**batch._asdict(), "position": position, "received": now, "size": batch.size}
                for batch, position in zip(deliveries, self._positions(connection, deliveries, now), strict=True)
            ]
            connection.execute(batches.insert(), rows)

    def note(self, account: SealedAccount) -> None:
        """It takes the place of what its observer said before."""
        now, of_run = time.time(), matching(accounts, namespace=account.namespace, label=account.label, run=account.run)
        with self.engine.begin() as connection:
            (position,) = self._positions(connection, [account], now)
            connection.execute(accounts.delete().where(of_run, accounts.c.observer == account.observer))
            if not connection.scalar(sql.select(sql.exists().where(of_run, accounts.c.observer == _ERASED))):
                size = len(account.sealed) + ROW_OVERHEAD
                connection.execute(
                    accounts.insert(), [{**account._asdict(), "position": position, "received": now, "size": size}]
                )

    def _positions(
        self, connection: sql.Connection, items: Sequence[Delivery | SealedAccount], now: float
    ) -> list[int]:
        """They come from the submission's row, which stays locked until the commit.

        So even with several replicas they show in order, and a reader that continues after one misses nothing.
        """
        keys = [(item.namespace, item.label) for item in items]
        added, workloads = Counter(keys), {key: item.workload for key, item in zip(keys, items, strict=True)}
        rows = [
            {"namespace": key[0], "label": key[1], "workload": workloads[key], "batches": count}
            | {"first_received": now, "last_received": now}
            for key, count in sorted(added.items())  # One order of locking, so replicas cannot deadlock.
        ]
        totals = connection.execute(self._count_batches, rows)
        last = {(namespace, label): total - added[namespace, label] for namespace, label, total in totals}
        positions = []
        for key in keys:
            last[key] += 1
            positions.append(last[key])
        return positions

    def page(self, namespace: str, label: str, owner: str, after: int, until: int = 0) -> tuple[int, bytes]:
        """The position to continue after, and the lines that follow the given one, up to `until` unless that is 0."""
        wanted = matching(batches, namespace=namespace, label=label), _of_pods(owner)
        last, lines = self._page(batches.c.lines, wanted, after, until)
        return last, b"".join(lines)

    def accounts(self, namespace: str, label: str, name: str, after: int, until: int = 0) -> tuple[int, list[bytes]]:
        """As `page`. Those of every run if `name` is empty."""
        wanted = [matching(accounts, namespace=namespace, label=label), accounts.c.observer != _ERASED]
        return self._page(accounts.c.sealed, [*wanted, accounts.c.name == name] if name else wanted, after, until)

    def _page(
        self, content: sql.ColumnElement[Any], wanted: Iterable[sql.ColumnElement[bool]], after: int, until: int
    ) -> tuple[int, list[bytes]]:
        columns = content.table.c
        wanted = [*wanted, columns.position > after, columns.position <= until if until else sql.true()]
        with self.engine.connect() as connection:
            sizes = sql.select(columns.position, columns.size).where(*wanted).order_by("position").limit(_PAGE_ROWS)
            last, total = after, 0
            for position, size in connection.execute(sizes).all():
                if total < PAGE_BYTES:
                    last, total = position, total + size
            query = sql.select(content).where(*wanted, columns.position <= last).order_by("position")
            return last, list(connection.scalars(query))

    def runs(self, namespace: str, name: str) -> list[tuple[str, str]]:
        """Those of a workload with this name, or of one that generated it, newest first."""
        columns = runs.c.label, runs.c.workload
        query = sql.select(*columns).where(runs.c.namespace == namespace).order_by(runs.c.first_received.desc())
        with self.engine.connect() as connection:
            submitted = [(label, workload) for label, workload in connection.execute(query)]
            of_name = matching(accounts, namespace=namespace, name=name)
            found, possible = set(connection.scalars(sql.select(accounts.c.label).where(of_name))), []
            for label, described in submitted:
                workload = WorkloadReference.parse(described)
                if workload.name == name:
                    found.add(label)
                # A Job that is made from a CronJob by hand may have any name.
                elif workload.is_schedule or name.startswith(workload.name[:POD_NAME_STEM]):
                    possible.append(label)
            with_pods = sql.select(batches.c.label).distinct().where(batches.c.namespace == namespace, _of_pods(name))
            for start in range(0, len(possible), _PAGE_ROWS):
                some = batches.c.label.in_(possible[start : start + _PAGE_ROWS])
                found.update(connection.scalars(with_pods.where(some)))
        return [(label, workload) for label, workload in submitted if label in found]

    def news(self, namespace: str, since: float, after_label: str) -> list[list[Any]]:
        """A page of the submissions that were heard of since then, by label. See `recording.collector.Submission`."""
        of_run = sql.and_(accounts.c.namespace == runs.c.namespace, accounts.c.label == runs.c.label)
        observed = sql.select(sql.func.count(accounts.c.run.distinct())).where(of_run).scalar_subquery()
        columns = runs.c.label, runs.c.workload, runs.c.batches, runs.c.first_received, runs.c.last_received, observed
        wanted = runs.c.namespace == namespace, runs.c.last_received >= since, runs.c.label > after_label
        with self.engine.connect() as connection:
            query = sql.select(*columns).where(*wanted).order_by(runs.c.label).limit(_PAGE_ROWS)
            return list(map(list, connection.execute(query)))

    def is_settled(self, namespace: str, label: str, run: str, finished: float) -> bool:
        """Whether a run that ended then has been noted, or was to be forgotten."""
        is_noted = sql.exists().where(matching(accounts, namespace=namespace, label=label, run=run, is_final=True))
        is_purged = sql.exists().where(purges.c.namespace == namespace, purges.c.purged > finished)
        with self.engine.connect() as connection:
            return bool(connection.scalar(sql.select(is_noted | is_purged)))

    def close_accounts(self, but_for: Container[str]) -> None:
        """Those whose runs ended unobserved. Noting one again has clients look at it again."""
        columns = [runs.c.workload if name == "workload" else accounts.c[name] for name in SealedAccount._fields]
        of_run = accounts.c.namespace == runs.c.namespace, accounts.c.label == runs.c.label
        with self.engine.connect() as connection:
            unfinished = connection.execute(sql.select(*columns).where(*of_run, ~accounts.c.is_final)).all()
        for account in map(SealedAccount._make, unfinished):
            if account.run not in but_for:
                self.note(account._replace(is_final=True))

    def forget(self, namespace: str, label: str, run: str, pods: Sequence[str] | None) -> None:
        """Drops a run's accounts, and the frames of these pods or else of the whole submission."""
        of_label = matching(batches, namespace=namespace, label=label)
        with self.engine.begin() as connection:
            connection.execute(
                batches.delete().where(of_label, sql.true() if pods is None else batches.c.pod.in_(pods))
            )
            connection.execute(accounts.delete().where(matching(accounts, namespace=namespace, label=label, run=run)))
        self.note(SealedAccount(namespace, label, "", run, _ERASED, "", True, b""))

    def ping(self) -> None:
        with self.engine.connect() as connection:
            connection.execute(versions.select())


def _of_pods(owner: str) -> sql.ColumnElement[bool]:
    """The batches from the pod or Job of this name, or all if it is empty."""
    prefix = f"{owner}-"[:POD_NAME_STEM] if owner else ""
    return (batches.c.pod == owner) | batches.c.pod.startswith(prefix, autoescape=True)

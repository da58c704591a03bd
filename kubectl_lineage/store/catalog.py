"""Finds and lists runs, without reading their records. Lists are newest first."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from types import MappingProxyType
from typing import Any

from kubectl_lineage.kinds import word_for
from kubectl_lineage.model import Workload
from kubectl_lineage.model.files import to_blob
from kubectl_lineage.model.summaries import RunSummary
from kubectl_lineage.store.codec import cluster_from
from kubectl_lineage.store.database import decoding
from pod_shim.redaction import mask_fields

_COLUMNS = """id, label, kind, namespace, name, api_version, cluster, cluster_id, labels, status, complete,
    started, finished, moment, git_commit, tasks, gaps, inputs, input_bytes, outputs, output_bytes,
    unsized_inputs, unsized_outputs, metrics"""


class Catalog:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def all(self) -> Iterable[RunSummary]:
        """Read only as far as it is iterated."""
        return self._select("1")

    def get(self, run_id: str) -> RunSummary | None:
        return next(iter(self._select("id = ?", run_id)), None)

    def among(self, ids: Iterable[str]) -> dict[str, RunSummary]:
        return {run.id: run for run in self._select("id IN (SELECT value FROM json_each(?))", json.dumps(list(ids)))}

    def with_id_prefix(self, prefix: str) -> list[RunSummary]:
        return list(self._select("id BETWEEN ? AND ?", storable(prefix), storable(prefix) + "~"))

    def with_label(self, label: str) -> list[RunSummary]:
        return list(self._select("label = ?", storable(label)))

    def tracked_as(self, tracker_id: str) -> list[RunSummary]:
        return list(self._select("key IN (SELECT run FROM tracker_runs WHERE id = ?)", storable(tracker_id)))

    def named(self, name: str) -> list[RunSummary]:
        return list(self._select("name = ?", storable(name)))

    def with_pod(self, name: str) -> list[RunSummary]:
        pods = "SELECT run FROM tasks WHERE parent IS NULL AND json_extract(record, '$.pod') = ?"
        return list(self._select(f"key IN ({pods})", storable(name)))

    def by_pod(self, label: str) -> dict[str, str]:
        """The ID of the run that each pod of a submission belongs to, by the pod's UID."""
        query = "SELECT pod_uid, runs.id FROM runs JOIN tasks ON run = runs.key WHERE label = ?"
        return dict(self._db.execute(query, [label]))

    def namespaces(self) -> set[str]:
        return {namespace for (namespace,) in self._db.execute("SELECT DISTINCT namespace FROM runs")}

    def cluster_ids(self, address: str) -> set[str]:
        """Those that were ever found at this address."""
        query = "SELECT DISTINCT cluster_id FROM runs WHERE cluster = ? AND cluster_id IS NOT NULL"
        return {cluster_id for (cluster_id,) in self._db.execute(query, [storable(address)])}

    def last_writer_below(self, folder: str, before: int) -> RunSummary | None:
        where = """moment < ? AND key IN (
            SELECT run FROM uses CROSS JOIN tasks ON tasks.key = task WHERE listing IN (
                SELECT listing FROM versions CROSS JOIN entries ON version = key AND written = 1
                WHERE uri BETWEEN ? AND ?))"""
        return next(iter(self._select(where, before, *names_starting(folder))), None)

    def _select(self, where: str, *values: object) -> Iterable[RunSummary]:
        query = f"SELECT {_COLUMNS} FROM runs WHERE {where} ORDER BY moment DESC, key DESC"
        return map(_summary, self._db.execute(query, values))


def names_starting(prefix: str) -> tuple[bytes, bytes]:
    """The bounds for BETWEEN."""
    return to_blob(prefix), to_blob(prefix) + b"\xff"


def storable(text: str) -> str:
    """For text columns, which hold only UTF-8."""
    return text if text.isascii() else to_blob(text).decode(errors="backslashreplace")


def _summary(row: Sequence[Any]) -> RunSummary:
    run_id, label, kind, namespace, name, version, address, cluster_id, labels, status, complete, *same, metrics = row
    workload, reference = Workload(kind, namespace, name, version), f"{_word(version, kind)}/{name}"
    cluster = _cluster(address, cluster_id)
    return RunSummary._make(
        (run_id, label, workload, reference, cluster, _labels(labels), status, bool(complete), *same, _metrics(metrics))
    )


_word, _cluster = lru_cache(word_for), lru_cache(cluster_from)


@lru_cache(maxsize=1)
@decoding()
def _metrics(stored: str) -> Mapping[str, float]:
    return MappingProxyType(json.loads(stored))


@lru_cache(maxsize=1024)
@decoding()
def _labels(stored: str) -> Mapping[str, str]:
    return MappingProxyType(mask_fields(json.loads(stored)))

"""Merges the records of S3 objects: ranges add up, and what both hooks and proxy saw appears once."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter

from kubectl_lineage.ingest.checks import Checked
from kubectl_lineage.ingest.staging import keys_of
from kubectl_lineage.ingest.streams import Stream
from kubectl_lineage.ingest.tasks import TaskStreams
from kubectl_lineage.model import Endpoint, FileUse, Side
from kubectl_lineage.redacting import is_credentials
from pod_shim.redaction import UNHASHED_CREDENTIALS

UNHASHED = "it came or went over the network, not to or from a recorded file"
_MAX_RANGES = 2000  # As many as fit one restated record.


def merge_objects(
    db: sqlite3.Connection, attempt: TaskStreams, hooks: list[Stream], scope: str, side: Side
) -> Iterator[FileUse]:
    db.execute("CREATE INDEX IF NOT EXISTS objects_by_uri ON objects (uri, identity, side, scope)")
    own, proxies = keys_of(hooks), keys_of(attempt.proxies)
    same = "SELECT 1 FROM objects AS other INDEXED BY objects_by_uri WHERE (uri, identity) = (this.uri, this.identity)"
    # What the task wrote itself is no input when it reads it back.
    query = f"""
        SELECT uri, identity, record FROM objects AS this
        WHERE stream IN ({keys_of(hooks + attempt.proxies)}) AND scope = :scope AND side = :side
        AND (stream IN ({own}) OR at >= :since AND at < :until)
        AND (side = 'out' OR NOT EXISTS ({same} AND side = 'out' AND scope = :scope AND at < this.at
            AND (stream IN ({own}) OR stream IN ({proxies}) AND at >= :since)))
        ORDER BY uri, identity, at, record
    """
    since, until = attempt.period
    rows = db.execute(
        query, {"scope": scope, "side": "in" if side == "inputs" else "out", "since": since, "until": until}
    )
    for _, of_uri in groupby(rows, itemgetter(0)):
        newest: dict[Endpoint | None, FileUse] = {}
        for _, of_version in groupby(of_uri, itemgetter(1)):
            use = _merge((json.loads(record) for _, _, record in of_version), is_input=side == "inputs")
            if side == "inputs":
                yield use
            elif other := newest.get(use.endpoint):
                older, newest[use.endpoint] = sorted((other, use), key=lambda each: each.used or 0)
                if side == "superseded":
                    yield older
            else:
                newest[use.endpoint] = use
        if side == "outputs":
            yield from newest.values()


def _merge(records: Iterator[Checked], is_input: bool) -> FileUse:
    """`records` are of one version, in time order."""
    from pod_shim.recorder.network.objects import merge_ranges

    use = FileUse("", None, None, None)
    ranges: list[tuple[int, int]] = []
    is_whole = is_widened = False
    for record in records:
        use.uri, use.etag, use.version_id = record["uri"], record["etag"], record["version_id"]
        use.endpoint = Endpoint("server", record["endpoint"]) if record["endpoint"] else None
        use.used = use.used if is_input and use.used is not None else record["at"]
        use.checksums = dict(sorted((use.checksums or {}).items() | record["checksums"].items())[:16]) or None
        for name in ("sha256", "size", "modified"):
            if record[name] is not None:
                setattr(use, name, record[name])
        is_whole |= record["ranges"] is None
        ranges += map(tuple, record["ranges"] or ())
        is_widened |= bool(record["widened"])
        if len(ranges) > 100 * _MAX_RANGES:
            ranges, widened = merge_ranges(ranges, _MAX_RANGES)
            is_widened |= widened
    ranges, widened = merge_ranges(ranges, _MAX_RANGES)
    is_widened |= widened
    if ranges and not is_whole and (is_widened or ranges != [(0, (use.size or 0) - 1)]):
        use.byte_ranges, use.byte_ranges_widened = ranges, is_widened
    if not use.sha256:
        use.unhashed = UNHASHED_CREDENTIALS if is_credentials(use.uri) else UNHASHED
    return use

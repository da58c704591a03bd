"""The names that records have for a web address. A pod drops its credentials, and names a bucket's objects as such."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import TYPE_CHECKING

from kubectl_lineage.store.database import StoreFile
from kubectl_lineage.store.entries import Entries

if TYPE_CHECKING:
    from kubectl_lineage.model.selections import Selection

_WEB = re.compile("https?://", re.IGNORECASE)
_SENT_AS_IT_IS = "!#$%&'()*+,/:;=?@[]~"
_BUCKETS_ON_SERVER = """
    WITH objects (name) AS (
        SELECT CAST(substr(uri, 6) AS TEXT) FROM entries CROSS JOIN versions v ON v.key = version
        WHERE listing IN (SELECT listing FROM uses WHERE endpoint = ?1)
        UNION ALL SELECT CAST(substr(uri, 6) AS TEXT) FROM rollups WHERE endpoint = ?1
    ) SELECT DISTINCT substr(name, 1, instr(name, '/')) FROM objects
"""


class WebNames:
    def __init__(self, db: StoreFile) -> None:
        self._db = db

    def of(self, uri: str) -> list[str]:
        """`uri` may be a prefix. If no record has it, the one name is that which a pod is likeliest to give it."""
        if not _WEB.match(uri):
            return [uri]
        from urllib.parse import quote

        try:
            plain, as_sent = _named_in_a_pod(uri), _named_in_a_pod(quote(uri, safe=_SENT_AS_IT_IS))
            recorded = filter(self._is_recorded, [uri, plain, as_sent])
            return list(dict.fromkeys([*recorded, *self._as_objects(uri)])) or [plain]
        except ValueError:  # Its host or port is malformed.
            return [uri]

    def renamed(self, selection: Selection) -> list[Selection]:
        """A tag may be older than the runs that show what its address leads to."""
        if not selection.place:
            return [selection]
        return [replace(selection, place=name) for name in self.of(selection.place)]

    def _is_recorded(self, name: str) -> bool:
        return any(Entries(self._db).names_starting(name.removesuffix("*")))

    def _as_objects(self, url: str) -> list[str]:
        """Only a server's answers show that it is an object store, so only the records can tell."""
        from urllib.parse import unquote, urlsplit

        from pod_shim.protocol.endpoints import server_of

        parts = urlsplit(url.removesuffix("*"))
        key = unquote(parts.path[1:])
        if not self._is_recorded(f"s3://{key}"):
            return []
        buckets = [bucket for (bucket,) in self._db.execute(_BUCKETS_ON_SERVER, [server_of(parts)])]
        star = "*" if url.endswith("*") else ""
        if "/" in key:
            return [f"s3://{key}{star}"] if key.startswith(tuple(buckets)) else []
        start = key if star or not key else f"{key}/"
        return [f"s3://{bucket}" for bucket in buckets if bucket.startswith(start)]


def _named_in_a_pod(url: str) -> str:
    """Only files have names there, so a prefix is named like a file in it."""
    from urllib.parse import urlsplit

    from pod_shim.protocol.endpoints import server_of
    from pod_shim.recorder.network.urls import name_of

    stem = url.removesuffix("*")
    star = url.removeprefix(stem)
    if star and not urlsplit(stem).path:
        return server_of(urlsplit(stem)) + star
    file = "file" if url.endswith(("/", "*")) else ""
    name = name_of(urlsplit(stem + file), {}, is_store=False)
    return name.uri.removesuffix(file) + star if name and name.uri.endswith(file) else url

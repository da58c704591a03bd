"""The local SQLite store: schema, migrations and queries."""

from kubectl_lineage.store.database import decoding
from kubectl_lineage.store.store import Store

__all__ = ["Store", "decoding"]

"""From sealed frames to stored runs: open, merge, name."""

from kubectl_lineage.ingest.ingest import Ingest

__all__ = ["Ingest"]

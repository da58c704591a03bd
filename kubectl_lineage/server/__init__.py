"""Collector, webhook and S3 proxy. Needs the `server` extra and is not in the zipapp."""

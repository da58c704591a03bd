"""One name for an S3 endpoint, however a client or a mount spells it."""

from __future__ import annotations

import re
from functools import lru_cache
from urllib.parse import SplitResult, urlsplit

_AWS = re.compile(r"(.+\.)?s3(express)?([.-][a-z0-9.-]+)?\.amazonaws\.com(\.cn)?")
_OTHER_AWS_SERVICE = re.compile(r"\.(elb|execute-api)\.")
_GOOGLE = "https://storage.googleapis.com"


def is_loopback(address: str) -> bool:
    return address.startswith("127.") or address in ("::1", "::", "0.0.0.0")


def port_of(url: SplitResult) -> int:
    return url.port or (80 if url.scheme == "http" else 443)


def server_of(url: SplitResult) -> str:
    """Scheme, host and port, without the user, path and query that may hold credentials."""
    host = url.netloc.rpartition("@")[2].lower()
    host = re.sub(":80$" if url.scheme == "http" else ":443$", "", host)
    return f"{url.scheme}://{re.sub(r'^localhost(?=:|$)', '127.0.0.1', host)}"


def parse_endpoint(url: str) -> SplitResult:
    """People often leave out the scheme."""
    return urlsplit(url if "://" in url else f"https://{url}")


def _endpoint_name(url: str) -> str | None:
    """None for AWS itself."""
    server = server_of(parse_endpoint(url))
    host = server.partition("://")[2]
    return None if _AWS.fullmatch(host) and not _OTHER_AWS_SERVICE.search(host) else server


@lru_cache(maxsize=256)
def bucket_name(endpoint_url: str, bucket: str) -> tuple[str, str | None]:
    """The URI and endpoint of a bucket that is reached through the S3 API. An empty URL means AWS."""
    endpoint = _endpoint_name(endpoint_url) if endpoint_url else None
    return (f"gs://{bucket}", None) if endpoint == _GOOGLE else (f"s3://{bucket}", endpoint)

"""One name for what a URL leads to, however it was reached, and without credentials."""

from __future__ import annotations

import re
from typing import Mapping, NamedTuple
from urllib.parse import SplitResult, parse_qsl, unquote

from pod_shim.protocol.endpoints import bucket_name, server_of
from pod_shim.protocol.file_names import hub_uri
from pod_shim.redaction import MASK, is_secret, mask_text
from pod_shim.redaction.harmless import is_harmless

Headers = Mapping[str, str]  # Of the response, with lower-case names. Empty if it was not seen.

_HUB = r"/(?:(dataset|space)s/)?((?:[^/]+/)?[^/]+)/resolve/([^/]+)/(.+)"
_HUB_CACHE = r"/api/resolve-cache/(model|dataset|space)s/((?:[^/]+/)?[^/]+)/([0-9a-f]{40})/(.+)"
_GOOGLE_API = r"(?:/download)?/storage/v1/b/([^/]+)/o/(.+)"
_GOOGLE_HOST = r"(?:(.+)\.)?storage\.googleapis\.com"
_AZURE_HOST = r"([^.]+)\.(?:blob|dfs)\.(core\..+)"
_AWS_HOST = r"(?:(.+)\.)?s3(?:express)?(?:[.-][a-z0-9.-]+)?\.amazonaws\.com(?:\.cn)?"
_OTHER_BUCKET_HOST = r"(.+)\.[^.]+\.(?:digitaloceanspaces|r2\.cloudflarestorage)\.com"
_OF_NO_CONTENT = {"uploads", "acl", "tagging", "attributes", "retention", "legal-hold", "torrent"}
_LONGEST = 2000
_SIGNATURE = r"(?i)(x-amz-|x-goog-)?signature|sig|key-pair-id|jwt"


class Name(NamedTuple):
    uri: str
    endpoint: str | None = None

    @property
    def is_plain(self) -> bool:
        return self.uri.startswith("http")

    @property
    def is_on_hub(self) -> bool:
        return self.uri.startswith("hf:")


def name_of(url: SplitResult, headers: Headers, is_store: bool) -> Name | None:
    """None for a store's listings and metadata. `is_store` says that its host is known as one."""
    host, query = url.hostname or "", dict(parse_qsl(url.query, keep_blank_values=True))
    if hub := _on_hub(url, headers):
        return hub
    if re.match(r"(/download)?/storage/v1/b(/|$)", url.path):
        found = re.fullmatch(_GOOGLE_API, url.path)
        return on_google(url, found[1], unquote(found[2])) if found and query.get("alt") == "media" else None
    # Behind a CDN or a domain of its own, a bucket's name is not in the path.
    is_server = is_store or url.port not in (None, 80, 443) or "." not in host or ".svc" in host
    if (is_server and "x-ms-version" in headers) or re.fullmatch(_AZURE_HOST, host):
        return _on_azure(url, query)
    for pattern in (_AWS_HOST, _GOOGLE_HOST, _OTHER_BUCKET_HOST):
        if known := re.fullmatch(pattern, host):
            return _in_bucket(url, known[1], query)
    if is_server and "x-amz-cf-id" not in headers and ("x-amz-request-id" in headers or (is_store and not headers)):
        return _in_bucket(url, None, query)
    return Name(_shortened(_plain(url)))


def on_google(url: SplitResult, bucket: str, key: str) -> Name:
    return Name(f"gs://{bucket}/{key}", None if (url.hostname or "").endswith(".googleapis.com") else server_of(url))


def _on_hub(url: SplitResult, headers: Headers) -> Name | None:
    found = re.fullmatch(_HUB_CACHE, url.path) or ("/resolve/" in url.path and re.fullmatch(_HUB, url.path))
    if not found or not ("x-repo-commit" in headers or url.hostname in ("huggingface.co", "hf.co")):
        return None
    return Name(hub_uri(found[1] or "model", found[2], headers.get("x-repo-commit", found[3]), unquote(found[4])))


def _on_azure(url: SplitResult, query: Mapping[str, str]) -> Name | None:
    """An emulator has the account in its path."""
    path, endpoint = unquote(url.path[1:]), None
    if known := re.fullmatch(_AZURE_HOST, url.hostname or ""):
        account, suffix = known.groups()
    else:
        account, _, path = path.partition("/")
        suffix, endpoint = "core.windows.net", server_of(url)
    container, _, blob = path.partition("/")
    is_content = query.get("comp") in (None, "blocklist", "appendblock") and "blocklisttype" not in query
    return Name(f"wasbs://{container}@{account}.blob.{suffix}/{blob}", endpoint) if blob and is_content else None


def _in_bucket(url: SplitResult, bucket: str | None, query: Mapping[str, str]) -> Name | None:
    key, server = unquote(url.path[1:]), server_of(url)
    if bucket:
        server = server.replace(f"//{bucket}.", "//", 1)
    else:
        bucket, _, key = key.partition("/")
    if not key or query.keys() & _OF_NO_CONTENT or query.keys() >= {"partNumber", "uploadId"}:
        return None
    uri, endpoint = bucket_name(server, bucket)
    return Name(f"{uri}/{key}", endpoint)


def _plain(url: SplitResult) -> str:
    """A query may say which file is meant. That of a signed URL only says who may have it."""
    address = mask_text(server_of(url) + re.sub(r"(?i);jsessionid=[^/]*", "", url.path or "/"))
    query = parse_qsl(url.query, keep_blank_values=True)
    if not query or any(re.fullmatch(_SIGNATURE, name) for name, _ in query):
        return address
    fields = [_field(name, value) for name, value in query if not is_secret(name, value)]
    return mask_text(f"{address}?{'&'.join(fields)}") if fields else address


def _shortened(uri: str) -> str:
    return uri if len(uri) <= _LONGEST else uri[:_LONGEST] + MASK


def _field(name: str, value: str) -> str:
    if not is_harmless(name):
        return MASK
    return f"{name}={value if is_harmless(value) else MASK}" if value else name

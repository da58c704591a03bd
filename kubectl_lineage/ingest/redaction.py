"""Passes records through the rule on secrets, since an older shim knew less of it and no pod knows its own spec."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

from kubectl_lineage.ingest.checks import Checked, Columns, records_of
from kubectl_lineage.ingest.rollups import with_masked_names
from kubectl_lineage.ingest.streams import Stream
from kubectl_lineage.model.files import to_blob
from kubectl_lineage.redacting import is_credentials
from pod_shim.protocol.frames import FileRow, Frame, pack, pack_files
from pod_shim.redaction import UNHASHED_CREDENTIALS, Secrets, SecretSources, mask_fields

OPENING_KINDS = ("start", "environment", "program")
_NAMES = {
    "file": "path",
    "object": "uri",
    "rollup": "path",
    "output_rollup": "path",
    "names": "path",
    "repository": "path",
}
_TEXTS = {
    "scope": "name",
    "gap": "message",
    "connection": "host",
    "metric": "name",
    "unsent_snapshot": "name",
    "link": "url",
    "repository": "url",
}
_WITHOUT_DIGESTS: dict[str, Checked] = {
    "file": {"sha256": None, "unhashed": UNHASHED_CREDENTIALS, "identity": ""},
    "object": {"sha256": None, "etag": None, "checksums": {}},
}


def redacted_columns(kind: str, columns: Columns, known: Secrets) -> Columns:
    """Opening records are left to `opening_redactor`, for when all of them and the pod's spec have come."""
    if kind in _TEXTS:
        masked = cache(known.text)
        columns = columns | {_TEXTS[kind]: [text and masked(text) for text in columns[_TEXTS[kind]]]}
    if kind == "names":
        records = [with_masked_names(record, known) for record in records_of(kind, columns)]
        columns = {field: [record[field] for record in records] for field in columns}
    if kind not in _NAMES:
        return columns
    names = columns[_NAMES[kind]]
    redacted = columns | {_NAMES[kind]: known.names(names)}
    if credentials := {row for row, name in enumerate(names) if is_credentials(name)}:
        for field, blank in _WITHOUT_DIGESTS.get(kind, {}).items():
            redacted[field] = [blank if row in credentials else value for row, value in enumerate(columns[field])]
    return redacted


def opening_redactor(stream: Stream, sources: SecretSources, known: Secrets) -> Callable[[Checked], Checked]:
    """A function for each opening record of the stream."""
    environment = {name: value for start in stream.records("start") for name, value in start["environment"].items()}
    for more in stream.records("environment"):
        environment |= more["variables"]
    own = Secrets(environment, sources)

    def variables(told: dict[str, str]) -> dict[str, str]:
        return own.variables({name: known.without_copies(value) for name, value in told.items()})

    def redacted(record: Checked) -> Checked:
        if record["t"] == "environment":
            return record | {"variables": variables(record["variables"])}
        command = own.arguments([known.without_copies(word) for word in record["command"]])
        if record["t"] == "program":
            return record | {"command": command}
        return record | {
            "command": command,
            "environment": variables(record["environment"]),
            "cwd": own.names([record["cwd"]])[0],
            "labels": mask_fields(record["labels"]),
            "mounts": [own.names(mount) for mount in record["mounts"]],
            "declared": None,  # It has served its purpose, and must not withhold more in a colleague's store.
        }

    return redacted


def sources_without_pod(stream: Stream, of_manifest: SecretSources) -> SecretSources:
    """Where a template can gain a Secret after the rewrite, only the variables that it had then are vouched for."""
    declared = (stream.record("start") or {}).get("declared")
    if declared is None:
        return of_manifest
    return of_manifest._replace(variables=(*of_manifest.variables, "*"), plain=frozenset(declared))


def repacked(frame: Frame, records: list[Any]) -> bytes:
    """The frame with these records in place of its own. Many files fit only as columns, as they came."""
    if packed := pack(frame._replace(records=records)):
        return packed
    table, digests = pack_files([_file_row(record) for record in records if record["t"] == "file"])
    others = [record for record in records if record["t"] != "file"]
    return pack(frame._replace(records=[*table, *others]), digests)


def _file_row(file: Checked) -> FileRow:
    result = bytes.fromhex(file["sha256"]) if file["sha256"] else file["unhashed"] or ""
    where = file["scope"], file["side"], file["version"], to_blob(file["path"])
    return FileRow(*where, file["size"], file["modified"], file["at"], result, file["state"], file["identity"] or "")

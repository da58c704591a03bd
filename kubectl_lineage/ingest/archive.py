"""Whole runs and their tags as JSON lines, for a colleague's store.

It holds what the cluster said and the opened frames, so reading it takes the same checks and merging as an attach.
"""

from __future__ import annotations

import json
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import chain
from typing import IO

from kubectl_lineage.errors import MALFORMED, LineageError
from kubectl_lineage.ingest.allowance import Allowance
from kubectl_lineage.ingest.archived_tags import add_tag, tags_about
from kubectl_lineage.ingest.checks import read_frame
from kubectl_lineage.ingest.ingest import Ingest, redact
from kubectl_lineage.ingest.ledger import Ledger, files_as_frames, held_frames, snapshots_as_frames, stored_ledger
from kubectl_lineage.ingest.staging import Staging
from kubectl_lineage.model import Run
from kubectl_lineage.model.events import Event
from kubectl_lineage.model.shapes import require
from kubectl_lineage.model.tags import Tag
from kubectl_lineage.redacting import NO_SECRETS
from kubectl_lineage.store import Store, decoding
from kubectl_lineage.store.copies import SeenIn
from pod_shim.protocol.frames import MAX_UNPACKED, pack

_VERSION_KEY = "kubectlLineageArchive"
MAGIC = b'{"kubectlLineageArchive":'
VERSION = 3
MAX_HEADER = 32 << 20
_MAX_FRAME_LINE = 8 * MAX_UNPACKED


def write_archives(store: Store, run_ids: Sequence[str], output: IO[bytes], snapshots: bool = False) -> None:
    """Tags come first, so that a file that is cut never gives a run without them."""
    for event in tags_about(store, run_ids):
        output.write(_line({_VERSION_KEY: VERSION, "tag": asdict(event)}))
    for run_id in run_ids:
        write_archive(store, run_id, output, snapshots)


def write_archive(store: Store, run_id: str, output: IO[bytes], snapshots: bool = False) -> None:
    with store.transaction(write=False):
        ledger = _ledger_of(store, run_id)
        stored = store.frames(run_id) if store.is_redacted(run_id) else _redact_older(store, ledger)
        header = {_VERSION_KEY: VERSION, **ledger.dump()}
        del header["secret_sources"]  # They have been applied.
        output.write(_line(header))
        texts = snapshots_as_frames(store, ledger) if snapshots else ()
        frames = 0
        for seen_in, plain in chain(stored, files_as_frames(store, ledger), texts):
            packed = zlib.decompressobj()
            with decoding():
                frame = json.loads(packed.decompress(plain, MAX_UNPACKED))
            output.write(_line([seen_in, frame, packed.unused_data.hex()]))
            frames += 1
        output.write(_line({"frames": frames}))


def read_archives(
    store: Store, source: IO[bytes], name: str, mount_map: Sequence[tuple[str, str]]
) -> Iterator[Run | Tag]:
    """Yields each run, and each tag that is new to the store. A run is stored whole or not at all."""
    allowance = Allowance()
    try:
        while line := _next_line(source, MAX_HEADER):
            header = json.loads(line)
            if header[_VERSION_KEY] > VERSION:
                raise LineageError(f"{name} is from a newer version of kubectl lineage", "Upgrade the plugin.")
            if "tag" in header:
                event = Event(**header["tag"])
                require(event, Event)
                if tag := add_tag(store, event):
                    yield tag
                continue
            ledger = Ledger.load_foreign(header)
            ingest = Ingest(store, ledger.observed_run, mount_map=mount_map, allowance=allowance)
            for seen_in, plain in _frames(source):
                ingest.add_opened(plain, seen_in)
            yield ingest.finish(ledger.observed_run, imported=ledger)
    except MALFORMED:
        raise LineageError(f"{name} is a damaged or cut archive", "Export the run and copy it again.") from None


def merge_run(source: Store, run_id: str, target: Store) -> None:
    """Does what an archive of the run would, with its snapshots."""
    with source.transaction(write=False):
        ledger = _ledger_of(source, run_id)
        ingest = Ingest(target, ledger.observed_run, allowance=Allowance.unlimited())
        for seen_in, plain in held_frames(source, ledger):
            ingest.add_opened(plain, seen_in)
        ingest.finish(ledger.observed_run, imported=ledger)
        target.snapshots.add(run_id, dict(source.snapshots.of_run(run_id)))


def _ledger_of(store: Store, run_id: str) -> Ledger:
    if ledger := stored_ledger(store, run_id):
        return ledger
    raise LineageError(f'run "{run_id}" not found', 'List the runs with "kubectl lineage runs".')


def _redact_older(store: Store, ledger: Ledger) -> Iterator[tuple[SeenIn | None, bytes]]:
    """Redacts the ledger of a run that an older version stored, and returns its frames, redacted too."""
    staging = Staging(NO_SECRETS)
    for seen_in, plain in store.frames(ledger.observed_run.id):
        if frame := read_frame(plain):
            staging.add(frame, plain, seen_in)
    streams = list(staging.streams.values())
    redact(ledger, staging, streams)
    ledger.overflowed |= staging.overflowed
    return staging.frames(streams)


def _frames(source: IO[bytes]) -> Iterator[tuple[SeenIn | None, bytes]]:
    lines = 0
    while isinstance(line := json.loads(_next_line(source, _MAX_FRAME_LINE)), list):
        seen_in, frame, digests = line
        require(seen_in, SeenIn | None)
        yield seen_in and tuple(seen_in), pack(frame, bytes.fromhex(digests))
        lines += 1
    if line["frames"] != lines:
        raise ValueError


def _line(data: object) -> bytes:
    return json.dumps(data, separators=(",", ":")).encode() + b"\n"


def _next_line(source: IO[bytes], longest: int) -> bytes:
    while (line := source.readline(longest)).isspace():
        pass
    return line

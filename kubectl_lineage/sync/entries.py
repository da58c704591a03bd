"""The content of a remote's entries: runs, the listings that large runs share, and events. See docs/formats.md."""

from __future__ import annotations

import base64
import json
import math
import zlib
from array import array
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import accumulate
from operator import index, sub
from typing import Any

from kubectl_lineage.errors import MALFORMED
from kubectl_lineage.model import MAX_INTEGER, Rollup, Run, Side
from kubectl_lineage.model.events import Event
from kubectl_lineage.model.files import from_blob, to_blob
from kubectl_lineage.model.shapes import require
from kubectl_lineage.store.codec import endpoint_from, plain, run_from, task_from
from kubectl_lineage.store.copies import ListingUse, RunCopy, SeenIn, Version, listing_digest
from kubectl_lineage.sync.remote import Unreadable

VERSION = 2  # Tasks of version 1 have no programs.
_MAGIC = b"kubectl-lineage-entry "
# What an entry may unpack to: this much, and so many times its size.
_RESERVE, _INFLATION = 32 << 20, 50
# A small run is one entry. A large one shares its listings, but for the shortest.
_LARGE_RUN, _SHORTEST_PART = 2048, 32
_LATEST = MAX_INTEGER // 2  # Leaves room for events after it.
_DETAILS = tuple[str | None, dict[str, str] | None, list[tuple[int, int]] | None, bool, bool]
_USE = tuple[Side, str, str | None, str | None, int, int, str]


@dataclass
class RunEntry:
    copy: RunCopy
    fingerprint: str
    listings: dict[bytes, Any]  # Those that are in the entry itself, by their digests.
    # Those of the parts that only its earlier entries used, as before a remap. They go when the run is erased.
    former_parts: Sequence[bytes] = ()

    @property
    def parts(self) -> list[bytes]:
        """The digests of the other listings."""
        used = (use.digest for uses in self.copy.uses.values() for use in uses)
        return [digest for digest in dict.fromkeys(used) if digest not in self.listings]


def entry_for(copy: RunCopy, fingerprint: str, versions_of: Callable[[bytes], list[Version]]) -> RunEntry:
    lengths = {use.digest: len(use.times) for uses in copy.uses.values() for use in uses}
    is_large = sum(lengths.values()) > _LARGE_RUN
    inside = [digest for digest, length in lengths.items() if not is_large or length < _SHORTEST_PART]
    return RunEntry(copy, fingerprint, {digest: _columns(versions_of(digest)) for digest in inside})


def pack_run(entry: RunEntry) -> bytes:
    copy = entry.copy
    return _pack(
        {
            "run": copy.run,
            "tasks": copy.run.tasks,
            "rollups": [[str(it.endpoint or ""), it.names] for *_, it in _rollups(copy.run)],
            "uses": {task: list(map(_use_data, uses)) for task, uses in copy.uses.items()},
            "listings": {digest.hex(): columns for digest, columns in entry.listings.items()},
            "ledger": copy.ledger,
            "frames": [[seen_in, base64.b64encode(frame).decode()] for seen_in, frame in copy.frames],
            "snapshots": copy.snapshots,
            "redaction": copy.redaction,
            "fingerprint": entry.fingerprint,
            "former_parts": [digest.hex() for digest in entry.former_parts],
        },
        level=6 if entry.parts else 1,  # Hashes do not shrink, and are most of any other entry.
    )


def unpack_run(content: bytes) -> RunEntry:
    from kubectl_lineage.ingest.ledger import Ledger

    with _checked():
        data = _unpack(content)
        run = _run_from(data)
        if data["ledger"] and Ledger.load_foreign(data["ledger"]).observed_run.label != run.label:
            raise ValueError
        require(data["frames"], list[tuple[SeenIn | None, str]])
        require([data["snapshots"], data["redaction"], data["fingerprint"]], tuple[dict[str, str], int, str])
        frames = [(seen_in and tuple(seen_in), base64.b64decode(frame)) for seen_in, frame in data["frames"]]
        uses = {task: list(map(_use_from, each)) for task, each in data["uses"].items()}
        copy = RunCopy(run, uses, data["ledger"], frames, data["snapshots"], data["redaction"])
        listings = {bytes.fromhex(key): it for key, it in data["listings"].items()}
        return RunEntry(copy, data["fingerprint"], listings, list(map(bytes.fromhex, data["former_parts"])))


def pack_part(versions: list[Version]) -> bytes:
    return _pack(_columns(versions))


def unpack_part(content: bytes, use: ListingUse) -> list[Version]:
    with _checked():
        return versions_in(_unpack(content), use)


def versions_in(columns: Any, use: ListingUse) -> list[Version]:
    """The listing that a task used, if these columns are that."""
    with _checked():
        uris, hashes, sizes, modified, etags, version_ids, details = columns
        if not set(map(type, (*sizes, *modified))) <= {int, type(None)}:
            raise ValueError
        require(max(map(abs, filter(None, (*sizes, *modified))), default=0), int)
        for text in filter(None, {*etags, *version_ids}):
            text.encode()  # It raises unless a text column can hold it.
        for text in filter(None, set(details)):
            require(json.loads(text.encode())[:5], _DETAILS)
        digests = [each and bytes.fromhex(each) for each in hashes]
        if not set(map(len, filter(None, digests))) <= {32}:
            raise ValueError
        versions: list[Version] = list(
            zip(map(to_blob, uris), digests, sizes, modified, etags, version_ids, details, strict=True)
        )
        if listing_digest(use.side, versions) != use.digest or len(versions) != len(use.times):
            raise ValueError
        return versions


def pack_event(event: Event) -> bytes:
    return _pack(json.loads(event.text))


def unpack_event(content: bytes) -> Event:
    with _checked():
        event = Event(**_unpack(content))
        require(event, Event)
        if not 0 <= event.at < _LATEST:
            raise ValueError
        if event.kind == "remap" and not all("://" in uri for uri in event.details.values()):
            raise ValueError
        return event


def _rollups(run: Run) -> Iterator[tuple[list[Rollup], int, Rollup]]:
    for task in run.tasks:
        for rollups in (task.rollups, task.output_rollups):
            yield from ((rollups, position, rollup) for position, rollup in enumerate(rollups))


def _run_from(data: dict[str, Any]) -> Run:
    run = run_from(data["run"])
    run.tasks = [task_from(task, run.cluster) for task in data["tasks"]]
    for (rollups, position, rollup), (endpoint, names) in zip(_rollups(run), data["rollups"], strict=True):
        rollups[position] = replace(rollup, endpoint=endpoint_from(endpoint, run.cluster), names=names)
    require(run, Run)
    ids = {task.id for task in run.tasks}
    if len(ids) < len(run.tasks) or any(task.parent and task.parent not in ids for task in run.tasks):
        raise ValueError
    return run


def _columns(versions: list[Version]) -> list[Sequence[Any]]:
    uris, digests, *others = zip(*versions, strict=True)
    return [list(map(from_blob, uris)), [digest and digest.hex() for digest in digests], *others]


def _use_data(use: ListingUse) -> list[Any]:
    """Times go as the steps between them, in the largest unit that keeps them exact."""
    steps = list(map(sub, use.times[1:], use.times))
    unit = math.gcd(*steps) or 1
    prefix = None if use.path_prefix is None else from_blob(use.path_prefix)
    fields = [use.side, use.digest.hex(), use.endpoint, prefix, use.uri_cut, use.size, f"{use.reused:x}"]
    return [fields, use.times[0], unit, [step // unit for step in steps]]


def _use_from(data: list[Any]) -> ListingUse:
    fields, first, unit, steps = data
    require(fields, _USE)
    side, digest, endpoint, prefix, uri_cut, size, reused = fields
    times = array("q", accumulate((index(step) * index(unit) for step in steps), initial=first))
    if not 0 <= int(reused, 16) < 1 << len(times):
        raise ValueError
    path_prefix = None if prefix is None else to_blob(prefix)
    return ListingUse(side, bytes.fromhex(digest), endpoint, path_prefix, uri_cut, size, times, int(reused, 16))


def _pack(data: Any, level: int = 1) -> bytes:
    text = json.dumps(data, default=plain, separators=(",", ":")).encode()
    packed = zlib.compress(text, level)
    if len(text) > _largest_unpacked(packed):
        packed = zlib.compress(text, 0)
    return b"%s%d\n%s" % (_MAGIC, VERSION, packed)


def _unpack(content: bytes) -> Any:
    head, _, packed = content.partition(b"\n")
    if not head.startswith(_MAGIC):
        raise ValueError
    if int(head.removeprefix(_MAGIC)) > VERSION:
        raise Unreadable("from a newer version of kubectl lineage")
    stream = zlib.decompressobj()
    text = stream.decompress(packed, _largest_unpacked(packed) + 1)
    if not stream.eof:
        raise ValueError
    return json.loads(text)


def _largest_unpacked(packed: bytes) -> int:
    return _RESERVE + _INFLATION * len(packed)


@contextmanager
def _checked() -> Iterator[None]:
    try:
        yield
    except (*MALFORMED, zlib.error):
        raise Unreadable("damaged") from None

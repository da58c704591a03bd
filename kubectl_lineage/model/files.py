"""Files and objects, as a task used them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from kubectl_lineage.model.places import Endpoint

if TYPE_CHECKING:
    from pod_shim.protocol.records import PackedNames

Side = Literal["inputs", "outputs", "superseded"]
SIDES: tuple[Side, ...] = ("inputs", "outputs", "superseded")
MAX_INTEGER = 2**63 - 1  # Sizes and times fit SQLite's integers.
STRAY_SURROGATE = re.compile("[\ud800-\udc7f\udd00-\udfff]")  # The others stand for bytes that are not UTF-8.


@dataclass(frozen=True, slots=True)
class Mount:
    """A folder in a container, and the URI that its files are named under."""

    path: str
    uri: str
    endpoint: Endpoint | None = None


@dataclass(slots=True)
class FileUse:
    """One version of a file or object that a task read or wrote."""

    uri: str
    path: str | None  # As the task saw it; None for an object reached through an API.
    sha256: str | None
    size: int | None
    modified: int | None = None
    used: int | None = None  # When an input was first opened, or an output last written.
    unhashed: str | None = None  # Why there is no hash.
    endpoint: Endpoint | None = None
    etag: str | None = None
    version_id: str | None = None
    checksums: dict[str, str] | None = None
    byte_ranges: list[tuple[int, int]] | None = None
    ambiguous_writer: bool = False
    byte_ranges_widened: bool = False  # There were too many, so the nearest were joined and cover unread bytes too.
    fetched: bool = False  # An output that about as many bytes came for from the network, so it may be a download.
    reused: bool = False  # Its hash is an earlier run's.

    @property
    def is_pod_local(self) -> bool:
        """Whether the file lived and died with its pod."""
        return self.endpoint is not None and self.endpoint.kind == "pod"

    @property
    def version(self) -> tuple[object, ...]:
        """Equal for uses of the same version by different tasks."""
        return self.uri, self.sha256 or self.etag or (self.size, self.modified)

    def is_in_place_of(self, other: FileUse) -> bool:
        """A file named through a mount may not know its endpoint. An object without one is on AWS."""
        if self.uri != other.uri:
            return False
        if self.endpoint and other.endpoint:
            return self.endpoint.matches(other.endpoint)
        return self.endpoint == other.endpoint or any(use.path and not use.endpoint for use in (self, other))


@dataclass(frozen=True, slots=True)
class Rollup:
    """Files of one directory that were too many to list."""

    uri: str
    path: str
    files: int
    size: int
    tree_digest: str | None
    is_whole: bool = False  # With those that are listed, they were all the files in the directory.
    is_tree: bool | None = None  # It has files of folders below too. A record from 0.1.0 does not say.
    is_named: bool = False
    first: int | None = field(default=None, compare=False)  # When the first of them was used, and the last.
    last: int | None = field(default=None, compare=False)
    # These two are stored apart, and only the graph has them.
    endpoint: Endpoint | None = field(default=None, compare=False)
    names: Sequence[PackedNames] = field(default=(), compare=False)

    @property
    def folder(self) -> str:
        """Its URI, ending in a slash."""
        return f"{self.uri.rstrip('/')}/"

    @property
    def is_exact(self) -> bool:
        """Whether it is known of any name if it is among them."""
        return self.is_whole or self.is_named


def distinct(uses: Iterable[FileUse]) -> list[FileUse]:
    return list({use.version: use for use in uses}.values())


def scratch_copies(files: Iterable[FileUse]) -> Callable[[FileUse], bool]:
    """A test for a file that died with its pod, and whose content one of these holds in a place that lasts."""
    lasting = {use.sha256 for use in files if use.sha256 and use.size and not use.is_pod_local}
    return lambda use: use.is_pod_local and use.sha256 in lasting


def to_blob(name: str) -> bytes:
    return name.encode("utf-8", "surrogateescape")


def from_blob(blob: bytes) -> str:
    return blob.decode("utf-8", "surrogateescape")

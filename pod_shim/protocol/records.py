"""The records that frames carry. Each is a JSON object whose "t" names its type.

Within a stream, a later record replaces an earlier one with the same key, so restating one changes nothing.
Times are nanoseconds since the epoch. Paths are absolute and resolved, and decoded as UTF-8 with surrogate escapes.
"""

from __future__ import annotations

from typing import Literal, TypedDict, Union

Side = Literal["in", "out"]


class _Declared(TypedDict, total=False):
    declared: list[str] | None  # The variables that the rewrite saw, where the template may have gained others since.


class Start(_Declared):
    """Opens a stream. Secrets are masked."""

    t: Literal["start"]
    at: int
    pod: str
    namespace: str
    workload: str
    labels: dict[str, str]
    command: list[str]
    environment: dict[str, str]
    cwd: str
    mounts: list[tuple[str, str]]
    tasks: int  # As in RecorderConfig, as is the next.
    no_retries: bool


class Environment(TypedDict):
    """Variables that did not fit in the frame of Start. They add to its environment."""

    t: Literal["environment"]
    variables: dict[str, str]


class File(TypedDict):
    """One version of a file. Its key is (scope, side, version)."""

    t: Literal["file"]
    scope: str  # "" outside any Ray task.
    side: Side
    version: int  # Numbered by the recorder. A renamed output keeps its number and gets another path.
    path: str
    size: int | None
    modified: int | None
    at: int  # When an input was first opened, or an output last written.
    sha256: str | None
    unhashed: str | None  # Why there is no hash.
    # A superseded output was overwritten or deleted after it was hashed. A withdrawn record was no input or output.
    state: Literal["current", "superseded", "withdrawn"]
    identity: str  # See known.py. Empty where times prove nothing.


class Object(TypedDict):
    """One version of an object or a URL. Its key is (scope, side, endpoint, uri, etag, version_id); ranges add up."""

    t: Literal["object"]
    scope: str
    side: Side
    uri: str
    endpoint: str | None  # None for AWS itself.
    etag: str | None
    version_id: str | None
    size: int | None
    modified: int | None
    at: int
    checksums: dict[str, str]
    ranges: list[tuple[int, int]] | None  # Inclusive. None for the whole object.
    widened: bool  # The ranges were too many, and also cover bytes that were not read.
    sha256: str | None  # Of the local file it was uploaded from or downloaded to.


class Rollup(TypedDict):
    """Files below one directory that are not listed. Its key is (scope, path)."""

    t: Literal["rollup", "output_rollup"]
    scope: str
    path: str
    files: int
    size: int
    digest: str | None
    first: int  # When the first of them was used, and the last.
    last: int
    is_tree: bool  # It also has files of folders below, since there were too many folders.
    is_whole: bool  # With those that are listed, they were all the files in the directory.
    edition: int


class PackedNames(TypedDict):
    """Each is the prefix, one of the rests or a number of at least this width, and the suffix."""

    prefix: str
    suffix: str
    width: int
    steps: list[int]  # From each number to the next.
    rests: list[str]


class Names(PackedNames):
    """Some of the files of one edition of a rollup, if there was room. Its key is (scope, side, path, part)."""

    t: Literal["names"]
    scope: str
    side: Side
    path: str
    edition: int
    part: int


class Scope(TypedDict):
    """A Ray task or actor call that touched data. Its key is its id. `finished` says that all its records were sent."""

    t: Literal["scope"]
    id: str
    name: str
    started: int
    finished: int | None


class Network(TypedDict):
    """Adds to the task's own addresses, and to where it listens. A stream without one did not watch connections."""

    t: Literal["network"]
    addresses: list[str]
    ports: list[int]
    paths: list[str]  # Of Unix sockets.


class Connection(TypedDict):
    """All that was exchanged with one peer. Its key is (address, port, inbound)."""

    t: Literal["connection"]
    address: str  # An IP address, or "unix:" and a path.
    port: int  # The peer's, or our own if inbound. 0 stands for many.
    inbound: bool
    host: str  # The name that the address was looked up by, if any.
    received: int
    sent: int
    unexplained_received: int
    unexplained_sent: int
    uncounted: bool  # Something unexplained was exchanged, and how much is unknown.
    purpose: str  # What explains the rest.
    is_store: bool


class Download(TypedDict):
    """An output with this content came from the network."""

    t: Literal["download"]
    sha256: str


class Hardware(TypedDict):
    t: Literal["hardware"]
    architecture: str
    cpu_model: str | None
    cpus: int
    cpu_limit: int | None  # Thousandths of a core.
    memory_limit: int | None
    gpus: list[str]  # The model of each.
    gpu_driver: str | None


class Package(TypedDict):
    """One that was imported. Its key is (name, version)."""

    t: Literal["package"]
    name: str
    version: str | None
    build: str | None  # A digest of what was installed.
    edited: bool  # An imported file differs from what was installed.


class Repository(TypedDict):
    """A git checkout that code was read from. Its key is (path, commit)."""

    t: Literal["repository"]
    path: str
    commit: str
    url: str | None


class Snapshot(TypedDict):
    """A piece of the masked text of the input with this hash."""

    t: Literal["snapshot"]
    sha256: str
    part: int
    parts: int
    text: str


class UnsentSnapshot(TypedDict):
    """One that the log had no room for. Whoever has the file can make it, and check it by its digest."""

    t: Literal["unsent_snapshot"]
    sha256: str  # The file's, and its key.
    name: str
    digest: str  # The start of the masked text's SHA-256.


class Metric(TypedDict):
    """Its key is (source, name)."""

    t: Literal["metric"]
    source: str  # A tracker, or a result file's name less its suffix.
    name: str
    value: float | None  # None for what is no finite number.
    at: int


class Link(TypedDict):
    """A tracker's run. Its key is (tracker, id)."""

    t: Literal["link"]
    tracker: str
    id: str
    url: str | None


class Program(TypedDict):
    """The masked command of a Python that something else than a Python ran. Its key is the command."""

    t: Literal["program"]
    command: list[str]


class Helper(TypedDict):
    """A program that could not be traced, and is known to shape nothing. Its key is its name."""

    t: Literal["helper"]
    name: str


class Gap(TypedDict):
    t: Literal["gap"]
    reason: str
    message: str


class Idle(TypedDict):
    """All that the workload did before `at` has been sent. This completes the record of a pod that never exits."""

    t: Literal["idle"]
    at: int


class End(TypedDict):
    """Closes a stream: it is in the stream's last frame."""

    t: Literal["end"]
    at: int
    exit_code: int | None
    terminated: bool | None  # Whether the container got SIGTERM. Release 0.1.0 did not say.


NetworkFact = Union[Network, Connection, Download]
Fact = Union[NetworkFact, Hardware, Package, Repository, Snapshot, UnsentSnapshot, Metric, Link, Program, Helper]
Record = Union[Start, Environment, File, Object, Rollup, Names, Scope, Fact, Gap, Idle, End]

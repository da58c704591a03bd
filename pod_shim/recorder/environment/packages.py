"""Tells which installed packages the imported files belong to, and whether they are still as installed."""

from __future__ import annotations

import binascii
import os
import re
import time
from hashlib import sha256
from typing import TYPE_CHECKING, Callable, Iterator, NamedTuple

from pod_shim.protocol.journal import CHANGED, DEVICE, Event, Stamp
from pod_shim.recorder.files.hashing import resolve
from pod_shim.recorder.reading import read_file

if TYPE_CHECKING:
    from pod_shim.protocol.records import Package
    from pod_shim.recorder.files.inputs import Inputs
    from pod_shim.recorder.files.paths import Paths
    from pod_shim.recorder.transport.sender import Sender
    from pod_shim.recorder.workers import Workers

SITE = b"-packages/"
_PAUSE = 0.5  # Seconds for which imports are gathered, so that a long RECORD is read only a few times.
_MAX_PACKAGES = 2000
_NO_PART = rb"\.(dist|egg)-info(/|$)|\.pth$|\.pyc|^_virtualenv\.py$"
_CODE = (b".py", b".so", b".yaml", b".yml", b".toml")  # And its settings.
_LARGEST_HASHED = 4 << 20
_URL_SAFE = bytes.maketrans(b"+/", b"-_")


class _Findings(NamedTuple):
    packages: list[Package]
    own_files: list[tuple[Event, bytes, Stamp]]  # Edited, or of no package. They are the user's code.


class Packages:
    def __init__(self, paths: Paths, workers: Workers, inputs: Inputs, sender: Sender) -> None:
        self._paths, self._workers, self._inputs, self._sender = paths, workers, inputs, sender
        self._waiting: dict[bytes, dict[bytes, Event]] = {}  # By folder, then by path within it.
        self._due = 0.0
        self._running = 0
        self._told: dict[tuple[str, str | None], Package] = {}

    @property
    def busy(self) -> bool:
        return bool(self._waiting or self._running)

    def read(self, event: Event, path: bytes) -> None:
        site, _, module = path.rpartition(SITE)
        if module.endswith(b".pyc") and b"__pycache__/" in module:
            folder, _, name = module.rpartition(b"__pycache__/")
            module = folder + name.partition(b".")[0] + b".py"
        if module.endswith(b".egg"):
            project, _, rest = os.fsdecode(module[: -len(b".egg")]).partition("-")
            self.add(package(_normalized(project), rest.partition("-")[0] or None))
        elif not re.search(_NO_PART, module):
            if not self._waiting:
                self._due = time.monotonic() + _PAUSE
            self._waiting.setdefault(site + SITE, {}).setdefault(module, event)

    def tend(self, urgent: bool) -> None:
        if urgent or (time.monotonic() > self._due and not self._running):
            while self._waiting:
                self._running += 1
                self._workers.slow((_inspect, self._waiting.popitem(), self._inspected, None), 0, first=False)

    def add(self, found: Package) -> None:
        told = self._told.get((found["name"], found["version"]))
        is_new = not told and len(self._told) < _MAX_PACKAGES
        is_newly_edited = told and found["edited"] and not told["edited"]
        if is_new or is_newly_edited:
            self._told[found["name"], found["version"]] = found
            self._sender.record(found)

    def _inspected(self, _: None, findings: _Findings) -> None:
        self._running -= 1
        for found in findings.packages:
            self.add(found)
        for event, path, stamp in findings.own_files:
            is_as_imported = stamp[CHANGED] < event.at
            if is_as_imported and not self._paths.is_barred(path, stamp[DEVICE]):
                self._inputs.add(event.scope, path, stamp, event.at)


def package(name: str, version: str | None, build: str | None = None, edited: bool = False) -> Package:
    return {"t": "package", "name": name, "version": version, "build": build, "edited": edited}


def _inspect(site: bytes, modules: dict[bytes, Event], may_go_on: Callable[[], bool]) -> _Findings:
    """Two packages may claim one file. It is edited only if neither knows its content."""
    findings, left = _Findings([], []), set(modules)
    claimed_by: dict[bytes, bytes] = {}
    for info in _likeliest_first(site, {_top(module) for module in left}):
        if not left:
            break
        for module, entry in list(_entries(site + info, left)):
            while not may_go_on():
                pass
            if _is_as_installed(site + module, entry):
                left.discard(module)
                claimed_by[module] = info
            else:
                claimed_by.setdefault(module, info)
    edited = {claimed_by[module] for module in left if module in claimed_by}
    for info in sorted(set(claimed_by.values())):
        findings.packages.append(package(*_name_and_version(site + info), _build(site + info), info in edited))
    for module in (module for module in left if module in claimed_by or module.endswith(_CODE)):
        if found := resolve(site + module):
            findings.own_files.append((modules[module], *found))
        elif module not in claimed_by:  # It has been removed since.
            findings.packages.append(package(os.fsdecode(_top(module)), None))
    return findings


def _build(info: bytes) -> str | None:
    """Tells apart two builds of one version. Scripts and metadata are left out, as they differ by installer."""
    lines = [line for line in read_file(info + b"/RECORD").splitlines() if b",sha256=" in line]
    own = [line for line in lines if not line.startswith((b"../", b"bin/", b"__editable__")) and b"-info/" not in line]
    return sha256(b"\n".join(sorted(line for line in own if b".pyc," not in line))).hexdigest()[:12] if own else None


def _top(module: bytes) -> bytes:
    return module.partition(b"/")[0].partition(b".")[0]


def _likeliest_first(site: bytes, tops: set[bytes]) -> list[bytes]:
    try:
        infos = [name for name in os.listdir(site) if name.endswith((b".dist-info", b".egg-info"))]
    except OSError:
        return []
    names = {top.lower() for top in tops}
    return sorted(infos, key=lambda info: (info.lower().partition(b"-")[0] not in names, info))


def _entries(info: bytes, modules: set[bytes]) -> Iterator[tuple[bytes, list[bytes]]]:
    """Those of the modules that a package claims, each with the hash and size that it has for them, if any."""
    tops = {_top(module) for module in modules}
    record = read_file(info + b"/RECORD")
    if not record:  # Debian and setuptools write none.
        own = read_file(info + b"/top_level.txt").split() or [os.path.basename(info).partition(b"-")[0]]
        yield from ((module, []) for module in modules if _top(module) in own)
    elif any(record.startswith(top) or b"\n" + top in record for top in tops):
        for line in record.splitlines():
            if line.partition(b",")[0] in modules:
                module, *entry = line.split(b",")
                yield module, entry


def _is_as_installed(path: bytes, entry: list[bytes]) -> bool:
    """A compiled library may have a gigabyte, and is judged by its size."""
    if len(entry) != 2 or not entry[0].startswith(b"sha256="):
        return True
    try:
        if not path.endswith(b".py") and (size := os.stat(path).st_size) > _LARGEST_HASHED:
            return entry[1] == b"%d" % size
        with open(path, "rb") as file:
            digest = sha256(file.read()).digest()
    except OSError:
        return True
    return entry[0][7:] in (binascii.b2a_base64(digest).translate(_URL_SAFE).rstrip(b"=\n"), digest.hex().encode())


def _name_and_version(info: bytes) -> tuple[str, str | None]:
    head = read_file(info + b"/METADATA", 4096) or read_file(info + b"/PKG-INFO", 4096) or read_file(info, 4096)
    found = re.findall(r"(?m)^(Name|Version): *([!-~]{1,200})", head.decode("ascii", "ignore"))
    fields = dict(reversed(found))  # The first of each counts. A later one is in the description.
    name, _, version = os.fsdecode(os.path.splitext(os.path.basename(info))[0]).partition("-")
    return _normalized(fields.get("Name", name)), fields.get("Version") or version or None


def _normalized(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()

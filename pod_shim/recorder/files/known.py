"""Knows a version of a file again, so that an earlier run's hash can serve."""

from __future__ import annotations

import os
from hashlib import sha256
from typing import TYPE_CHECKING, Callable, Optional

from pod_shim.protocol.journal import CHANGED, DEVICE, INODE, MODIFIED, SIZE, Stamp
from pod_shim.protocol.known import IDENTITY_SIZE, KNOWN_FILE, LOCAL_QUERY, disguised, entries_in, tag
from pod_shim.protocol.layout import SHIM_DIR
from pod_shim.recorder.reading import read_file

if TYPE_CHECKING:
    from pod_shim.protocol.layout import RecorderConfig
    from pod_shim.recorder.files.paths import Paths

LookUp = Callable[[bytes], Optional[bytes]]

# Those whose change time moves with every write and cannot be set. On tmpfs, a write through a mapping moves nothing.
_FILE_SYSTEMS = tuple(b"ext3 ext4 xfs btrfs zfs f2fs overlay nfs lustre ceph gpfs beegfs wekafs".split())
_QUIET = 120 * 10**9  # By then, a write through a mapping has been written back, and the next one moves the times.
# Remembering a small file costs as much as hashing it, so only the first of those are.
_SMALL, _MOST_SMALL = 32 << 10, 1000


class Known:
    def __init__(self, config: RecorderConfig, paths: Paths, store: str = "") -> None:
        """`store` is the file that a local run asks."""
        self._paths, self._store, self._reuses = paths, store, config.hash == "auto"
        self._is_local = not config.workload
        self._mounts = sorted(((os.fsencode(path) + b"/", uri) for path, uri in config.mounts), reverse=True)
        self._small = 0
        self._boot = ""
        self._look_up: LookUp | None = None

    def identity(self, path: bytes, stamp: Stamp, is_wanted: bool = False) -> str:
        """In hex. Empty where a stamp proves nothing."""
        if stamp[SIZE] < _SMALL and not is_wanted:
            self._small += 1
            if self._small > _MOST_SMALL or not stamp[SIZE]:
                return ""
        is_precise = stamp[CHANGED] % 10**9 or self._paths.is_on(b"lustre", stamp[DEVICE])
        if not (is_precise and self._paths.is_on(_FILE_SYSTEMS, stamp[DEVICE])):
            return ""
        volume = self._volume(path, stamp[DEVICE])
        text = f"{volume} {stamp[INODE]} {stamp[SIZE]} {stamp[MODIFIED]} {stamp[CHANGED]}"
        return sha256(text.encode(errors="replace")).hexdigest()[: 2 * IDENTITY_SIZE] if volume else ""

    def digest(self, identity: str) -> bytes | None:
        if not (identity and self._reuses):
            return None
        self._look_up = self._look_up or (_in_store(self._store) if self._is_local else _in_config_map())
        return self._look_up(bytes.fromhex(identity))

    def _volume(self, path: bytes, device: int) -> str:
        """A device's number means nothing on another node."""
        if self._is_local:
            return f"{os.uname().nodename} {device}"
        scheme, _, place = next((uri for folder, uri in self._mounts if path.startswith(folder)), "").partition("://")
        if scheme == "hostpath":
            self._boot = self._boot or read_file("/proc/sys/kernel/random/boot_id").decode()
            return self._boot and f"{self._boot} {device}"
        return f"{scheme} {place.partition('/')[0]}" if scheme in ("pvc", "nfs") else ""


def was_quiet(stamp: Stamp, hashed_at: int) -> bool:
    return hashed_at - max(stamp[CHANGED], stamp[MODIFIED]) > _QUIET


def _in_config_map() -> LookUp:
    entries = entries_in(read_file(f"{SHIM_DIR}/{KNOWN_FILE}"))
    return lambda identity: (entry := entries.get(tag(identity))) and disguised(identity, entry)


def _in_store(path: str) -> LookUp:
    """A store that is missing, older, locked or damaged knows nothing."""
    if not os.path.isfile(path):
        return lambda _: None
    import _sqlite3 as sqlite3  # Without the modules that `sqlite3` brings.

    def look_up(identity: bytes) -> bytes | None:
        try:
            rows = db.execute(LOCAL_QUERY, [identity]).fetchall()
        except sqlite3.Error:
            return None
        return next((digest for (digest,) in rows if type(digest) is bytes and len(digest) == 32), None)

    escaped = path.replace("%", "%25").replace("?", "%3f").replace("#", "%23")
    try:
        db = sqlite3.connect(f"file:{escaped}?mode=ro", timeout=0, uri=True)
    except sqlite3.Error:
        return lambda _: None
    return look_up

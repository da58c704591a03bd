"""Reads which commit a git checkout is at, without git."""

from __future__ import annotations

import os
import re
from typing import TYPE_CHECKING

from pod_shim.recorder.reading import read_file

if TYPE_CHECKING:
    from pod_shim.protocol.records import Repository

_LONGEST_FILE = 4 << 20


def checkout_around(folder: bytes) -> Repository | None:
    while not os.path.exists(folder + b"/.git"):
        if folder in (b"/", b""):
            return None
        folder = os.path.dirname(folder)
    own = folder + b"/.git"
    if link := re.match(rb"gitdir: (.+)", _read(own)):  # A submodule or a worktree, as git-sync makes.
        own = os.path.join(folder, link[1])
    common = os.path.join(own, _read(own + b"/commondir"))
    commit = _read(own + b"/HEAD")
    if commit.startswith(b"ref: "):
        packed = re.search(rb"(?m)^(\w+) %s$" % re.escape(commit[5:]), _read(common + b"/packed-refs"))
        commit = _read(os.path.join(common, commit[5:])) or (packed[1] if packed else b"")
    if not re.fullmatch(rb"[0-9a-f]{40}|[0-9a-f]{64}", commit):
        return None
    remotes = dict(re.findall(rb'\[remote "(.+)"\][^[]*?\burl *= *(\S+)', _read(common + b"/config")))
    remote = remotes.get(b"origin") or next(iter(remotes.values()), b"")
    url = re.sub(r"(?<=://)[^/]*@|\?.*", "", remote.decode(errors="replace"))
    return {"t": "repository", "path": os.fsdecode(folder), "commit": commit.decode(), "url": url or None}


def _read(path: bytes) -> bytes:
    return read_file(path, _LONGEST_FILE).strip()

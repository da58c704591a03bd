"""Takes masked snapshots of the user's code and configuration, and notes the git checkouts that they are in."""

from __future__ import annotations

import json
import os
import re
from hashlib import sha256
from itertools import islice
from typing import TYPE_CHECKING, Callable, Mapping

from pod_shim.globs import path_matcher
from pod_shim.protocol.file_names import CONFIG_SUFFIXES, HUB_REPOSITORY, SOURCE_SUFFIXES
from pod_shim.protocol.journal import SIZE
from pod_shim.protocol.snapshots import snapshot_records, text_digest
from pod_shim.recorder.environment.checkouts import checkout_around
from pod_shim.recorder.reading import read_file

if TYPE_CHECKING:
    from pod_shim.protocol.layout import RecorderConfig
    from pod_shim.protocol.records import Repository
    from pod_shim.recorder.files.inputs import Input
    from pod_shim.recorder.transport.sender import Sender
    from pod_shim.recorder.workers import Workers

LARGEST_CODE, LARGEST_CONFIG = 256 << 10, 32 << 10
BUDGET, LOG_BUDGET = 1 << 20, 40 << 10  # Bytes of text in all, and of those that may go to a log.
_KEPT_FOR_CONFIG = 8 << 10  # Of each.
_MOST_UNSENT = 150
_MAX_FILES = 1000
_NAMED_AS_CONFIG = rb"(?i)(?<![a-z])(conf(ig)?s?|h?params|args|settings|recipes?|options)(?![a-z])"
_MOST_ALIKE = 8  # A folder with more such files, and no name that says otherwise, holds a data set.
_MOST_JSON_VALUES = 200


class Sources:
    def __init__(self, config: RecorderConfig, named: Mapping[bytes, bool], workers: Workers, sender: Sender) -> None:
        """`named` are the files in the command, and whether each is an interpreter's script."""
        self._named, self._workers, self._sender = named, workers, sender
        self._takes_snapshots, self._data = config.snapshots, path_matcher(config.data)
        self._left, self._unsent = BUDGET, 0
        self._left_to_send = LOG_BUDGET if config.workload and not (config.collector or config.bundle_dir) else BUDGET
        self._seen: dict[bool, set[bytes]] = {True: set(), False: set()}  # Of code, and of the rest.
        self._folders: set[bytes] = set()
        self._checkouts: list[Repository] = []
        self._running = 0

    @property
    def busy(self) -> bool:
        return bool(self._running)

    def add(self, item: Input, digest: bytes) -> None:
        path, size = item.listed_as, item.stamp[SIZE]
        is_code = _suffix(path) in SOURCE_SUFFIXES.split() or self._named.get(os.path.basename(path), False)
        seen = self._seen[is_code]
        if digest in seen or len(seen) >= _MAX_FILES or re.search(HUB_REPOSITORY.encode(), path):
            return
        seen.add(digest)
        if is_code and (folder := os.path.dirname(path)) not in self._folders:
            self._folders.add(folder)
            self._running += 1
            self._workers.quick((checkout_around, (folder,), self._found, None))
        room = min(self._left - _KEPT_FOR_CONFIG, LARGEST_CODE) if is_code else min(self._left, LARGEST_CONFIG)
        if self._takes_snapshots and size <= room and not (self._data and self._data.match(path)):
            self._left -= size
            self._running += 1
            task = (self._masked, (item.path, path, digest, is_code), self._taken, (item, digest, is_code))
            self._workers.slow(task, size, first=False)

    def _masked(
        self, path: bytes, name: bytes, digest: bytes, is_code: bool, may_go_on: Callable[[], bool]
    ) -> str | None:
        while not may_go_on():
            pass
        content = read_file(path, LARGEST_CODE + 1)
        is_source = (
            is_code or content.startswith(b"#!") or _is_config(name, content, os.path.basename(name) in self._named)
        )
        if not is_source or sha256(content).digest() != digest:
            return None
        from pod_shim.redaction.snapshots import masked_snapshot

        return masked_snapshot(os.fsdecode(name), content, self._sender.secrets)

    def _taken(self, file: tuple[Input, bytes, bool], text: str | None) -> None:
        item, digest, is_code = file
        self._running -= 1
        if text is None:
            self._left += item.stamp[SIZE]
        elif len(text) <= self._left_to_send - (_KEPT_FOR_CONFIG if is_code else 0):
            self._left_to_send -= len(text)
            self._send(digest, text)
        elif self._unsent < _MOST_UNSENT:
            self._unsent += 1
            name, proof = os.fsdecode(os.path.basename(item.listed_as)), text_digest(text)
            self._sender.record({"t": "unsent_snapshot", "sha256": digest.hex(), "name": name, "digest": proof})

    def _send(self, digest: bytes, text: str) -> None:
        length = 2000 if text.isascii() else 600  # A piece must fit a frame, however badly it compresses.
        for record in snapshot_records(digest.hex(), text, length):
            self._sender.record(record)

    def _found(self, _: None, checkout: Repository | None) -> None:
        self._running -= 1
        if checkout and checkout not in self._checkouts:
            self._checkouts.append(checkout)
            self._sender.record(checkout)


def _suffix(path: bytes) -> str:
    return os.fsdecode(os.path.splitext(path)[1][1:]).lower()


def _is_config(path: bytes, content: bytes, is_in_command: bool) -> bool:
    suffix = os.path.splitext(path)[1]
    is_json_settings = _suffix(path) == "json" and _has_shape_of_settings(content)
    if _suffix(path) not in CONFIG_SUFFIXES.split() and not is_json_settings:
        return False
    if is_in_command or re.search(_NAMED_AS_CONFIG, b"/".join(path.split(b"/")[-3:])):
        return True
    try:
        with os.scandir(os.path.dirname(path)) as entries:
            return sum(entry.name.endswith(suffix) for entry in islice(entries, 500)) <= _MOST_ALIKE
    except OSError:
        return False


def _has_shape_of_settings(content: bytes) -> bool:
    """JSON is as often data. Settings are one small object, whose keys are names and whose values are short."""
    try:
        left = [json.loads(content)]
    except (ValueError, RecursionError):
        return False
    for value in left:
        if isinstance(value, dict):
            if not all(re.fullmatch(r"[A-Za-z_$][\w$./-]{0,79}", key) for key in value):
                return False
            left += value.values()
        elif isinstance(value, list):
            left += value
        elif isinstance(value, str) and len(value) > 300:
            return False
    return isinstance(left[0], dict) and len(left) <= _MOST_JSON_VALUES

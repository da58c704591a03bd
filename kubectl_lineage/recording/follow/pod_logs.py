"""Reads the log of one attempt of one container, to its end, across dropped connections."""

from __future__ import annotations

import re
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator

from kubectl_lineage.cluster.api import Api
from kubectl_lineage.cluster.attempts import Attempt, attempts_of
from kubectl_lineage.cluster.resources import ApiError, resource_path
from kubectl_lineage.model.objects import Object
from pod_shim.protocol.frames import MARKER, MAX_LINE, find_sealed, to_line, without_frames

LONGEST_LINE = 1 << 16
_TIMESTAMP = re.compile(rb"^\d{4}-\d\d-\d\dT[\d:.]+(?:Z|[+-]\d\d:\d\d) ", re.MULTILINE)
_RETRY_SECONDS = 20  # How long a log that is no longer growing is asked for before it is given up.
_SILENCE_SECONDS = 60  # The same for one request of such a log.


def whole_lines(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """Regroups a stream into blocks that end at a line's end, or within an enormous line but never within a frame."""
    held = b""
    for piece in pieces:
        held += piece
        cut = held.rfind(b"\n") + 1
        if len(held) - cut > LONGEST_LINE:
            cut = len(held) - MAX_LINE
            last_frame = held.rfind(MARKER, cut - MAX_LINE, cut + len(MARKER))
            cut = cut if last_frame < 0 else last_frame - len(b'{"lineage":"')
        if cut:
            yield held[:cut]
            held = held[cut:]
    if held:
        yield held


class OutputFilter:
    """Turns the blocks of one log back into what the workload wrote.

    A frame is led by a newline of its own, so a block's last newline is held until the next block shows whose it is.
    To be `prompt`, only that of a blank line is held, and a frame may then split an unfinished line.
    """

    def __init__(self, prompt: bool) -> None:
        self._prompt = prompt
        self._held = b""

    def feed(self, block: bytes) -> bytes:
        text = without_frames(self._held + _TIMESTAMP.sub(b"", block))
        is_blank = text[-2:] in (b"\n", b"\n\n")
        self._held = b"\n" if text.endswith(b"\n") and (is_blank or not self._prompt) else b""
        return text.removesuffix(self._held)

    def release(self) -> bytes:
        held, self._held = self._held, b""
        return held


class LogReader:
    """`ended` is set by whoever learns that the attempt has ended or its pod is gone."""

    def __init__(self, api: Api, pod: Object, attempt: Attempt, ended: threading.Event) -> None:
        metadata = pod["metadata"]
        self._api, self._attempt, self._ended = api, attempt, ended
        self._path = resource_path("v1", "pods", metadata["namespace"], metadata["name"])
        self._pod_uid = metadata["uid"]
        # The API serves logs by name, so it may answer with a later attempt, or a later pod of the same name.
        self._may_be_replaced = pod["spec"].get("restartPolicy") != "Never" or not metadata.get("generateName")
        self._position = b""  # The timestamp of the last line read.

    def blocks(self, follow: bool, is_whole: Callable[[], bool] = lambda: False) -> Iterator[bytes]:
        """Lines with their timestamps. Ends early if the log is deleted, and raises ApiError if it cannot be read.

        A second call goes on where the first ended.
        `is_whole` says that nothing more is expected, which spares a last look once the container has ended.
        """
        attempt: Attempt | None = self._attempt
        deadline, pause = None, 0.0
        while attempt and attempt.container_id:
            is_growing = follow and not attempt.ended
            try:
                was_there = yield from self._read(attempt, is_growing)
                # The stream can end before the pod's status says why, or because a proxy tired of it.
                if was_there and (not is_growing or (self._ended.wait(1) and is_whole())):
                    return
                deadline, pause = None, 0.0
            except ApiError as error:
                if error.status == 403:
                    raise
                if not is_growing or self._ended.is_set():
                    deadline = deadline or time.monotonic() + (2 if error.is_refusal else _RETRY_SECONDS)
                    if time.monotonic() > deadline:
                        raise
                time.sleep(pause)
                pause = min(pause * 2 + 0.05, 1)
            attempt = self._locate(attempt)

    def _read(self, attempt: Attempt, follow: bool) -> Generator[bytes, None, bool]:
        """Returns False, having yielded nothing, if the log that came may be another attempt's."""
        pieces = self._api.stream(
            f"{self._path}/log",
            None if follow else _SILENCE_SECONDS,
            container=attempt.container,
            timestamps="true",
            follow="true" if follow else None,
            previous="true" if attempt.is_previous else None,
            sinceTime=self._position.decode().strip() or None,
        )
        next(pieces)
        if self._may_be_replaced and self._has_moved(attempt):
            return False
        seen = self._position
        for block in whole_lines(pieces):
            if seen:
                block, seen = _after(block, seen)
            if last := _TIMESTAMP.match(block, block.rfind(b"\n", 0, -1) + 1):
                self._position = last[0]
            if block:
                yield block
        return True

    def _has_moved(self, attempt: Attempt) -> bool:
        """False for a pod that is just gone: the open stream is then the only copy of its log."""
        pod = self._api.find(self._path)
        if pod is None:
            return False
        now = self._find(pod)
        return now is None or now.is_previous != attempt.is_previous

    def _locate(self, known: Attempt) -> Attempt | None:
        try:
            pod = self._api.find(self._path)
        except ApiError:
            return known
        return self._find(pod) if pod else None

    def _find(self, pod: Object) -> Attempt | None:
        same = (attempt for attempt in attempts_of(pod) if attempt.container_id == self._attempt.container_id)
        return next(same, None) if pod["metadata"]["uid"] == self._pod_uid else None


def _after(block: bytes, seen: bytes) -> tuple[bytes, bytes]:
    """Drops the output that a resumed stream repeats, and returns `seen` while more may follow.

    Frames stay: repeating one is harmless, and the times of stdout's and stderr's lines are not strictly in order.
    """
    new = next((stamp.start() for stamp in _TIMESTAMP.finditer(block) if stamp[0] > seen), len(block))
    frames = b"".join(map(to_line, find_sealed(block[:new])))
    is_all_repeated = new == len(block)
    return frames + block[new:], (seen if is_all_repeated else b"")

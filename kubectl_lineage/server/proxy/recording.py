"""Sends what the proxy saw as a stream of its own, in the name of the container that it serves."""

from __future__ import annotations

import base64
import os
import threading
import time
from typing import TYPE_CHECKING

from nacl.public import PublicKey, SealedBox

from pod_shim.protocol.frames import MAX_PLAIN, Source
from pod_shim.protocol.layout import CONFIG_VARIABLE, PUBLIC_KEY_FILE, SHIM_DIR, RecorderConfig
from pod_shim.recorder.network.objects import Objects
from pod_shim.recorder.reading import read_file
from pod_shim.recorder.transport.log_sink import LogSink
from pod_shim.recorder.transport.sender import Sender
from pod_shim.recorder.transport.sinks import open_sinks
from pod_shim.redaction import Secrets

if TYPE_CHECKING:
    from pod_shim.protocol.s3_notes import Note

_LONGEST_PACE = 10  # Seconds between frames while requests keep coming.


class Recording:
    def __init__(self) -> None:
        config = RecorderConfig.loads(os.environ[CONFIG_VARIABLE])
        index = os.environ.get("JOB_COMPLETION_INDEX", "")
        completion = int(index) if index.isdecimal() else None
        stream = f"proxy-{os.urandom(6).hex()}"
        source = Source(config.label, _shim_file("pod-uid"), config.container, completion, 0, stream)
        self._box = SealedBox(PublicKey(base64.b64decode(config.public_key or _shim_file(PUBLIC_KEY_FILE))))
        log = LogSink()
        self._sink = open_sinks(config, source, _shim_file("pod-name"), log)
        self._sender = Sender(
            source, self._deliver, MAX_PLAIN, Secrets(os.environ), config.log_budget, lambda: log.written
        )
        self._objects = Objects(self._sender, lambda *_: None)  # It sees no local files.
        self._lock = threading.Lock()
        self._active = self._idle = False
        self._sent_at = 0.0

    def add(self, note: Note) -> None:
        with self._lock:
            self._objects.add_note("", time.time_ns(), note)
            self._active = True

    def tend(self) -> None:
        """Call this every second or so. It speaks when a burst of requests begins and ends, and seldom in between."""
        with self._lock:
            active, self._active = self._active, False
            was_active = not self._idle
            if active != was_active or (active and time.monotonic() - self._sent_at > _LONGEST_PACE):
                self._objects.flush()
                self._sender.flush(None if active else {"t": "idle", "at": time.time_ns()})
                self._idle, self._sent_at = not active, time.monotonic()

    def close(self) -> None:
        with self._lock:
            self._objects.flush()
            self._sender.flush({"t": "end", "at": time.time_ns(), "exit_code": None, "terminated": None})
            self._sink.close(1)

    def _deliver(self, frames: list[bytes]) -> None:
        self._sink.send([self._box.encrypt(frame) for frame in frames])


def _shim_file(name: str) -> str:
    return read_file(f"{SHIM_DIR}/{name}").decode().strip()

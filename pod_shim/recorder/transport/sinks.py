"""The chain that sealed frames leave by: collector, then bundle folder, then the pod's log.

Receiving a frame twice changes nothing, so when in doubt a frame goes to the next sink too.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Protocol

from pod_shim.recorder.transport.bundle_sink import BundleWriter
from pod_shim.recorder.transport.collector_sink import CollectorClient
from pod_shim.recorder.transport.relay import Relay

if TYPE_CHECKING:
    from pod_shim.protocol.frames import Source
    from pod_shim.protocol.layout import RecorderConfig


class Sink(Protocol):
    def send(self, frames: list[bytes]) -> None:
        """Takes sealed frames. It neither raises nor waits for a network or a volume."""

    def close(self, seconds: float) -> None:
        """Delivers what is left, within about this time."""


def open_sinks(config: RecorderConfig, source: Source, pod_name: str, log: Sink) -> Sink:
    sink = log
    if config.bundle_dir:
        sink = Relay(BundleWriter(config.bundle_dir, source, pod_name).deliver, sink)
    if config.collector:
        sink = Relay(CollectorClient(config.collector, pod_name).deliver, sink)
    return sink

"""What each socket exchanged, and what explains it."""

from __future__ import annotations

from _socket import AF_INET, AF_INET6, AF_UNIX, inet_ntop
from typing import NamedTuple

from pod_shim.recorder.network.hosts import TRACKER

RECORDED, DOWNLOAD, PROBE = "recorded", "download", "probe"
_HANDSHAKE = 2  # The kernel counts the opening and the closing of a connection as a byte each.
_LONGEST_PROBE = 1024  # A request that only asks, as a kubelet's does.
_MOST_FROM_TRACKER = 1 << 20  # More is a download.
_MAPPED_IPV4 = bytes(10) + b"\xff\xff"


class Peer(NamedTuple):
    address: str
    port: int  # Our own, if the peer came to us.
    inbound: bool


class Socket:
    __slots__ = (
        "copies", "has_chatter", "host", "in_requests", "is_final", "last_arrival", "opened", "peer", "process",
        "purpose", "received", "sent", "sent_in_requests",
    )  # fmt: skip

    def __init__(self, peer: Peer, host: str, process: int, opened: int, purpose: str) -> None:
        self.peer, self.host, self.process, self.opened, self.purpose = peer, host, process, opened, purpose
        self.received = self.sent = self.last_arrival = 0
        self.copies = 1  # Descriptors in the process that opened it.
        self.is_final = False  # The counts are those of its last close.
        self.in_requests: int | None = None  # Bytes of the responses that the hook explained. None if it saw none.
        self.sent_in_requests = 0
        self.has_chatter = False  # The hook saw a request that it could not explain.

    def count(self, process: int, received: int, sent: int, last_arrival: int) -> None:
        """A forked child closes its copy too, which ends nothing."""
        self.received, self.sent = max(self.received, received), max(self.sent, sent)
        self.last_arrival = last_arrival
        if process == self.process:
            self.copies -= 1
            self.is_final = self.copies <= 0

    @property
    def is_empty(self) -> bool:
        return self.is_final and max(self.received, self.sent) <= _HANDSHAKE

    @property
    def explanation(self) -> str:
        if self.in_requests is not None and not self.has_chatter:
            return self.purpose or RECORDED
        if self.purpose == TRACKER and self.received > _MOST_FROM_TRACKER:
            return ""
        if self.peer.inbound and self.is_final and self.received <= _LONGEST_PROBE:
            return self.purpose or PROBE
        return self.purpose

    @property
    def unexplained(self) -> tuple[int, int]:
        """Bytes received and sent."""
        if self.explanation or self.is_empty:
            return 0, 0
        return max(self.received - (self.in_requests or 0), 0), max(self.sent - self.sent_in_requests, 0)


def parse_address(text: bytes) -> tuple[str, int]:
    """A sockaddr in hex. Empty for a family that we do not follow."""
    raw = bytes.fromhex(text.decode())
    family, port = int.from_bytes(raw[:2], "little"), int.from_bytes(raw[2:4], "big")
    if family == AF_INET and len(raw) >= 8:
        return inet_ntop(AF_INET, raw[4:8]), port
    if family == AF_INET6 and len(raw) >= 24:
        is_mapped = raw[8:20] == _MAPPED_IPV4
        return inet_ntop(AF_INET, raw[20:24]) if is_mapped else inet_ntop(AF_INET6, raw[8:24]), port
    if family == AF_UNIX:
        path = b"@" + raw[3:].rstrip(b"\0") if raw[2:3] == b"\0" else raw[2:].partition(b"\0")[0]
        return "unix:" + ascii(path)[2:-1], 0
    return "", 0

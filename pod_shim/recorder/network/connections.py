"""Follows the workload's sockets, and sums them up by peer. What stays within the container is not sent."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, Callable

from pod_shim.protocol import journal
from pod_shim.protocol.endpoints import is_loopback
from pod_shim.protocol.journal import INODE, SIZE, Event
from pod_shim.recorder.network.hosts import INSTALLER, TRACKER, is_installer
from pod_shim.recorder.network.sockets import PROBE, Peer, Socket, parse_address
from pod_shim.recorder.recent import REMEMBERED, remember

if TYPE_CHECKING:
    from pod_shim.protocol.records import Connection
    from pod_shim.recorder.network.hosts import Hosts
    from pod_shim.recorder.transport.sender import Sender

MAX_PEERS, MAX_PORTS_OF_A_PEER, MAX_LISTENERS = 16_000, 8, 4096
OTHERS = "others"  # The address of all further peers.
_MOST_CLOSES = 4
_AT_ONCE = 20  # Listeners in one record.


class Connections:
    def __init__(self, hosts: Hosts, sender: Sender) -> None:
        self._hosts, self._sender = hosts, sender
        self.sockets: dict[int, Socket] = {}  # By inode, the oldest first.
        self.commands: dict[int, Event] = {}  # By process, as is the next.
        self.exits: dict[int, Event] = {}
        self.has_news = False
        self._names: dict[str, str] = {}
        self._ports: dict[tuple[str, bool], set[int]] = {}
        self._own_addresses: set[str] = set()
        self._listeners: set[tuple[str, int]] = set()  # Ports, with no address, and the paths of Unix sockets.
        self._called_by_us: set[int] = set()  # Those ports that the container itself connected to.
        self._services: set[int] = set()  # The ports of a tracker's helper.
        self._told_addresses: set[str] = set()
        self._told_listeners: set[tuple[str, int]] = set()
        self._forgotten: dict[Peer, Connection] = {}
        self._told: dict[Peer, Connection] = {}
        self._closes: Counter[Peer] = Counter()
        self._forget_at = 2 * REMEMBERED
        self.handlers: dict[int, Callable[[Event], None]] = {
            journal.RESOLVED: self._resolved,
            journal.CONNECTED: self._connected,
            journal.LISTENING: self._listening,
            journal.COPIED: self._copied,
            journal.COUNTED: self._counted,
            journal.COMMAND: self._command,
        }

    @property
    def is_crowded(self) -> bool:
        return len(self.sockets) > self._forget_at

    def add_service(self, port: int) -> None:
        self._services.add(port)

    def forget_oldest(self) -> None:
        """A socket that is still open is kept, unless there are so many that their processes must be gone."""
        by_age = sorted(self.sockets.items(), key=lambda item: not item[1].is_final)
        closed = sum(socket.is_final for _, socket in by_age)
        for inode, socket in by_age[: max(closed - REMEMBERED, len(by_age) - 8 * REMEMBERED, 0)]:
            self._add(self._forgotten, socket)
            del self.sockets[inode]
        self._forget_at = len(self.sockets) + REMEMBERED

    def flush(self, final: bool) -> None:
        if not (self.has_news or final):
            return
        self.has_news = False
        sums = {peer: record.copy() for peer, record in self._forgotten.items()}
        for socket in self.sockets.values():
            self._add(sums, socket)
        for peer in self._told.keys() - sums.keys():  # It has turned out to be our own, or to have been refused.
            sums[peer] = self._nothing(peer, "")
        news = {peer: record for peer, record in sums.items() if self._is_news(peer, record, final)}
        self._send_own_places()
        self._told.update(news)
        for record in news.values():
            self._sender.record(record)

    def _resolved(self, event: Event) -> None:
        remember(self._names, parse_address(event.name)[0], event.second.decode(errors="replace").lower())

    def _command(self, event: Event) -> None:
        if event.second:
            remember(self.exits, event.process, event)
            self.has_news = True
        else:
            remember(self.commands, event.process, event)
            self.exits.pop(event.process, None)

    def _listening(self, event: Event) -> None:
        address, port = parse_address(event.second)
        if len(self._listeners) < MAX_LISTENERS or not port:
            self._listeners.add(("", port) if port else (address, 0))
            self.has_news = True

    def _connected(self, event: Event) -> None:
        (address, port), (own_address, own_port) = parse_address(event.name), parse_address(event.second)
        inbound = bool(event.flags & journal.INBOUND)
        if own_port and not is_loopback(own_address):
            self._own_addresses.add(own_address)
        if not address or (address, 0) in self._listeners:
            return
        if not inbound and self._is_here(address) and ("", port) in self._listeners:
            self._called_by_us.add(port)
            return
        host, command = self._names.get(address, address), self.commands.get(event.process)
        purpose = self._hosts.purpose(host, own_port if inbound else port) or self._hosts.purpose(address, port)
        if command and not inbound and is_installer(command.name.decode(errors="replace")):
            purpose = INSTALLER
        peer = self._peer(address, own_port if inbound else port, inbound)
        self.sockets[event.stamp[INODE]] = Socket(peer, host, event.process, event.at, purpose)
        self.has_news = True

    def _copied(self, event: Event) -> None:
        socket = self.sockets.get(event.stamp[INODE])
        if socket and socket.process == event.process:
            socket.copies += 1

    def _counted(self, event: Event) -> None:
        if socket := self.sockets.get(event.stamp[INODE]):
            socket.count(event.process, *event.stamp[SIZE:])
            self.has_news = True

    def _is_here(self, address: str) -> bool:
        return is_loopback(address) or address in self._own_addresses

    def _peer(self, address: str, port: int, inbound: bool) -> Peer:
        """Each of Ray's workers has a port of its own."""
        if len(self._ports) >= MAX_PEERS and (address, inbound) not in self._ports:
            return Peer(OTHERS, 0, inbound)
        ports = self._ports.setdefault((address, inbound), set())
        if len(ports) < (MAX_LISTENERS if self._is_here(address) else MAX_PORTS_OF_A_PEER):
            ports.add(port)
        return Peer(address, port if port in ports else 0, inbound)

    def _add(self, sums: dict[Peer, Connection], socket: Socket) -> None:
        peer = socket.peer
        is_here = self._is_here(peer.address)
        if socket.is_empty or (is_here and peer.inbound and peer.port in self._called_by_us):
            return
        if is_here and peer.port in self._services:
            socket.purpose = TRACKER
        record = sums.get(peer) or sums.setdefault(peer, self._nothing(peer, socket.host))
        received, sent = socket.unexplained
        record["received"] += socket.received
        record["sent"] += socket.sent
        record["unexplained_received"] += received
        record["unexplained_sent"] += sent
        record["uncounted"] |= not (socket.is_final or socket.explanation)
        if record["purpose"] in ("", PROBE):
            record["purpose"] = socket.explanation or record["purpose"]

    def _nothing(self, peer: Peer, host: str) -> Connection:
        return {
            "t": "connection",
            "address": peer.address,
            "port": peer.port,
            "inbound": peer.inbound,
            "host": "" if peer.address in (host, OTHERS) else host[:253],
            "received": 0,
            "sent": 0,
            "unexplained_received": 0,
            "unexplained_sent": 0,
            "uncounted": False,
            "purpose": "",
            "is_store": not peer.inbound and self._hosts.is_store(host, peer.port),
        }

    def _send_own_places(self) -> None:
        addresses = sorted(self._own_addresses - self._told_addresses)[:_AT_ONCE]
        listeners = sorted(self._listeners - self._told_listeners)[: MAX_LISTENERS - len(self._told_listeners)]
        self._told_addresses.update(addresses)
        self._told_listeners.update(listeners)
        while addresses or listeners:
            some, listeners = listeners[:_AT_ONCE], listeners[_AT_ONCE:]
            ports, paths = [port for _, port in some if port], [path for path, _ in some if path]
            self._sender.record({"t": "network", "addresses": addresses, "ports": ports, "paths": paths})
            addresses = []

    def _is_news(self, peer: Peer, record: Connection, final: bool) -> bool:
        """Until the end, amounts are told again only when they have doubled, and closes only a few times."""
        told = self._told.get(peer)
        if told is None or final:
            return record != told
        if told["uncounted"] and not record["uncounted"]:
            self._closes[peer] += 1
            return self._closes[peer] <= _MOST_CLOSES
        return _magnitudes(record) != _magnitudes(told) or record["uncounted"] != told["uncounted"]


def _magnitudes(record: Connection) -> list[int]:
    amounts = record["unexplained_received"], record["unexplained_sent"], record["received"]
    return [amount.bit_length() for amount in amounts]

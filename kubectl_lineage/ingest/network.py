"""Pairs the two ends of connections within a run, and tells from that which tasks can have shared data."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Hashable, Iterator
from dataclasses import dataclass, field, replace

from kubectl_lineage.ingest.tasks import TaskStreams
from kubectl_lineage.model import MAX_INTEGER, Connection, Gap, Task
from kubectl_lineage.model.facts import SAME_RUN
from kubectl_lineage.model.sizes import size
from pod_shim.protocol.endpoints import is_loopback

_LEAST_FOR_A_GAP = 1 << 20
_MOST_NAMED_IN_RUN = 16  # A task's further peers in its run are summed up.
_MOST_GAPS = 8


@dataclass(eq=False)
class _End:
    task: Task
    connections: list[Connection]
    addresses: set[str] = field(default_factory=set)
    listens_at: set[int | str] = field(default_factory=set)  # Ports, and the addresses of Unix sockets.
    calls: set[tuple[str, int]] = field(default_factory=set)
    callers: set[tuple[str, int]] = field(default_factory=set)


class Network:
    def __init__(self, attempts: list[TaskStreams]) -> None:
        """Gives the tasks their connections."""
        self._tasks = [attempt.task for attempt in attempts]
        self._joined: dict[Hashable, Hashable] = {}
        ends = [end for attempt in attempts if (end := _end_of(attempt))]
        self._in_pod: dict[str, list[_End]] = defaultdict(list)
        self._pods_at: dict[str, set[str]] = defaultdict(set)
        self._called: dict[tuple[str, int], list[_End]] = defaultdict(list)
        for end in ends:
            self._in_pod[end.task.pod_uid].append(end)
            for address in end.addresses:
                self._pods_at[address].add(end.task.pod_uid)
            for caller in end.callers:
                self._called[caller].append(end)
        for end in ends:
            end.task.connections = _summed_up([self._settled(end, each) for each in end.connections])

    def set_groups(self, in_doubt: Container[str | None]) -> None:
        """If any task's connections are not all known, it may have spoken to every other."""
        traced = [task for task in self._tasks if not task.is_preparation or task.connections is not None]
        shares_all = None in in_doubt or any(task.connections is None or task.id in in_doubt for task in traced)
        numbers: dict[Hashable, int] = {}
        for task in self._tasks:
            task.group = 0 if shares_all else numbers.setdefault(self._root(task.pod_uid), len(numbers))

    def _settled(self, end: _End, connection: Connection) -> Connection:
        peers = self._peers(end, connection)
        for peer in peers:
            self._join(end.task.pod_uid, peer.task.pod_uid)
        if peers:
            return replace(connection, unexplained_received=0, unexplained_sent=0, uncounted=False, purpose=SAME_RUN)
        if not connection.is_explained and not _is_in_pod(connection.address):
            for name in {connection.host, connection.address}:
                self._join(end.task.pod_uid, ("peer", name))
        return connection

    def _peers(self, end: _End, connection: Connection) -> list[_End]:
        address, port = connection.address, connection.port
        pods = {end.task.pod_uid} if _is_in_pod(address) else self._pods_at.get(address, set())
        there = [other for pod in pods for other in self._in_pod[pod]]
        if connection.inbound:
            is_neighbour = end.task.pod_uid in pods
            return [it for it in there if not is_neighbour or any(called == port for _, called in it.calls)]
        if there:
            place = address if address.startswith("unix:") else port
            return [other for other in there if not place or place in other.listens_at]
        # Through a Service, the address is nobody's. The other end saw us come, and we did not call it directly.
        saw_us = (other for own in end.addresses for other in self._called.get((own, port), ()))
        return [it for it in saw_us if it is not end and not any((at, port) in end.calls for at in it.addresses)]

    def _root(self, member: Hashable) -> Hashable:
        while (above := self._joined.get(member, member)) != member:
            self._joined[member] = self._joined.get(above, above)
            member = above
        return member

    def _join(self, one: Hashable, other: Hashable) -> None:
        self._joined[self._root(other)] = self._root(one)


def network_gaps(task: Task, is_over: bool) -> list[Gap]:
    by_host: dict[str, list[Connection]] = defaultdict(list)
    for connection in task.connections or ():
        if not connection.is_explained and not connection.address.startswith("unix:"):
            by_host[connection.host].append(connection)
    messages = (message for connections in by_host.values() for message in _unexplained(connections, is_over))
    return [Gap("NetworkNotRecorded", message, task.id) for message in messages][:_MOST_GAPS]


def _unexplained(connections: list[Connection], is_over: bool) -> Iterator[str]:
    """They are with one host."""
    peer = max(connections, key=lambda it: it.unexplained_received + it.unexplained_sent).peer
    received, sent = sum(it.unexplained_received for it in connections), sum(it.unexplained_sent for it in connections)
    if max(received, sent) > _LEAST_FOR_A_GAP or (received + sent and any(it.is_store for it in connections)):
        yield f"{size(received)} came from {peer} and {size(sent)} went there, and what they held is not recorded"
    elif is_over and any(it.uncounted and not it.inbound for it in connections):
        yield f"a connection to {peer} was never seen to close, so what went over it is unknown"


def _is_in_pod(address: str) -> bool:
    return is_loopback(address) or address.startswith("unix:")


def _end_of(attempt: TaskStreams) -> _End | None:
    """None if its recorder did not watch connections. A recovered stream repeats what the killed one said."""
    streams = [stream for stream in attempt.recorders if stream.is_recovered] or attempt.recorders
    if not streams or not all(stream.record("network") for stream in streams):
        return None
    end = _End(attempt.task, [])
    for stream in streams:
        for own in stream.records("network"):
            end.addresses.update(own["addresses"])
            end.listens_at.update(own["ports"], own["paths"])
        for record in stream.records("connection"):
            del record["t"]
            connection = Connection(**record | {"host": record["host"] or record["address"]})
            if connection.received or connection.sent or connection.uncounted or connection.purpose:
                end.connections.append(connection)
                (end.callers if connection.inbound else end.calls).add((connection.address, connection.port))
    return end


def _summed_up(connections: list[Connection]) -> list[Connection]:
    connections = sorted(connections, key=lambda it: (it.purpose == SAME_RUN, it.host, it.address, it.port, it.inbound))
    named = sum(it.purpose != SAME_RUN for it in connections) + _MOST_NAMED_IN_RUN
    if not (rest := connections[named:]):
        return connections
    received, sent = min(sum(it.received for it in rest), MAX_INTEGER), min(sum(it.sent for it in rest), MAX_INTEGER)
    return [*connections[:named], Connection("others", "others", 0, False, received, sent, purpose=SAME_RUN)]

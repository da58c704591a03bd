"""Finds the outputs that plainly are downloads: written by a process as about that many bytes came to it."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import urlsplit

from pod_shim.protocol.endpoints import port_of
from pod_shim.protocol.journal import INODE, MODIFIED, SIZE
from pod_shim.recorder.files.output import State
from pod_shim.recorder.network.fetchers import is_fetcher, only_url, writes_only_downloads
from pod_shim.recorder.network.requests import object_note
from pod_shim.recorder.network.sockets import DOWNLOAD, RECORDED, Socket
from pod_shim.recorder.network.urls import Name, name_of
from pod_shim.recorder.recent import remember

if TYPE_CHECKING:
    from pod_shim.protocol.journal import Event
    from pod_shim.protocol.s3_notes import Note
    from pod_shim.recorder.files.output import Output
    from pod_shim.recorder.network.connections import Connections
    from pod_shim.recorder.network.hosts import Hosts
    from pod_shim.recorder.network.requests import AddObject
    from pod_shim.recorder.transport.sender import Sender

_SHARE = 0.97  # Of what came, the least that a download keeps. The rest is headers and encryption.
_HANDSHAKES = 16 << 10  # What else may come over a connection, if the program is known to be there to download.
_EARLY, _LATE = 20 * 10**6, 2 * 10**9  # Files are stamped by a clock that lags, and writing takes a while.
_SLOWEST_WRITING = 10  # Nanoseconds a byte, for a body that is saved once it has all come.
_MOST_OF_A_SIZE = 64
_HUB_STORAGE = r".+\.(hf|huggingface)\.co"


class _File(NamedTuple):
    output: Output
    inode: int
    size: int
    modified: int
    sha256: str

    @property
    def is_finished(self) -> bool:
        stamp = self.output.stamp
        return self.output.state is not State.OPEN and (stamp[SIZE], stamp[MODIFIED]) == (self.size, self.modified)


class Downloads:
    def __init__(self, hosts: Hosts, connections: Connections, sender: Sender, add_object: AddObject) -> None:
        self._hosts, self._connections, self._sender, self._add_object = hosts, connections, sender, add_object
        self._files: dict[int, _File] = {}  # By inode.
        self._arrivals: dict[tuple[int, int], list[int]] = {}  # By process and size, when bodies without a hash ended.
        self._from_hub: dict[str, Note] = {}  # By SHA-256.
        self._hub_bytes: dict[int, int] = {}  # By process.
        self._fetchers: dict[int, Event] = {}  # The commands of those whose connections are explained.

    def add_arrival(self, event: Event, payload: bytes) -> None:
        key = event.process, int(payload)
        remember(self._arrivals, key, [*self._arrivals.get(key, ())[-_MOST_OF_A_SIZE:], event.at])

    def withdraw_arrival(self, process: int, size: int) -> None:
        """The body has its hash after all."""
        if arrivals := self._arrivals.get((process, size)):
            arrivals.pop()

    def expect_from_hub(self, process: int, size: int, note: Note | None = None, sha256: str = "") -> None:
        """The hub's native library compresses, so what it receives is at most what was promised."""
        remember(self._hub_bytes, process, self._hub_bytes.get(process, 0) + (0 if sha256 in self._from_hub else size))
        if note:
            remember(self._from_hub, sha256, note)

    def offer(self, output: Output, sha256: str) -> None:
        file = _File(output, output.stamp[INODE], output.stamp[SIZE], output.stamp[MODIFIED], sha256)
        if note := self._from_hub.pop(sha256, None):
            self._add_object(output.scope, output.written_at, {**note, "sha256": sha256})
        elif self._has_just_arrived(file) or self._is_of_explained_fetcher(file):
            self._tell(file)
        elif file.size:
            remember(self._files, file.inode, file)

    def match(self) -> None:
        by_process: dict[int, list[Socket]] = {}
        for socket in self._connections.sockets.values():
            if socket.is_final and socket.in_requests is None and not socket.peer.inbound and any(socket.unexplained):
                by_process.setdefault(socket.process, []).append(socket)
        by_writer: dict[int, list[_File]] = {}
        for file in self._files.values() if by_process else ():
            by_writer.setdefault(file.output.writer, []).append(file)
        for process, sockets in by_process.items():
            command = self._connections.commands.get(process)
            if command and is_fetcher(command.name.decode(errors="replace")):
                self._match_fetcher(command, sockets, by_writer.get(process, []))
            else:
                self._match_program(process, sockets, by_writer.get(process, []))

    def _has_just_arrived(self, file: _File) -> bool:
        """A tuned model has the size of its base, so the size alone says nothing. One body makes one file."""
        arrivals = self._arrivals.get((file.output.writer, file.size), [])
        for at in arrivals:
            if at - _EARLY <= file.modified <= at + _LATE + file.size * _SLOWEST_WRITING:
                arrivals.remove(at)
                return True
        return False

    def _is_of_explained_fetcher(self, file: _File) -> bool:
        """Its process's number may have been reused, and the file that took its errors is no download."""
        process = file.output.writer
        command = self._fetchers.get(process)
        if not command or command is not self._connections.commands.get(process):
            return False
        return file.inode != command.stamp[INODE]

    def _match_fetcher(self, start: Event, sockets: list[Socket], written: list[_File]) -> None:
        """It follows redirects from host to host, and may backdate its files."""
        end, command = self._connections.exits.get(start.process), start.name.decode(errors="replace")
        if not end:
            return
        by_inode = {file.inode: file for file in written}
        if redirected := self._files.get(end.stamp[INODE]):
            if end.second == b"filled" and redirected.size == end.stamp[SIZE]:  # And nobody else wrote to it.
                by_inode[redirected.inode] = redirected
            else:
                by_inode.pop(redirected.inode, None)
        by_inode.pop(start.stamp[INODE], None)
        files = [file for file in by_inode.values() if file.is_finished and file.modified <= end.at]
        if not self._take(sockets, files, _HANDSHAKES * len(sockets) if writes_only_downloads(command) else 0):
            return
        remember(self._fetchers, start.process, start)
        name = self._name(command) if len(files) == 1 else None
        for file in files:
            if name:
                note = object_note("in", name, size=file.size, sha256=file.sha256)
                self._add_object(file.output.scope, start.at, note)
            else:
                self._tell(file)

    def _match_program(self, process: int, sockets: list[Socket], written: list[_File]) -> None:
        to_hub = [socket for socket in sockets if re.fullmatch(_HUB_STORAGE, socket.host)]
        allowed = self._hub_bytes.get(process)
        if allowed is not None and sum(it.received - _HANDSHAKES for it in to_hub) <= allowed * 1.1 + (1 << 20):
            self._explain(to_hub, RECORDED)
        for host in {socket.host for socket in sockets if not socket.purpose}:
            to_host = [socket for socket in sockets if socket.host == host]
            earliest, latest = min(it.opened for it in to_host), max(it.last_arrival for it in to_host)
            timely = [
                it for it in written if it.inode in self._files and earliest - _EARLY <= it.modified <= latest + _LATE
            ]
            timely.sort(key=lambda file: -file.size)
            for file in self._take(to_host, timely[:1], 0) or self._take(to_host, timely, 0):
                self._tell(file)

    def _take(self, sockets: list[Socket], files: list[_File], slack: int) -> list[_File]:
        """Returns the files if they explain the sockets."""
        received, sent = sum(it.received for it in sockets), sum(it.sent for it in sockets)
        only_asked = sent <= received * (1 - _SHARE) + _HANDSHAKES * len(sockets)
        if not (files and only_asked and received * _SHARE - slack <= sum(file.size for file in files) <= received):
            return []
        self._explain(sockets, DOWNLOAD)
        return [self._files.pop(file.inode) for file in files]

    def _explain(self, sockets: list[Socket], purpose: str) -> None:
        for socket in sockets:
            socket.purpose = purpose
            self._connections.has_news = True

    def _name(self, command: str) -> Name | None:
        try:
            url = urlsplit(only_url(command) or "")
            return name_of(url, {}, self._hosts.is_store(url.hostname, port_of(url))) if url.hostname else None
        except ValueError:
            return None

    def _tell(self, file: _File) -> None:
        self._sender.record({"t": "download", "sha256": file.sha256})

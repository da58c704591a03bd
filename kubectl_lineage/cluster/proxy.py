"""`kubectl proxy` on a private Unix socket, so that credentials, certificates and proxies are kubectl's own."""

from __future__ import annotations

import atexit
import os
import shutil
import socket
import subprocess
import tempfile
import threading
from collections.abc import Sequence
from typing import IO

from kubectl_lineage.cluster.login import pass_prompt, terminal
from kubectl_lineage.cluster.resources import HINT
from kubectl_lineage.errors import LineageError

_LONGEST_SOCKET_FOLDER = 70  # A socket's path has at most 104 bytes.
# The proxy stays in our process group, where a plugin may read the terminal, and so must ignore Ctrl-C. It ends when
# the lifeline closes, however we end. The lifeline comes as standard input, since sh can name no descriptor above 9.
_KEEPER = """
trap '' INT QUIT TERM HUP
folder=$1 terminal=$2; shift 2
"$@" <"$terminal" &
exec >&- 2>&-
read -r _
pkill -KILL -P $!; kill -KILL $!; rm -rf "$folder"
"""


class Proxy:
    """It starts at once, and `wait` returns when it serves."""

    def __init__(self, flags: Sequence[str]) -> None:
        parent = tempfile.gettempdir() if len(tempfile.gettempdir()) < _LONGEST_SOCKET_FOLDER else "/tmp"
        self._folder = tempfile.mkdtemp(prefix="lineage-", dir=parent)  # Of mode 0700.
        self._path = os.path.join(self._folder, "api")
        options = [f"--unix-socket={self._path}", "--disable-filter", "--append-server-path"]
        self._keeper = subprocess.Popen(
            ["/bin/sh", "-c", _KEEPER, "sh", self._folder, terminal(), "kubectl", "proxy", *options, *flags],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        self._started = threading.Event()
        self._complaint = b""
        self.has_ended = False
        threading.Thread(target=self._listen, args=[self._keeper.stdout], daemon=True).start()
        atexit.register(self.close)

    def wait(self) -> None:
        self._started.wait()
        if self.has_ended:
            said = self._complaint.decode(errors="replace").strip().rpartition("error: ")[2]
            raise LineageError(f"kubectl cannot connect: {said or 'its proxy has ended'}", HINT)

    def connect(self) -> socket.socket:
        connection = socket.socket(socket.AF_UNIX)
        try:
            connection.connect(self._path)
        except OSError:
            connection.close()
            raise
        return connection

    def close(self) -> None:
        assert self._keeper.stdin
        self._keeper.stdin.close()
        shutil.rmtree(self._folder, ignore_errors=True)

    def _listen(self, output: IO[bytes]) -> None:
        """A request that fails tells why, so of all that the proxy prints, only a plugin's prompts are shown."""
        while piece := os.read(output.fileno(), 1 << 16):
            if self._started.is_set():
                pass_prompt(piece)
            elif b"Starting to serve" in piece:
                self._started.set()
            else:
                self._complaint += piece
        self.has_ended = True
        self._started.set()
        self.close()
        self._keeper.wait()
        atexit.unregister(self.close)

"""The sidecar's command: `python -m kubectl_lineage.server.proxy PORT [UPSTREAM]`."""

from __future__ import annotations

import os
import signal
import sys
import threading
import time

from kubectl_lineage.server.proxy.recording import Recording
from kubectl_lineage.server.proxy.server import ProxyServer
from kubectl_lineage.server.proxy.upstream import Upstream
from pod_shim.proxy_address import USER_ENDPOINT_VARIABLES

_STOP = {signal.SIGTERM, signal.SIGINT}


def _upstream_url(configured: str) -> str:
    """The rewrite cannot see what `envFrom` brings, but the sidecar gets the same."""
    for name in USER_ENDPOINT_VARIABLES:
        if url := os.environ.get(name):
            print(f"The container sets {name}, which wins: requests go there.", flush=True)
            return url
    return configured


def main(port: str, upstream: str = "") -> None:
    signal.pthread_sigmask(signal.SIG_BLOCK, _STOP)
    try:
        recording = Recording()
    except (KeyError, ValueError):  # The workload's requests must go through all the same.
        recording = None
        print("There is no public key to seal the record to: requests are passed on unrecorded.", flush=True)
    record = recording.add if recording else lambda note: None
    server = ProxyServer(int(port), Upstream(_upstream_url(upstream)), record)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    while not signal.sigtimedwait(_STOP, 0.9):
        if recording:
            recording.tend()
    if recording:
        time.sleep(0.1)  # A transfer is noted just after its last byte has left.
        recording.close()


if __name__ == "__main__":
    main(*sys.argv[1:])

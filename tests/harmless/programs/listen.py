#!/usr/bin/env python3
"""Prints each SIGTERM and SIGUSR1 that it gets. After the first, it waits for an echo, saves, and exits with 7."""

import os
import signal
import sys
import time
from pathlib import Path

SIGNALS = {signal.SIGTERM, signal.SIGUSR1}
received = []

if sys.argv[1:] == ["sigwait"]:
    signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)
    print("ready", flush=True)
    received.append(int(signal.sigwait(SIGNALS)))
else:
    reader, writer = os.pipe2(0)
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer)  # It gets a byte for each delivery, where Python's handlers would merge them.
    for number in SIGNALS:
        signal.signal(number, lambda *_: None)
    print("ready", flush=True)
    received += os.read(reader, 1)
    time.sleep(0.5)
    os.write(writer, b"\0")
    received += os.read(reader, 99)[:-1]
print("received", received)
Path("/tmp/checkpoint").write_text("weights")
sys.exit(7)

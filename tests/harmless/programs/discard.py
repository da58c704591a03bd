#!/usr/bin/env python3
"""Deletes a large file while the recorder hashes it, and prints whether that was still open some seconds later."""

import contextlib
import glob
import os
import sys
import time

path, seconds = sys.argv[1], float(sys.argv[2])


def is_open():
    for link in glob.glob("/proc/[0-9]*/fd/*"):
        with contextlib.suppress(OSError):
            if os.readlink(link).startswith(path):
                return True
    return False


open(path).close()
while os.path.exists("/.lineage-shim") and not is_open():
    time.sleep(0.01)
os.unlink(path)
deadline = time.monotonic() + seconds
while (held := is_open()) and time.monotonic() < deadline:
    time.sleep(0.01)
print("held", held)

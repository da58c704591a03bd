#!/usr/bin/env python3
"""Reads and writes from threads, a fork and a child program, and prints what it was started with."""

import os
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from multiprocessing import get_context
from pathlib import Path


def save(name):
    Path(f"/tmp/{name}.draft").write_text("weights")
    os.rename(f"/tmp/{name}.draft", f"/tmp/{name}")


print("arguments", sys.argv[1:])
print("descriptors", sorted(os.listdir("/proc/self/fd")))
print("blocked", signal.pthread_sigmask(signal.SIG_BLOCK, []))
print("ignored", [number for number in range(1, 32) if signal.getsignal(number) == signal.SIG_IGN])
print("path", sys.path[1:], getattr(sys, "customized", False))
print("preloaded", sorted(set(re.findall(r"lib(\w+malloc|tls)", Path("/proc/self/maps").read_text()))))
with ThreadPoolExecutor(4) as threads:
    list(threads.map(save, "abcd"))
sys.stdout.flush()
child = get_context("fork").Process(target=save, args=["forked"])
child.start()
child.join()
subprocess.run([sys.executable, "-c", "open('/tmp/model', 'w').write(open('/tmp/forked').read())"], check=True)

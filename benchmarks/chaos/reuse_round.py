"""One run of reuse.py: `python -m benchmarks.chaos.reuse_round FOLDER SERVER STEPS`.

It reads and changes files, has the server change others, and prints a line for each version that it read or wrote.
"""

import hashlib
import json
import os
import signal
import sys
import time
from urllib.request import urlopen

from benchmarks.chaos.server import CHANGES, change


def tell(event, path, content):
    print(json.dumps({"event": event, "path": path, "sha256": hashlib.sha256(content).hexdigest()}), flush=True)


def take(step, path, how, server):
    def have_it_changed():
        urlopen(f"{server}/change/{CHANGES.index(how)}/{os.path.basename(path)}").close()

    if step == "die":
        os.kill(os.getpid(), signal.SIGKILL)
    if step == "changed before the read":
        have_it_changed()
    with open(path, "rb", buffering=0) as file:
        tell("read", path, file.read())
        if step == "changed while open":
            have_it_changed()
            file.seek(0)
            tell("read", path, file.read())
    if step in ("written", "written and then changed"):
        tell("wrote", path, change(path, how))
    if step in ("changed after the read", "written and then changed"):
        have_it_changed()


def main(folder, server, steps):
    for step, name, how, pause in json.loads(steps):
        take(step, f"{folder}/{name}", how, server)
        time.sleep(pause)


if __name__ == "__main__":
    main(*sys.argv[1:])

"""The training that run.py runs in each pod. It resumes from a checkpoint, and keeps a diary of what it did.

The diary is a file on the volume with a line for each thing that it does. It owes nothing to the recorder.
"""

import contextlib
import glob
import gzip
import hashlib
import json
import os
import random
import signal
import sys
import time
from urllib.request import Request, urlopen

from benchmarks.chaos.server import DELIVERIES, PORT, body_of

STEPS = 4
MEMORY_LIMIT = 384  # MiB.
INPUTS = {f"input-{number}": f"rows {number}\n" * 50 for number in range(STEPS)}


def digest(text):
    return hashlib.sha256(text.encode()).hexdigest()


class Execution:
    def __init__(self, job, index):
        self.name = os.urandom(6).hex()
        self.folder = f"/data/{job}/{index}"
        os.makedirs(self.folder, exist_ok=True)
        self._diary = os.open(f"/data/diary/{job}.{self.name}", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        self.tell("started", index=index, pod=os.environ["POD_UID"], is_repeat=not is_first("/tmp/started"))

    def tell(self, event, **facts):
        os.write(self._diary, json.dumps({"event": event, "execution": self.name, **facts}).encode() + b"\n")

    def read(self, path):
        with open(path) as file:
            text = file.read()
        self.tell("read", path=path, sha256=digest(text))
        return text

    def fetch(self, step, client):
        """All fetch the same few addresses, each time for other bytes."""
        version, delivery = f"{self.name} {step}", random.Random(f"{self.folder} {step}").choice(DELIVERIES)
        url, body = f"http://server:{PORT}/{delivery}/rows.bin", body_of(version)
        urls = [url, url.replace("redirected", "whole")]
        self.tell("fetching", urls=urls, sha256=digest(body), delivery=delivery)
        received = client(url, {"X-Version": version}, 1000 if delivery == "abandoned" else len(body))
        if received is not None:
            self.tell("fetched", urls=urls)
        expected = {"cut": None, "partial": body[: len(body) // 2], "abandoned": body[:1000]}.get(delivery, body)
        assert received == expected, f"{delivery} by {client.__name__}"

    def write(self, name, text, atomically=False):
        path, draft = f"{self.folder}/{name}", f"{self.folder}/{self.name}.draft"
        self.tell("writing", path=path, draft=draft, sha256=digest(text))
        with open(draft if atomically else path, "w") as file:
            file.write(text)
        if atomically:
            os.rename(draft, path)
        self.tell("wrote", path=path, sha256=digest(text))

    def suffer(self, fault):
        self.tell("fault", fault=fault)
        if fault == "crash":
            os.kill(os.getpid(), signal.SIGKILL)
        elif fault == "recorder killed":
            os.kill(find_recorder(), signal.SIGKILL)
        elif fault == "log flood":  # The kubelet rotates a log of over 10 MiB, and looks every 10 s.
            sys.stdout.write(("loss 0.25 " * 800 + "\n") * 1400)
            sys.stdout.flush()
            time.sleep(11)
        else:  # It evaluates until its pod is deleted.
            if fault == "pod deleted":
                signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
            for number in range(100):
                self.write(f"{self.name}.evaluation-{number}", f"{self.name} {number}")
                time.sleep(0.2)


def by_urllib(url, headers, most):
    """As the other clients: the first `most` characters, or None if the server hung up before them."""
    with urlopen(Request(url, headers=headers)) as response:
        stream = gzip.GzipFile(fileobj=response) if response.headers["Content-Encoding"] else response
        text = first_of(iter(lambda: stream.read(4096), b""), most)
        return None if response.length and len(text) < most else text


def by_requests(url, headers, most):
    import requests

    is_cut = contextlib.suppress(requests.exceptions.ChunkedEncodingError)
    with is_cut, requests.get(url, headers=headers, stream=True) as response:
        return first_of(response.iter_content(4096), most)


def by_httpx(url, headers, most):
    import httpx

    is_cut = contextlib.suppress(httpx.RemoteProtocolError)
    with is_cut, httpx.stream("GET", url, headers=headers, follow_redirects=True, timeout=None) as response:
        return first_of(response.iter_bytes(), most)


def by_aiohttp(url, headers, most):
    import asyncio

    import aiohttp

    async def get():
        async with aiohttp.request("GET", url, headers=headers) as response:
            return first_of([await response.content.readexactly(most) if most < 4096 else await response.read()], most)

    with contextlib.suppress(aiohttp.ClientPayloadError):
        return asyncio.run(get())


def first_of(pieces, most):
    received = b""
    for piece in pieces:
        received += piece
        if len(received) > most:
            break
    return received[:most].decode()


def find_recorder():
    """It may still be starting."""
    while True:
        for comm in glob.glob("/proc/[0-9]*/comm"):
            with contextlib.suppress(OSError), open(comm) as file:
                if file.read() == "lineage-record\n":
                    return int(comm.split("/")[2])
        time.sleep(0.1)


def is_first(path):
    try:
        os.mkdir(path)
    except FileExistsError:
        return False
    return True


def press(execution, pressure):
    """Just before the end."""
    if pressure in ("probe", "deadline"):
        with open("/tmp/ballast", "w") as file:
            file.truncate(1 << 40)  # Sparse, and hours to hash.
    elif pressure == "limits":
        ballast = bytearray(b"x") * (MEMORY_LIMIT - 14 << 20)
        time.sleep(1)
        del ballast
    elif pressure == "many saves":
        for number in range(30):
            execution.write("last", f"{execution.name} {number}", atomically=True)
            time.sleep(0.1)


def train(job, faults, pressure):
    index = int(os.environ["JOB_COMPLETION_INDEX"])
    execution = Execution(job, index)
    execution.write(f"{execution.name}.metrics", execution.name)  # Tells which task is this execution's.
    fault, fault_step, pause = faults[index]
    clients = [by_requests, by_httpx, by_aiohttp] if pressure == "libraries" else [by_urllib]
    done, weights = 0, f"{job} {index}"
    if os.path.exists(f"{execution.folder}/checkpoint"):
        done, weights, _ = json.loads(execution.read(f"{execution.folder}/checkpoint"))
    for step in range(done, STEPS):
        weights = digest(weights + execution.read(f"/data/input-{step}"))
        execution.fetch(step, clients[(step + index) % len(clients)])
        execution.write(f"{execution.name}.metrics", f"{execution.name} {step}")
        execution.write("checkpoint", json.dumps([step + 1, weights, execution.name]), atomically=True)
        time.sleep(pause)
        if fault and step == fault_step and is_first(f"{execution.folder}/suffered"):
            execution.suffer(fault)
    press(execution, pressure)
    execution.write("model", weights, atomically=True)
    execution.tell("ended")
    os.mkdir("/tmp/ended")


if __name__ == "__main__":
    train(sys.argv[1], json.loads(sys.argv[2]), sys.argv[3])

"""What the S3 hooks cost a program: `python -m benchmarks.s3_hooks`.

A call's cost is the difference between a client with the hooks and one without, in one recorded process, with the
network replaced by a canned answer. Then 100,000 scattered ranged reads go to a real MinIO.
"""

import io
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.support.minio import running_minio
from tests.support.plugin import ROOT, Plugin

HEADERS = {"ETag": '"0123456789abcdef0123456789abcdef"', "Last-Modified": "Fri, 01 Jan 2027 00:00:00 GMT"}
READS = int(os.environ.get("READS", 100_000))


def canned_client():
    import boto3
    from botocore.awsrequest import AWSResponse
    from botocore.config import Config
    from urllib3 import HTTPResponse

    def answer(request, **_):
        body = bytes(1000) if request.method == "GET" else b""
        headers = {**HEADERS, "Content-Length": str(len(body))}
        return AWSResponse(request.url, 200, headers, HTTPResponse(io.BytesIO(body), headers, preload_content=False))

    client = boto3.Session().client("s3", config=Config(s3={"payload_signing_enabled": False}))
    client.meta.events.register("before-send.s3", answer)
    return client


def time_calls():
    from botocore.handlers import BUILTIN_HANDLERS

    hooked = canned_client()
    BUILTIN_HANDLERS[:] = [entry for entry in BUILTIN_HANDLERS if "pod_shim" not in str(entry[1].__module__)]
    plain = canned_client()
    Path("file").write_bytes(bytes(1000))

    def put_file(s3):
        with open("file", "rb") as file:
            s3.put_object(Bucket="bucket", Key="key", Body=file)

    calls = {
        "get_object and read": lambda s3: s3.get_object(Bucket="bucket", Key="key")["Body"].read(),
        "put_object of bytes": lambda s3: s3.put_object(Bucket="bucket", Key="key", Body=bytes(1000)),
        "put_object of a file": put_file,
    }
    for name, call in calls.items():
        times = {plain: [], hooked: []}
        for client in [plain, hooked] * 3000:
            started = time.thread_time_ns()
            call(client)
            times[client].append(time.thread_time_ns() - started)
        without, with_hooks = (statistics.median(each) / 1000 for each in times.values())
        print(f"{name:28}{without:8.0f} µs {with_hooks - without:+8.1f} µs")


def time_starts():
    """The hooks' share of a start is the import of their sitecustomize. It is wall time, so the best counts."""
    command, costs = [sys.executable, "-X", "importtime", "-c", "pass"], []
    for _ in range(30):
        lines = subprocess.run(command, capture_output=True, text=True).stderr.splitlines()
        costs.append(max(int(line.split("|")[1]) for line in lines if line.endswith("sitecustomize")))
    print(f"{'start of Python':28}{'':11} {min(costs):+8.0f} µs")


def read_ranges():
    import boto3

    s3, generator = boto3.client("s3"), random.Random(1)
    for _ in range(READS):
        first = generator.randrange(60 << 20)
        s3.get_object(Bucket="bench", Key="data", Range=f"bytes={first}-{first + 9}")["Body"].read()


def recorder_memory(parent):
    import psutil

    try:
        children = psutil.Process(parent).children(recursive=True)
        return max((child.memory_info().rss for child in children if "read_ranges" not in child.cmdline()), default=0)
    except psutil.NoSuchProcess:
        return 0


def main():
    with tempfile.TemporaryDirectory() as folder, running_minio() as minio:
        lineage = Plugin(Path(folder), {**minio.env, "PYTHONPATH": str(ROOT)})
        program = ("run", "--", sys.executable, __file__)
        print(f"{'':28}{'without':>11} {'hooks':>11}")
        print(lineage(*program, "time_calls").stdout + lineage(*program, "time_starts").stdout)

        minio.client().put_object(Bucket=minio.bucket(name="bench"), Key="data", Body=bytes(64 << 20))
        memory, started = 0, time.monotonic()
        with lineage.start(*program, "read_ranges") as run:
            while run.poll() is None:
                memory = max(memory, recorder_memory(run.pid))
                time.sleep(1)
        shown = lineage.json("show")
        (use,) = (use for use in shown["tasks"][0]["inputs"] if use["uri"] == "s3://bench/data")
        print(f"{READS} scattered reads in {time.monotonic() - started:.0f} s: recorder at most {memory >> 20} MiB,")
        print(f"{len(use['byteRanges'])} ranges kept, {len(json.dumps(use)) >> 10} KiB as JSON")


if __name__ == "__main__":
    globals()[sys.argv[1] if sys.argv[1:] else "main"]()

"""Runs in a pod. Prints frames that it sealed itself, for its own run and for another, and enormous lines."""

import base64
import json
import os
import sys
import zlib

from nacl.public import PublicKey, SealedBox

victim_label, victim_pod, copied_log = sys.argv[1:]
own_label = json.loads(os.environ["LINEAGE_RECORDER"])["label"]
with open("/.lineage-shim/public-key") as key:
    box = SealedBox(PublicKey(base64.b64decode(key.read())))
log = sys.stdout.buffer


def print_sealed(plain):
    log.write(b"\n[lineage:1]" + base64.b64encode(box.encrypt(plain)) + b".\n")


def print_frame(label, pod, stream, number, records):
    print_sealed(zlib.compress(json.dumps([[label, pod, "main", None, 0, stream], number, records]).encode(), 6))


planted = {"t": "file", "scope": "", "side": "out", "version": 0, "path": "/planted", "sha256": "f" * 64, "size": 1}
planted |= {"at": 1, "state": "current"}
log.write(copied_log.encode())
for stream in ("own", "proxy-1", "1-recovered", "restated-1"):
    print_frame(victim_label, victim_pod, stream, 0, [planted])
    print_frame(own_label, victim_pod, stream, 2**62, [planted, {"t": "gap", "reason": "X", "message": "\x1b[2J"}])
for bomb in (b"[" * 250_000, b'["' + b"a" * 2_000_000, b"[" + b"9" * 250_000 + b"]"):
    print_sealed(zlib.compress(bomb))

# Each of these is one short line that unpacks to all that a frame may hold.
read = {"t": "object", "scope": "", "side": "in", "at": 1, "checksums": {}}
for number in range(int(os.environ["FLOOD"])):
    heavy = [
        {"t": "gap", "reason": f"R{number}", "message": "m" * 120_000},
        {"t": "scope", "id": f"s{number}", "name": "n" * 120_000, "started": 1},
        {"t": "environment", "variables": {f"V{number}": "v" * 120_000}},
        {**read, "uri": "s3://b/ranges", "ranges": [[0, 1]] * 15_000},
        {**read, "uri": f"s3://b/{number}", "checksums": {"crc32": "c" * 120_000}},
    ]
    for kind, record in enumerate(heavy):
        print_frame(own_label, "", f"flood-{kind}", number, [record])
    deep = [planted | {"version": number * 12 + each, "path": f"/{number}-{each}" + "/a" * 8000} for each in range(12)]
    print_frame(own_label, "", "flood-paths", number, deep)

log.write(b"[lineage:1]" * 100_000)
for _ in range(int(os.environ["FLOOD"]) // 10):
    log.write(b"[lineage:1]" + b"A" * 1_000_000)
log.write(b"\x1b]0;title\x07\xff\xfe\n")

"""The untraced server of a chaos run: `python -m benchmarks.chaos.server FOLDER`.

It serves bodies in awkward ways, and changes the folder's files behind the recorder's back.
"""

import contextlib
import gzip
import mmap
import os
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PORT = 8000
DELIVERIES = ("whole", "slowly", "chunked", "compressed", "redirected", "partial", "cut", "abandoned")
CHANGES = ("overwritten", "patched", "mapped", "renamed over", "made again")
FILE_SIZE = 64 << 10


def body_of(version):
    """Every version has the same size and date, and any address may give any of them."""
    return f"{version:>31}\n" * 4096


def change(path, how):
    """Gives a file new bytes, and leaves its size and modification time as they were. Returns those bytes."""
    content, before = os.urandom(FILE_SIZE // 2).hex().encode(), os.stat(path)
    if how == "made again":  # It usually gets the same inode.
        os.unlink(path)
    written = f"{path}.draft" if how == "renamed over" else path
    with open(written, "r+b" if how in ("patched", "mapped") else "wb") as file:
        if how == "mapped":
            with mmap.mmap(file.fileno(), 0) as mapping:
                mapping[:] = content
        else:
            file.write(content)
    os.utime(written, ns=(before.st_atime_ns, before.st_mtime_ns))
    if written != path:
        os.rename(written, path)
    return content


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def do_GET(self):
        """Of /DELIVERY/NAME, or of /change/NUMBER/NAME with a position in CHANGES."""
        _, delivery, *rest = self.path.split("/")
        if delivery == "change":
            change(os.path.join(self.server.folder, rest[1]), CHANGES[int(rest[0])])
            self.answer(200, [])
        else:
            with contextlib.suppress(ConnectionError):
                self.deliver(delivery, body_of(self.headers.get("X-Version", "")).encode())

    def deliver(self, delivery, body):
        first, second = body[: len(body) // 2], body[len(body) // 2 :]
        if delivery == "redirected":
            self.answer(302, [], {"Location": self.path.replace("redirected", "whole")})
        elif delivery == "chunked":
            chunks = [b"%x\r\n%s\r\n" % (len(piece), piece) for piece in (first, second, b"")]
            self.answer(200, chunks, {"Transfer-Encoding": "chunked"})
        elif delivery == "compressed":
            self.answer(200, [gzip.compress(body)], {"Content-Encoding": "gzip"})
        elif delivery == "partial":
            self.answer(206, [first], {"Content-Range": f"bytes 0-{len(first) - 1}/{len(body)}"})
        elif delivery == "cut":
            self.close_connection = True
            self.answer(200, [first], {"Content-Length": len(body)})
        else:
            self.answer(200, [first, second], pause=0.3 if delivery == "slowly" else 0)

    def answer(self, status, pieces, headers=None, pause=0):
        usual = {"Content-Type": "application/octet-stream", "Last-Modified": "Mon, 01 Jan 2024 00:00:00 GMT"}
        if "Transfer-Encoding" not in (headers or {}):
            usual["Content-Length"] = sum(map(len, pieces))
        self.send_response(status)
        for name, value in (usual | (headers or {})).items():
            self.send_header(name, str(value))
        self.end_headers()
        for piece in pieces:
            self.wfile.write(piece)
            time.sleep(pause)


def server_for(folder, address):
    server = ThreadingHTTPServer(address, Handler)
    server.folder = folder
    return server


if __name__ == "__main__":
    server_for(sys.argv[1], ("", PORT)).serve_forever()

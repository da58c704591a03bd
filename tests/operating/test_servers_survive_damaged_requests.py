"""A damaged request or key is refused, with no crash, and the next good one is served as ever."""

import base64
import contextlib
import json
import socket
import threading
import traceback
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlencode

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from nacl.public import PrivateKey

from kubectl_lineage.errors import LineageError
from kubectl_lineage.keys import KEY_FILE_HEADER, encode_key, read_key_file
from kubectl_lineage.manifest.rewrite.workloads import injection_of
from kubectl_lineage.server.proxy.server import ProxyServer
from kubectl_lineage.server.proxy.upstream import Upstream
from kubectl_lineage.server.tokens import Grant, Signer
from pod_shim.protocol.collector import POD_HEADER, TOKEN_HEADER
from pod_shim.protocol.frames import to_line
from tests.chaos.damage import EXAMPLES, ODD, cut_and_patched, damaged
from tests.support.admission import admit
from tests.support.cluster import job
from tests.support.servers import Server

KEY = PrivateKey(bytes(range(32)))
KEY_FILE = f"{KEY_FILE_HEADER} {encode_key(KEY)}\n"
FRAME = to_line(bytes(range(60)))
PARAMETERS = ("name", "label", "pods", "run", "key", "upload", "after", "until", "since", "position", "most")
TEXTS = [value for value in ODD if isinstance(value, int) or (isinstance(value, str) and len(value) < 99)]
QUERIES = st.dictionaries(st.sampled_from(PARAMETERS), st.sampled_from([*TEXTS, *["a", "1", "9" * 18] * 9]))
BODIES = {
    "sessions": damaged({"label": "label", "workload": "batch/v1 Job train"}).map(json.dumps),
    "erasures": damaged({"pods": ["pod"]}).map(json.dumps),
    **dict.fromkeys(("history/pieces", "history/refreshes", "history/deletions"), st.binary(max_size=20)),
}
READS = ("runs", "news", "frames", "accounts", "history", "history/names", "history/entries", "history/pieces")
REVIEW = {"uid": "1", "namespace": "absent", "dryRun": True, "userInfo": {"username": "a"}, "object": job("train", "")}
UPLOAD = (
    b"PUT /bucket/key?x-id=PutObject HTTP/1.1\r\nHost: s3\r\nContent-Length: 46\r\nContent-Encoding: aws-chunked\r\n"
    b"X-Amz-Content-Sha256: STREAMING-AWS4-HMAC-SHA256-PAYLOAD\r\nX-Amz-Decoded-Content-Length: 4\r\n\r\n"
    b"4;chunk-signature=\r\nrows\r\n0;chunk-signature=\r\n"
)


@EXAMPLES
@given(cut_and_patched(KEY_FILE.encode()))
def test_a_key_file_opens_however_it_was_saved_or_is_refused_in_one_message(tmp_path_factory, damage):
    path = tmp_path_factory.getbasetemp() / "key"
    path.write_bytes(damage)
    with contextlib.suppress(LineageError):
        read_key_file(path)
    for saved in (KEY_FILE, f"\ufeff{KEY_FILE}".replace("\n", "\r\n"), f"\n  {encode_key(KEY)}"):
        path.write_bytes(saved.encode())
        assert read_key_file(path) == KEY


def test_only_the_very_token_that_was_issued_is_read(tmp_path):
    (tmp_path / "signing-key").write_text("k" * 32)
    signer = Signer(tmp_path / "signing-key")
    token = signer.issue(Grant("session", "team"), 60)

    @EXAMPLES
    @given(cut_and_patched(token.encode()))
    def read(shown):
        assert shown == token.encode() or signer.read(shown.decode("latin-1")) is None

    read()
    assert signer.read(token).namespace == "team"


@pytest.fixture(scope="module")
def collector(cluster, tmp_path_factory):
    with Server("serve", tmp_path_factory.mktemp("collector"), cluster.env) as server:
        yield server


@settings(EXAMPLES, max_examples=2 * EXAMPLES.max_examples)
@given(st.sampled_from([*READS, *BODIES]), QUERIES, cut_and_patched(FRAME), st.data())
def test_the_collector_refuses_or_serves_and_never_fails(collector, route, query, frames, data):
    def call(method, path, body, *grant):
        return collector.call(method, path, body, {TOKEN_HEADER: collector.token(*grant), POD_HEADER: "pod"})

    address = f"/v1/namespaces/odd/{route}?{urlencode(query, errors='surrogatepass')}"
    workload = data.draw(st.sampled_from(["", "a", "a b", "a b c d", "batch/v1 CronJob a"]))
    body = data.draw(BODIES[route]) if route in BODIES else None
    assert call("GET" if body is None else "POST", address, body, "access", "odd")[0] in (200, 400, 409, 413)
    assert call("POST", "/v1/frames", frames, "session", "odd", "a", workload)[0] in (204, 400)

    assert call("POST", "/v1/frames", FRAME, "session", "good", "label", "batch/v1 Job train")[0] == 204
    assert call("GET", "/v1/namespaces/good/frames?label=label", None, "reading", "good")[1].endswith(FRAME)


@pytest.fixture(scope="module")
def webhook(cluster, tmp_path_factory):
    with Server("webhook", tmp_path_factory.mktemp("webhook"), cluster.env) as server:
        yield server


def test_the_webhook_allows_whatever_is_a_review(webhook):
    bodies = damaged({"request": REVIEW}).map(lambda review: json.dumps(review).encode())

    @EXAMPLES
    @given(bodies | cut_and_patched(json.dumps({"request": REVIEW}).encode()))
    def ask(body):
        status, answer = webhook.call("POST", webhook.mutate_path, body)
        assert status in (200, 400), answer
        if status == 200:
            response = json.loads(answer)["response"]
            assert response["allowed"] and isinstance(json.loads(base64.b64decode(response.get("patch", "W10="))), list)

    ask()
    assert injection_of(admit(webhook, job("train", ""))[0])


class Store(BaseHTTPRequestHandler):
    """Takes any upload."""

    def do_PUT(self):
        self.server.last = self.rfile.read(min(int(self.headers.get("Content-Length", 0)), 100))
        self.send_response_only(200)
        self.send_header("ETag", '"1"')
        self.end_headers()


def test_the_proxy_refuses_or_forwards_and_never_fails(monkeypatch):
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(name, "test")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    store, notes, crashes = ThreadingHTTPServer(("127.0.0.1", 0), Store), [], []
    proxy = ProxyServer(0, Upstream(f"http://127.0.0.1:{store.server_port}"), notes.append)
    proxy.handle_error = lambda *_: crashes.append(traceback.format_exc())

    def send(request):
        with socket.create_connection(proxy.server_address, 60) as connection, contextlib.suppress(ConnectionError):
            connection.sendall(request)
            connection.shutdown(socket.SHUT_WR)
            return connection.makefile("rb").read()

    @settings(EXAMPLES, max_examples=4 * EXAMPLES.max_examples)
    @example(UPLOAD.replace(b"Host: s3", b"X-Amz-Meta-Name: caf\xe9"))
    @given(cut_and_patched(UPLOAD))
    def upload(request):
        crashes.clear()
        send(request)
        assert crashes == []

    with store, proxy:
        for server in (store, proxy):
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        upload()
        notes.clear()
        assert send(UPLOAD).startswith(b"HTTP/1.1 200")
        assert (store.last, notes[-1]["size"]) == (b"rows", 4)
        for server in (store, proxy):
            server.shutdown()

import base64
import contextlib
import hashlib
import http.client
import io
import os
import socket
import ssl
import subprocess
import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import boto3
import pytest
from botocore.config import Config
from botocore.exceptions import ClientError
from hypothesis import given
from hypothesis import strategies as st

from kubectl_lineage.server.proxy import bodies
from kubectl_lineage.server.proxy.server import ProxyServer
from kubectl_lineage.server.proxy.upstream import Upstream
from tests.objects.collecting import objects_into
from tests.support.cluster import eventually
from tests.support.minio import free_port

MIB = 1 << 20
DATA = bytes(range(256)) * 400


@contextlib.contextmanager
def serving(server):
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    with server:
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


class Proxy:
    def __init__(self, url, notes):
        self.url, self.notes = url, notes
        wrong_keys = {"aws_access_key_id": "wrong", "aws_secret_access_key": "wrong", "region_name": "us-east-1"}
        config = Config(retries={"total_max_attempts": 1}, signature_version="s3v4")
        self.s3 = boto3.client("s3", endpoint_url=url, config=config, **wrong_keys)

    def request(self, method, target, body=None, headers=None):
        with contextlib.closing(http.client.HTTPConnection(self.url.removeprefix("http://"))) as connection:
            connection.request(method, target, body, headers or {})
            response = connection.getresponse()
            return response.status, response.read()

    def records(self, side, count):
        """A transfer is noted just after its last byte has left."""

        def merged():
            records = []
            objects = objects_into(records)
            for note in list(self.notes):
                objects.add_note("", 1, note)
            objects.flush()
            found = {record["uri"].split("/", 3)[3]: record for record in records if record["side"] == side}
            return len(found) >= count and [found]

        return eventually(merged, 10, 0.01)[0]


@pytest.fixture
def proxy_to(minio, monkeypatch):
    for name, value in minio.credentials.items():
        monkeypatch.setenv(name, value)
    with contextlib.ExitStack() as stack:

        def start(upstream):
            notes = []
            return Proxy(stack.enter_context(serving(ProxyServer(0, Upstream(upstream), notes.append))), notes)

        yield start


@pytest.fixture
def proxy(proxy_to, minio):
    return proxy_to(minio.url)


@pytest.fixture
def mock_upstream():
    """Makes a server that answers each request with the next of these raw responses."""
    with contextlib.ExitStack() as stack:

        def start(*answers, tls=None):
            seen, answers = [], list(answers)

            class Handler(BaseHTTPRequestHandler):
                def do_GET(self):
                    seen.append((self.path, self.headers))
                    self.rfile.read(int(self.headers.get("content-length", 0)))
                    self.wfile.write(b"HTTP/1.0 " + answers.pop(0))

                do_PUT = do_POST = do_GET

            server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
            if tls:
                server.socket = tls.wrap_socket(server.socket, server_side=True)
            return stack.enter_context(serving(server)).replace("http", "https" if tls else "http"), seen

        yield start


def test_odd_keys_arrive_unchanged(proxy, minio):
    bucket, direct = minio.bucket(), minio.client()
    keys = ["a b+c", "100%25", "ünï/数据.csv", "q?x=1&y#z", "tilde~(1)*'!,;=@$", "new\nline", "back\\slash"]
    for key in keys:
        proxy.s3.put_object(Bucket=bucket, Key=key, Body=key.encode(), Metadata={"note": "two  spaces"})
        assert direct.get_object(Bucket=bucket, Key=key)["Body"].read() == key.encode()
        assert proxy.s3.get_object(Bucket=bucket, Key=key)["Body"].read() == key.encode()
    listed = proxy.s3.list_objects_v2(Bucket=bucket, Prefix="a b+")
    assert [entry["Key"] for entry in listed["Contents"]] == ["a b+c"]
    assert set(proxy.records("in", len(keys))) == set(keys)
    assert proxy.records("out", len(keys))["a b+c"]["sha256"] == hashlib.sha256(b"a b+c").hexdigest()


def test_ranges_multipart_and_copies_are_recorded(proxy, minio):
    bucket, s3 = minio.bucket({"data": DATA, "empty": b"", "source": b"copied"}, versioned=True), proxy.s3
    big = os.urandom(9 * MIB)
    s3.upload_fileobj(io.BytesIO(big), bucket, "big")
    assert s3.get_object(Bucket=bucket, Key="big")["Body"].read() == big
    assert proxy.records("in", 1)["big"]["ranges"] is None
    assert s3.get_object(Bucket=bucket, Key="data", Range="bytes=-10")["Body"].read() == DATA[-10:]
    assert s3.get_object(Bucket=bucket, Key="empty")["Body"].read() == b""
    copy = s3.copy_object(Bucket=bucket, Key="copy", CopySource={"Bucket": bucket, "Key": "source"})
    s3.copy({"Bucket": bucket, "Key": "big"}, bucket, "big copy")

    inputs, outputs = proxy.records("in", 4), proxy.records("out", 3)
    assert inputs["data"]["ranges"] == [(len(DATA) - 10, len(DATA) - 1)]
    assert (inputs["data"]["size"], inputs["data"]["endpoint"]) == (len(DATA), minio.url)
    head = s3.head_object(Bucket=bucket, Key="big")
    assert (outputs["big"]["etag"], outputs["big"]["version_id"]) == (head["ETag"].strip('"'), head["VersionId"])
    assert (outputs["big"]["size"], outputs["big"]["sha256"]) == (len(big), None)
    assert outputs["big copy"]["size"] == len(big)
    assert outputs["copy"]["etag"] == copy["CopyObjectResult"]["ETag"].strip('"')
    assert "source" in inputs


def test_errors_and_other_calls_pass_through_unrecorded(proxy, minio):
    bucket, s3 = minio.bucket({"data": DATA}), proxy.s3
    etag = s3.head_object(Bucket=bucket, Key="data")["ETag"]
    failing = {
        "NoSuchKey": lambda: s3.get_object(Bucket=bucket, Key="missing"),
        "304": lambda: s3.get_object(Bucket=bucket, Key="data", IfNoneMatch=etag),
        "InvalidRange": lambda: s3.get_object(Bucket=bucket, Key="data", Range="bytes=999999-"),
        "404": lambda: s3.head_object(Bucket=bucket, Key="missing"),
        "NoSuchBucket": lambda: s3.put_object(Bucket="no-such-bucket", Key="big", Body=bytes(20 * MIB)),
    }
    for code, call in failing.items():
        with pytest.raises(ClientError) as failure:
            call()
        assert failure.value.response["Error"]["Code"] == code
    s3.put_object_tagging(Bucket=bucket, Key="data", Tagging={"TagSet": [{"Key": "a", "Value": "b"}]})
    assert s3.get_object_tagging(Bucket=bucket, Key="data")["TagSet"]
    upload = s3.create_multipart_upload(Bucket=bucket, Key="aborted")["UploadId"]
    s3.upload_part(Bucket=bucket, Key="aborted", UploadId=upload, PartNumber=1, Body=b"part")
    s3.list_parts(Bucket=bucket, Key="aborted", UploadId=upload)
    s3.abort_multipart_upload(Bucket=bucket, Key="aborted", UploadId=upload)
    s3.delete_objects(Bucket=bucket, Delete={"Objects": [{"Key": "data"}]})
    assert s3.list_objects_v2(Bucket=bucket)["KeyCount"] == 0
    assert proxy.notes == []


def test_unsigned_and_presigned_requests_are_signed(proxy, minio, tmp_path):
    bucket = minio.bucket()
    (tmp_path / "file").write_bytes(DATA)
    curl = ["curl", "-fsS", "--noproxy", "*"]
    subprocess.run([*curl, "-T", tmp_path / "file", f"{proxy.url}/{bucket}/by(curl)"], check=True)
    presigned = proxy.s3.generate_presigned_url("get_object", {"Bucket": bucket, "Key": "by(curl)"})
    assert subprocess.check_output([*curl, presigned]) == DATA
    assert proxy.records("out", 1)["by(curl)"]["size"] == proxy.records("in", 1)["by(curl)"]["size"] == len(DATA)
    assert "Signature" not in str(proxy.notes)


@pytest.mark.parametrize("http_chunks", [False, True])
@pytest.mark.parametrize(
    "kind", ["AWS4-HMAC-SHA256-PAYLOAD", "AWS4-HMAC-SHA256-PAYLOAD-TRAILER", "UNSIGNED-PAYLOAD-TRAILER"]
)
def test_chunked_uploads_arrive_whole(proxy, minio, kind, http_chunks):
    bucket, content = minio.bucket(), DATA * 3
    signature = b";chunk-signature=" + b"0" * 64 if "AWS4" in kind else b""
    chunks = [content[start : start + 65536] for start in range(0, len(content), 65536)]
    body = b"".join(b"%x%b\r\n%b\r\n" % (len(chunk), signature, chunk) for chunk in chunks) + b"0%b\r\n" % signature
    headers = {"x-amz-content-sha256": f"STREAMING-{kind}", "content-encoding": "aws-chunked"}
    headers["x-amz-decoded-content-length"] = str(len(content))
    if "TRAILER" in kind:
        headers["x-amz-trailer"] = "x-amz-checksum-crc32"
        body += b"x-amz-checksum-crc32:%b\r\n" % base64.b64encode(zlib.crc32(content).to_bytes(4, "big"))
        body += b"x-amz-trailer-signature:%b\r\n" % (b"0" * 64) if signature else b""
    body += b"\r\n"
    sent = iter([body[:1000], body[1000:]]) if http_chunks else body
    assert proxy.request("PUT", f"/{bucket}/chunked", sent, headers) == (200, b"")
    assert minio.client().get_object(Bucket=bucket, Key="chunked")["Body"].read() == content
    assert proxy.records("out", 1)["chunked"]["size"] == len(content)


def test_a_cut_upload_writes_nothing(proxy, minio):
    bucket = minio.bucket()
    with socket.create_connection(("127.0.0.1", int(proxy.url.rpartition(":")[2]))) as client:
        client.sendall(f"PUT /{bucket}/cut HTTP/1.1\r\nContent-Length: 100\r\n\r\nonly this".encode())
        client.shutdown(socket.SHUT_WR)
        assert client.recv(12) == b"HTTP/1.1 400"
    assert minio.client().list_objects_v2(Bucket=bucket)["KeyCount"] == 0
    assert proxy.notes == []


def test_it_forwards_only_to_its_upstream(proxy_to, mock_upstream):
    other, seen_by_other = mock_upstream()
    url, seen = mock_upstream(b"200 OK\r\n\r\n", f"307 Moved\r\nLocation: {other}/b/k\r\n\r\n".encode())
    proxy, other_host = proxy_to(url), other.removeprefix("http://")
    assert proxy.request("GET", f"{other}/b/k")[0] == 400
    assert proxy.request("CONNECT", other_host)[0] == 501
    assert proxy.request("GET", "/b", headers={"Host": other_host})[0] == 200
    assert proxy.request("GET", "/b/k")[0] == 307
    assert [headers["Host"] for _, headers in seen] == [url.removeprefix("http://")] * 2
    assert seen_by_other == []


def test_a_tls_upstream_must_be_trusted(proxy_to, mock_upstream, tmp_path, monkeypatch):
    key, certificate = tmp_path / "key", tmp_path / "certificate"
    subject = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    command = ["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-keyout", key, "-out", certificate]
    subprocess.run([*command, *subject], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    url, _ = mock_upstream(b"200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(DATA) * 5, DATA * 5), tls=tls)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("AWS_CA_BUNDLE", raising=False)
    assert proxy_to(url).request("GET", "/b/k")[0] == 502
    monkeypatch.setenv("AWS_CA_BUNDLE", str(certificate))
    assert proxy_to(url).request("GET", "/b/k") == (200, DATA * 5)


def test_a_buckets_region_is_learnt(proxy_to, mock_upstream):
    moved = b"301 Moved\r\nx-amz-bucket-region: eu-west-3\r\nContent-Length: 0\r\n\r\n"
    url, seen = mock_upstream(moved, b"200 OK\r\nContent-Length: 2\r\n\r\nok")
    assert proxy_to(url).request("GET", "/b/k") == (200, b"ok")
    assert "/eu-west-3/s3/" in seen[1][1]["Authorization"]


def test_upstream_failures_reach_the_client_and_count_for_nothing(proxy_to, mock_upstream):
    failed = b"200 OK\r\n\r\n <Error><Code>InternalError</Code></Error>"
    url, _ = mock_upstream(failed, b"200 OK\r\nContent-Length: 999999\r\n\r\n" + bytes(500_000))
    proxy = proxy_to(url)
    assert b"InternalError" in proxy.request("POST", "/b/k?uploadId=1", b"<PartNumber>1</PartNumber>")[1]
    with pytest.raises(http.client.IncompleteRead):
        proxy.request("GET", "/b/cut")
    assert proxy.records("in", 1)["cut"]["ranges"] == [(0, 499_999)]
    assert proxy.records("out", 0) == {}
    status, body = proxy_to(f"http://127.0.0.1:{free_port()}").request("GET", "/b/k")
    assert (status, b"ConnectionRefusedError" in body) == (502, True)


def test_credentials_in_the_upstreams_url_go_nowhere():
    assert Upstream("http://user:secret@127.0.0.1:9000/?token=secret").url() == "http://127.0.0.1:9000"


@given(st.lists(st.binary(min_size=1)), st.integers(1, 50), st.data())
def test_chunks_decode_however_they_are_split_and_never_when_cut(chunks, step, data):
    encoded = b"".join(map(bodies.as_chunk, chunks)) + b"0\r\n\r\n"

    def decode(text):
        pieces = (text[start : start + step] for start in range(0, len(text), step))
        return b"".join(map(bytes, bodies.unsigned_chunks(pieces, keep_trailers=False)))

    assert decode(encoded) == b"".join(chunks)
    with pytest.raises(bodies.BrokenBody):
        decode(encoded[: data.draw(st.integers(0, len(encoded) - 3))])

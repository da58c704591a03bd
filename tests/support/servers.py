"""The collector and the webhook as local processes, and a real PostgreSQL."""

import contextlib
import datetime
import http.client
import ipaddress
import json
import os
import secrets
import shutil
import ssl
import subprocess
import sys
import tempfile
from pathlib import Path
from urllib.parse import urlencode

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from kubectl_lineage.cluster.resources import ApiError
from kubectl_lineage.recording.collector.client import Collector
from kubectl_lineage.server.tokens import Grant, Signer
from tests.support.cluster import eventually
from tests.support.minio import free_port


def write_certificate(folder, *hosts):
    """A self-signed one, for 127.0.0.1 and these hosts, under the names that a TLS Secret uses."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string(f"CN=test-{secrets.token_hex(4)}")
    now, day = datetime.datetime.now(datetime.timezone.utc), datetime.timedelta(days=1)
    names = [x509.IPAddress(ipaddress.ip_address("127.0.0.1")), *map(x509.DNSName, hosts)]
    builder = x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number(), now - day, now + day)
    builder = builder.add_extension(x509.SubjectAlternativeName(names), False)
    certificate = builder.add_extension(x509.BasicConstraints(True, None), True).sign(key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (folder / "tls.key").write_bytes(private)
    for file in ("tls.crt", "ca.crt"):
        (folder / file).write_bytes(certificate.public_bytes(pem))


class Server:
    """`serve` or `webhook` on loopback. Servers that are given the same folder share keys and an SQLite file."""

    def __init__(self, verb, folder, environment, *flags):
        self.folder, self.port, self.metrics_port = folder, free_port(), free_port()
        if not (folder / "signing-key").exists():
            write_certificate(folder)
            for name in ("signing-key", "path-secret"):
                (folder / name).write_text(secrets.token_hex(32))
        self.signer = Signer(folder / "signing-key")
        self.mutate_path = f"/mutate/{(folder / 'path-secret').read_text()}"
        self.log = folder / f"{verb}-{self.port}.log"
        self._environment = {**environment, "KUBECTL_LINEAGE_STORE": str(folder)}
        self._command = [sys.executable, "-m", "kubectl_lineage", verb, "--tls-dir=.", "--signing-key=signing-key"]
        self._command += ["--address=127.0.0.1", f"--port={self.port}", f"--metrics-port={self.metrics_port}"]
        self._command += [*["--path-secret=path-secret"] * (verb == "webhook"), *flags]

    def __enter__(self):
        with self.log.open("a") as log:
            self.process = subprocess.Popen(self._command, cwd=self.folder, env=self._environment, stderr=log)
        eventually(self.is_up, interval=0.05)
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def is_up(self):
        assert self.process.poll() is None, self.log.read_text()
        with contextlib.suppress(OSError):
            return self.call("GET", "/healthz")[0] == 200

    def tls(self):
        return ssl.create_default_context(cafile=self.folder / "ca.crt")

    def connect(self):
        return http.client.HTTPSConnection("127.0.0.1", self.port, context=self.tls(), timeout=30)

    def call(self, method, path, body=None, headers=None):
        with contextlib.closing(self.connect()) as connection:
            connection.request(method, path, body, headers or {})
            response = connection.getresponse()
            return response.status, response.read()

    def token(self, purpose, namespace, label="", workload="", lifetime=600):
        return self.signer.issue(Grant(purpose, namespace, label, workload), lifetime)

    def metrics(self):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.metrics_port)) as connection:
            connection.request("GET", "/metrics")
            return connection.getresponse().read().decode()


@contextlib.contextmanager
def postgresql(address="127.0.0.1", launcher=()):
    """Yields a URL. To serve pods, give the node's address and `[TESTBED, "exec"]`."""
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
    as_owner = ["setpriv", "--reuid=postgres", "--regid=postgres", "--clear-groups"] * (os.geteuid() == 0)
    port, password = free_port(), secrets.token_hex(8)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "password").write_text(password)
        if as_owner:
            shutil.chown(folder, "postgres")
        initdb = [programs / "initdb", "data", "--no-sync", "-Ulineage", "--auth=password", "--pwfile=password"]
        subprocess.run([*as_owner, *initdb], cwd=folder, check=True, stdout=subprocess.DEVNULL)
        Path(folder, "data/pg_hba.conf").write_text("host all all all password\n")
        command = [programs / "postgres", "-D", f"{folder}/data", "-h", address, "-p", str(port), "-k", folder]
        pid_file = Path(folder, "data/postmaster.pid")
        with subprocess.Popen([*launcher, *as_owner, *command], cwd="/", stderr=subprocess.DEVNULL) as server:
            try:
                eventually(lambda: pid_file.exists() and "ready" in pid_file.read_text())
                yield f"postgresql://lineage:{password}@{address}:{port}/postgres"
            finally:
                stop = [programs / "pg_ctl", "stop", "-D", f"{folder}/data", "-m", "immediate"]
                subprocess.run([*launcher, *as_owner, *stop], cwd="/", stdout=subprocess.DEVNULL)
                server.terminate()


class DirectCollector(Collector):
    """The plugin's client, with full rights everywhere, calling a local server with no API server between them."""

    def __init__(self, server):
        super().__init__(self, "home", "collector")
        self._server = server

    def request(self, method, path, body=None, headers=None, patience=None, **query):
        query = urlencode({name: value for name, value in query.items() if value is not None})
        content = json.dumps(body) if isinstance(body, dict) else body
        status, answer = self._server.call(method, f"{path.partition('/proxy')[2]}?{query}", content, headers)
        if status >= 400:
            raise ApiError(status, answer.decode())
        return answer

    def _prove_any_rights(self, namespace):
        return self._server.token("access", namespace)

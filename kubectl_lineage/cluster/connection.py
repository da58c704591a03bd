"""Finds the server, user and namespace that kubectl would use, from its merged kubeconfig and its flags.

The kubernetes package takes longer to import than a submission takes, so only credential plugins load it.
"""

from __future__ import annotations

import base64
import json
import os
import ssl
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kubectl_lineage.cluster.arguments import KubectlArguments
from kubectl_lineage.cluster.kubectl import complaint, kubectl
from kubectl_lineage.errors import LineageError

Section = dict[str, Any]

_SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
# These flags override the kubeconfig fields of the same names.
_CLUSTER_FLAGS = ("server", "tls-server-name", "certificate-authority")
_USER_FLAGS = ("token", "username", "password", "client-certificate", "client-key", "as", "as-uid")
_HINT = "Check that `kubectl get pods` works with the same flags."


class NoCluster(LineageError):
    """kubectl would try localhost:8080, and say only that it does not answer."""


@dataclass(frozen=True)
class Connection:
    server: str
    namespace: str
    headers: list[tuple[str, str]]
    tls: ssl.SSLContext
    tls_server_name: str | None
    proxy: str | None


def connect(arguments: KubectlArguments) -> Connection:
    cluster, user, namespace = _configured(arguments)
    if "auth-provider" in user:  # Any call has kubectl refresh an expired token, and save it in the kubeconfig.
        kubectl(["version", *arguments.connection()])
        cluster, user, namespace = _configured(arguments)
    cluster |= {name: value for name in _CLUSTER_FLAGS if (value := arguments.last(name))}
    user |= {name: value for name in _USER_FLAGS if (value := arguments.last(name))}
    if arguments.last("insecure-skip-tls-verify") or arguments.last("certificate-authority"):
        cluster["insecure-skip-tls-verify"] = arguments.is_on("insecure-skip-tls-verify")
    if not cluster.get("server"):
        raise NoCluster("no cluster is configured", "Choose one with --context or --kubeconfig, or set KUBECONFIG.")
    server = cluster["server"].rstrip("/")
    server = server if "://" in server else f"https://{server}"
    if "exec" in user and not user.get("token"):
        user |= _run_credential_plugin(user["exec"], cluster)
    headers = _impersonation(user, arguments)
    if server.startswith("https://"):  # As kubectl, send no credential in the clear.
        headers += _authorization(user)
    namespace = arguments.last("namespace") or namespace or "default"
    proxy = cluster.get("proxy-url") or _proxy_from_environment(server)
    return Connection(server, namespace, headers, _tls(cluster, user), cluster.get("tls-server-name"), proxy)


def _configured(arguments: KubectlArguments) -> tuple[Section, Section, str | None]:
    """The chosen cluster, user and namespace, before flags override their fields."""
    choice = [str(flag) for flag in arguments.flags if flag.name in ("kubeconfig", "context")]
    # Minifying skips the other contexts, whose files may be missing.
    minify = [] if arguments.last("cluster") or arguments.last("user") else ["--minify"]
    in_pod = "KUBERNETES_SERVICE_HOST" in os.environ and _SERVICE_ACCOUNT.is_dir()
    if in_pod and not (choice or os.environ.get("KUBECONFIG") or (Path.home() / ".kube/config").exists()):
        return _service_account()
    view = kubectl(["config", "view", "--flatten", "--output=json", *minify, *choice])
    if b"current-context must exist" in view.stderr:
        return _service_account() if in_pod else ({}, {}, None)
    if view.returncode:
        raise LineageError(complaint(view), _HINT)
    config = json.loads(view.stdout)

    def entry(kind: str, name: str | None) -> Section:
        found = [item[kind] for item in config.get(f"{kind}s") or () if item["name"] == name]
        if arguments.last(kind) and not found:
            raise LineageError(f'{kind} "{name}" does not exist in the kubeconfig', _HINT)
        return found[0] if found else {}

    context = entry("context", arguments.last("context") or config.get("current-context"))
    cluster, user = (entry(kind, arguments.last(kind) or context.get(kind)) for kind in ("cluster", "user"))
    return cluster, user, context.get("namespace")


def _service_account() -> tuple[Section, Section, str]:
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ.get("KUBERNETES_SERVICE_PORT", "443")
    server = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    cluster = {"server": server, "certificate-authority": _SERVICE_ACCOUNT / "ca.crt"}
    return cluster, {"tokenFile": _SERVICE_ACCOUNT / "token"}, (_SERVICE_ACCOUNT / "namespace").read_text()


def _run_credential_plugin(plugin: Section, cluster: Section) -> Section:
    from kubernetes.config.config_exception import ConfigException
    from kubernetes.config.exec_provider import ExecProvider
    from kubernetes.config.kube_config import ConfigNode

    try:
        status = ExecProvider(ConfigNode("exec", plugin), None, ConfigNode("cluster", cluster)).run()
    except (ConfigException, OSError) as error:
        raise LineageError(f"the credential plugin {plugin.get('command')} failed: {error}", _HINT) from None
    fields = {"client-certificate-data": "clientCertificateData", "client-key-data": "clientKeyData"}
    pems = {ours: base64.b64encode(status[theirs].encode()) for ours, theirs in fields.items() if status.get(theirs)}
    return {"token": status.get("token"), **pems}


def _authorization(user: Section) -> list[tuple[str, str]]:
    token = user.get("token") or user.get("auth-provider", {}).get("config", {}).get("id-token")
    if not token and user.get("tokenFile"):
        token = Path(user["tokenFile"]).read_text()
    if token:
        return [("Authorization", f"Bearer {token.strip()}")]
    if user.get("username"):
        pair = f"{user['username']}:{user.get('password', '')}"
        return [("Authorization", f"Basic {base64.b64encode(pair.encode()).decode()}")]
    return []


def _impersonation(user: Section, arguments: KubectlArguments) -> list[tuple[str, str]]:
    from urllib.parse import quote

    headers = [("Impersonate-User", user.get("as")), ("Impersonate-Uid", user.get("as-uid"))]
    headers += [("Impersonate-Group", group) for group in arguments.values("as-group") or user.get("as-groups") or ()]
    extras = [pair.partition("=")[::2] for pair in arguments.values("as-user-extra")]
    extras = extras or [(key, value) for key, values in user.get("as-user-extra", {}).items() for value in values]
    headers += [(f"Impersonate-Extra-{quote(key, safe='')}", value) for key, value in extras]
    return [(name, value) for name, value in headers if value]


def _pem(section: Section, name: str) -> bytes:
    if path := section.get(name):
        return Path(path).read_bytes()
    return base64.b64decode(section.get(f"{name}-data", ""))


def _tls(cluster: Section, user: Section) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        if cluster.get("insecure-skip-tls-verify"):
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        elif authority := _pem(cluster, "certificate-authority"):
            context.load_verify_locations(cadata=authority.decode("ascii", "ignore"))
        else:
            context.load_default_certs()
        if certificate := _pem(user, "client-certificate"):
            with tempfile.NamedTemporaryFile() as chain:  # ssl reads keys only from files. This one has mode 0600.
                chain.write(certificate + b"\n" + _pem(user, "client-key"))
                chain.flush()
                context.load_cert_chain(chain.name)
    except ssl.SSLError as error:
        raise LineageError(f"the kubeconfig's certificates cannot be used: {error}", _HINT) from None
    return context


def _proxy_from_environment(server: str) -> str | None:
    scheme, _, host = server.partition("://")
    proxy = os.environ.get(f"{scheme.upper()}_PROXY") or os.environ.get(f"{scheme}_proxy")
    if not proxy or host.startswith(("127.", "localhost", "[::1]")):  # Go never proxies these.
        return None
    from requests.utils import should_bypass_proxies

    if should_bypass_proxies(server, no_proxy=None):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"

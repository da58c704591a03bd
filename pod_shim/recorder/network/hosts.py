"""Which hosts, sockets and programs exchange nothing that shapes an output."""

from __future__ import annotations

import re
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Mapping

from pod_shim.protocol.endpoints import parse_endpoint, port_of
from pod_shim.protocol.proxy_address import FIRST_PROXY_PORT, PROXY_URL_START, PROXY_VARIABLE, USER_ENDPOINT_VARIABLES

if TYPE_CHECKING:
    from pod_shim.protocol.layout import RecorderConfig

PLATFORM, TRACKER, INSTALLER, CHOSEN, PROXIED = "platform", "tracker", "installer", "harmless host", "S3 proxy"

_DNS_PORT = 53
_PLATFORM = (
    r"kubernetes(\.default(\.svc.*)?)?|169\.254\.(169|170)\.\d+|fd00:ec2::\w+|metadata(\.google\.internal)?\.?"
    r"|(sts|logs|monitoring)(\.[\w-]+)?\.amazonaws\.com|(oauth2|sts|iamcredentials|logging)\.googleapis\.com"
    r"|login\.microsoftonline\.com"
)
_SYSTEM_SOCKETS = (
    r"(/var)?/run/(nscd|systemd|dbus|avahi-daemon|nvidia-[\w-]+|user/\d+)/.*|/dev/log|/var/lib/sss/.*"
    r"|@?/tmp/(\.X11-unix|nvidia-mps|ssh-\w+)/.*"
)
_TRACKERS = r"(.+\.)?(wandb\.ai|comet\.(com|ml)|neptune\.ai|clear\.ml|sentry\.io|mlflow-telemetry\.io)"
_TRACKER_SOCKETS = r".*/wandb-[^/]+/socket"
_VIEWER = "datasets-server."
_STORES = (
    r"(.+\.)?(s3(express)?([.-][\w.-]+)?\.amazonaws\.com(\.cn)?|storage\.googleapis\.com"
    r"|(blob|dfs)\.core\.[\w.]+|r2\.cloudflarestorage\.com|digitaloceanspaces\.com)"
)
# What they fetch is recorded as a package or a file once it is used. A command has one word a line.
_INSTALLERS = (
    r"(.*/)?(python[\d.]*\n(-\w\n)*(.*/)?)?"
    r"(pip[\d.x]*|__pip-runner__\.py|uvx?|(micro)?mamba|conda|pixi|poetry|pdm|npm|dnf|yum|git(-remote-https?)?)\n"
    r"|/usr/lib/apt/methods/|(.*/)?ssh\n(.*\n)*git-upload-pack "
)
_STORE_VARIABLES = (*USER_ENDPOINT_VARIABLES, "S3_ENDPOINT", "S3_ENDPOINT_URL", "MLFLOW_S3_ENDPOINT_URL")


def is_installer(command: str) -> bool:
    return re.match(_INSTALLERS, command) is not None


def _place(url: str) -> tuple[str, int] | None:
    try:
        parts = parse_endpoint(url)
        return (parts.hostname, port_of(parts)) if parts.hostname else None
    except ValueError:
        return None


class Hosts:
    def __init__(self, config: RecorderConfig, environment: Mapping[str, str]) -> None:
        self._chosen = config.harmless_hosts
        self._api_server = environment.get("KUBERNETES_SERVICE_HOST")
        self._has_proxy = environment.get(PROXY_VARIABLE, "").startswith(PROXY_URL_START)
        self._stores = {_place(environment.get(name, "")) for name in _STORE_VARIABLES}
        self._tracker = _place(environment.get("WANDB_BASE_URL", ""))
        self._hub = _place(environment.get("HF_ENDPOINT", ""))

    def purpose(self, host: str, port: int) -> str:
        """`host` is a name or an address. Empty if nothing is known of it."""
        if any(fnmatchcase(name.lower(), glob) for glob in self._chosen for name in (host, f"{host}:{port}")):
            return CHOSEN
        if host.startswith("unix:"):
            if re.fullmatch(_TRACKER_SOCKETS, host[5:]):
                return TRACKER
            return PLATFORM if re.fullmatch(_SYSTEM_SOCKETS, host[5:]) else ""
        if port == _DNS_PORT or host == self._api_server or re.fullmatch(_PLATFORM, host):
            return PLATFORM
        if self._has_proxy and host == "127.0.0.1" and port // 100 == FIRST_PROXY_PORT // 100:
            return PROXIED
        return TRACKER if (host, port) == self._tracker or re.fullmatch(_TRACKERS, host) else ""

    def is_store(self, host: str, port: int) -> bool:
        return (host, port) in self._stores or re.fullmatch(_STORES, host) is not None

    def is_hub_api(self, host: str, port: int, path: str) -> bool:
        """What it says leads to files, which are recorded. The viewer's /rows is data."""
        if host.startswith(_VIEWER) and path in ("/info", "/parquet"):
            host = host[len(_VIEWER) :]
        elif not path.startswith("/api/") and "/info/lfs/" not in path:
            return False
        return host in ("huggingface.co", "hf.co") or (host, port) == self._hub

"""The client of the kubernetes package, which is slow to import. We use none of its generated classes."""

from __future__ import annotations

import socket
from collections.abc import Callable
from typing import Any

import urllib3
from kubernetes import client
from kubernetes.client.exceptions import ApiException

from kubectl_lineage import __version__

__all__ = ["ApiException", "NetworkError", "in_cluster", "through"]

NetworkError = urllib3.exceptions.HTTPError
_CONNECTIONS_KEPT = 16
# Only what the server refused for now is sent again, after the wait that it names in Retry-After.
_RETRIES = urllib3.Retry(
    total=5,
    connect=False,
    read=False,
    redirect=False,
    other=0,
    status_forcelist=[429],
    allowed_methods=None,
    backoff_factor=0.25,
    raise_on_status=False,
)


def through(connect: Callable[[], socket.socket]) -> Any:
    """A client whose connections are these."""

    class Connection(urllib3.connection.HTTPConnection):
        def connect(self) -> None:
            self.sock = connect()
            self.sock.settimeout(urllib3.Timeout.resolve_default_timeout(self.timeout))

    class Pool(urllib3.HTTPConnectionPool):
        ConnectionCls = Connection

    api = _client(client.Configuration(host="http://localhost"))
    api.rest_client.pool_manager = urllib3.PoolManager(maxsize=_CONNECTIONS_KEPT, retries=_RETRIES)
    api.rest_client.pool_manager.pool_classes_by_scheme = {"http": Pool}
    return api


def in_cluster() -> Any:
    from kubernetes import config

    configuration = client.Configuration()
    config.load_incluster_config(configuration)
    configuration.retries, configuration.connection_pool_maxsize = _RETRIES, _CONNECTIONS_KEPT
    return _client(configuration)


def _client(configuration: Any) -> Any:
    api = client.ApiClient(configuration)
    api.user_agent = f"kubectl-lineage/{__version__}"
    return api

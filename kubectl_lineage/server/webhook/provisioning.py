"""Creates what an instrumented pod mounts. Of the objects that exist, it may read only the public key."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Iterator, Mapping

from nacl.public import PublicKey

from kubectl_lineage.cluster.api import Api
from kubectl_lineage.cluster.resources import ApiError, resource_path
from kubectl_lineage.manifest.rewrite.support_objects import KEY_SECRET, shim_config_map
from kubectl_lineage.recording.namespace.keys import create_key, published_key
from kubectl_lineage.recording.submit.dry_runs import is_over_quota
from kubectl_lineage.shim import shim_files, shim_name

# Seconds for which an object is taken to be still there. gc spares a shim that a new workload refers to.
_MEMORY = 1


class Provisioner:
    """Its methods raise ApiError if the workload cannot be traced.

    A full quota refuses even an object that exists, and so is no such reason. Pods run whether or not it does.
    """

    def __init__(self, api: Api) -> None:
        self._api, self._shim = api, shim_name()
        self._making_key = threading.Lock()
        self._present_until: dict[str, float] = {}

    def lacks_shim(self, namespace: str) -> bool:
        """This is the slowest call of an admission, since the API server loads the whole ConfigMap."""
        return self._lacks(resource_path("v1", "configmaps", namespace), self._shim)

    def provide_shim(self, namespace: str) -> None:
        self.provide_files(namespace, self._shim, shim_files())

    def provide_files(self, namespace: str, name: str, files: Mapping[str, bytes]) -> None:
        self._api.ensure(resource_path("v1", "configmaps", namespace), shim_config_map(name, files))

    def provide_key(self, namespace: str, dry_run: bool) -> PublicKey | None:
        """The public half of the namespace's key. None if that is not published."""
        published = published_key(self._api, namespace)
        if dry_run or (published and not self._lacks(resource_path("v1", "secrets", namespace), KEY_SECRET)):
            return published
        # In a first burst, all wait for the one that makes the key to publish it.
        with self._making_key, _unless_over_quota():
            if made := create_key(self._api, namespace):
                return made.public_key
        return published_key(self._api, namespace)

    def _lacks(self, path: str, name: str) -> bool:
        """A dry run of an empty object tells, with no right to read the real one."""
        if time.monotonic() < self._present_until.get(path, 0):
            return False
        with _unless_over_quota():
            if self._api.ensure(path, {"metadata": {"name": name}}, dry_run=True):
                return True
            self._present_until[path] = time.monotonic() + _MEMORY
        return False


@contextlib.contextmanager
def _unless_over_quota() -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        if not is_over_quota(error):
            raise

"""Creates what an instrumented pod mounts. Of the objects that exist, it may read only the public key."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Mapping

from nacl.public import PublicKey

from kubectl_lineage.cluster.api import Api
from kubectl_lineage.cluster.resources import ApiError, resource_path
from kubectl_lineage.manifest.rewrite.support_objects import shim_config_map
from kubectl_lineage.recording.namespace.keys import create_key, published_key
from kubectl_lineage.recording.submit.dry_runs import is_over_quota
from kubectl_lineage.shim import shim_files, shim_name


class Provisioner:
    """Its methods raise ApiError if the workload cannot be traced.

    A full quota refuses even an object that exists, and so is no such reason. Pods run whether or not it does.
    """

    def __init__(self, api: Api) -> None:
        self._api, self._shim = api, shim_name()
        self._making_key = threading.Lock()

    def provide_shim(self, namespace: str) -> None:
        path = resource_path("v1", "configmaps", namespace)
        try:  # A dry run of an empty object saves sending the real one.
            is_missing = self._api.ensure(path, {"metadata": {"name": self._shim}}, dry_run=True)
        except ApiError as error:
            if not is_over_quota(error):
                raise
            return
        if is_missing:
            self.provide_files(namespace, self._shim, shim_files())

    def provide_files(self, namespace: str, name: str, files: Mapping[str, bytes]) -> None:
        self._api.ensure(resource_path("v1", "configmaps", namespace), shim_config_map(name, files))

    def provide_key(self, namespace: str, dry_run: bool) -> PublicKey | None:
        """The public half of the namespace's key. None if that is not published."""
        published = published_key(self._api, namespace)
        if dry_run:
            return published
        # In a first burst, all wait for the one that makes the key to publish it.
        with contextlib.nullcontext() if published else self._making_key:
            try:
                made = create_key(self._api, namespace)
            except ApiError as error:
                if not is_over_quota(error):
                    raise
                made = None
        return made.public_key if made else published or published_key(self._api, namespace)

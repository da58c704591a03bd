"""Creates what an instrumented pod mounts, with no right but to create ConfigMaps and Secrets."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from nacl.public import PrivateKey
from prometheus_client import Counter

from kubectl_lineage.cluster.api import Api, ApiError, resource_path
from kubectl_lineage.cluster.collector import owned_session
from kubectl_lineage.keys import encode_key
from kubectl_lineage.manifest.objects import key_secret, session_secret, shim_config_map
from kubectl_lineage.server.serving import certificate_authority
from kubectl_lineage.server.tokens import Grant, Signer
from kubectl_lineage.shim import shim_files, shim_name

# A namespace checked within this many seconds is not waited for. It is still checked again, behind the answer.
_TRUSTED_FOR = 60
_RECHECK_AFTER = 1
_HEAD_START = 0.002  # For the answer, which would otherwise wait for the interpreter while a thread works.
_LATE_FAILURES = Counter("lineage_webhook_late_failures", "Objects that could not be created after an answer.")


@dataclass(frozen=True)
class Sessions:
    """The webhook signs sessions itself, so admission never waits for the collector."""

    url: str
    signer: Signer
    lifetime: float
    tls_dir: Path


class Provisioner:
    def __init__(self, api: Api, sessions: Sessions | None, needs_key: bool) -> None:
        self._shim = shim_name()
        self._api, self._sessions, self._needs_key = api, sessions, needs_key
        self._checked_at: dict[str, float] = {}
        # Apart, so that a queue of sessions never delays a namespace.
        self._checking, self._opening = ThreadPoolExecutor(4), ThreadPoolExecutor(4)

    async def provide(self, namespace: str, label: str, workload: str) -> None:
        """The session is made behind the answer: a pod takes far longer to start, and uses its log until then."""
        later = asyncio.get_running_loop().call_later
        age = time.monotonic() - self._checked_at.get(namespace, float("-inf"))
        if age > _TRUSTED_FOR:
            await asyncio.wrap_future(self._checking.submit(self._set_up, namespace))
        elif age > _RECHECK_AFTER:
            self._checked_at[namespace] = time.monotonic()
            later(_HEAD_START, self._checking.submit, _logged, self._set_up, namespace)
        if self._sessions:
            grant = Grant("session", namespace, label, workload)
            later(_HEAD_START, self._opening.submit, _logged, self._open_session, self._sessions, grant)

    def _set_up(self, namespace: str) -> None:
        config_maps, secrets = (resource_path("v1", plural, namespace) for plural in ("configmaps", "secrets"))
        try:
            # Whether the shim exists is asked by a dry run of an empty one, which saves sending it.
            if self._api.ensure(config_maps, {"metadata": {"name": self._shim}}, dry_run=True):
                self._api.ensure(config_maps, shim_config_map(self._shim, shim_files()))
            if self._needs_key:
                key = PrivateKey.generate()  # Kept only by the Secret, and only if there is none yet.
                self._api.ensure(secrets, key_secret(encode_key(key), encode_key(key.public_key)))
        except ApiError:
            self._checked_at.pop(namespace, None)
            raise
        self._checked_at[namespace] = time.monotonic()

    def _open_session(self, sessions: Sessions, grant: Grant) -> None:
        token = sessions.signer.issue(grant, sessions.lifetime)
        secret = session_secret(grant.label, token, certificate_authority(sessions.tls_dir), grant.namespace)
        self._api.ensure(resource_path("v1", "secrets", grant.namespace), owned_session(self._api, secret))


def _logged(step: Callable[..., None], *arguments: object) -> None:
    try:
        step(*arguments)
    except (ApiError, OSError) as error:
        _LATE_FAILURES.inc()
        logging.warning("cannot create an object for a workload that was admitted: %s", error)

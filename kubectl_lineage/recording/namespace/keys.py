"""The keys of a namespace: the one to seal a submission to, and those to try on a record."""

from __future__ import annotations

import base64
import contextlib
from collections.abc import Sequence
from functools import cache, partial

from nacl.public import PrivateKey, PublicKey

from kubectl_lineage.cluster.api import Api
from kubectl_lineage.cluster.resources import ApiError, resource_path
from kubectl_lineage.keys import decode_private_key, encode_key, personal_key_path, read_key_file
from kubectl_lineage.manifest.rewrite.support_objects import (
    KEY_SECRET,
    PRIVATE_KEY_FIELD,
    key_secret,
    public_key_config_map,
)
from kubectl_lineage.manifest.rewrite.workloads import injection_of
from kubectl_lineage.model.objects import Object, mapping_at
from pod_shim.protocol.layout import PUBLIC_KEY_FILE


def namespace_key(api: Api, namespace: str, dry_run: bool = False) -> PrivateKey:
    """Makes the key Secret on first use. Raises ApiError for a user who may not read or create it."""
    path = resource_path("v1", "secrets", namespace, KEY_SECRET)
    if not (secret := api.find(path)) and (key := create_key(api, namespace, dry_run)):
        return key
    secret = secret or api.get(path)
    return _key_in(secret) if dry_run else _publish(api, secret)


def create_key(api: Api, namespace: str, dry_run: bool = False) -> PrivateKey | None:
    """None if the namespace has one. Raises ApiError."""
    key = PrivateKey.generate()
    secret = key_secret(encode_key(key), encode_key(key.public_key))
    try:
        secret = api.create(resource_path("v1", "secrets", namespace), secret, dryRun="All" if dry_run else None)
    except ApiError as error:
        if error.status != 409:
            raise
        return None
    return key if dry_run else _publish(api, secret)


def published_key(api: Api, namespace: str) -> PublicKey | None:
    """The public half of the namespace's key, for who may `get` the ConfigMap of the key Secret's name."""
    with contextlib.suppress(ApiError, KeyError, ValueError):
        config_map = api.get(resource_path("v1", "configmaps", namespace, KEY_SECRET))
        return PublicKey(base64.b64decode(mapping_at(config_map, "data")[PUBLIC_KEY_FILE]))
    return None


def keys_to_try(api: Api, namespace: str, given: Sequence[PrivateKey]) -> list[PrivateKey]:
    keys = [read_key_file(personal_key_path())] if personal_key_path().exists() else []
    return [*keys, *filter(None, [_shared_key(api, namespace)]), *given]


class SealingKeys:
    """Finds the keys that instrumented workloads' pods seal to, and remembers that of each namespace."""

    def __init__(self, api: Api) -> None:
        self._shared_key = cache(partial(_shared_key, api))

    def of(self, workload: Object) -> PublicKey | None:
        """None if it is in a Secret that the user may not read."""
        injection = injection_of(workload)
        if injection and injection.config.public_key:
            with contextlib.suppress(ValueError):
                return PublicKey(base64.b64decode(injection.config.public_key))
            return None
        key = self._shared_key(workload["metadata"]["namespace"])
        return key.public_key if key else None


def _shared_key(api: Api, namespace: str) -> PrivateKey | None:
    try:
        return _publish(api, api.get(resource_path("v1", "secrets", namespace, KEY_SECRET)))
    except ApiError as error:
        if not error.is_refusal:
            raise
        return None


def _publish(api: Api, secret: Object) -> PrivateKey:
    """Whoever reads the key does this, since the webhook can only for one that it has just made."""
    key, namespace = _key_in(secret), secret["metadata"]["namespace"]
    if published_key(api, namespace) != key.public_key:
        config_map = public_key_config_map(encode_key(key.public_key), secret)
        with contextlib.suppress(ApiError):
            if not api.ensure(resource_path("v1", "configmaps", namespace), config_map):
                api.patch(resource_path("v1", "configmaps", namespace, KEY_SECRET), config_map)
    return key


def _key_in(secret: Object) -> PrivateKey:
    text = base64.b64decode(mapping_at(secret, "data").get(PRIVATE_KEY_FIELD, "")).decode(errors="replace")
    return decode_private_key(text, f"the Secret {secret['metadata']['namespace']}/{KEY_SECRET}")

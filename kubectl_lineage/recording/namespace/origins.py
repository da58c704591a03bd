"""Keeps a submission's origin, sealed, for `attach` on any machine.

The plugin puts it in a ConfigMap that the workload owns, and the webhook in an annotation.
"""

from __future__ import annotations

import base64
import contextlib
import json
import zlib
from collections.abc import Sequence
from dataclasses import asdict, replace

from nacl.public import PrivateKey, PublicKey, SealedBox

from kubectl_lineage.cluster.api import Api
from kubectl_lineage.cluster.resources import ApiError, resource_path
from kubectl_lineage.keys import unseal
from kubectl_lineage.kinds import kind_of, label_of
from kubectl_lineage.kinds.labels import ORIGIN_ANNOTATION
from kubectl_lineage.manifest.rewrite.support_objects import ORIGIN_FIELD, origin_config_map, origin_name
from kubectl_lineage.model import Origin
from kubectl_lineage.model.objects import Object, find_all, mapping_at

_VERSION = 1
_LARGEST_IN_CONFIG_MAP = 1_000_000  # It holds 1 MiB.
_LARGEST_IN_ANNOTATION = 16 << 10  # Every watcher of the workload gets it, with each change.
_LARGEST_UNPACKED = 32 << 20


def save_origin(api: Api, workload: Object, origin: Origin, key: PublicKey) -> None:
    """The first origin of a workload stays: applying it again does not change how it was submitted."""
    label, namespace = str(label_of(workload)), workload["metadata"]["namespace"]
    config_map = origin_config_map(label, _seal(origin, key, _LARGEST_IN_CONFIG_MAP), workload)
    path = resource_path("v1", "configmaps", namespace, origin_name(label))
    is_new = api.ensure(resource_path("v1", "configmaps", namespace), config_map)
    if not is_new and not _describes(api.get(path), workload):  # This workload has replaced its owner.
        api.patch(path, config_map)


def origin_annotation(origin: Origin, key: PublicKey) -> str:
    return base64.b64encode(_seal(origin, key, _LARGEST_IN_ANNOTATION)).decode()


def sealed_origin(api: Api, workload: Object) -> bytes | None:
    """Needs no key. The plugin's, which is the fuller, needs `get` on ConfigMaps and goes with the workload."""
    path = resource_path("v1", "configmaps", workload["metadata"]["namespace"], origin_name(str(label_of(workload))))
    with contextlib.suppress(ApiError, ValueError, KeyError):
        if _describes(config_map := api.get(path), workload):
            return base64.b64decode(mapping_at(config_map, "binaryData")[ORIGIN_FIELD])
    kind = kind_of(workload)
    with contextlib.suppress(ValueError, KeyError):
        return base64.b64decode(mapping_at(workload, kind.run_annotations)[ORIGIN_ANNOTATION]) if kind else None
    return None


def open_origin(sealed: bytes, keys: Sequence[PrivateKey]) -> Origin | None:
    """None if no key opens it, or it is damaged or of a later version."""
    with contextlib.suppress(ValueError, TypeError, RecursionError, zlib.error):
        if packed := unseal(sealed, keys):
            version, fields = json.loads(zlib.decompressobj().decompress(packed, _LARGEST_UNPACKED))
            origin = Origin(**fields)
            return origin if version == _VERSION and _is_well_formed(origin) else None
    return None


def load_origin(api: Api, workload: Object, keys: Sequence[PrivateKey]) -> Origin | None:
    sealed = sealed_origin(api, workload)
    return open_origin(sealed, keys) if sealed else None


def submitter(api: Api) -> str | None:
    """Who the API server takes us for. It says so since Kubernetes 1.28."""
    review = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
    with contextlib.suppress(ApiError):
        answer = api.create("/apis/authentication.k8s.io/v1/selfsubjectreviews", review)
        return mapping_at(answer, "status.userInfo").get("username")
    return None


def _seal(origin: Origin, key: PublicKey, largest: int) -> bytes:
    """Without the manifest, if that makes it too large."""
    sealed = SealedBox(key).encrypt(zlib.compress(json.dumps([_VERSION, asdict(origin)]).encode()))
    if len(sealed) > largest and origin.manifest:
        return _seal(replace(origin, manifest=None), key, largest)
    return sealed


def _is_well_formed(origin: Origin) -> bool:
    """Anyone who has the public key can seal one."""
    texts = [origin.manifest, origin.git_commit, origin.git_remote, origin.user]
    is_command = isinstance(origin.command, list) and all(isinstance(word, str) for word in origin.command)
    return is_command and isinstance(origin.git_dirty, bool | None) and all(isinstance(it, str | None) for it in texts)


def _describes(config_map: Object, workload: Object) -> bool:
    """Whether it belongs to this workload, or to the CronJob that started it."""
    owners = "metadata.ownerReferences.*.uid"
    return bool({*find_all(config_map, owners)} & {workload["metadata"]["uid"], *find_all(workload, owners)})

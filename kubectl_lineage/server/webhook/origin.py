"""The origin of a workload, as far as its admission request tells."""

from __future__ import annotations

import contextlib
import json

from nacl.public import PublicKey

from kubectl_lineage.kinds.labels import LAST_APPLIED
from kubectl_lineage.manifest.masking import mask_manifest
from kubectl_lineage.manifest.rewrite.additions import without_additions
from kubectl_lineage.manifest.yaml.render import block
from kubectl_lineage.model import Origin
from kubectl_lineage.model.objects import Object, items_at, mapping_at
from kubectl_lineage.recording.namespace.origins import origin_annotation
from kubectl_lineage.server.webhook.request import Asked

_WRITTEN_METADATA = ("name", "generateName", "namespace", "labels", "annotations")
_LONGEST_MANIFEST = 256 << 10  # Masking must fit in the time that an admission has.


def sealed_for_annotation(asked: Asked, key: PublicKey) -> str:
    text = "".join(f"{line}\n" for line in block(_as_submitted(asked.workload)))
    manifest = mask_manifest(text) if len(text) <= _LONGEST_MANIFEST else None
    return origin_annotation(Origin(manifest=manifest, user=asked.user), key)


def _as_submitted(workload: Object) -> Object:
    """A webhook sees it with the server's defaults. Only `kubectl apply` also says what the user wrote."""
    writers = {
        each.get("manager") for each in items_at(workload, "metadata.managedFields") if "subresource" not in each
    }
    if writers == {"kubectl-client-side-apply"}:
        with contextlib.suppress(KeyError, TypeError, ValueError):
            workload = dict(json.loads(mapping_at(workload, "metadata.annotations")[LAST_APPLIED]))
    bare = without_additions(workload)
    mapping_at(bare, "metadata.annotations").pop(LAST_APPLIED, None)
    metadata = {key: value for key in _WRITTEN_METADATA if (value := mapping_at(bare, "metadata").get(key))}
    return {"apiVersion": bare["apiVersion"], "kind": bare["kind"], "metadata": metadata, "spec": bare.get("spec")}

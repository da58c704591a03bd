"""Finds and removes our ConfigMaps and session Secrets that nothing live refers to.

It needs no right on Secrets, so it cannot read one or remove a key: each session Secret is owned by a ConfigMap of
the same name, and Kubernetes removes the Secret with it.
"""

from __future__ import annotations

import json
import re
import time
from collections.abc import Iterator
from typing import NamedTuple

from kubectl_lineage.cluster.api import Api
from kubectl_lineage.cluster.resources import ApiError, resource_path
from kubectl_lineage.errors import LineageError
from kubectl_lineage.manifest.rewrite.support_objects import COMPONENT_LABEL
from kubectl_lineage.model.objects import moment
from kubectl_lineage.recording.workloads.finding import unfinished_workloads

_OUR_NAMES = re.compile(r"lineage-(?:shim|session)-[a-z0-9.-]+")
_METADATA_ONLY = {"Accept": "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"}


class Leftover(NamedTuple):
    namespace: str
    name: str
    uid: str
    is_session: bool

    @property
    def references(self) -> list[str]:
        kinds = ("configmap", "secret") if self.is_session else ("configmap",)
        return [f"{kind}/{self.name}" for kind in kinds]


def find_unused(api: Api, namespace: str | None, min_age: float) -> list[Leftover]:
    """In every namespace if `namespace` is None."""
    # Ours are listed before the workloads, so a workload that is submitted meanwhile is seen.
    candidates = list(_ours(api, namespace, time.time() - min_age))
    if not candidates:
        return []
    try:
        used = {
            (workload["metadata"]["namespace"], name)
            for workload in unfinished_workloads(api, namespace)
            for name in _OUR_NAMES.findall(json.dumps(workload.get("spec")))
        }
    except ApiError as error:
        hint = "gc must list every kind of workload to know what is unused."
        raise LineageError(f"nothing was removed: {error}", error.hint or hint) from None
    return [leftover for leftover in candidates if (leftover.namespace, leftover.name) not in used]


def remove(api: Api, leftover: Leftover) -> bool:
    """False if it is gone already, or has been made anew."""
    path = resource_path("v1", "configmaps", leftover.namespace, leftover.name)
    try:
        api.delete(path, {"preconditions": {"uid": leftover.uid}, "propagationPolicy": "Background"})
    except ApiError as error:
        if error.status not in (404, 409):
            raise
        return False
    return True


def _ours(api: Api, namespace: str | None, made_before: float) -> Iterator[Leftover]:
    path = resource_path("v1", "configmaps", namespace)
    listed = api.request("GET", path, None, _METADATA_ONLY, labelSelector=f"{COMPONENT_LABEL} in (shim,session)")
    for metadata in (item["metadata"] for item in json.loads(listed)["items"] or ()):
        made = (moment(metadata["creationTimestamp"]) or 0) / 1e9
        if made <= made_before and _OUR_NAMES.fullmatch(metadata["name"]):
            is_session = metadata["labels"][COMPONENT_LABEL] == "session"
            yield Leftover(metadata["namespace"], metadata["name"], metadata["uid"], is_session)

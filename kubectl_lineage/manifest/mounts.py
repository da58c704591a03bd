"""Names each volume that a container mounts by where its files really live."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Mapping
from dataclasses import replace

from kubectl_lineage.model import Cluster, Endpoint, Mount
from kubectl_lineage.model.objects import Object, find_all, items_at, mapping_at
from pod_shim.protocol.endpoints import bucket_name
from pod_shim.protocol.layout import SHIM_DIR, STATE_DIR

Location = tuple[str, Endpoint | None]  # A URI, and the endpoint that tells it from its namesakes.

_REFERENCE = re.compile(r"\$\$|\$\(([^)]+)\)")


def container_mounts(
    pod: Object, container: Object, persistent_volumes: Mapping[str, Object], cluster: Cluster | None
) -> list[Mount]:
    """The container's mounts, longest path first. A file is named `mount.uri + path[len(mount.path):]`.

    `pod` is a live pod or a template, and `persistent_volumes` holds, by claim name, those that could be read.
    A variable of a subPathExpr that the pod does not reveal stays in the URI, for `with_environment`.
    """
    volumes = {str(volume.get("name")): volume for volume in items_at(pod, "spec.volumes")}
    environment = _environment(pod, container)
    mounts = []
    for mount in items_at(container, "volumeMounts"):
        path = _below("", str(mount.get("mountPath") or ""))
        if not path or path in (SHIM_DIR, STATE_DIR):
            continue
        location = _locate(pod, volumes.get(str(mount.get("name")), {}), persistent_volumes, cluster)
        if location is None:  # Still listed, since it hides whatever it is mounted over.
            mounts.append(Mount(path, f"file://{path}", _pod_endpoint(pod)))
            continue
        sub_path = str(mount.get("subPath") or _expand(str(mount.get("subPathExpr") or ""), environment))
        mounts.append(Mount(path, _below(location[0], sub_path), location[1]))
    return sorted(mounts, key=lambda mount: -len(mount.path))


def with_environment(mount: Mount, environment: Mapping[str, str]) -> Mount:
    """Fills in the variables of a subPathExpr that only the running container knew."""
    return replace(mount, uri=_REFERENCE.sub(lambda match: environment.get(match[1], match[0]), mount.uri))


def _locate(
    pod: Object, volume: Object, persistent_volumes: Mapping[str, Object], cluster: Cluster | None
) -> Location | None:
    metadata = mapping_at(pod, "metadata")
    in_namespace = Endpoint.in_cluster(cluster, metadata.get("namespace") or "")
    claim = mapping_at(volume, "persistentVolumeClaim").get("claimName")
    if "ephemeral" in volume and metadata.get("uid"):
        claim = f"{metadata['name']}-{volume.get('name')}"
    if claim:
        bucket = _bucket(mapping_at(persistent_volumes.get(str(claim)), "spec"), in_namespace)
        return bucket or (f"pvc://{claim}", in_namespace)
    if nfs := mapping_at(volume, "nfs"):
        return _below(f"nfs://{nfs.get('server')}", str(nfs.get("path"))), Endpoint.in_cluster(cluster)
    if host_path := mapping_at(volume, "hostPath").get("path"):
        node = mapping_at(pod, "spec").get("nodeName", "")
        return _below("hostpath://", str(host_path)), Endpoint.in_cluster(cluster, node)
    if "emptyDir" in volume:
        return f"emptydir://{volume.get('name')}", _pod_endpoint(pod)
    return _bucket(volume, in_namespace)


def _pod_endpoint(pod: Object) -> Endpoint | None:
    uid = mapping_at(pod, "metadata").get("uid")
    return Endpoint("pod", uid) if uid else None


def _bucket(source: Object, in_namespace: Endpoint) -> Location | None:
    """`source` is an inline volume or the spec of a PersistentVolume."""
    csi = mapping_at(source, "csi")
    attributes = {str(name).lower(): str(value) for name, value in mapping_at(csi, "volumeAttributes").items()}
    handle = str(csi.get("volumeHandle") or "")
    options = _options([*map(str, find_all(source, "mountOptions.*")), attributes.get("mountoptions", "")])
    driver = csi.get("driver")
    if driver == "gcsfuse.csi.storage.gke.io" and (bucket := handle.partition(":")[0] or attributes.get("bucketname")):
        if bucket == "_":  # The first folder of a path is then its bucket.
            return "gs:/", None
        return _below(f"gs://{bucket}", options.get("only-dir", "")), None
    if driver == "s3.csi.aws.com" and (bucket := attributes.get("bucketname")):
        uri, server = bucket_name(options.get("endpoint-url", ""), bucket)
        return _below(uri, options.get("prefix", "")), Endpoint("server", server) if server else None
    if driver == "blob.csi.azure.com":
        parts = handle.split("#")  # The resource group, the account, the container and more.
        account, container = parts[1:3] if len(parts) >= 3 else ("", "")
        account = attributes.get("storageaccount") or attributes.get("storageaccountname") or account
        container = attributes.get("containername") or container
        host = f"{account}.blob.{attributes.get('storageendpointsuffix') or 'core.windows.net'}"
        # Without an account here, a Secret of the namespace names it.
        uri, endpoint = (f"wasbs://{container}@{host}", None) if account else (f"az://{container}", in_namespace)
        return (_below(uri, options.get("subdirectory", "")), endpoint) if container else None
    return None


def _options(texts: list[str]) -> dict[str, str]:
    """Drivers accept `name value`, `name=value` and `name:value`, with or without dashes, and several to a text."""
    options = (option for text in texts for option in re.split(r",|\s+(?=--)", text))
    matches = (re.fullmatch(r"-*([\w-]+)[\s=:]+(.*)", option.strip()) for option in options)
    return {match[1]: match[2] for match in matches if match}


def _below(uri: str, relative: str) -> str:
    return uri + posixpath.normpath("/" + relative.lstrip("/")).rstrip("/")


def _environment(pod: Object, container: Object) -> dict[str, str]:
    known: dict[str, str] = {}
    for variable in items_at(container, "env"):
        name = str(variable.get("name"))
        if source := mapping_at(variable, "valueFrom"):
            value = _field(pod, str(mapping_at(source, "fieldRef").get("fieldPath")))
            known[name] = f"$({name})" if value is None else value
        else:
            known[name] = _expand(str(variable.get("value", "")), known)
    return known


def _field(pod: Object, field_path: str) -> str | None:
    """A downward API field. Those of a template say nothing certain of its pods."""
    match = re.fullmatch(r"(\w+)\.(\w+)(?:\['(.*)'\])?", field_path)
    if not match or not _pod_endpoint(pod):
        return None
    section = mapping_at(pod, match[1])
    value = mapping_at(section, match[2]).get(match[3]) if match[3] else section.get(match[2])
    return value if isinstance(value, str) else None


def _expand(text: str, environment: Mapping[str, str]) -> str:
    return _REFERENCE.sub(lambda match: environment.get(match[1], match[0]) if match[1] else "$", text)

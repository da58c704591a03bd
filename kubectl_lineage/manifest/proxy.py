"""What the rewrite adds for --s3-proxy: one native sidecar for each container, holding that container's credentials."""

from __future__ import annotations

import re
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

from kubectl_lineage.manifest.fields import Object
from pod_shim.proxy_address import FIRST_PROXY_PORT, PROXY_VARIABLE

_NAME_PREFIX = "lineage-s3-proxy-"
_MEMORY = "128Mi"
_USER_ENDPOINTS = (PROXY_VARIABLE, "AWS_ENDPOINT_URL", "AWS_ENDPOINT", "AWS_S3_ENDPOINT", "S3_ENDPOINT_URL")
_FOR_AWS_CLIENTS = re.compile(r"AWS_.*|(?i:(https?|no)_proxy)")
_IDENTITY = ("runAsUser", "runAsGroup", "runAsNonRoot", "seccompProfile")


@dataclass(frozen=True)
class Proxy:
    sidecar: dict[str, Any]  # Goes before the pod's init containers.
    variable: dict[str, str]  # Goes into the `env` of the container that it serves.


def is_proxy(container_name: str) -> bool:
    """A proxy is no task. The frames in its log belong to the container that they name."""
    return container_name.startswith(_NAME_PREFIX)


def why_no_proxy(pod_spec: Object, container: Object) -> str | None:
    """A notice for the user, if this container must go without a proxy."""
    if pod_spec.get("hostNetwork"):
        return "gets no S3 proxy: with hostNetwork, the whole node could use its credentials"
    for variable in container.get("env") or ():
        if variable.get("name") in _USER_ENDPOINTS:
            return f"gets no S3 proxy: it sets {variable['name']}, which wins (move that URL to --s3-upstream)"
    return None


def proxy_for(
    pod_spec: Object, container: Object, number: int, image: str, upstream: str, bundle_dir: str = ""
) -> Proxy:
    """`number` counts the pod's proxies from 0.

    The caller adds to the sidecar the recorder's variable and mounts, as it gives them to `container`.
    """
    port = FIRST_PROXY_PORT + number
    environment = _aws_environment(container.get("env") or [])
    mounts = _needed_mounts(pod_spec, container, [str(entry.get("value")) for entry in environment], bundle_dir)
    for mount in mounts:
        home, found, _ = mount["mountPath"].partition("/.aws")
        if found:
            environment.append({"name": "HOME", "value": home})
            break
    security = container.get("securityContext") or {}
    listening = f"import socket; socket.create_connection(('127.0.0.1', {port}))"
    sidecar = {
        "name": f"{_NAME_PREFIX}{number}",
        "image": image,
        "restartPolicy": "Always",
        "command": [
            "python3",
            "-I",
            "-m",
            "kubectl_lineage.server.proxy",
            str(port),
            *([upstream] if upstream else []),
        ],
        "env": environment,
        **({"envFrom": container["envFrom"]} if container.get("envFrom") else {}),
        "volumeMounts": mounts,
        # The kubelet cannot reach a pod's loopback, so the probe runs inside.
        "startupProbe": {
            "exec": {"command": ["python3", "-IS", "-c", listening]},
            "periodSeconds": 1,
            "timeoutSeconds": 5,
            "failureThreshold": 120,
        },
        "resources": _resources(container.get("resources") or {}),
        "securityContext": {
            **{name: security[name] for name in _IDENTITY if name in security},
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        },
    }
    return Proxy(deepcopy(sidecar), {"name": PROXY_VARIABLE, "value": f"http://127.0.0.1:{port}"})


def _aws_environment(variables: list[Object]) -> list[Object]:
    """The variables that AWS clients read, and the earlier ones that those refer to."""
    kept: list[Object] = []
    referred: set[str] = set()
    for variable in reversed(variables):
        if _FOR_AWS_CLIENTS.fullmatch(str(variable.get("name"))) or variable.get("name") in referred:
            kept.insert(0, variable)
            referred.update(re.findall(r"\$\(([^)]+)\)", str(variable.get("value"))))
    return kept


def _needed_mounts(pod_spec: Object, container: Object, named_paths: list[str], bundle_dir: str) -> list[Object]:
    """Those that may hold credentials, a certificate or the bundle folder."""
    volumes = pod_spec.get("volumes") or ()
    secret = {volume.get("name") for volume in volumes if "secret" in volume or "projected" in volume}
    return [
        mount
        for mount in container.get("volumeMounts") or ()
        if mount.get("name") in secret
        or "/.aws" in mount["mountPath"]
        or any(f"{path}/".startswith(mount["mountPath"].rstrip("/") + "/") for path in (*named_paths, bundle_dir))
    ]


def _resources(served: Object) -> dict[str, dict[str, str]]:
    """A quota may demand a CPU limit, and a Guaranteed pod must stay so, to keep its pinned cores."""
    requests, limits = {"cpu": "100m", "memory": _MEMORY}, {"memory": _MEMORY}
    if cpu_limit := (served.get("limits") or {}).get("cpu"):
        limits["cpu"] = "1"
        if str((served.get("requests") or {}).get("cpu", cpu_limit)) == str(cpu_limit):
            requests["cpu"] = "1"
    return {"requests": requests, "limits": limits}

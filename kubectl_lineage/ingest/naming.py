"""Names a task's paths by where the files really live."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from kubectl_lineage.model import Endpoint, Mount, Run, Side, Task
from pod_shim.protocol.file_names import cached_hub_uri
from pod_shim.redaction import MASK, tagged_mask

MountMap = Mapping[str, str]  # A path or URI, to the URI that replaces it.
_LONGEST_FOLDER_NAME = 255


class Namer:
    """The longest mount wins, on whole path segments. At equal length, the mount map wins."""

    def __init__(self, run: Run, task: Task, mount_map: MountMap) -> None:
        own = (
            Endpoint("host", task.node or "")
            if run.workload.is_local
            else Endpoint("pod", task.pod_uid, task.container)
        )
        mounts = {"": Mount("", "file://", own)} | {mount.path.rstrip("/"): mount for mount in task.mounts}
        for path, uri in mount_map.items():
            if "://" not in path:
                mounts[path] = Mount(path, uri, _mapped_endpoint(run, task, uri, mounts.get(path)))
        self._mounts, self._longest = mounts, max(map(len, mounts))
        self._renames = sorted(((old, new) for old, new in mount_map.items() if "://" in old), reverse=True)
        self._run, self._task = run, task
        self._directory, self._mount = "", mounts[""]

    def folder(self, path: str) -> tuple[str, Endpoint | None]:
        """Of a rollup, whose path may be a URI already."""
        return self.name(path) if path.startswith("/") else (path, None)

    def name_in(self, side: Side, path: str) -> tuple[str, Endpoint | None]:
        """What is read from the hub's cache is the hub's file."""
        on_hub = cached_hub_uri(path) if side == "inputs" else None
        return (on_hub, None) if on_hub else self.name(path)

    def name(self, path: str) -> tuple[str, Endpoint | None]:
        """The URI and endpoint. Quickest when paths come sorted."""
        mount = self._mounts.get(path)
        if mount is None:
            directory = path[: path.rfind("/")]
            if directory != self._directory:
                self._directory, self._mount = directory, self._mount_of(directory)
            mount = self._mount
        uri = mount.uri + path[len(mount.path) :]
        for old, new in self._renames:
            if uri == old or uri.startswith(f"{old}/"):
                return new + uri[len(old) :], _mapped_endpoint(self._run, self._task, new, mount)
        return uri, mount.endpoint

    def _mount_of(self, directory: str) -> Mount:
        directory = directory[: self._longest + 1]  # However deep it is, only its start matters.
        while directory not in self._mounts:
            directory = directory[: directory.rfind("/")]
        return self._mounts[directory]


def task_mounts(run: Run, task: Task, claimed: list[tuple[str, str]]) -> list[Mount]:
    """What the cluster said of the pod, else what its manifest told the recorder."""
    mounts = task.mounts or [Mount(path, uri, _endpoint(run, task, uri)) for path, uri in claimed]
    if not mounts:
        return []
    from kubectl_lineage.manifest.mounts import with_environment

    # A withheld value may differ from pod to pod, so their folders must not become one.
    variables = {
        name: tagged_mask(f"{task.pod_uid} {name}") if MASK in value else value
        for name, value in task.environment.items()
        if len(value) <= _LONGEST_FOLDER_NAME
    }
    return [with_environment(replace(mount, path=mount.path.rstrip("/")), variables) for mount in mounts]


def _mapped_endpoint(run: Run, task: Task, uri: str, replaced: Mount | None) -> Endpoint | None:
    if replaced and replaced.uri.partition(":")[0] == uri.partition(":")[0]:
        return replaced.endpoint
    return _endpoint(run, task, uri) if uri.startswith("pvc://") else None


def _endpoint(run: Run, task: Task, uri: str) -> Endpoint | None:
    scheme = uri.partition("://")[0]
    if scheme == "pvc":
        return Endpoint.in_cluster(run.cluster, run.workload.namespace)
    if scheme == "nfs" and run.cluster:
        return Endpoint.in_cluster(run.cluster)
    return Endpoint("pod", task.pod_uid) if scheme in ("emptydir", "hostpath", "file") else None

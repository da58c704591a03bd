"""Which cluster a run was on, and which server, cluster, pod or machine a file was on."""

from __future__ import annotations

from typing import Literal, NamedTuple


class Cluster(NamedTuple):
    # The API server's host, and whatever picks a cluster behind it: Rancher's path, or Teleport's cluster name.
    address: str
    id: str | None = None  # A digest of its root certificate, which stays when the address changes.

    def __str__(self) -> str:
        return self.address

    def matches(self, other: Cluster) -> bool:
        if self.id and other.id:
            return self.id == other.id
        # Records without an ID may name only the host.
        shorter, longer = sorted((self.address, other.address), key=len)
        return longer == shorter or longer.startswith(f"{shorter}/")


class Endpoint(NamedTuple):
    """What tells equal URIs apart."""

    kind: Literal["server", "cluster", "pod", "host"]
    name: str  # An object store's URL, a cluster's address, a pod's UID or a machine's name.
    part: str = ""  # A namespace or node of the cluster, or a container of the pod.
    cluster_id: str | None = None

    @classmethod
    def in_cluster(cls, cluster: Cluster | None, part: str = "") -> Endpoint:
        return cls("cluster", cluster.address, part, cluster.id) if cluster else cls("cluster", "", part)

    @classmethod
    def parse(cls, text: str, cluster: Cluster | None) -> Endpoint:
        """The inverse of `str`, which is how it is stored and shown. `cluster` is that of its run."""
        if "://" in text:
            return cls("server", text)
        address, slash, part = text.rpartition("/")
        if cluster and cluster.address in (text, address):
            return cls.in_cluster(cluster, "" if text == cluster.address else part)
        first, _, rest = text.partition("/")
        if first == "host" and slash:
            return cls("host", rest)
        if first == "pod" and slash:
            uid, _, container = rest.partition("/")
            return cls("pod", uid, container)
        cluster_id = cluster.id if cluster else None
        return cls("cluster", address, part, cluster_id) if slash else cls("cluster", text, "", cluster_id)

    def __str__(self) -> str:
        whole = f"{self.kind}/{self.name}" if self.kind in ("pod", "host") else self.name
        return f"{whole}/{self.part}" if self.part else whole

    @property
    def cluster(self) -> Cluster | None:
        return Cluster(self.name, self.cluster_id) if self.kind == "cluster" else None

    def matches(self, other: Endpoint) -> bool:
        if self == other:
            return True
        return bool(self.cluster and other.cluster and self.part == other.part and self.cluster.matches(other.cluster))

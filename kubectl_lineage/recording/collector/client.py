"""Finds the cluster's collector, and asks it for sessions and for what it has heard of runs."""

from __future__ import annotations

import base64
import json
import threading
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from kubectl_lineage.cluster.api import Api
from kubectl_lineage.cluster.resources import ApiError, resource_path
from kubectl_lineage.manifest.rewrite.support_objects import COMPONENT_LABEL, session_secret
from kubectl_lineage.model import Cluster
from kubectl_lineage.model.objects import Object
from kubectl_lineage.recording.collector.calls import SUBMITTING_PATIENCE, Caller
from kubectl_lineage.recording.collector.calls import CollectorError as CollectorError
from kubectl_lineage.recording.collector.sessions import owned_session
from pod_shim.protocol.frames import find_sealed

if TYPE_CHECKING:
    from nacl.public import PrivateKey

# The chart announces each collector here, the one namespace that every user may be allowed to read.
ANNOUNCEMENTS = resource_path("v1", "configmaps", "kube-public")
_LAST_POSITION = 10**17


class Announcement(NamedTuple):
    uid: str
    namespace: str
    service: str
    served: tuple[str, ...]  # All namespaces if it is empty.


class HeldRun(NamedTuple):
    label: str
    workload: str  # As in RecorderConfig.


class Span(NamedTuple):
    """Of a submission's positions, which its batches of frames and its accounts share."""

    after: int = 0
    until: int | None = None


class Submission(NamedTuple):
    label: str
    workload: str
    position: int  # Of the last that was heard of it.
    first_heard: float
    last_heard: float
    observed_runs: int
    is_live: bool  # Whether the observer is still to see the end of one of its runs.


class Overview(NamedTuple):
    """Of a namespace's history."""

    identity: str  # The database's.
    keys: list[str]  # Digests of those that its entries are sealed to.
    drops_entries: bool


class Holding(NamedTuple):
    """One namespace in a collector, and the keys to try on it."""

    collector: Collector
    namespace: str
    cluster: Cluster
    keys: Sequence[PrivateKey]


def announcements(api: Api) -> list[Announcement]:
    found = []
    for item in api.items(ANNOUNCEMENTS, labelSelector=f"{COMPONENT_LABEL}=collector"):
        data = item.get("data", {})
        if data.get("version") == "1":
            served = tuple(data.get("namespaces", "").split())
            found.append(Announcement(item["metadata"]["uid"], data["namespace"], data["service"], served))
    return found


def serving(announced: list[Announcement], namespace: str) -> Announcement | None:
    """One that names this namespace wins over one that serves all."""
    naming = [each for each in announced if namespace in each.served]
    return next(iter(naming + [each for each in announced if not each.served]), None)


def find_collector(api: Api, namespace: str | None = None) -> Collector | None:
    """The collector itself is not called."""
    try:
        found = serving(announcements(api), namespace or api.namespace)
    except ApiError:
        return None
    return Collector(api, found.namespace, found.service) if found else None


class Collector(Caller):
    """Every method raises CollectorError."""

    def __init__(self, api: Api, namespace: str, service: str) -> None:
        super().__init__(api, namespace, service)
        self.url = f"https://{service}.{namespace}.svc"  # For RecorderConfig.collector.
        self._opening = threading.Lock()
        self._cannot_open: dict[str, CollectorError] = {}
        self._positions: dict[tuple[str, str, str], int] = {}

    def open_session(self, namespace: str, label: str, workload: str) -> Object:
        """The session Secret, for the caller to create. Of many workloads, only the first waits for a failure."""
        with self._opening:
            if namespace not in self._tokens and namespace not in self._cannot_open:
                try:
                    self._prove_rights_in_haste(namespace)
                except CollectorError as error:
                    self._cannot_open[namespace] = error
        if namespace in self._cannot_open:
            raise self._cannot_open[namespace]
        with self._explained():
            body = {"label": label, "workload": workload}
            session = json.loads(self.call("POST", namespace, "sessions", body, SUBMITTING_PATIENCE))
            secret = session_secret(label, session["token"], session["certificateAuthority"], namespace)
            return owned_session(self._api, secret)

    def namespaces(self, announcement: Announcement) -> list[str]:
        """Those of which it holds anything."""
        with self._explained():
            return list(map(str, json.loads(self._request("GET", "", announcement.uid))))

    def overview(self, namespace: str) -> Overview:
        with self._explained():
            told = self.json(namespace, "history")
            return Overview(told["identity"], told["keys"], told["dropsEntries"])

    def runs(self, namespace: str, name: str) -> list[HeldRun]:
        """Submissions of a workload of this name, of any kind, newest first.

        A workload whose name was generated, or a CronJob's Job, is found by the names of its pods.
        """
        with self._explained():
            return [HeldRun(*run) for run in self.json(namespace, "runs", name=name)]

    def news(self, namespace: str, since: int) -> tuple[float, list[Submission]]:
        """The collector's time, and the submissions that it has heard of since the given one, oldest first."""
        with self._explained():
            page = self.json(namespace, "news", since=since)
            now, found = float(page["now"]), []
            while page["submissions"]:
                found += [Submission(*row) for row in page["submissions"]]
                page = self.json(namespace, "news", since=since, after=found[-1].label)
            return now, sorted(found, key=lambda submission: submission.first_heard)

    def frames(self, namespace: str, label: str, pod_prefix: str = "", span: Span | None = None) -> Iterator[bytes]:
        """The sealed frames of a span, or else those that no earlier call with these arguments has yielded."""
        key = (namespace, label, pod_prefix)
        after, until = span or Span(self._positions.get(key, 0))
        with self._explained():
            while True:
                page = self.call("GET", namespace, "frames", label=label, pods=pod_prefix, after=after, until=until)
                position, _, lines = page.partition(b"\n")
                if int(position) <= after:
                    return
                yield from find_sealed(lines)
                after = self._positions[key] = int(position)

    def accounts(self, namespace: str, label: str, name: str, span: Span) -> tuple[list[bytes], dict[str, str]]:
        """The observer's sealed accounts, and by run the names of the workloads whose end it is still to see."""
        sealed: list[bytes] = []
        live: dict[str, str] = {}
        after, until = span
        with self._explained():
            while True:
                page = self.json(namespace, "accounts", label=label, name=name, after=after, until=until)
                live |= page["live"]
                if page["position"] <= after:
                    return sealed, live
                sealed += map(base64.b64decode, page["accounts"])
                after = page["position"]

    def live(self, namespace: str, label: str) -> dict[str, str]:
        return self.accounts(namespace, label, "", Span(_LAST_POSITION))[1]

    def forget(self, namespace: str, label: str, run: str, pods: list[str] | None) -> None:
        """Drops a run's accounts, and the frames of these pods or else of the whole submission."""
        self.call("POST", namespace, "erasures", {"pods": pods}, label=label, run=run)

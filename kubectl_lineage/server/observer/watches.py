"""Watches the workloads and pods that have our label, of every kind that the cluster has or comes to have."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

from kubectl_lineage.cluster.api import Api
from kubectl_lineage.cluster.resources import ApiError, resource_path
from kubectl_lineage.cluster.watching import Watch, in_background
from kubectl_lineage.kinds import KINDS, Kind
from kubectl_lineage.kinds.labels import RUN_LABEL
from kubectl_lineage.model.objects import Object, find_all


class Changed(NamedTuple):
    kind: Kind
    item: Object


class Gone(NamedTuple):
    uid: str
    was_seen: bool  # Whether its last state came first. If not, it went while the watch was broken.


class Watches:
    def __init__(
        self, api: Api, namespaces: list[str | None], tell: Callable[[Changed | Gone], None], stop: threading.Event
    ) -> None:
        self._api, self._namespaces, self._tell, self._stop = api, namespaces, tell, stop
        self._watches: dict[tuple[Kind, str | None], Watch] = {}

    @property
    def troubled(self) -> int:
        return sum(bool(watch.trouble) for watch in list(self._watches.values()))

    def extend(self) -> bool:
        """Lists, and from then on watches, what is not watched yet. Returns whether all could be listed."""
        is_whole, served = True, cache(self._resources)
        for kind in KINDS:
            for namespace in self._namespaces:
                if (kind, namespace) in self._watches:
                    continue
                try:
                    if api_version := next((each for each in kind.api_versions if kind.plural in served(each)), None):
                        self._start(kind, api_version, namespace)
                except ApiError as error:
                    logging.warning("cannot list %s: %s", kind, error)
                    is_whole = False
        return is_whole

    def _resources(self, api_version: str) -> set[str]:
        return set(find_all(self._api.find(resource_path(api_version, "").rstrip("/")), "resources.*.name"))

    def _start(self, kind: Kind, api_version: str, namespace: str | None) -> None:
        def gone(uid: str) -> None:
            self._tell(Gone(uid, watch.saw_deletion))
            watch.saw_deletion = False

        path, selector = resource_path(api_version, kind.plural, namespace), {"labelSelector": RUN_LABEL}
        watch = Watch(self._api, path, selector, lambda item: self._tell(Changed(kind, item)), gone)
        watch.refresh()
        self._watches[kind, namespace] = watch
        in_background(partial(watch.run, self._stop))

"""All that a record holds beside files and S3: the network, packages, snapshots, metrics and hardware.

In a pod every line is compiled at each start, so each part is loaded when it is first needed.
"""

from __future__ import annotations

import os
import re
from typing import TYPE_CHECKING, Mapping, Sequence

from pod_shim.protocol import journal
from pod_shim.protocol.file_names import CONFIG_SUFFIXES, HUB_REPOSITORY, RESULTS, SOURCE_SUFFIXES
from pod_shim.protocol.journal import SIZE, Event
from pod_shim.recorder.environment.hardware import hardware
from pod_shim.recorder.environment.packages import SITE, Packages, package
from pod_shim.recorder.environment.programs import Programs
from pod_shim.redaction import looks_like_credentials

if TYPE_CHECKING:
    from pod_shim.protocol.layout import RecorderConfig
    from pod_shim.recorder.environment.metrics import Metrics
    from pod_shim.recorder.environment.sources import Sources
    from pod_shim.recorder.files.inputs import Input
    from pod_shim.recorder.files.output import Output
    from pod_shim.recorder.files.steps import Files
    from pod_shim.recorder.network.accounting import Accounting
    from pod_shim.recorder.network.requests import AddObject

_SOURCES = frozenset(f"{SOURCE_SUFFIXES} {CONFIG_SUFFIXES} json".encode().split())
_RESULT_SUFFIXES = (b".json", b".jsonl", b".csv", b".txt")
_CHANGES = (journal.WRITE, journal.MAP, journal.RENAME, journal.LINK, journal.MOVED)
_INTERPRETER = rb"python[\d.]*|(ba|z|da)?sh|Rscript|julia|perl"
_MAX_LINKS = 100


class Facts:
    def __init__(
        self,
        config: RecorderConfig,
        environment: Mapping[str, str],
        files: Files,
        add_object: AddObject,
    ) -> None:
        self._config, self._environment = config, environment
        self._workers, self._sender, self._add_object = files.workers, files.sender, add_object
        self._packages = Packages(files.paths, files.workers, files.inputs, files.sender)
        self._programs = Programs(environment, files.sender)
        self._network: Accounting | None = None
        self._sources: Sources | None = None
        self._metrics: Metrics | None = None
        self._links = 0
        self._named: dict[bytes, bool] = {}  # The command's words, and whether an interpreter is given each.

    @property
    def busy(self) -> bool:
        return self._packages.busy or bool(self._sources and self._sources.busy)

    @property
    def network(self) -> Accounting:
        if not self._network:
            from pod_shim.recorder.network.accounting import Accounting

            self._network = Accounting(self._config, self._environment, self._sender, self._add_object)
        return self._network

    @property
    def metrics(self) -> Metrics:
        if not self._metrics:
            from pod_shim.recorder.environment.metrics import Metrics

            self._metrics = Metrics(self._workers, self._sender)
        return self._metrics

    def begin(self, cpu_limit: float, command: Sequence[str]) -> None:
        words = [os.path.basename(word) for word in re.split(rb"[\s=;&|'\"()]+", os.fsencode(" ".join(command)))]
        for before, word in zip([b"", *words], words):
            self._named[word] = self._named.get(word) or re.fullmatch(_INTERPRETER, before) is not None
        self._programs.command = " ".join(command)
        self._sender.record(hardware(cpu_limit))
        self._sender.record({"t": "network", "addresses": [], "ports": [], "paths": []})

    def add_socket_event(self, event: Event) -> None:
        self.network.add(event)

    def add_note(self, event: Event, kind: bytes, payload: bytes) -> None:
        if kind == b"python":
            self._packages.add(package("python", payload.decode()))
        elif kind == b"program":
            parent, *words = os.fsdecode(payload).split("\x01")
            self._programs.add(event.process, int(parent), words)
        elif kind == b"metrics":
            self.metrics.add_note(event.at, payload)
        elif kind == b"link":
            self._add_link(*payload.decode(errors="replace").split("\n"))
        elif handler := self.network.notes.get(kind):
            handler(event, payload)

    def takes(self, event: Event) -> bool:
        """Whether a step only fills the hub's cache, whose files are no outputs. It also notices imports."""
        if event.kind == journal.READ:
            if SITE in event.name or SITE in event.second:
                self._packages.read(event, event.name if SITE in event.name else event.second)
            return False
        if b"s--" not in event.name or event.kind not in _CHANGES or not re.search(HUB_REPOSITORY.encode(), event.name):
            return False
        if event.kind in (journal.RENAME, journal.LINK):
            return b"/blobs/" in event.second or bool(re.search(HUB_REPOSITORY.encode(), event.second))
        if event.name.endswith(b".incomplete"):
            self.network.requests.caching(os.fsdecode(os.path.basename(event.name).partition(b".")[0]))
        return True

    def input_hashed(self, item: Input, digest: bytes) -> None:
        name = item.listed_as.rpartition(b"/")[2]
        is_source = name.rpartition(b".")[2].lower() in _SOURCES or name in self._named
        if is_source and not looks_like_credentials(item.listed_as):
            if not self._sources:
                from pod_shim.recorder.environment.sources import Sources

                self._sources = Sources(self._config, self._named, self._workers, self._sender)
            self._sources.add(item, digest)

    def output_hashed(self, output: Output, digest: bytes) -> None:
        if self._network and not looks_like_credentials(output.path):
            self._network.downloads.offer(output, digest.hex())
        if output.path.endswith(_RESULT_SUFFIXES) and re.fullmatch(RESULTS.encode(), os.path.basename(output.path)):
            self.metrics.add_file(output.path, output.stamp[SIZE], digest, output.stamp[journal.MODIFIED])

    def tend(self, urgent: bool) -> None:
        self._packages.tend(urgent)
        if self._network:
            self._network.tend()
        if self._metrics:
            self._metrics.flush(at_once=urgent)

    def flush(self, final: bool) -> None:
        if self._network:
            self._network.flush(final)
        if self._metrics:
            self._metrics.flush(at_once=final)
        if final and self._packages.busy:
            self._sender.gap("PackagesUnknown", "there was no time left to see which packages had been imported")

    def _add_link(self, tracker: str, run: str, url: str) -> None:
        self._links += 1
        if self._links <= _MAX_LINKS:
            address = re.sub(r"(?<=://)[^/]*@|\?[^#]*", "", url)
            self._sender.record({"t": "link", "tracker": tracker, "id": run[:200], "url": address[:1000] or None})

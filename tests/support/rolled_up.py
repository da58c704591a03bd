"""The recorder's own inputs and sender with a small log budget, and a store that takes their frames. No pod runs."""

import hashlib
import itertools
import random
from types import SimpleNamespace

from kubectl_lineage import open_store
from kubectl_lineage.errors import LineageError
from kubectl_lineage.store import Store
from pod_shim.protocol.frames import MAX_PLAIN, FileRow, Source, to_line
from pod_shim.recorder.files.inputs import Inputs
from pod_shim.recorder.transport.sender import Sender
from pod_shim.redaction import Secrets
from tests.support import records
from tests.support.records import moment

AT_ONCE = SimpleNamespace(quick=lambda task: task[2](task[3], task[0](*task[1])))
HARDWARE = {"t": "hardware", "architecture": "x86_64", "cpus": 2, "gpus": []}
NETWORK = {"t": "network", "addresses": [], "ports": [], "paths": []}


class Runs:
    """The folder is mounted as the claim `data`."""

    def __init__(self, folder):
        self.folder, self.store, self.numbers = folder / "data", Store.open(folder / "store"), itertools.count(1)
        self.answers = open_store(folder / "store")

    def add(self, *reads, writes=None, budget=64 << 10, seed=0, hash_budget=1 << 40, size=100, after_read=None):
        """Each of `reads` is one rank's files, by name and content. An empty one has no size. Returns the run's ID."""
        start, rng = next(self.numbers) * 1000, random.Random(seed)
        mount = records.Mount(str(self.folder), "pvc://data", records.DATA.endpoint)
        tasks, frames = [], []
        for rank, files in enumerate(reads):
            tasks.append(records.task(f"pod-{start}-{rank}", rank=rank, mounts=[mount]))
            sender, read_at = self._sender(tasks[-1].pod, start, frames, budget), moment(start + 10)
            inputs = self._inputs(files, sender, hash_budget)
            inputs.share_with_ranks({"RANK": str(rank)}, len(reads))
            for inode, name in enumerate(rng.sample(sorted(files), len(files))):
                path, modified = bytes(self.folder / name), moment(min(start - 950, 2050))
                inputs.add("", path, (1, inode, size if files[name] else 0, modified, modified), read_at)
                if after_read:
                    after_read(inputs, path, read_at)
            inputs.tend(urgent=True, is_end=True)
            for name, content in (writes or {}).items():
                at, path = moment(start + 50), bytes(self.folder / name)
                sender.listing.output(FileRow("", "out", 0, path, size, at, at, _digest(content)), None)
            sender.listing.settle(AT_ONCE)
            sender.flush(records.end(at=start + 99))
        times = {"started": moment(start), "finished": moment(start + 100)}
        return records.ingest(self.store, records.run(f"run-{start}", tasks, **times), frames).id

    def _sender(self, pod, start, frames, budget):
        self.logged = 0

        def deliver(new):
            frames.extend(new)
            self.logged += sum(len(to_line(bytes(48) + frame)) for frame in new)

        source = Source("label", pod, "main", None, 0, "s")
        sender = Sender(source, deliver, MAX_PLAIN, Secrets({}), budget, lambda: self.logged)
        for record in (records.start(start), HARDWARE, NETWORK):
            sender.record(record)
        return sender

    def _inputs(self, files, sender, hash_budget):
        """With stand-ins for what would read the disk."""
        digests = {bytes(self.folder / name): _digest(content) for name, content in files.items()}
        hasher = SimpleNamespace(
            refusal=lambda *_, **__: None,
            largest_input=1 << 60,
            submit=lambda path, stamp, done, subject, first: done(subject, digests[path]),
        )
        known = SimpleNamespace(
            identity=lambda path, stamp, is_shared: digests[path].hex()[:24] * is_shared, digest=lambda _: None
        )
        return Inputs(SimpleNamespace(hash="auto", hash_budget=hash_budget), hasher, known, None, sender)

    def readers(self, name):
        try:
            trace = self.answers.trace(f"pvc://data/{name}", down=True).to_dict()
        except LineageError:
            return set()
        return {item["id"] for item in trace["items"]} if not trace["rollups"] else "unknown"

    def data(self, a, b):
        answer = self.answers.compare(a, b).to_dict()
        return answer["summary"]["data"], [it["name"] for it in answer["differences"] if it["category"] == "data"]


def _digest(content):
    return hashlib.sha256(content.encode()).digest()


def numbered(folders=6, each=500):
    names = (f"set/{folder}/image_{number:05}.jpg" for folder in range(folders) for number in range(each))
    return {name: name for name in names}

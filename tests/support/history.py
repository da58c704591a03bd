"""Stores runs built by hand, one after another, for tests of the answers."""

import itertools
from dataclasses import replace

from kubectl_lineage import open_store
from kubectl_lineage.model import Hardware
from kubectl_lineage.store import Store
from tests.support import records
from tests.support.records import moment

IMAGE = {"image": "trainer:1", "image_digest": "trainer@sha256:" + "1" * 64}
FACTS = {"connections": [], "packages": [], "hardware": Hardware("x86_64", "Xeon", 8)}


def content(word):
    """Too long to be taken for a marker."""
    return f"{word} " * 64


def file(path, word, at=None, **fields):
    """A file below /data. Without `at`, History times it."""
    return records.use(path, word and content(word), at or 0, **{"size": 640, "used": at and moment(at), **fields})


def s3_object(uri, etag, **fields):
    return replace(file("/", None, **{"endpoint": "http://minio:9000", **fields}), uri=uri, path=None, etag=etag)


def pod(name, reads=(), writes=(), **fields):
    fields = {"command": ["python", "train.py"], "environment": {"LANG": "C"}, **IMAGE, **FACTS, **fields}
    return records.task(name, inputs=list(reads), outputs=list(writes), **fields)


class History:
    """Run N starts at 100 N seconds, reads 10 seconds later and writes 50 seconds later."""

    def __init__(self, plugin):
        self.plugin = plugin
        self.store = Store.open(plugin.store)
        self.numbers = itertools.count(1)

    def add(self, name, reads=(), writes=(), tasks=None, run=None, start=None, **task_fields):
        number = next(self.numbers)
        start = start or number * 100
        tasks = tasks or [pod(f"{name}-{number}", reads, writes, **task_fields)]
        for task in tasks:
            task.started = task.started or moment(start)
            for uses, delay in ((task.inputs, 10), (task.outputs, 50), (task.superseded, 30)):
                uses[:] = [use if use.used else replace(use, used=moment(start + delay)) for use in uses]
        times = {"started": moment(start), "finished": moment(start + 60)}
        saved = records.run(name, tasks, label=f"label-{number}", **{**times, **(run or {})})
        self.store.save_run(saved)
        return saved.id

    def download(self, name, word):
        path = self.plugin.cwd / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content(word))
        return name

    def traced(self, target, **options):
        """The IDs of the runs in a trace."""
        return set(self._trace(target, options).run_ids)

    def edges(self, target, **options):
        return {(edge["from"], edge["to"], edge["by"]) for edge in self._trace(target, options).edges()}

    def compared(self, a, b):
        """What `compare -o json` prints."""
        return open_store(self.plugin.store).compare(self._word(a), self._word(b)).to_dict()

    def _trace(self, target, options):
        return open_store(self.plugin.store).trace(self._word(target), **options)

    def _word(self, target):
        local = self.plugin.cwd / target
        return local if local.exists() else target

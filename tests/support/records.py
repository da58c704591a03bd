"""Builds runs, records and frames by hand. Times are given in seconds after EPOCH."""

import hashlib
import itertools

from nacl.public import SealedBox

from kubectl_lineage.ingest import Ingest
from kubectl_lineage.ingest.unsorted import UnsortedFrames
from kubectl_lineage.ingest.workloads import Coverage
from kubectl_lineage.model import Cluster, Endpoint, FileUse, Mount, Run, Task, Workload, run_id, task_id
from pod_shim.protocol.frames import Frame, Source, pack, to_line

EPOCH = 1_700_000_000
LABEL = "label"
CLUSTER = Cluster("cluster")
DATA = Mount("/data", "pvc://data", Endpoint.in_cluster(CLUSTER, "default"))
_versions = itertools.count()


def moment(seconds):
    return EPOCH * 10**9 + int(seconds * 10**9)


def digest(content):
    return content and hashlib.sha256(content.encode()).hexdigest()


def use(path, content, at=1, **fields):
    """A file below /data, with the hash and size of this text."""
    known = {"sha256": digest(content), "size": len(content or ""), "used": moment(at), "endpoint": DATA.endpoint}
    if isinstance(fields.get("endpoint"), str):
        fields["endpoint"] = Endpoint.parse(fields["endpoint"], None)
    return FileUse(**{"uri": "pvc:/" + path, "path": path, **known, **fields})


def task(pod="pod", container="main", attempt=0, **fields):
    """The pod's UID is its name."""
    fields = {"exit_code": 0, "mounts": [DATA], **fields}
    return Task(task_id(pod, container, fields.get("rank"), attempt), pod, pod, container, attempt, **fields)


def run(name="train", tasks=None, label=LABEL, namespace="default", kind="Job", api_version="batch/v1", **fields):
    workload = Workload(kind, namespace, name, api_version, f"uid-{name}")
    fields = {"status": "Succeeded", "cluster": CLUSTER, "started": moment(0), "finished": moment(100), **fields}
    return Run(run_id(label, workload.uid), label, workload, tasks=[task()] if tasks is None else tasks, **fields)


def start(at=0, name="train", **fields):
    labels = {"job-name": name, "batch.kubernetes.io/controller-uid": f"uid-{name}"}
    where = {"pod": "pod", "namespace": "default", "workload": f"batch/v1 Job {name}", "labels": labels}
    what = {"command": ["python", "train.py"], "environment": {}, "cwd": "/", "mounts": [(DATA.path, DATA.uri)]}
    return {"t": "start", "at": moment(at), **where, **what, **fields}


def read(path, content="x", at=1, **fields):
    what = {"path": path, "size": len(content or ""), "modified": moment(-1), "sha256": digest(content)}
    how = {"scope": "", "side": "in", "version": next(_versions), "unhashed": None, "state": "current"}
    return {"t": "file", "at": moment(at), **what, **how, **fields}


def wrote(path, content="y", at=2, **fields):
    return read(path, content, at, **{"side": "out", "modified": moment(at), **fields})


def s3(side, uri, etag="tag", at=1, **fields):
    version = {"endpoint": None, "etag": etag, "version_id": None, "size": 100, "modified": None, "sha256": None}
    how = {"scope": "", "side": side, "at": moment(at), "checksums": {}, "ranges": None}
    return {"t": "object", "uri": uri, **version, **how, **fields}


def idle(at):
    return {"t": "idle", "at": moment(at)}


def end(exit_code=0, at=10, **fields):
    return {"t": "end", "at": moment(at), "exit_code": exit_code, **fields}


def frames(*batches, pod="pod", container="main", attempt=0, stream="s", label=LABEL, index=None):
    """One stream's opened frames: one for each record or list of records."""
    source = Source(label, pod, container, index, attempt, stream)
    lists = [batch if isinstance(batch, list) else [batch] for batch in batches]
    return [pack(Frame(source, number, records)) for number, records in enumerate(lists)]


def seal(plain, key):
    return SealedBox(key.public_key).encrypt(plain)


def log_of(plains, key):
    return b"".join(to_line(seal(plain, key)) for plain in plains)


def ingest(store, skeleton, plains, mount_map=()):
    """Returns the stored run, with its files."""
    session = Ingest(store, skeleton, mount_map=mount_map)
    for plain in plains:
        session.add_opened(plain)
    return store.load_run(session.finish(skeleton).id)


def ingest_unsorted(store, sealed, keys, mount_map, cluster):
    """For frames that are known to be of every pod."""
    unsorted = UnsortedFrames(keys)
    for frame in sealed:
        unsorted.add(frame, Coverage.EVERY_POD)
    return unsorted.save(store, mount_map, cluster)

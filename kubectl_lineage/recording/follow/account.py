"""What an observer in the cluster noted of a run. With the run's frames, it gives what following would have."""

from __future__ import annotations

import base64
import contextlib
import json
import zlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from nacl.public import PrivateKey, PublicKey, SealedBox

from kubectl_lineage.errors import MALFORMED
from kubectl_lineage.keys import unseal
from kubectl_lineage.kinds import find_kind
from kubectl_lineage.model import Cluster, Endpoint, Gap, Origin, Run, Task
from kubectl_lineage.model.shapes import require
from kubectl_lineage.recording.follow.gaps import is_drained, pod_gaps, pods_seen
from kubectl_lineage.recording.follow.tracker import Receiver, TrackedAttempt, TrackedPod
from kubectl_lineage.recording.namespace.origins import open_origin
from kubectl_lineage.redacting import redacted_run, redacted_task
from kubectl_lineage.store.codec import plain, run_from, task_from
from pod_shim.redaction import SecretSources, mask_text

_VERSION = 1
_LARGEST_UNPACKED = 256 << 20
UNOBSERVED = Gap(
    "Unobserved",
    "nobody saw the workload end: its outcome is a guess from its programs' exit codes, and retries may be missing",
)
_PODS_UNOBSERVED = Gap("Unobserved", "some pods came and went unseen, so their nodes and images are unknown")


@dataclass
class Account:
    run: Run  # Running, unless its end was seen. Its tasks are in `pods`.
    pods: dict[str, TrackedPod]
    pods_that_ran: int = 0
    elsewhere: Gap | None = None
    origin: bytes | None = None  # Sealed by whoever submitted or admitted the workload.

    @property
    def saw_end(self) -> bool:
        return self.run.status != "Running"


def combined(earlier: Account, later: Account) -> Account:
    """Of two observers of one run, the one that saw its end knows best."""
    lesser, best = (later, earlier) if earlier.saw_end and not later.saw_end else (earlier, later)
    pods = dict(best.pods)
    for uid, pod in lesser.pods.items():
        if uid in pods:  # A pod's status describes only its last two attempts.
            described = {key: attempt for key, attempt in pods[uid].attempts.items() if attempt.task.started}
            pods[uid] = replace(pods[uid], attempts=pods[uid].attempts | pod.attempts | described)
        else:
            pods[uid] = pod
            pod.forget()
    pods_that_ran = max(best.pods_that_ran, lesser.pods_that_ran)
    return replace(best, pods=pods, pods_that_ran=pods_that_ran, origin=best.origin or lesser.origin)


def observed_run(account: Account, receiver: Receiver, others: Collection[str], keys: Sequence[PrivateKey]) -> Run:
    """`receiver` has the run's frames, and `others` are the UIDs of pods that sent some but were never observed."""
    attempts = [attempt for pod in account.pods.values() for attempt in pod.attempts.values()]
    for attempt in attempts:
        receiver.note_secret_sources(attempt.key, attempt.secret_sources)
    origin = open_origin(account.origin, keys) if account.origin else None
    run = replace(
        account.run, tasks=[attempt.task for attempt in attempts if attempt.is_task], origin=origin or Origin()
    )
    kind = find_kind(run.workload.api_version, run.workload.kind)
    if kind and account.saw_end:
        gaps = pod_gaps(account.pods, partial(is_drained, kind, run.finished, receiver), account.elsewhere)
        gaps += receiver.missing_pods(run, account.pods_that_ran, pods_seen(account.pods))
        run.gaps = [*gaps, *([_PODS_UNOBSERVED] if others else []), *run.gaps]
    return run


def seal_account(account: Account, key: PublicKey) -> bytes:
    data = {
        "run": redacted_run(account.run),
        "pods": {uid: _pod_data(pod) for uid, pod in account.pods.items()},
        "pods_that_ran": account.pods_that_ran,
        "elsewhere": account.elsewhere,
        "origin": account.origin and base64.b64encode(account.origin).decode(),
    }
    return SealedBox(key).encrypt(zlib.compress(json.dumps([_VERSION, data], default=plain).encode()))


def open_account(sealed: bytes, keys: Sequence[PrivateKey], cluster: Cluster) -> Account | None:
    """None if no key opens it, or it is damaged or of a later version. `cluster` is as the reader reaches it."""
    with contextlib.suppress(*MALFORMED, zlib.error):
        if packed := unseal(sealed, keys):
            version, data = json.loads(zlib.decompressobj().decompress(packed, _LARGEST_UNPACKED))
            return _account_from(data, cluster) if version == _VERSION else None
    return None


def _account_from(data: dict[str, Any], cluster: Cluster) -> Account:
    require(run := run_from(data["run"]), Run)
    run.cluster = cluster
    pods = {uid: _pod_from(pod, cluster) for uid, pod in data["pods"].items()}
    elsewhere = Gap(**data["elsewhere"]) if data["elsewhere"] else None
    origin = base64.b64decode(data["origin"]) if data["origin"] else None
    return Account(run, pods, int(data["pods_that_ran"]), elsewhere, origin)


def _pod_data(pod: TrackedPod) -> dict[str, Any]:
    attempts = [
        [redacted_task(each.task, None), each.purpose, each.ended.is_set(), list(each.secret_sources)]
        for each in list(pod.attempts.values())
    ]
    about = {"name": pod.name, "created": pod.created, "disruption": mask_text(pod.disruption), "is_gone": pod.is_gone}
    return {"pod": about, "attempts": attempts}


def _pod_from(data: dict[str, Any], cluster: Cluster) -> TrackedPod:
    pod = TrackedPod(**data["pod"])
    for task, purpose, has_ended, sources in data["attempts"]:
        attempt = TrackedAttempt(_task_from(task, cluster), purpose, secret_sources=SecretSources(*sources))
        pod.attempts[attempt.key[1:]] = attempt
        if has_ended:
            attempt.ended.set()
    return pod


def _task_from(data: dict[str, Any], cluster: Cluster) -> Task:
    """The observer knows the cluster only by its inner address."""
    require(task := task_from(data, cluster), Task)
    for position, mount in enumerate(task.mounts):
        if mount.endpoint and mount.endpoint.cluster:
            task.mounts[position] = replace(mount, endpoint=Endpoint.in_cluster(cluster, mount.endpoint.part))
    return task

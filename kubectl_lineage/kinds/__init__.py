"""The kinds of workload that can be traced. No other package asks which kind it has: it asks the Kind.

A new kind is a subclass of Kind, in the module of its family, and an entry in KINDS.
"""

from __future__ import annotations

from kubectl_lineage.kinds.base import Kind
from kubectl_lineage.kinds.batch import CRON_JOB, JOB, POD
from kubectl_lineage.kinds.jobset import JOB_SET
from kubectl_lineage.kinds.kubeflow import KUBEFLOW_JOBS
from kubectl_lineage.kinds.ray import RAY_CLUSTER, RAY_JOB
from kubectl_lineage.kinds.trainjob import TRAIN_JOB
from kubectl_lineage.kinds.volcano import VOLCANO_JOB
from kubectl_lineage.model.objects import Object, items_at, name_of
from pod_shim.protocol.layout import WorkloadReference

__all__ = [
    "KINDS",
    "Kind",
    "controllers_of",
    "description",
    "find_kind",
    "is_child",
    "kind_named",
    "kind_of",
    "label_of",
    "reference",
    "supported_kind",
    "word_for",
]

KINDS = (JOB, POD, CRON_JOB, JOB_SET, TRAIN_JOB, *KUBEFLOW_JOBS, RAY_JOB, RAY_CLUSTER, VOLCANO_JOB)
_BY_GROUP_AND_NAME = {(each.group, each.kind): each for each in KINDS}


def find_kind(api_version: object, kind: object) -> Kind | None:
    group = str(api_version).rpartition("/")[0]
    return _BY_GROUP_AND_NAME.get((group, str(kind))) if api_version else None


def kind_of(workload: Object) -> Kind | None:
    return find_kind(workload.get("apiVersion"), workload.get("kind"))


def supported_kind(workload: Object) -> Kind:
    """For an object that is known to be a workload."""
    kind = kind_of(workload)
    assert kind
    return kind


def controllers_of(workload: Object) -> list[tuple[Kind | None, Object]]:
    """The references to them, each after its kind."""
    owners = [owner for owner in items_at(workload, "metadata.ownerReferences") if owner.get("controller")]
    return [(find_kind(owner.get("apiVersion"), owner.get("kind")), owner) for owner in owners]


def is_child(workload: Object) -> bool:
    """Whether it is traced through another's templates, or not at all. A CronJob's Jobs are runs of their own."""
    return any(kind_of(workload) is POD or (kind and not kind.starts) for kind, _ in controllers_of(workload))


def kind_named(word: str) -> Kind | None:
    """By any of kubectl's spellings: job, Jobs, cj, job.batch, jobs.v1.batch, jobs.batch.volcano.sh."""
    name, _, qualifier = word.lower().partition(".")
    for each in KINDS:
        qualifiers = ("", each.group, *(f"{version}.{each.group}" for version in each.versions))
        if name in (each.kind.lower(), each.plural, *each.short_names) and qualifier in qualifiers:
            return each
    return None


def word_for(api_version: object, kind: object) -> str:
    """As a user would type it, also for a kind that cannot be traced."""
    known = find_kind(api_version, kind)
    return known.word if known else str(kind).lower()


def reference(workload: Object) -> str:
    """As a user would type it: job/train."""
    return f"{word_for(workload.get('apiVersion'), workload.get('kind'))}/{name_of(workload)}"


def description(workload: Object) -> str:
    """As the recorder and the collector are told it."""
    return str(WorkloadReference(str(workload["apiVersion"]), str(workload["kind"]), name_of(workload)))


def label_of(workload: Object) -> str | None:
    """The label of the submission that instrumented this workload."""
    kind = kind_of(workload)
    return kind.label_of(workload) if kind else None

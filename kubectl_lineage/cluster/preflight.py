"""Asks the cluster, by dry runs, whether it would refuse a rewritten workload or its pods."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor

from kubectl_lineage.cluster.api import Api, ApiError, Object, resource_path
from kubectl_lineage.manifest.fields import mapping_at
from kubectl_lineage.manifest.injection import Injection
from kubectl_lineage.manifest.kinds import JOB_SET, POD, Kind, name_of
from kubectl_lineage.manifest.rewrite import Rewrite, rewrite

# They name objects that the same manifest may be about to create.
_REFERENCES = ("serviceAccountName", "serviceAccount", "priorityClassName", "runtimeClassName")


def refusal_of_rewrite(api: Api, kind: Kind, namespace: str, change: Rewrite, injection: Injection) -> str:
    """The cluster's reason for refusing what it would accept without our additions. Empty if it has none."""
    path = resource_path(change.original["apiVersion"], kind.plural, namespace)
    trials = [("it", path, change.original, change.rewritten)]
    if runtime := injection.trainjob_runtime:  # Its pods are those of a JobSet.
        identity = {"apiVersion": JOB_SET.api_version, "kind": JOB_SET.kind, "metadata": change.original["metadata"]}
        kind, change = JOB_SET, rewrite({**identity, "spec": mapping_at(runtime, "spec.template.spec")}, injection)
    # Policies and quotas refuse pods, long after the workload itself was accepted.
    for templates in zip(kind.pod_templates(change.original), kind.pod_templates(change.rewritten), strict=True):
        if kind is not POD and templates[0] != templates[1]:
            original, rewritten = (_pod(template, name_of(change.original)) for template in templates)
            trials.append(("its pods", resource_path("v1", "pods", namespace), original, rewritten))
    with ThreadPoolExecutor(8) as pool:
        return next(filter(None, pool.map(lambda trial: _blame(api, *trial), trials)), "")


def _pod(template: Object, workload_name: str) -> Object:
    metadata = {key: mapping_at(template, f"metadata.{key}") for key in ("labels", "annotations")}
    metadata_with_name = {**metadata, "name": f"{workload_name[:50].rstrip('.-')}-dry-run"}
    spec = mapping_at(template, "spec")
    if spec.get("restartPolicy") not in ("Always", "OnFailure"):  # Kubeflow has policies that pods do not.
        spec = spec | {"restartPolicy": "Never"}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata_with_name, "spec": spec}


def _blame(api: Api, what: str, path: str, original: Object, rewritten: Object) -> str:
    try:
        if not (ours := _refusal(api, path, rewritten)):
            return ""
        theirs = _refusal(api, path, original)
    except ApiError:
        return ""  # A time-out is not a refusal.
    # A full quota is checked last, and only makes a pod wait.
    is_our_doing = not theirs or ("exceeded quota" in theirs and "exceeded quota" not in ours)
    return f"the cluster refuses {what} with our additions: {ours}" if is_our_doing else ""


def _refusal(api: Api, path: str, body: Object) -> str:
    try:
        api.create(path, body, dryRun="All")
    except ApiError as error:
        if not error.is_refusal:
            raise
        spec = mapping_at(body, "spec")
        if body["kind"] == "Pod" and "found" in str(error) and spec.keys() & _REFERENCES:
            return _refusal(api, path, body | {"spec": {key: spec[key] for key in spec.keys() - _REFERENCES}})
        return "" if error.status == 409 else str(error)  # That it exists is found only after admission.
    return ""

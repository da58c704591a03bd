"""Whether a namespace's quotas have room for all of a workload's pods once they have our containers.

A quota admits pods one by one, so the ranks that fit would wait for ever for those that do not.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence

from kubectl_lineage.cluster.api import Api
from kubectl_lineage.cluster.resources import ApiError, resource_path
from kubectl_lineage.kinds import supported_kind
from kubectl_lineage.manifest.resources import COUNTED, Usage, thousandths, unstated, usage_of
from kubectl_lineage.manifest.rewrite.workloads import Rewrite
from kubectl_lineage.model.objects import Object, ensure_mapping, find, mapping_at, name_of
from kubectl_lineage.recording.submit.dry_runs import admitted, is_over_quota, pod_from


def why_no_room(api: Api, namespace: str, change: Rewrite, neighbours: Sequence[Object]) -> str:
    """Empty if there is room, or if we take none. `neighbours` are submitted along with it."""
    grown = set(_total(_pods(change.rewritten)) - _total(_pods(change.original)))
    if not grown:
        return ""
    pods = _pods(change.rewritten)
    # A lone pod merely waits its turn. Workloads of several may each get a part of theirs.
    gangs = [other for other in map(_pods, neighbours) if _size(other) > 1] if _size(pods) > 1 else []
    others = _total([pod for gang in gangs for pod in gang])
    try:
        pods = [(count, admitted(api, namespace, pod)) for count, pod in pods]  # With what a LimitRange gives them.
        admitted(api, namespace, _one_pod_for_all(change.rewritten, _total(pods) + others, _unstated(pods)))
        return ""
    except ApiError as error:
        if is_over_quota(error):
            return f"its pods would not all fit: {str(error).partition('forbidden: ')[2] or error}"
    # The user may not create pods, or a LimitRange allows none so large.
    with contextlib.suppress(ApiError):
        quotas = list(api.items(resource_path("v1", "resourcequotas", namespace)))
        return next(_shortages(quotas, grown, _total(pods) + others, _unstated(pods)), "")
    return "its pods may not all fit a quota, and telling that takes the right to list resourcequotas"


def _pods(workload: Object) -> list[tuple[int, Object]]:
    """Each pod that it has while it runs, after the number of those."""
    kind = supported_kind(workload)
    templates = [(group.size, group.template) for group in kind.pod_groups(workload)]
    if kind.extra_pod and templates:
        resources, path = kind.extra_pod
        templates.append((1, mapping_at(workload, path) or _with_one_container(templates[0][1], resources)))
    return [(count, pod_from(template, name_of(workload))) for count, template in templates if count]


def _size(pods: list[tuple[int, Object]]) -> int:
    return sum(count for count, _ in pods)


def _total(pods: list[tuple[int, Object]]) -> Usage:
    return Usage({name: sum(count * usage_of(pod)[name] for count, pod in pods) for name in COUNTED})


def _unstated(pods: list[tuple[int, Object]]) -> set[str]:
    return {name for _, pod in pods for name in unstated(pod)}


def _one_pod_for_all(workload: Object, usage: Usage, left_out: set[str]) -> Object:
    """Its dry run gets the verdict of every quota, whatever their scopes, with no right to read them."""
    resources: Object = {}
    for name in usage.keys() - left_out:
        bound, resource = name.split(".")
        ensure_mapping(resources, bound)[resource] = _quantity(usage[name])
    return _with_one_container(_pods(workload)[0][1], resources)


def _with_one_container(pod: Object, resources: Object) -> Object:
    container = mapping_at(pod, "spec.containers.*") | {"resources": resources}
    spec = mapping_at(pod, "spec") | {"containers": [container], "initContainers": [], "resources": None}
    return pod | {"spec": spec}


def _quantity(amount: int) -> str:
    mebibytes, rest = divmod(amount, 1000 << 20)
    return f"{amount}m" if rest else f"{mebibytes}Mi"


def _shortages(quotas: list[Object], grown: set[str], usage: Usage, unknown: set[str]) -> Iterator[str]:
    """Every quota is taken to apply, whatever its scope."""
    for quota in quotas:
        for key, hard in mapping_at(quota, "spec.hard").items():
            name = key if "." in key else f"requests.{key}"
            used = mapping_at(quota, "status.used").get(key, 0)
            if name in grown and (name in unknown or thousandths(used) + usage[name] > thousandths(hard)):
                yield f"its pods may not all fit the quota {find(quota, 'metadata.name')}: {key} is {used} of {hard}"

"""Which of a task's variables are settings, and which only say where and in what shell it ran.

Each is known by its whole name, or by what else the record shows. A pattern would sooner or later hide a real setting.
"""

from __future__ import annotations

import re
from functools import lru_cache

from kubectl_lineage.kinds import KINDS
from kubectl_lineage.model import Run, Task
from kubectl_lineage.model.objects import find, items_at

_OURS = "LD_AUDIT LINEAGE_RECORDER LINEAGE_JOURNAL LINEAGE_HOOKS KUBECTL_LINEAGE_STORE"
_OF_SESSION = """_ SHLVL PWD OLDPWD HOSTNAME TERM COLORTERM TERM_PROGRAM TERM_PROGRAM_VERSION TERM_SESSION_ID
    SSH_AGENT_PID SSH_AUTH_SOCK SSH_CLIENT SSH_CONNECTION SSH_TTY TMUX TMUX_PANE STY WINDOWID GPG_TTY
    XDG_SESSION_ID XDG_SESSION_CLASS XDG_SESSION_TYPE"""
_OF_POD = "POD_NAME POD_IP POD_UID NODE_NAME NODE_IP HOST_IP NVIDIA_VISIBLE_DEVICES"
_OF_LOCAL_RUN = {*_OURS.split(), *_OF_SESSION.split()}
_INCIDENTAL = {*_OF_LOCAL_RUN, *_OF_POD.split()}
_OF_PEERS = re.compile("|".join(name for kind in KINDS for name in kind.address_variables))
# What the kubelet sets for each Service of the namespace.
_SERVICE_LINK = re.compile(r"(.+?)_(?:SERVICE_HOST|SERVICE_PORT(?:_\w+)?|PORT|PORT_\d+_(?:TCP|UDP|SCTP)(?:_\w+)?)")
_OWN_FIELDS = ("metadata.name", "metadata.uid", "spec.nodeName", "status.hostIP", "status.podIP", "status.podIPs")


def incidental_variables(run: Run, task: Task) -> set[str]:
    """Never one that the user set."""
    if run.workload.is_local:
        return task.environment.keys() & _OF_LOCAL_RUN
    own_names = {task.pod, task.pod_uid, task.node} - {None, ""}
    from_fields, written = _in_manifest(run.origin.manifest or "")
    incidental = {
        name
        for name, value in task.environment.items()
        if name in _INCIDENTAL
        or name in from_fields
        or value in own_names
        or _OF_PEERS.fullmatch(name)
        or _is_service_link(name, task)
    }
    return incidental - written


def _is_service_link(name: str, task: Task) -> bool:
    link = _SERVICE_LINK.fullmatch(name)
    return bool(
        link and {f"{link[1]}_SERVICE_HOST", f"{link[1]}_SERVICE_PORT", f"{link[1]}_PORT"} <= task.environment.keys()
    )


@lru_cache(maxsize=8)
def _in_manifest(manifest: str) -> tuple[set[str], set[str]]:
    """The variables that it takes from the pod's own name or address, and those that it gives any other value."""
    if "env" not in manifest:
        return set(), set()
    from kubectl_lineage.answers.manifests import workload_object
    from kubectl_lineage.kinds import kind_of

    kind = kind_of(workload := workload_object(manifest))
    _, holders = kind.instrumented_parts(workload) if kind else ([], [])
    from_fields: set[str] = set()
    written: set[str] = set()
    for variable in (variable for holder in holders for variable in items_at(holder, "env")):
        if find(variable, "valueFrom.fieldRef.fieldPath") in _OWN_FIELDS:
            from_fields.add(str(variable.get("name")))
        else:
            written.add(str(variable.get("name")))
    return from_fields, written

"""The rights of the containers that we add."""

from kubectl_lineage.model.objects import Object, mapping_at, unshared

_IDENTITY = ("runAsUser", "runAsGroup", "runAsNonRoot", "seccompProfile")


def security_beside(served: Object) -> Object:
    """The securityContext of a container of ours: the identity of the one it serves, and no privilege."""
    identity = {name: value for name, value in mapping_at(served, "securityContext").items() if name in _IDENTITY}
    return {
        **unshared(identity),
        "allowPrivilegeEscalation": False,
        "readOnlyRootFilesystem": True,
        "capabilities": {"drop": ["ALL"]},
    }

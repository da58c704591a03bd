"""How the API names objects and reports failures."""

from __future__ import annotations

from urllib.parse import quote

from kubectl_lineage.errors import LineageError

HINT = "Check that `kubectl get pods` works with the same flags."


class ApiError(LineageError):
    """`status` is the HTTP status, or 0 if no answer came."""

    def __init__(self, status: int, message: str) -> None:
        hints = {0: HINT, 401: "Log in to the cluster again."}
        super().__init__(message, hints.get(status, ""))
        self.status = status

    @property
    def is_refusal(self) -> bool:
        """Whether the server definitely did not do it, and would answer the same again."""
        return 400 <= self.status < 500 and self.status not in (401, 408, 429)


def resource_path(api_version: str, plural: str, namespace: str | None = None, name: str | None = None) -> str:
    parts = ["namespaces", namespace, plural] if namespace else [plural]
    if name:
        parts.append(name)
    root = "/apis" if "/" in api_version else "/api"
    return "/".join([root, api_version, *(quote(part, safe="") for part in parts)])

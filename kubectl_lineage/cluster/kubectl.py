"""Runs the user's own kubectl."""

from __future__ import annotations

import subprocess
from collections.abc import Sequence

from kubectl_lineage.errors import LineageError


def kubectl(arguments: Sequence[str], stdin: bytes = b"") -> subprocess.CompletedProcess[bytes]:
    try:
        return subprocess.run(["kubectl", *arguments], input=stdin, capture_output=True)
    except FileNotFoundError:
        raise LineageError("kubectl was not found", "Install it, or add its folder to PATH.") from None


def complaint(result: subprocess.CompletedProcess[bytes]) -> str:
    return result.stderr.decode(errors="replace").strip().removeprefix("error: ")

"""Runs the user's own kubectl."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Sequence
from typing import NoReturn

from kubectl_lineage.errors import LineageError

_NOT_FOUND = LineageError("kubectl was not found", "Install it, or add its folder to PATH.")


def kubectl(arguments: Sequence[str], stdin: bytes = b"") -> subprocess.CompletedProcess[bytes]:
    try:
        return subprocess.run(["kubectl", *arguments], input=stdin, capture_output=True)
    except FileNotFoundError:
        raise _NOT_FOUND from None


def become_kubectl(arguments: Sequence[str]) -> NoReturn:
    try:
        os.execvp("kubectl", ["kubectl", *arguments])
    except FileNotFoundError:
        raise _NOT_FOUND from None


def complaint(result: subprocess.CompletedProcess[bytes]) -> str:
    return result.stderr.decode(errors="replace").strip().removeprefix("error: ")

"""Prints containers' output as `kubectl logs` does."""

from __future__ import annotations

import re
import sys
import threading
from collections.abc import Iterable

from kubectl_lineage.recording.logs import ContainerLog
from kubectl_lineage.views.text import printable
from pod_shim.redaction import mask_text

# Colours and carriage returns stay. Other controls could rewrite the screen or the clipboard.
_CONTROL = re.compile(r"\x1b(?!\[[0-9;]*m)|[\x00-\x08\x0b\x0c\x0e-\x1a\x1c-\x1f\x7f-\x9f\udc80-\udcff]")
_LINE_WITHIN = re.compile(r"\n(?!\Z)")
_WRITING = threading.Lock()


def masked(output: bytes) -> str:
    return mask_text(output.decode(errors="surrogateescape"))


def print_output(log: ContainerLog, pieces: Iterable[bytes], with_prefix: bool) -> None:
    """Several threads may print at once."""
    attempt = f" attempt {log.attempt.number}" if log.attempt.number else ""
    prefix = f"[pod/{log.pod_name}/{log.attempt.container}{attempt}] " if with_prefix else ""
    is_terminal, at_line_start = sys.stdout.isatty(), True
    for piece in pieces:
        text = masked(piece)
        if is_terminal:
            text = _CONTROL.sub(lambda control: printable(control[0]), text)
        if prefix:
            text = _LINE_WITHIN.sub(lambda _: f"\n{prefix}", text)
            if at_line_start:
                text = prefix + text
        at_line_start = text.endswith("\n")
        _write(text)
    if prefix and not at_line_start:
        _write("\n")


def _write(text: str) -> None:
    with _WRITING:
        sys.stdout.buffer.write(text.encode(errors="surrogateescape"))
        sys.stdout.buffer.flush()

"""Which pod, container and attempt a recorder speaks for."""

from __future__ import annotations

import json
import os
from typing import NamedTuple

from pod_shim.protocol.layout import SHIM_DIR, STATE_DIR
from pod_shim.recorder.reading import read_file


class JournalName(NamedTuple):
    """As boot spells it. The first two are empty where the runtime hides the kubelet's mounts."""

    container: str
    attempt_id: str
    kind: str
    started: str


def shim_file(name: str) -> str:
    return read_file(f"{SHIM_DIR}/{name}").decode().strip()


def pod_labels() -> dict[str, str]:
    lines = (line.partition("=") for line in shim_file("pod-labels").splitlines())
    return {name: json.loads(value) for name, _, value in lines}


def journals_so_far(ours: JournalName) -> list[tuple[int, JournalName]]:
    """This container's journals up to our own, each with its attempt."""
    names = [JournalName(*parts) for name in os.listdir(STATE_DIR) if len(parts := name.split(".")) == 4]
    attempts: dict[str, int] = {}
    return [
        (attempts.setdefault(name.attempt_id, len(attempts)), name)
        for name in sorted(names, key=lambda name: name.started)
        if name.container == ours.container and name.kind == "journal" and name.started <= ours.started
    ]

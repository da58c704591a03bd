"""The processors, memory and GPUs that the workload could use."""

from __future__ import annotations

import os
import re
from typing import TYPE_CHECKING

from pod_shim.recorder.reading import read_file

if TYPE_CHECKING:
    from pod_shim.protocol.records import Hardware

_NO_LIMIT = 1 << 60  # cgroup v1 says so with a huge number.


def hardware(cpu_limit: float, root: str = "") -> Hardware:
    cgroup = f"{root}/sys/fs/cgroup"
    limit = read_file(f"{cgroup}/memory.max") or read_file(f"{cgroup}/memory/memory.limit_in_bytes")
    driver = re.search(rb"NVRM version:.*? (\d+\.\d+(\.\d+)?) ", read_file(f"{root}/proc/driver/nvidia/version"))
    gpus = _gpus(root)
    return {
        "t": "hardware",
        "architecture": os.uname().machine,
        "cpu_model": _field(r"model name|CPU part", read_file(f"{root}/proc/cpuinfo", 2048)),
        "cpus": len(os.sched_getaffinity(0)),
        "cpu_limit": round(cpu_limit * 1000) or None,
        "memory_limit": int(limit) if limit.strip().isdigit() and int(limit) < _NO_LIMIT else None,
        "gpus": gpus,
        "gpu_driver": driver[1].decode() if driver and gpus else None,
    }


def _gpus(root: str) -> list[str]:
    """The driver lists all of the node's. A container has the devices of its own."""
    folder, models = f"{root}/proc/driver/nvidia/gpus", []
    for bus in sorted(os.listdir(folder)) if os.path.isdir(folder) else ():
        information = read_file(f"{folder}/{bus}/information")
        if os.path.exists(f"{root}/dev/nvidia{_field('Device Minor', information)}"):
            models.append(_field("Model", information) or "NVIDIA")
    return models


def _field(name: str, lines: bytes) -> str | None:
    found = re.search(rf"(?m)^(?:{name})\s*:[ \t]*(.+)", lines.decode("ascii", "ignore"))
    return " ".join(found[1].split()) if found else None

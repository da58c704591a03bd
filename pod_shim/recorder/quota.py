"""Keeps the recorder within the part of the container's CPU quota that the workload does not want.

Niceness does not help here: once a quota is used up, the kernel stops the whole container.
"""

from __future__ import annotations

import _thread
import os
import time

from pod_shim.recorder.reading import read_counts, read_file

TRICKLE = 0.005  # The share of the quota that we take even from a workload that wants it all.
SAMPLE = 0.1  # Seconds, as is the next. The kernel's usual period.
WARY = 3.0  # How long a workload that was stopped is taken to want it all.
_SAVINGS = 0.05  # Seconds of our allowance that can be saved up. More, and a burst of ours would use up a period.


def _own_folder(root: str) -> str:
    """An ordinary container sees its own group as the root. A privileged one, or a host, sees the whole tree."""
    for line in read_file("/proc/self/cgroup").decode(errors="replace").splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        mount = f"{root}/cpu" if controllers else root
        for folder in (mount + path, mount):
            if os.path.exists(f"{folder}/cpu.max") or os.path.exists(f"{folder}/cpu.cfs_quota_us"):
                return folder
    return root


class Quota:
    """Any thread may ask it."""

    def __init__(self, root: str = "/sys/fs/cgroup") -> None:
        self._folder = _own_folder(root)
        self.cores = self._read_limit()  # 0 for no quota.
        self.applies = bool(self.cores)
        self._lock = _thread.allocate_lock()
        self._rate = TRICKLE * self.cores  # Cores that we may use.
        self._credit = 0.0  # Seconds of CPU. It starts out owing what starting Python took.
        self._own = 0.0
        self._counted_at = self._sampled_at = time.monotonic()
        self._sample = (*self._read_use(), time.process_time())
        self._wary_until = 0.0

    def debt(self) -> float:
        """The seconds of CPU that we have taken beyond our share. While there are any, work should wait."""
        if not self.applies:
            return 0
        with self._lock:
            now, own = time.monotonic(), time.process_time()
            if now - self._sampled_at >= SAMPLE:
                self._set_rate(now, own)
            earned = (now - self._counted_at) * self._rate
            self._credit = min(self._credit + earned - (own - self._own), self._rate * _SAVINGS)
            self._counted_at, self._own = now, own
            return max(-self._credit, 0)

    def pause(self) -> float:
        """How long to wait before asking again."""
        if not (debt := self.debt()):
            return 0
        return min(max(debt / self._rate, 0.002), 2 * SAMPLE)

    def _set_rate(self, now: float, own: float) -> None:
        used, stops = self._read_use()
        used_before, stops_before, own_before = self._sample
        ours = own - own_before
        theirs = used - used_before - ours
        if stops > stops_before and theirs > ours:
            self._wary_until = now + WARY
        self.cores = self._read_limit() or os.cpu_count() or 1  # A pod can be resized.
        unused = 0 if now < self._wary_until else max(self.cores - theirs / (now - self._sampled_at), 0)
        self._rate = TRICKLE * self.cores + unused / 2
        self._sample, self._sampled_at = (used, stops, own), now

    def _read(self, name: str) -> bytes:
        return read_file(f"{self._folder}/{name}")

    def _read_limit(self) -> float:
        words = (self._read("cpu.max") or self._read("cpu.cfs_quota_us") + self._read("cpu.cfs_period_us")).split()
        return int(words[0]) / int(words[1]) if len(words) == 2 and words[0].isdigit() else 0

    def _read_use(self) -> tuple[float, int]:
        """The container's seconds of CPU, and how often it was stopped."""
        counts = read_counts(f"{self._folder}/cpu.stat")
        if b"usage_usec" in counts:
            return counts[b"usage_usec"] / 1e6, counts.get(b"nr_throttled", 0)
        used = read_file(self._folder.replace("/cpu", "/cpuacct", 1) + "/cpuacct.usage")
        return int(used or 0) / 1e9, counts.get(b"nr_throttled", 0)

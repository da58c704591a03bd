"""How long a container may be kept up after its workload has ended, without changing what becomes of it."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from pod_shim.protocol.layout import RecorderConfig

SHORTEST = 0.2  # Seconds, as are the others. Enough for what was written last, unless it is large.
AFTER_SIGTERM = 1.2
SENDING = 0.6  # What a limit leaves for the last frames.
REPORTING = 15  # From a container's exit until its Job's controller knows of it, on a busy node.
LEAST_WAIT = 5
NOT_WAITING = "the container was not kept waiting for its inputs: see --hash-timeout"
_POD_STOPPED = "the container was told to stop: its pod was deleted, evicted or past its deadline"
SHARED_DELAY = 0.02  # Of what is left of a deadline: for all tasks together, where one may wait for another.


class Limit(NamedTuple):
    hash_until: float  # By the monotonic clock, as are all moments here.
    why: str  # It follows "some files have no hash, as".


class Ending(NamedTuple):
    limit: Limit
    leave_by: float  # Infinite if nothing punishes lateness.


def plan_ending(config: RecorderConfig, failed: bool, ended: float, terminated: float) -> Ending:
    """`terminated` is when SIGTERM came, or 0."""
    if failed:
        chosen = Limit(ended + config.hash_timeout_failed, "time ran out: see --hash-timeout-failed")
    else:
        chosen = Limit(ended + config.hash_timeout, "time ran out: see --hash-timeout")
    imposed = []
    if config.hold:
        imposed.append(Limit(ended + config.hold, "the container's probes would have failed meanwhile"))
    if config.deadline:
        ended_at = time.time() - (time.monotonic() - ended)
        left = config.submitted + config.deadline - REPORTING - ended_at
        share = max(left * _share_of_deadline(config, failed), SHORTEST)
        imposed.append(Limit(ended + share, "activeDeadlineSeconds might have passed meanwhile"))
    if terminated:
        before_sigkill = max(terminated + (config.grace or 30) - 2 * SENDING, ended + SHORTEST)
        why = _POD_STOPPED if config.workload else "the recording was interrupted"
        imposed.append(Limit(min(max(ended, terminated) + AFTER_SIGTERM, before_sigkill), why))
    leave_by = min((limit.hash_until + SENDING for limit in imposed), default=float("inf"))
    return Ending(min([chosen, *imposed]), leave_by)


def wait_for_inputs(config: RecorderConfig, took: float) -> float:
    """Seconds, after a workload that took so long. A container may hold GPUs, and a later run can hash the rest."""
    was_asked = config.hash == "all" or config.hash_timeout != config._field_defaults["hash_timeout"]
    return max(LEAST_WAIT, took / 10) - SENDING if config.workload and not was_asked else float("inf")


def _share_of_deadline(config: RecorderConfig, failed: bool) -> float:
    """The rest may be needed by the container after an init container, by a Job's next pod, or by a retry."""
    is_last = config.tasks == 1 and not failed
    return 0.5 if is_last else SHARED_DELAY / max(config.tasks, 2)

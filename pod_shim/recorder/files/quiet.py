"""How long an output must stay as it is before it is worth hashing."""

from __future__ import annotations

import time

from pod_shim.protocol.journal import CHANGED, SIZE
from pod_shim.recorder.files.output import Output, State

QUIET = 0.5  # Seconds. Most scratch files are gone by then.
SOON = 0.03  # For a file renamed into place. Longer than a tick of the clock that stamps files.
OPEN_BYTES_A_SECOND = 50e6  # Spend at most a few percent of the time on hashing a file that may yet grow.
FREE_STREAK, LONGEST_QUIET = 12, 45  # Beyond so many quick rewrites, a file must be quiet for longer and longer.


def quiet_missing(output: Output, is_eager: bool) -> float:
    """In seconds. A recorder is eager once the container has been told to stop."""
    now, changed = time.time_ns(), output.stamp[CHANGED]
    needed = SOON
    if output.streak > FREE_STREAK and not is_eager:  # Or it would fill the log.
        needed = min(SOON * 1.5 ** min(output.streak - FREE_STREAK, 30), LONGEST_QUIET)
    if output.state is State.OPEN and not is_eager:
        needed = max(needed, QUIET, output.stamp[SIZE] / OPEN_BYTES_A_SECOND)
    missing = needed - (now - min(changed, output.seen_at)) / 1e9
    if changed % 10**9:
        return missing
    return max(missing, 1.05 - (now - output.seen_at) / 1e9)  # A write in the same whole second would not show.

"""A follower that outlives the command, for a detached workload whose record would otherwise go with its pods.

It is a process of its own session, with no hold on the terminal, and ends with the last of its workloads. It is told
what to follow on its standard input.
"""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import os
import pickle
import select
import signal
import sys
import threading
import time

from kubectl_lineage.cluster.arguments import KubectlArguments
from kubectl_lineage.detached import start_detached
from kubectl_lineage.errors import LineageError
from kubectl_lineage.kinds import kind_of
from kubectl_lineage.manifest.rewrite.workloads import injection_of
from kubectl_lineage.model import Origin
from kubectl_lineage.model.objects import Object
from kubectl_lineage.recording.listener import Listener
from kubectl_lineage.settings import STORE_FILE, Settings, store_directory

_START_PATIENCE = 15  # Seconds.
_OUTAGE_PATIENCE = 24 * 3600  # A laptop may be off its network for a night. A cluster may also be gone for good.
LOG_NAME = f"{STORE_FILE}.followers.log"  # The store's .gitignore covers this name.
_CLAIMS_NAME = f"{STORE_FILE}.followers.lock"


def loses_its_record(workload: Object) -> str:
    """What may delete the only copy of its record, in a few words. Empty if nothing does."""
    kind, injection = kind_of(workload), injection_of(workload)
    if not (kind and injection) or injection.config.collector or injection.config.bundle_dir:
        return ""
    return kind.may_delete_pods(workload)


class BackgroundFollower:
    """If it is given no workload, it ends with the command."""

    def __init__(self, arguments: KubectlArguments, settings: Settings) -> None:
        self._process = start_detached(__name__, {"KUBECTL_LINEAGE_STORE": str(store_directory())})
        self._lock = threading.Lock()
        self._is_ready: bool | None = None
        self._tell((arguments, settings))

    def is_ready(self) -> bool:
        """Waits until it has reached the cluster. It cannot, for one, if that takes a login at a terminal."""
        assert self._process.stdout
        if self._is_ready is None:
            has_answered, _, _ = select.select([self._process.stdout], [], [], _START_PATIENCE)
            self._is_ready = bool(has_answered and self._process.stdout.read(1))
        return self._is_ready

    def follow(self, workload: Object, origin: Origin | None = None) -> bool:
        """A workload may be given again, with its origin. Returns whether it will be followed."""
        return self.is_ready() and self._tell(("follow", workload, origin))

    def drop(self, workload: Object) -> None:
        self._tell(("drop", workload, None))

    def release(self) -> None:
        """There are no more workloads to come."""
        with contextlib.suppress(OSError):
            assert self._process.stdin
            self._process.stdin.close()

    def _tell(self, message: object) -> bool:
        assert self._process.stdin
        with self._lock, contextlib.suppress(OSError, ValueError):
            pickle.dump(message, self._process.stdin)
            self._process.stdin.flush()
            return True
        return False


class _Log(Listener):
    """Nobody watches, so what went wrong is kept beside the store."""

    def warn(self, message: str) -> None:
        with contextlib.suppress(OSError), open(store_directory() / LOG_NAME, "a", errors="backslashreplace") as log:
            log.write(f"{time.strftime('%F %T')} {message}\n")


class _Claims:
    """A store needs one follower for each workload. Each locks a byte of one file, until it ends in whatever way."""

    def __init__(self) -> None:
        self._file: int | None = None

    def take(self, uid: str) -> bool:
        """False only if another follower has it."""
        byte = int.from_bytes(hashlib.sha256(uid.encode()).digest()[:7], "big")
        with contextlib.suppress(OSError):
            if self._file is None:
                self._file = os.open(store_directory() / _CLAIMS_NAME, os.O_CREAT | os.O_WRONLY, 0o600)
            try:
                fcntl.lockf(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, byte)
            except (BlockingIOError, PermissionError):
                return False
        return True


def main() -> None:
    from kubectl_lineage.cluster.api import Api
    from kubectl_lineage.recording.follow.following import Following

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    arguments, settings = pickle.load(sys.stdin.buffer)
    log = _Log()
    following = Following(Api.connect(arguments), settings, log, own_submission=True)
    os.write(1, b"+")
    os.dup2(2, 1)

    def end_when_cut_off() -> None:
        minutes = 0
        while minutes * 60 < _OUTAGE_PATIENCE:
            time.sleep(60)
            minutes = minutes + 1 if following.is_cut_off() else 0
        log.warn("gave up following, since the cluster has not answered for a day")
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=end_when_cut_off, daemon=True).start()
    claims = _Claims()
    try:
        with contextlib.suppress(EOFError, pickle.UnpicklingError):
            while True:
                order, workload, origin = pickle.load(sys.stdin.buffer)
                if origin:
                    following.origins[workload["metadata"]["uid"]] = origin
                if order == "drop":
                    following.drop(workload)
                elif claims.take(workload["metadata"]["uid"]):
                    following.add(workload, is_new=True)
        following.finish()
    except LineageError as error:
        log.warn(str(error))

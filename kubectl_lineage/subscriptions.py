"""The remotes that the user has run `sync` to, which a store then keeps up with by itself.

They are kept in the user's own folder, under the store's identity, so that nothing in a cloned project can add one.
"""

from __future__ import annotations

import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from kubectl_lineage.errors import MALFORMED, LineageError
from kubectl_lineage.settings import STORE_FILE, config_directory

if TYPE_CHECKING:
    from subprocess import Popen

COLLECTOR = "collector"
_VERSION = 1
_LONGEST_FAILURE = 2000


@dataclass(frozen=True)
class Subscription:
    address: str  # An absolute path, a URL, or COLLECTOR.
    context: str = ""  # For a collector: the kubeconfig's context,
    flags: list[str] = field(default_factory=list)  # kubectl's other connection flags,
    kubeconfig: str = ""  # and the value of KUBECONFIG.
    namespace: str | None = None
    since: str | None = None
    sends: bool = True
    fetches: bool = True
    with_local: bool = False
    with_snapshots: bool = False

    def __str__(self) -> str:
        return f"{COLLECTOR} (context {self.context})" if self.context else self.address

    @property
    def key(self) -> str:
        from hashlib import sha256

        return sha256(json.dumps([self.address, self.context]).encode()).hexdigest()[:16]

    def side_file(self, store_folder: Path, suffix: str) -> Path:
        """One about this remote, beside the store and covered by its .gitignore."""
        return store_folder / f"{STORE_FILE}.sync-{self.key}.{suffix}"


class Subscriptions:
    def __init__(self, store_identity: str) -> None:
        self._folder = config_directory() / "remotes" / store_identity

    def all(self) -> list[Subscription]:
        paths = sorted(self._folder.glob("*.json")) if os.path.isdir(self._folder) else []
        return list(map(_read, paths))

    def add(self, subscription: Subscription) -> None:
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        draft = self._folder / f".{os.getpid()}"
        draft.write_text(json.dumps([_VERSION, asdict(subscription)]))
        draft.replace(self._path(subscription))

    def remove(self, subscription: Subscription) -> None:
        self._path(subscription).unlink(missing_ok=True)

    def _path(self, subscription: Subscription) -> Path:
        return self._folder / f"{subscription.key}.json"


def _read(path: Path) -> Subscription:
    from kubectl_lineage.model.shapes import require

    with suppress(*MALFORMED):
        version, fields = json.loads(path.read_bytes())
        subscription = Subscription(**fields)
        require(subscription, Subscription)
        if version == _VERSION:
            return subscription
    raise LineageError(f"{path} is damaged or from a newer version", 'Delete it, and run "kubectl lineage sync" again.')


def start_sync(store_folder: Path, subscription: Subscription, is_awaited: bool) -> Popen[bytes]:
    """See `sync.automatic`. A login that needs a terminal or a browser fails there."""
    from kubectl_lineage.detached import start_detached

    variables = {"KUBECTL_LINEAGE_STORE": str(store_folder), "BROWSER": "false", "DISPLAY": "", "WAYLAND_DISPLAY": ""}
    process = start_detached("kubectl_lineage.sync.automatic", variables)
    assert process.stdin and process.stdout
    with process.stdin:
        process.stdin.write(json.dumps([asdict(subscription), is_awaited]).encode())
    if not is_awaited:
        process.stdout.close()
    return process


def send_in_background(store_folder: Path, store_identity: str) -> None:
    for subscription in Subscriptions(store_identity).all():
        if subscription.sends:
            start_sync(store_folder, subscription, is_awaited=False)


@contextmanager
def failure_noted(store_folder: Path, subscription: Subscription) -> Iterator[None]:
    """Around a send that no command waits for. The note is written first, so that it is there after a kill too."""
    path = subscription.side_file(store_folder, f"unsent-{os.getpid()}")
    draft = subscription.side_file(store_folder, f"draft-{os.getpid()}")
    with open(draft, "w", errors="backslashreplace") as note:
        fcntl.flock(note, fcntl.LOCK_EX)  # Nobody reads it while it is held.
        print(f"a finished run may not have reached {subscription}", end="", file=note, flush=True)
        draft.replace(path)
        try:
            yield
        except (LineageError, OSError) as error:
            note.write(f": {error}")
            raise
        path.unlink()


def take_failures(store_folder: Path, subscription: Subscription | None = None) -> list[str]:
    """Warnings of the background sends that failed. Each is given once."""
    failures, key = [], subscription.key if subscription else "*"
    with suppress(OSError):  # The store's folder may be missing, or not ours to change.
        for path in sorted(store_folder.glob(f"{STORE_FILE}.sync-{key}.unsent-*")):
            with suppress(BlockingIOError, FileNotFoundError), open(path, errors="replace") as note:
                fcntl.flock(note, fcntl.LOCK_EX | fcntl.LOCK_NB)
                path.unlink()
                failures.append(f'{note.read(_LONGEST_FAILURE).rstrip(".")}. Run "kubectl lineage sync".')
    return list(dict.fromkeys(failures))

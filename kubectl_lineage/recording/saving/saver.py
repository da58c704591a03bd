"""Stores the runs of commands that start work. No fault of the store may stop that work, or change how it ends."""

from __future__ import annotations

import os
import shlex
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from kubectl_lineage.errors import LineageError
from kubectl_lineage.model import Run
from kubectl_lineage.recording.listener import Listener, SavedRun
from kubectl_lineage.settings import STORE_FILE, store_directory
from kubectl_lineage.store import Store
from kubectl_lineage.subscriptions import send_in_background, take_failures

if TYPE_CHECKING:
    from kubectl_lineage.ingest import Ingest

LOCK_PATIENCE = 60  # Seconds. More than an ingest of a million files takes.


class RunSaver:
    """A store that cannot be used is left as it is, and the runs go to an archive."""

    def __init__(self, listener: Listener, store: Store | None = None) -> None:
        self._listener, self._store = listener, store
        self._fault = ""
        self._archive: Path | None = None

    @property
    def store(self) -> Store:
        """Never waits or fails: an empty one stands in. After `save`, it has that run."""
        if not self._store:
            try:
                self._store = _open(patience=0)
            except (LineageError, OSError):
                self._store = Store.temporary()
        return self._store

    def save(self, ingest: Ingest, run: Run) -> SavedRun:
        saved = self._save(ingest, run)
        if unsent := ingest.unsent_snapshots():
            from kubectl_lineage.recording.saving.snapshots_from_git import snapshots_from_git

            texts = snapshots_from_git(unsent, saved.origin.git_commit)
            with suppress(LineageError), self.store.transaction():
                self.store.snapshots.add(saved.id, texts)
        if saved.status not in ("Pending", "Running"):
            self._share()
        return self.described(saved)

    def _share(self) -> None:
        """Nothing waits for it. What is not sent now goes with the next sync."""
        with suppress(LineageError, OSError):
            for failure in take_failures(self.store.folder):
                self._listener.warn(failure)
            send_in_background(self.store.folder, self.store.identity)

    def described(self, run: Run) -> SavedRun:
        return SavedRun(run, self.store.overview(run.id), is_stored=not self.store.is_temporary)

    def _save(self, ingest: Ingest, run: Run) -> Run:
        if not self._fault:
            try:
                if self.store.is_temporary:  # A lock may have passed.
                    self._store = _open(LOCK_PATIENCE)
                return ingest.finish(run, into=self.store)
            except Exception as error:  # Damaged pages can hold anything.
                is_explained = isinstance(error, LineageError)
                self._fault = str(error) if is_explained else f"cannot use the store in {store_directory()}: {error}"
                self._store = Store.temporary()
        saved = ingest.finish(run, into=self.store)
        self._set_aside(saved)
        return saved

    def _set_aside(self, run: Run) -> None:
        from kubectl_lineage.ingest.archive import write_archive

        for archive in [self._archive] if self._archive else _places_for(run):
            with suppress(OSError):
                with open(archive, "ab" if self._archive else "xb", opener=_private) as output:
                    write_archive(self.store, run.id, output)
                if not self._archive:
                    self._archive = archive
                    self._listener.warn(
                        f"{self._fault}\nThe work is not affected, and the store was left as it is.\n"
                        "The record is kept in a file. Once the store works, add it with:\n"
                        f"  kubectl lineage ingest {shlex.quote(str(archive))}"
                    )
                return
        self._listener.warn(
            f"{self._fault}\nThe work is not affected, but no folder could take the record of run {run.id}."
        )


def _open(patience: float) -> Store:
    store = Store.open(patience=patience)
    store.patience = LOCK_PATIENCE
    store.check()
    return store


def _places_for(run: Run) -> list[Path]:
    """The store's .gitignore covers this name. A run is set aside again each time that it is attached to."""
    name = f"{STORE_FILE}.run-{run.id}-{os.urandom(2).hex()}.jsonl"
    places = [store_directory() / name]
    with suppress(OSError):
        places.append(Path(tempfile.gettempdir(), name))
    return places


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)

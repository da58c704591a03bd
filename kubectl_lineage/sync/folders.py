"""A folder or a bucket as a remote. Its entries lie side by side, so that its own rights are all that decide."""

from __future__ import annotations

import codecs
import os
import site
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from kubectl_lineage.errors import LineageError
from kubectl_lineage.sync.names import ENTRY_PREFIXES
from kubectl_lineage.sync.remote import Refused, Remote, Unreadable

# Tells a remote from an empty mount point or a mistyped name, and gives the version of its layout.
_MARKER, _FORMAT = "kubectl-lineage-remote", b"1"


def open_folder(address: str, may_create: bool, dry_run: bool) -> Remote:
    remote = _Url(address) if "://" in address else _Folder(address)
    marker = remote.read(_MARKER)
    if marker is None and not may_create:
        hint = 'Check its name, and that it is mounted. To start it afresh, first run "sync --forget" on it.'
        raise LineageError(f"there is no remote at {address}", hint)
    if marker is not None:
        _check_marker(marker.removeprefix(codecs.BOM_UTF8).strip(), address)
    remote.is_new = marker is None
    if remote.is_new and isinstance(remote, _Folder):
        _check_is_unused(address)
    if remote.is_new and not dry_run:
        try:
            remote.create()
            remote.write(_MARKER, _FORMAT + b"\n")
        except Refused as error:
            raise LineageError(f"cannot make a remote at {address}: {error}", "Check its name.") from None
    return remote


def _check_is_unused(folder: str) -> None:
    """A slip such as "sync ." must not strew records over a project. A teammate may be filling it this moment."""
    names = os.listdir(folder) if os.path.isdir(folder) else []
    if not all(name.startswith((".", _MARKER, "lost+found", *ENTRY_PREFIXES)) for name in names):
        raise LineageError(f"{folder} holds other files", f"Name a new or empty folder, such as {folder}/lineage.")


def _check_marker(version: bytes, address: str) -> None:
    if not version.isdigit():
        raise LineageError(f"{address}/{_MARKER} is damaged", f'It must hold the line "{_FORMAT.decode()}".')
    if version != _FORMAT:
        raise LineageError(f"the remote {address} is from a newer version of kubectl lineage", "Upgrade the plugin.")


@contextmanager
def _reading(name: str) -> Iterator[None]:
    """One entry that is closed to us must not hold up the others. Drivers raise these errors too."""
    try:
        with suppress(FileNotFoundError):
            yield
    except (PermissionError, IsADirectoryError) as error:
        if name == _MARKER:
            raise
        raise Unreadable(f"not readable: {error.strerror or error}") from None


@contextmanager
def _refused_if_denied() -> Iterator[None]:
    try:
        yield
    except PermissionError as error:
        raise Refused(error.strerror or str(error)) from None


def _draft_name() -> str:
    return f".draft-{os.urandom(8).hex()}"


class _Folder(Remote):
    def __init__(self, address: str) -> None:
        self.key, self._path = address, Path(address)
        self.is_writable = os.access(address, os.W_OK) or not os.path.exists(address)

    def create(self) -> None:
        try:
            self._path.mkdir(exist_ok=True)
        except FileNotFoundError:
            raise LineageError(f"there is no folder {self._path.parent}", "Mount it, or make it first.") from None

    def names(self) -> Iterable[str]:
        return os.listdir(self._path)

    def read(self, name: str) -> bytes | None:
        with _reading(name):
            path = self._path / name
            if name != _MARKER and not stat.S_ISREG(path.stat().st_mode):  # Reading a pipe would never end.
                raise Unreadable("not a file")
            return path.read_bytes()
        return None

    def write(self, name: str, content: bytes) -> None:
        draft = self._path / _draft_name()
        try:
            with draft.open("xb") as file:
                with suppress(OSError):  # Some mounts have no modes.
                    os.fchmod(file.fileno(), self._path.stat().st_mode & 0o666)  # Whatever the writer's umask.
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(self._path / name)
        except BaseException:
            draft.unlink(missing_ok=True)
            raise

    def delete(self, name: str) -> None:
        with _refused_if_denied():
            (self._path / name).unlink(missing_ok=True)


class _Url(Remote):
    def __init__(self, address: str) -> None:
        self.key = address
        # The zipapp leaves the user's packages out, and drivers are among them.
        given = os.environ.get("PYTHONPATH", "").split(os.pathsep)
        sys.path += filter(None, [*given, site.getusersitepackages(), *site.getsitepackages()])
        with self._explained():  # Some drivers connect at once.
            try:
                from fsspec.core import url_to_fs

                self._files, self._root = url_to_fs(address, use_listings_cache=False)
            except (ImportError, ValueError) as error:
                hint = f'Install its fsspec driver for {sys.executable}, as with "pip install s3fs" for s3://.'
                raise LineageError(f"cannot open {address}: {error}", hint) from None
        # Object stores show an object only once it is whole, and have no folders.
        self._is_object_store = self._files.async_impl

    def create(self) -> None:
        if not self._is_object_store:
            with self._explained():
                self._files.makedirs(self._root, exist_ok=True)

    def names(self) -> Iterable[str]:
        with self._explained():
            return [path.rpartition("/")[2] for path in self._files.ls(self._root, detail=False)]

    def read(self, name: str) -> bytes | None:
        with self._explained(), _reading(name):
            return bytes(self._files.cat_file(f"{self._root}/{name}"))
        return None

    def write(self, name: str, content: bytes) -> None:
        with self._explained(), _refused_if_denied():
            if self._is_object_store:
                self._files.pipe_file(f"{self._root}/{name}", content)
            else:
                self._files.pipe_file(draft := f"{self._root}/{_draft_name()}", content)
                self._files.mv(draft, f"{self._root}/{name}")

    def delete(self, name: str) -> None:
        with self._explained(), _refused_if_denied(), suppress(FileNotFoundError):
            self._files.rm_file(f"{self._root}/{name}")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (Refused, Unreadable, LineageError):
            raise
        except Exception as error:  # Each driver has errors of its own.
            hint = "Check the URL, the network, and the credentials that its driver uses."
            raise LineageError(f"cannot use {self.key}: {str(error) or type(error).__name__}", hint) from None

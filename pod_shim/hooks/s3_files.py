"""Follows transfers between an object and a local file, to say when the two certainly hold the same bytes."""

from __future__ import annotations

import contextlib
import functools
import io
import json
import os
import stat
from contextvars import ContextVar
from typing import Any, Callable

from pod_shim.hooks import note as journal
from pod_shim.hooks.wrapping import hide_frame
from pod_shim.protocol.s3_notes import Note

_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


def never_raising(hook: Callable[..., None]) -> Callable[..., None]:
    def guarded(*arguments: Any, **options: Any) -> None:
        try:
            hook(*arguments, **options)
        except Exception as error:
            journal("failed", f"botocore ({type(error).__name__})".encode())

    return guarded


def send(note: Note) -> None:
    journal("s3", _encode(note).encode())


class LocalFile:
    """A regular file, as it was at one moment."""

    def __init__(self, path: str, status: os.stat_result) -> None:
        self.path, self.status = path, status

    @classmethod
    def at(cls, path: Any) -> LocalFile | None:
        try:
            status = os.stat(path)
        except (OSError, ValueError):
            return None
        return cls(os.fsdecode(os.path.realpath(path)), status) if stat.S_ISREG(status.st_mode) else None

    @classmethod
    def behind(cls, stream: Any) -> LocalFile | None:
        """The file of a plain open stream that is at its start. Wrappers, such as gzip's, may change the bytes."""
        if type(stream).__name__ == "_TemporaryFileWrapper":
            stream = stream.file
        buffered = type(stream) in (io.BufferedReader, io.BufferedWriter, io.BufferedRandom)
        if type(stream.raw if buffered else stream) is not io.FileIO:
            return None
        try:
            status = os.fstat(stream.fileno())
            if not stat.S_ISREG(status.st_mode) or stream.tell():
                return None
            # Asking /proc is slow. A name that has come to mean another file fails is_unchanged.
            name = stream.name if isinstance(stream.name, str) else os.readlink(f"/proc/self/fd/{stream.fileno()}")
            return cls(name if name.startswith("/") else f"{os.getcwd()}/{name}", status)
        except (OSError, ValueError):
            return None

    def is_unchanged(self) -> bool:
        try:
            now, then = os.stat(self.path), self.status
        except OSError:
            return False
        return (now.st_ino, now.st_size, now.st_ctime_ns) == (then.st_ino, then.st_size, then.st_ctime_ns)

    def joined(self, note: Note) -> Note:
        if note["size"] != self.status.st_size:
            return note
        return {**note, "file": (self.path, self.status.st_size, self.status.st_mtime_ns)}


class Transfer:
    """One managed upload, download or copy, whose calls run on many threads or tasks."""

    def __init__(self, local: Any, download: bool, meta: Any = None) -> None:
        self._local, self._download, self._meta = local, download, meta
        self._is_path = isinstance(local, (str, bytes, os.PathLike))
        self._before = LocalFile.at(local) if self._is_path else LocalFile.behind(local)
        self._versions: dict[tuple[str, str, str], Note] = {}
        self._joined: tuple[LocalFile, Note] | None = None

    def saw(self, note: Note) -> None:
        self._versions[note["uri"], note["etag"], note["version_id"]] = note

    def complete_source(self, source: Note) -> Note:
        """A managed copy asked for its source's size and ETag just before."""
        etag = source["etag"] or (getattr(self._meta, "etag", None) or "").strip('"') or None
        return {**source, "etag": etag, "size": getattr(self._meta, "size", None)}

    @never_raising
    def succeeded(self) -> None:
        if len(self._versions) != 1:  # The object was replaced midway, so the file may be a mix.
            return
        file = self._downloaded() if self._download else self._before
        (note,) = self._versions.values()
        if file and file.is_unchanged() and file.status.st_size == note["size"]:
            self._joined = file, note
            send(file.joined(note))

    @never_raising
    def follow_new_time(self) -> None:
        """The AWS CLI gives a finished download the object's time."""
        if not (self._joined and self._download):
            return
        from email.utils import formatdate

        file, note = self._joined
        now = LocalFile.at(file.path)
        if now and now.status.st_ino == file.status.st_ino and now.status.st_mtime_ns % 10**9 == 0:
            restamped = formatdate(now.status.st_mtime, usegmt=True) == note["modified"]
            if restamped and now.status.st_mtime_ns != file.status.st_mtime_ns:
                send(now.joined(note))

    def _downloaded(self) -> LocalFile | None:
        if self._is_path:
            return LocalFile.at(self._local)
        if not self._before or self._before.status.st_size or "a" in self._local.mode:
            return None
        with contextlib.suppress(OSError):  # The program meets the same error when it closes the file.
            self._local.flush()
        now = LocalFile.at(self._before.path)
        return now if now and now.status.st_ino == self._before.status.st_ino else None


current_transfer: ContextVar[Transfer | None] = ContextVar("lineage_transfer", default=None)


def follow_s3transfer(_: Any) -> None:
    from s3transfer.futures import TransferCoordinator  # The manager has imported both.
    from s3transfer.tasks import Task

    run_task, set_result = Task.__call__, TransferCoordinator.set_result

    @never_raising
    def begin(task: Any) -> None:
        future = task._main_kwargs.get("transfer_future")
        if future and not hasattr(task._transfer_coordinator, "_lineage"):
            local, download = getattr(future.meta.call_args, "fileobj", None), "io_executor" in task._main_kwargs
            task._transfer_coordinator._lineage = Transfer(local, download, future.meta)

    def call(task: Any, *arguments: Any, **options: Any) -> Any:
        begin(task)
        transfer = getattr(task._transfer_coordinator, "_lineage", None)
        token = current_transfer.set(transfer)
        try:
            return run_task(task, *arguments, **options)
        finally:
            current_transfer.reset(token)
            if transfer and task._is_final:
                transfer.follow_new_time()

    def succeed(coordinator: Any, result: Any) -> None:
        if hasattr(coordinator, "_lineage"):  # Before the program learns of it, and may change the file.
            coordinator._lineage.succeeded()
        set_result(coordinator, result)

    Task.__call__, TransferCoordinator.set_result = call, succeed


def follow_s3fs(core: Any) -> None:
    system = core.S3FileSystem
    system._put_file = _following(system._put_file, 0, download=False)
    system._get_file = _following(system._get_file, 1, download=True)


def _following(method: Any, position: int, download: bool) -> Any:
    @functools.wraps(method)
    async def follow(system: Any, *arguments: Any, **options: Any) -> Any:
        transfer = Transfer(arguments[position] if len(arguments) > position else options.get("lpath"), download)
        token = current_transfer.set(transfer)
        try:
            result = await method(system, *arguments, **options)
        except BaseException as error:
            hide_frame(error)
            raise
        finally:
            with contextlib.suppress(ValueError):  # An abandoned coroutine is closed in another context.
                current_transfer.reset(token)
        transfer.succeeded()
        return result

    return follow


def admit_crt(crt: Any) -> None:
    """The native client tells Python neither the version nor the endpoint that it reached."""
    submit = crt.CRTTransferManager._submit_transfer

    def submit_transfer(manager: Any, request_type: str, call_args: Any, *arguments: Any, **options: Any) -> Any:
        if request_type != "delete_object":
            send({"gap": f"boto3's CRT client transferred objects of s3://{call_args.bucket} out of the hooks' sight"})
        return submit(manager, request_type, call_args, *arguments, **options)

    crt.CRTTransferManager._submit_transfer = submit_transfer

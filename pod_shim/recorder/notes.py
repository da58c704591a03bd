"""Takes the journal's entries that are not about files: the hooks' notes, and programs that could not be traced."""

from __future__ import annotations

import json
import os
import re
from typing import TYPE_CHECKING, Callable

from pod_shim.protocol.journal import DEVICE, MODIFIED, NOTE, SIZE, Event, Stamp
from pod_shim.recorder.files.hashing import resolve

if TYPE_CHECKING:
    from pod_shim.protocol.layout import RecorderConfig
    from pod_shim.protocol.s3_notes import Note
    from pod_shim.recorder.files.hashing import Hasher
    from pod_shim.recorder.files.paths import Paths
    from pod_shim.recorder.files.steps import Files
    from pod_shim.recorder.network.objects import Objects
    from pod_shim.recorder.scopes import Scopes
    from pod_shim.recorder.transport.sender import Sender
    from pod_shim.recorder.workers import Workers

Done = Callable[["str | None"], None]

_OBSTACLES = {
    b"static": "is statically linked",
    b"Go": "is a Go program",
    b"musl": "uses musl",
    b"foreign": "is built for another architecture",
    b"setuid": "changes its user",
    b"capabilities": "has file capabilities, for which the loader drops the probe",
    b"chroot": "ran where the probe is out of reach, as after chroot",
    b"io_uring": "uses io_uring",
}
# These are static, and touch only the system's own files.
_OF_THE_SYSTEM = (
    rb"ldconfig(\.real)?|ld(-linux|-2)?\b.*\.so.*|(tini|dumb-init|s6-).*|catatonit|docker-init|gosu|su-exec"
    rb"|linkerd-await"
)
# These report, or fetch what is recorded once it is used.
_HELPERS = rb"wandb-(core|symon|xpu)|gpu_stats|nvidia_gpu_stats|nvidia-smi|rocm-smi|uvx?|pixi|micromamba|git-lfs"


def report_untraced(sender: Sender, config: RecorderConfig, program: bytes, why: str) -> None:
    name = os.path.basename(program)
    if re.fullmatch(_HELPERS, name) or os.fsdecode(name) in config.harmless_programs:
        sender.helper(os.fsdecode(name))
    elif not re.fullmatch(_OF_THE_SYSTEM, name):
        subject = os.fsdecode(program) or "a program"
        sender.gap("ProgramNotTraced", f"{subject} {why}, so the files that it used are not recorded")


class Notes:
    def __init__(
        self, config: RecorderConfig, paths: Paths, hasher: Hasher, workers: Workers, files: Files, sender: Sender
    ) -> None:
        self._config = config
        self.pass_on: Callable[[Event, bytes, bytes], None] = lambda *_: None  # For the notes of other hooks.
        self._paths, self._hasher, self._workers, self._files, self._sender = paths, hasher, workers, files, sender
        self._objects: Objects | None = None
        self._scopes: Scopes | None = None
        self._news = False
        self._scope = ""  # Of the note being added.
        self._hashing: dict[Done, str] = {}
        self._untraced = False
        self._expects_hook = True

    @property
    def busy(self) -> bool:
        return bool(self._hashing)

    def rescope(self, event: Event) -> Event:
        if event.kind == NOTE and event.name.startswith(b"ray "):
            return event
        return event._replace(scope=self._scopes.owner(event.scope) if self._scopes else "")

    def add(self, event: Event) -> None:
        kind, _, payload = event.name.partition(b" ")
        self._news, self._scope = True, event.scope
        try:
            self._add(event, kind, payload)
        except Exception:  # A note repeats what a server or a library said. The files must still be recorded.
            self._sender.gap("HookFailed", "a hook's note could not be read")

    def add_object(self, scope: str, at: int, note: Note) -> None:
        if not self._objects:
            from pod_shim.recorder.network.objects import Objects

            self._objects = Objects(self._sender, self._hash_file)
        if not self._objects.is_repeat(scope, note):
            self._sender.expect(scope)
        self._objects.add_note(scope, at, note)

    def _add(self, event: Event, kind: bytes, payload: bytes) -> None:
        if kind == b"s3":
            self.add_object(event.scope, event.at, json.loads(payload))
        elif kind == b"ray":
            if not self._scopes:
                from pod_shim.recorder.scopes import Scopes

                self._scopes = Scopes(self._sender.record)
            self._scopes.add(event.scope, event.at, payload)
        elif kind == b"hooked":
            if payload == b"botocore":
                self._expects_hook = False
        elif kind == b"failed":
            self._sender.gap("HookFailed", f"calls are not recorded for {payload.decode(errors='replace')}")
        else:
            self.pass_on(event, kind, payload)

    def untraced(self, event: Event) -> None:
        self._untraced = True
        report_untraced(self._sender, self._config, event.name, _OBSTACLES[event.second])

    def package_file_read(self, path: bytes) -> None:
        """botocore reads this description as it makes an S3 client. The AWS CLI 2 has a copy that hooks never reach."""
        is_description = b"/service-2.json" in path and not path.endswith(b"extras.json")
        is_importable = b"-packages/botocore/" in path or b"-packages/awscli/botocore/" in path
        is_unhooked = self._expects_hook if is_importable else b"/awscli/botocore/" in path
        if is_description and is_unhooked:
            message = "an S3 client ran without the hooks, as under python -I or in the AWS CLI 2; see --s3-proxy"
            self._sender.gap("S3NotTraced", message)

    def nothing_attached(self) -> None:
        if not self._untraced:
            report_untraced(self._sender, self._config, b"the command", "did not load the probe")

    def tend(self) -> None:
        if self._scopes and (self._news or self._sender.touched):
            self._news = False
            self.flush()

    def flush(self, final: bool = False) -> None:
        while final and self._hashing:
            self._hashed(next(iter(self._hashing)), "")
        if self._objects:
            self._objects.flush()
        if self._scopes:
            busy = () if final else {*self._files.busy_scopes(), *self._hashing.values()}
            self._scopes.flush(self._sender.touched, busy)

    def _hash_file(self, path: bytes, size: int, modified: int, done: Done) -> None:
        self._hashing[done] = self._scope
        known = self._files.known_digest(self._scope, path, size, modified)
        if known:
            self._workers.after_journal(lambda: self._hashed(done, known))
        else:
            self._workers.quick((resolve, (path,), self._resolved, (done, size, modified)), first=True)

    def _resolved(self, request: tuple[Done, int, int], found: tuple[bytes, Stamp] | None) -> None:
        done, size, modified = request
        if found and found[1][SIZE : MODIFIED + 1] == (size, modified):
            path, stamp = found
            if self._paths.is_lineage(path, stamp[DEVICE]) and not self._hasher.refusal(path, stamp, is_output=True):
                self._hasher.submit(path, stamp, self._hashed, done, first=True)
                return
        self._hashed(done, "")

    def _hashed(self, done: Done, result: bytes | str) -> None:
        if self._hashing.pop(done, None) is not None:
            done(result.hex() if isinstance(result, bytes) else None)
            self._sender.expect("")

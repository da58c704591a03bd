"""Runs a command on this machine under the recorder."""

from __future__ import annotations

import os
import shutil
import signal
import threading
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from kubectl_lineage.errors import LineageError
from kubectl_lineage.model import LOCAL_KIND, Gap, Run, Task, Workload, run_id, task_id
from kubectl_lineage.recording.git import WorkTree, current_origin, login_name
from kubectl_lineage.recording.listener import Listener
from kubectl_lineage.recording.local import foreground
from kubectl_lineage.recording.local.shim import LocalShim, why_untraceable
from kubectl_lineage.settings import STORE_FILE, Settings, store_directory
from pod_shim.protocol.frames import Source
from pod_shim.redaction import Secrets

if TYPE_CHECKING:
    from kubectl_lineage.ingest import Ingest
    from kubectl_lineage.recording.saving.saver import RunSaver


def _check_runnable(program: str) -> None:
    if not shutil.which(program):
        if os.sep in program and os.path.exists(program):
            raise LineageError(f"{program} is not an executable file", "Name its interpreter, or chmod +x it.", 126)
        raise LineageError(f"command not found: {program}", "Check its name and your PATH.", 127)


def _name_of(words: list[str]) -> str:
    script = next((word for word in words[:3] if word.endswith((".py", ".sh")) and " " not in word), words[0])
    return os.path.basename(script)


class LocalRun:
    def __init__(
        self, words: list[str], settings: Settings, name: str, command_line: Sequence[str], listener: Listener
    ) -> None:
        _check_runnable(words[0])
        self._listener = listener
        self._words, self._settings = words, settings
        self._environment = foreground.inherited_environment()
        label, uid = os.urandom(6).hex(), os.urandom(16).hex()
        self._secrets = Secrets(self._environment)
        host, masked = os.uname().nodename, self._secrets.arguments(words)
        self._shim: LocalShim | None = None
        obstacle = why_untraceable()
        try:
            if not obstacle:
                source = Source(label, uid, "local", None, 0, label)
                self._shim = LocalShim(settings.recorder_config(label), source, store_directory() / STORE_FILE, masked)
        except (LineageError, OSError) as error:
            obstacle = f"the recorder could not start: {error}"
        self._task = Task(task_id(uid, "local", None, 0), host, uid, "local", node=host, command=masked)
        self._task.working_directory = os.getcwd()
        workload = Workload(LOCAL_KIND, "", name or _name_of(masked), uid=uid)
        origin = replace(current_origin(command_line), user=login_name())
        self._clean_tree: WorkTree | None = None
        self._run = Run(run_id(label, uid), label, workload, origin=origin, tasks=[self._task])
        if obstacle:
            listener.warn(f"{obstacle}; the command runs untraced")
            self._run.gaps.append(Gap("NotTraced", obstacle, self._task.id))
        self._received: Ingest | Exception | None = None

    @cached_property
    def _saver(self) -> RunSaver:
        """Loaded while the command runs."""
        from kubectl_lineage.recording.saving.saver import RunSaver

        return RunSaver(self._listener)

    def execute(self) -> int:
        """Returns the command's exit code, or its fatal signal, negated."""
        shim, run, task = self._shim, self._run, self._task
        launch = shim.wrap(self._words, self._environment) if shim else (self._words, self._environment)
        receiver = threading.Thread(target=self._receive, daemon=True)
        run.started = task.started = time.time_ns()
        try:
            with foreground.running(*launch) as process:
                receiver.start()
                returncode = process.wait()
                run.finished = task.finished = time.time_ns()
                task.exit_code = returncode if returncode >= 0 else 128 - returncode
                if shim:
                    shim.workload_ended(task.exit_code)
                    for number in (signal.SIGINT, signal.SIGTERM):
                        signal.signal(number, lambda *_: shim.hurry())
                receiver.join(3)
                if receiver.is_alive():
                    self._listener.still_hashing()
                receiver.join()
        finally:
            if shim:
                shim.close()
        run.status = "Failed" if returncode else "Succeeded"
        return returncode

    def save(self) -> Run:
        from kubectl_lineage.recording.local.uncommitted import ran_uncommitted_code

        if self._received is None or isinstance(self._received, Exception):
            raise LineageError(str(self._received))
        inputs = self._received.input_paths() if self._shim else None
        if self._clean_tree and ran_uncommitted_code(self._clean_tree, self._words, inputs):
            self._run.origin = replace(self._run.origin, git_dirty=True)
        saved = self._saver.save(self._received, self._run)
        self._listener.saved(saved)
        return saved.run

    def _receive(self) -> None:
        """Loads our heavier modules while the command runs. A store that fails never holds the command up."""
        frames = self._shim.frames() if self._shim else iter(())
        try:
            if self._run.origin.git_dirty is False:
                self._clean_tree = WorkTree()  # Now, since a file may be committed while the command runs.
            from kubectl_lineage.ingest import Ingest
            from kubectl_lineage.ingest.allowance import Allowance

            self._task.environment = self._secrets.variables(self._environment)
            ingest = Ingest(self._saver.store, self._run, (), self._settings.mount_map, Allowance.unlimited())
            for frame in frames:
                ingest.add_opened(frame)
            self._received = ingest
        except Exception as error:
            self._received = error
            for _ in frames:
                pass

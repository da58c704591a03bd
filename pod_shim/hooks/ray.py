"""Makes each Ray task and actor call a scope.

Nothing is added to the job's runtime environment, and the user's functions are not wrapped. The hook uses two things
that Ray's compiled core calls for every task: the context that renames the process, and the start of the task's log.
"""

from __future__ import annotations

import os
import sys

from pod_shim.hooks import UNRECORDED_SCOPE, note, set_scope, when_imported

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Iterator

# This actor runs the job's driver as its child, and the driver's files are the pod's own.
_SUPERVISOR = "ray::JobSupervisor."
_LONGEST_NAME = 200


def install() -> None:
    arguments = getattr(sys, "argv", [""])
    if arguments[0].endswith("/runtime_env/agent/main.py"):
        # It unpacks the job's code and installs its packages, which are no outputs of the job.
        set_scope(UNRECORDED_SCOPE, whole_process=True)
    elif any(argument.startswith("--raylet-name") for argument in arguments):  # Only workers run tasks.
        set_scope("", whole_process=True)
        when_imported("ray", _patch)


def _patch(ray: Any) -> None:
    def give_up() -> None:
        note("ray", f"gap {getattr(ray, '__version__', 'of this version')}".encode())

    try:
        _watch_calls(ray._private.worker, give_up)
    except AttributeError:
        give_up()


def _watch_calls(module: Any, give_up: Any) -> None:
    import contextlib
    import itertools
    import threading

    from pod_shim.hooks import ray_threads

    worker, retitle, start_log = module.global_worker, module._changeproctitle, module.Worker.record_task_log_start
    running: dict[str, str] = {}  # Ray's task ID to the scope.
    numbers, lock = itertools.count(), threading.Lock()

    def share_with_native_threads() -> None:
        """A native pool cannot say whom it works for, so it gets a scope only while there is one candidate."""
        with lock:
            scopes = list(running.values())
            alone = len(scopes) == 1 and not (ray_threads.in_background and not worker.actor_id.is_nil())
            set_scope(scopes[0] if alone else "", whole_process=True)

    def begin(title: str) -> str:
        task: str = worker.current_task_id.hex()
        # Ray retries a task under the same ID.
        scope = "" if title.startswith(_SUPERVISOR) else f"{task[:48]}.{os.getpid():x}-{next(numbers) % 16**7:x}"
        running[task] = scope
        ray_threads.enter(scope)
        name = title.partition("::")[2][:_LONGEST_NAME].replace("\0", "")
        note("ray", b"begin " + name.encode(errors="replace"))
        share_with_native_threads()
        return task

    def end(task: str) -> None:
        ray_threads.enter(running.pop(task, ""))
        note("ray", b"end")
        ray_threads.enter("")
        share_with_native_threads()

    @contextlib.contextmanager
    def call(title: str, *arguments: Any, **options: Any) -> Iterator[None]:
        task = ""
        try:
            task = begin(title)
        except Exception:
            give_up()
        try:
            with retitle(title, *arguments, **options):
                yield
        finally:
            with contextlib.suppress(Exception):
                end(task)

    def resume(self: Any, *arguments: Any, **options: Any) -> Any:
        """An async actor's calls share a thread, and others ran on it while this one's arguments were unpacked."""
        try:
            ray_threads.enter(running[arguments[0].hex()])
        except Exception:
            ray_threads.enter("")
            give_up()
        return start_log(self, *arguments, **options)

    ray_threads.carry_scopes()
    module._changeproctitle, module.Worker.record_task_log_start = call, resume

"""Turns the Ray hook's notes into child tasks. Only the calls that touched data are ever sent."""

from __future__ import annotations

import re
from typing import Container

from pod_shim.records import Gap, Record, Scope

# Ray keeps its logs, sockets, spilled objects and installed packages in a session folder, wherever `--temp-dir` is.
# The job's uploaded code is unpacked there too. That is the user's, and stays.
_RAY_FILE = re.compile(
    r"/session_(\d{4}-\d\d-\d\d_\d\d-\d\d-\d\d_\d+_\d+|latest)/(?!runtime_resources/(working_dir|py_modules)_files/[^/]+/)"
    r"|/ray/(ray_current_cluster|prom_metrics_service_discovery\.json)[^/]*$"
)


def is_ray_file(path: str) -> bool:
    return _RAY_FILE.search(path) is not None


class Scopes:
    def __init__(self) -> None:
        self._running: dict[int, tuple[bytes, int]] = {}  # The opening note and its time.
        self._named: dict[int, Scope] = {}  # Running calls that touched data.
        self._tries: dict[str, int] = {}
        self._closing: list[Scope] = []
        self._ended: list[str] = []
        self._unsent: list[Record] = []
        self._gap_sent = False

    def note(self, scope: int, at: int, payload: bytes) -> None:
        """A note is `begin TASK_ID NAME`, `end` or `gap MESSAGE`."""
        verb, _, rest = payload.partition(b" ")
        if verb == b"begin":
            self._running[scope] = rest, at
        elif verb == b"end":
            self._running.pop(scope, None)
            if scope in self._named:
                record = self._named.pop(scope)
                self._closing.append({**record, "finished": at})
                self._ended.append(record["id"])
        elif not self._gap_sent:
            self._gap_sent = True
            self._unsent.append(Gap(t="gap", reason="RayTasksNotAttributed", message=rest.decode(errors="replace")))

    def name(self, scope: int) -> str:
        """The child task of something that happened now, in journal order, or "" for the worker's own task.

        A thread or process that outlives the call that started it may be working for any other call.
        """
        if scope not in self._running:
            return ""
        if scope not in self._named:
            opening, at = self._running[scope]
            task, _, function = opening.decode(errors="replace").partition(" ")
            tries = self._tries[task] = self._tries.get(task, 0) + 1  # Ray retries a task under the same ID.
            unique = task if tries == 1 else f"{task}.{tries}"
            self._named[scope] = Scope(t="scope", id=unique, name=function, started=at, finished=None)
            self._unsent.append(self._named[scope])
        return self._named[scope]["id"]

    def take_ended(self) -> list[str]:
        ended, self._ended = self._ended, []
        return ended

    def records(self, busy: Container[str]) -> list[Record]:
        """What is new. A call is not reported as finished while it is in `busy`: it still has files to send."""
        records, self._unsent = self._unsent, []
        records += [scope for scope in self._closing if scope["id"] not in busy]
        self._closing = [scope for scope in self._closing if scope["id"] in busy]
        return records

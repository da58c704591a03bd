"""What each of the workload's steps means for its inputs and outputs."""

from __future__ import annotations

import os
from functools import partial
from typing import TYPE_CHECKING, Callable

from pod_shim import journal
from pod_shim.journal import CHANGED, DEVICE, INODE, MODIFIED, SIZE, Event, Stamp
from pod_shim.recorder.hashing import CHANGED_FIRST, NOT_YET, STILL_WRITTEN, stamp_of
from pod_shim.recorder.output_table import Output, OutputTable
from pod_shim.recorder.watcher import QUIET, SOON

if TYPE_CHECKING:
    from pod_shim.recorder.hashing import Hasher
    from pod_shim.recorder.inputs import Inputs
    from pod_shim.recorder.paths import Paths
    from pod_shim.recorder.sender import Sender
    from pod_shim.recorder.watcher import Watcher
    from pod_shim.recorder.workers import Workers

MAX_MOVED = 100_000  # Files listed for one renamed folder that the workload did not write.


def _files_at(top: bytes, progress: Callable[[], None]) -> list[tuple[bytes, Stamp]]:
    """Each with the rest of its path."""
    found, stack = [], [b""]
    while stack and len(found) <= MAX_MOVED:
        rest = stack.pop()
        try:
            status = os.lstat(top + rest)
            if status.st_mode >> 12 == 0o10:
                found.append((rest, stamp_of(status)))
            elif status.st_mode >> 12 == 0o04:
                stack += [rest + b"/" + name for name in os.listdir(top + rest)]
        except OSError:
            continue
        progress()
    return found


class Files:
    def __init__(
        self, paths: Paths, hasher: Hasher, workers: Workers, inputs: Inputs, watcher: Watcher, sender: Sender
    ) -> None:
        self._paths, self._hasher, self._workers = paths, hasher, workers
        self._inputs, self._watcher, self._sender = inputs, watcher, sender
        self.outputs = OutputTable()
        self._arrivals: dict[Event, bytes] = {}  # Renamed folders that are being listed, and where they are now.
        self.handlers: dict[int, Callable[[Event], None]] = {
            journal.READ: self._read,
            journal.WRITE: self._write,
            journal.MAP: self._map,
            journal.RENAME: self._rename,
            journal.LINK: self._link,
            journal.REMOVE: self._remove,
            journal.TOUCH: self._touch,
        }

    @property
    def busy(self) -> bool:
        return bool(self._arrivals) or self._inputs.busy or self._watcher.busy

    def busy_scopes(self) -> set[str]:
        return {*self._inputs.busy_scopes(), *self._watcher.busy_scopes(), *(event.scope for event in self._arrivals)}

    def known_digest(self, scope: str, path: bytes, size: int, modified: int) -> bytes | None:
        for use in (self.outputs.get(path), self._inputs.recent(scope, path)):
            if use and isinstance(use.result, bytes) and use.stamp[SIZE : MODIFIED + 1] == (size, modified):
                return use.result
        return None

    def _read(self, event: Event) -> None:
        if self._paths.is_lineage(event.name, event.stamp[DEVICE]):
            output = self.outputs.get(event.name)
            if not output or not self._is_own(output, event.scope, event.stamp):
                self._inputs.add(event.scope, event.name, event.stamp, event.at)

    def _is_own(self, output: Output, scope: str, stamp: Stamp) -> bool:
        """Whether this scope produced what the file holds at `stamp`."""
        if output.scope != scope or not self._is_same_file(output, stamp):
            return False
        return not output.before or stamp[SIZE : MODIFIED + 1] != output.before[SIZE : MODIFIED + 1]

    def _is_same_file(self, output: Output, stamp: Stamp) -> bool:
        if self._paths.is_on(b"fuse", stamp[DEVICE]):
            return not output.closed or stamp[SIZE] == output.stamp[SIZE]
        if output.closed:  # Or a later version, which we looked at before we read this far in the journal.
            return stamp[:CHANGED] == output.stamp[:CHANGED] or stamp[CHANGED] < output.stamp[CHANGED]
        return output.stamp[INODE] in (0, stamp[INODE])

    def _write(self, event: Event) -> None:
        path, stamp = event.name, event.stamp
        if not self._paths.is_lineage(path, stamp[DEVICE]):
            return
        known = self.outputs.get(path)
        if event.flags & journal.EMPTIED:
            if known and known.before and event.flags & journal.UNREAD:
                self._inputs.withdraw(event.scope, path, known.input_at)
            self._add_output(event, path, stamp, QUIET)
        elif (
            known and known.scope == event.scope and self._is_same_file(known, stamp) and event.flags != journal.PLANNED
        ):
            self._reopen(known, event)
        elif event.flags & journal.PLANNED:
            self._add_output(event, path, stamp, QUIET)
        else:
            if known and not known.before and not known.closed and self._is_same_file(known, stamp):
                self._hand_over(known, stamp)
            elif known and known.closed and self._is_same_file(known, stamp):
                self.outputs.take(path)
            output = self._add_output(event, path, stamp, QUIET)
            output.before, output.input_at = stamp, event.at
            if event.flags & journal.READABLE and stamp[SIZE]:
                self._inputs.add(event.scope, path, stamp, event.at)

    def _reopen(self, output: Output, event: Event) -> None:
        if output.before and event.flags & journal.READABLE and event.stamp == output.before and event.stamp[SIZE]:
            self._inputs.add(event.scope, event.name, event.stamp, event.at)
        self._watcher.watch(output, QUIET, owed=not output.before and output.result != STILL_WRITTEN)

    def _hand_over(self, output: Output, stamp: Stamp) -> None:
        """Another scope goes on with the file, so this one's version is the one at `stamp`."""

        def hashed(_: None, result: bytes | str) -> None:
            output.result = result
            self._watcher.send(output)

        self.outputs.take(output.path)
        self._watcher.drop(output)
        output.stamp = stamp
        refusal = self._hasher.refusal(output.path, stamp, is_output=True)
        hashed(None, refusal or NOT_YET)
        if not refusal:
            self._hasher.submit(output.path, stamp, hashed, None, first=True)

    def _add_output(self, event: Event, path: bytes, stamp: Stamp, delay: float) -> Output:
        output = Output(self._sender.new_version(), event.scope, path, stamp, event.at)
        self._place(output, event, delay)
        return output

    def _place(self, output: Output, event: Event, delay: float) -> None:
        for replaced in self.outputs.take(output.path):
            output.versions = max(output.versions, replaced.versions)
            if replaced.result == STILL_WRITTEN and replaced.scope == output.scope and not output.sent:
                self._watcher.drop(replaced)  # The record already says all that is known.
                output.version, output.sent, output.result = replaced.version, True, STILL_WRITTEN
            else:
                self._retire(replaced, event)
        self.outputs.put(output)
        self._watcher.watch(output, delay, owed=output.result != STILL_WRITTEN)

    def _retire(self, output: Output, event: Event) -> None:
        if output.scope != event.scope and not output.before and not isinstance(output.result, bytes):
            self._watcher.drop(output)  # It was no scratch file, since it outlived its task.
            output.result = CHANGED_FIRST
            same_file = event.kind == journal.REMOVE
            output.stamp = event.stamp if same_file else output.stamp
            self._watcher.send(output, "superseded", size_known=same_file)
        else:
            self._watcher.retire(output, event.at)

    def _map(self, event: Event) -> None:
        output = self.outputs.get(event.name)
        if output:
            output.mapped = True
            if output.before and self._paths.is_on(b"tmpfs", event.stamp[DEVICE]):
                self._inputs.distrust(event)
            self._watcher.watch(output, QUIET, owed=False)

    def _remove(self, event: Event) -> None:
        for output in self.outputs.take(event.name):
            self._retire(output, event)

    def _touch(self, event: Event) -> None:
        self._inputs.file_moved(event, event.name)
        output = self.outputs.get(event.name)
        if output and output.stamp[INODE] == event.stamp[INODE]:
            self._restamp(output, event)

    def _restamp(self, output: Output, event: Event) -> None:
        """The event changed the file's times, and not its content."""
        if output.before and output.before[CHANGED] == event.changed_before:
            output.before = output.stamp = event.stamp
            return
        self._watcher.confirm(output)
        if output.stamp[CHANGED] == event.changed_before and isinstance(output.result, bytes):
            output.stamp = event.stamp
            self._watcher.send(output)
        else:
            self._watcher.watch(output, QUIET)

    def _link(self, event: Event) -> None:
        self._inputs.file_moved(event, event.second)
        source = self.outputs.get(event.name) if event.name else None
        is_own = not event.name or (source is not None and self._is_own(source, event.scope, event.stamp))
        if source:
            self._restamp(source, event)
        self._arrive(event, event.name, event.second, event.stamp, is_own)

    def _arrive(self, event: Event, old: bytes, new: bytes, stamp: Stamp, is_own: bool = False) -> None:
        """A file that was not an output has a new name, so it is one now, and what it held is an input."""
        device = stamp[DEVICE]
        if not is_own and self._paths.is_lineage(old, device):
            before = (*stamp[:CHANGED], event.changed_before) if stamp is event.stamp else stamp
            self._inputs.add(event.scope, old, before, event.at)
        if self._paths.is_lineage(new, device) and not (old and self._paths.is_secret(old, device)):
            self._add_output(event, new, stamp, SOON)

    def _rename(self, event: Event) -> None:
        old, new = event.name, event.second
        if old == new:
            return
        moved, displaced = self.outputs.take(old), self.outputs.take(new)
        if event.flags & journal.EXCHANGE:
            self._move_all(event._replace(name=new, second=old), displaced)
        else:
            for output in displaced:
                self.outputs.put(output)
            if event.flags & (journal.DIRECTORY | journal.SPECIAL) or not self._paths.is_lineage(
                new, event.stamp[DEVICE]
            ):
                for output in self.outputs.take(new):
                    self._retire(output, event)
        if event.flags & journal.DIRECTORY:
            self._move_all(event, moved)
        elif not event.flags & journal.SPECIAL:
            self._move_file(event, moved[0] if moved else None)

    def _move_file(self, event: Event, output: Output | None) -> None:
        self._inputs.file_moved(event, event.second)
        if output and self._is_own(output, event.scope, event.stamp):
            self._watcher.confirm(output)
            if output.stamp[CHANGED] != event.changed_before and isinstance(output.result, bytes):
                output.result = NOT_YET
            output.stamp = event.stamp
            self._move(output, event, event.second)
            return
        if output:
            self._watcher.drop(output)
            if not output.before and not output.closed:  # Another scope's, which keeps it under the name it gave.
                self._hasher.submit(event.second, event.stamp, partial(self._left_behind, event.stamp), output, True)
        self._arrive(event, event.name, event.second, event.stamp)

    def _left_behind(self, stamp: Stamp, output: Output, result: bytes | str) -> None:
        output.stamp, output.result = stamp, result
        self._watcher.send(output, "superseded")

    def _move(self, output: Output, event: Event, path: bytes) -> None:
        if not self._paths.is_lineage(path, event.stamp[DEVICE]):
            self._watcher.drop(output)
            if output.sent:
                self._watcher.send(output, "withdrawn")
            return
        output.path = path
        if output.sent:
            self._watcher.send(output)
        self._place(output, event, SOON)

    def _move_all(self, event: Event, outputs: list[Output]) -> None:
        old, new = event.name, event.second
        self._inputs.folder_moved(event.at, old, new)
        for arrival, path in self._arrivals.items():
            if (path + b"/").startswith(old + b"/") and arrival.at != event.at:
                self._arrivals[arrival] = new + path[len(old) :]
        for output in outputs:
            if output.before:  # The listing will find it, changed or not.
                self._watcher.drop(output)
                self._watcher.confirm(output)
                self._arrive(event, output.path, new + output.path[len(old) :], output.stamp, is_own=True)
            else:
                self._move(output, event, new + output.path[len(old) :])
        if self._paths.is_lineage(new + b"/file", event.stamp[DEVICE]):
            self._arrivals[event] = new
            self._list(event)

    def _list(self, event: Event) -> None:
        """The folder may hold files that others wrote, which have moved with it."""
        path = self._arrivals[event]
        self._workers.slow((_files_at, (path,), self._listed, (event, path)), (0, 0))

    def _listed(self, subject: tuple[Event, bytes], found: list[tuple[bytes, Stamp]]) -> None:
        self._workers.after_journal(partial(self._adopt, *subject, found))

    def _adopt(self, event: Event, path: bytes, found: list[tuple[bytes, Stamp]]) -> None:
        if self._arrivals[event] != path:
            self._list(event)
            return
        del self._arrivals[event]
        if len(found) > MAX_MOVED:
            self._sender.gap("FolderTooLarge", f"{os.fsdecode(path)} was moved, with too many files to list")
        for rest, stamp in found:
            if (not rest or stamp[CHANGED] < event.at) and not self.outputs.get(path + rest):
                self._arrive(event, event.name + rest, path + rest, stamp)

"""What each of the workload's steps means for its inputs and outputs."""

from __future__ import annotations

from typing import TYPE_CHECKING, Callable

from pod_shim import journal
from pod_shim.journal import CHANGED, DEVICE, INODE, MODIFIED, SIZE, Event, Stamp, changed_at
from pod_shim.recorder.hashing import CHANGED_FIRST, NOT_YET, STILL_WRITTEN, resolve
from pod_shim.recorder.output_table import Output, OutputTable
from pod_shim.recorder.watcher import QUIET, SOON

if TYPE_CHECKING:
    from pod_shim.recorder.hashing import Hasher
    from pod_shim.recorder.inputs import Inputs
    from pod_shim.recorder.moves import Moves
    from pod_shim.recorder.paths import Paths
    from pod_shim.recorder.sender import Sender
    from pod_shim.recorder.watcher import Watcher
    from pod_shim.recorder.workers import Workers

MAX_LINKED = 10_000


class Files:
    def __init__(
        self, paths: Paths, hasher: Hasher, workers: Workers, inputs: Inputs, watcher: Watcher, sender: Sender
    ) -> None:
        self.paths, self._hasher, self.workers = paths, hasher, workers
        self.inputs, self.watcher, self.sender = inputs, watcher, sender
        self.outputs = OutputTable()
        self._linked: dict[int, list[Output]] = {}  # By inode: a write through one name changes them all.
        self._moves: Moves | None = None
        watcher.search = lambda output: self.moves.search_for(output)
        self.handlers: dict[int, Callable[[Event], None]] = {
            journal.READ: self._read,
            journal.WRITE: self._write,
            journal.MAP: self._map,
            journal.RENAME: self._rename,
            journal.LINK: self._link,
            journal.REMOVE: self._remove,
            journal.TOUCH: self._touch,
            journal.MOVED: self._moved,
            journal.CLOSED: self._closed,
        }

    @property
    def busy(self) -> bool:
        return self.inputs.busy or self.watcher.busy or bool(self._moves and self._moves.arrivals)

    @property
    def moves(self) -> Moves:
        """Loaded when first needed: in a pod, every line is compiled at each start."""
        if not self._moves:
            from pod_shim.recorder.moves import Moves

            self._moves = Moves(self)
        return self._moves

    def busy_scopes(self) -> set[str]:
        listed = (event.scope for event in (self._moves.arrivals.values() if self._moves else ()))
        return {*self.inputs.busy_scopes(), *self.watcher.busy_scopes(), *listed}

    def find(self, event: Event, path: bytes, stamp: Stamp) -> Output | None:
        """The output at this path. It may have got there by a rename that we did not see."""
        output = self.outputs.get(path)
        if output and output.stamp[INODE] in (0, stamp[INODE]):
            return output
        moved = self.outputs.with_inode(stamp)
        if moved and not moved.before and not event.flags & journal.LINKED and self.watcher.is_same_file(moved, stamp):
            self.outputs.take(moved.path)
            self.move(moved, event._replace(scope=moved.scope), path)
        elif not output and self._moves and self._moves.arrivals:
            self._moves.adopt(path, changed_at(stamp, event.changed_before or stamp[CHANGED]))
        else:
            return output
        return self.outputs.get(path)

    def known_digest(self, scope: str, path: bytes, size: int, modified: int) -> bytes | None:
        for use in (self.outputs.get(path), self.inputs.recent(scope, path)):
            if use and isinstance(use.result, bytes) and use.stamp[SIZE : MODIFIED + 1] == (size, modified):
                return use.result
        return None

    def _read(self, event: Event) -> None:
        if self.paths.is_lineage(event.name, event.stamp[DEVICE]):
            output = self.find(event, event.name, event.stamp)
            if not output or not self._is_own(output, event.scope, event.stamp):
                self.inputs.add(event.scope, event.name, event.stamp, event.at)
            elif output.before:
                self.watcher.confirm(output)
        elif event.name.endswith(b".pyc"):
            folder, cached, name = event.name.rpartition(b"/__pycache__/")
            source = b"%s/%s.py" % (folder, name.partition(b".")[0])
            if cached and self.paths.is_lineage(source, event.stamp[DEVICE]):
                self.workers.quick((resolve, (source,), self._read_source, event))

    def _read_source(self, event: Event, source: tuple[bytes, Stamp] | None) -> None:
        """Python runs a module's compiled copy without opening the module, which is the input all the same."""
        if source and source[1][CHANGED] < event.at and source[0].endswith(b".py"):  # It is late to tell of a move.
            self._read(event._replace(name=source[0], stamp=source[1], flags=journal.LINKED))

    def _is_own(self, output: Output, scope: str, stamp: Stamp) -> bool:
        """Whether this scope produced what the file holds at `stamp`."""
        if output.scope != scope or not self.watcher.is_same_file(output, stamp):
            return False
        return not output.before or stamp[SIZE : MODIFIED + 1] != output.before[SIZE : MODIFIED + 1]

    def _write(self, event: Event) -> None:
        path, stamp = event.name, event.stamp
        if not self.paths.is_lineage(path, stamp[DEVICE]):
            return
        for twin in self._linked.get(stamp[INODE], ()) if event.flags & journal.LINKED else ():
            if twin.path != path and self.outputs.get(twin.path) is twin:
                twin.final = None
                self.watcher.watch(twin, QUIET)
        if event.flags & (journal.EMPTIED | journal.PLANNED):
            if event.flags & journal.UNREAD and (tried := self.outputs.get(path)) and tried.before:
                self.inputs.withdraw(event.scope, path, tried.input_at)
            self._add_output(event, path, stamp, QUIET).writers += 1
            return
        known = self.find(event, path, stamp)
        if known and self.watcher.is_same_file(known, stamp):
            if known.scope == event.scope:
                self._reopen(known, event)
                return
            self.outputs.take(path)
            if known.before or known.closed:
                self.watcher.drop(known)
            else:
                self._hand_over(known, path, stamp)
        output = self._add_output(event, path, stamp, QUIET)
        output.before, output.input_at, output.writers = stamp, event.at, output.writers + 1
        if event.flags & journal.READABLE and stamp[SIZE]:
            self.inputs.add(event.scope, path, stamp, event.at)

    def _closed(self, event: Event) -> None:
        output = self.outputs.with_inode(event.stamp)
        if output and output.writers and not event.flags & journal.LINKED:
            output.writers -= 1
            output.final = None if output.writers or output.mapped else event.stamp
            if output.before and self._is_own(output, output.scope, event.stamp):
                self.watcher.confirm(output)
                self.watcher.watch(output, QUIET)

    def _reopen(self, output: Output, event: Event) -> None:
        output.final, output.writers = None, 1 if output.closed else output.writers + 1
        if output.before and event.flags & journal.READABLE and event.stamp == output.before and event.stamp[SIZE]:
            self.inputs.add(event.scope, event.name, event.stamp, event.at)
        self.watcher.watch(output, QUIET, owed=not output.before and output.result != STILL_WRITTEN)

    def _hand_over(self, output: Output, path: bytes, stamp: Stamp) -> None:
        """Another scope goes on with the file, so this one's version is the one at `stamp`."""

        def hashed(_: None, result: bytes | str) -> None:
            output.result = result
            self.watcher.send(output)

        self.watcher.drop(output)
        output.stamp = stamp
        refusal = self._hasher.refusal(output.path, stamp, is_output=True)
        hashed(None, refusal or NOT_YET)
        if not refusal:
            self._hasher.submit(path, stamp, hashed, None, first=True)

    def _add_output(self, event: Event, path: bytes, stamp: Stamp, delay: float) -> Output:
        output = Output(self.sender.new_version(), event.scope, path, stamp, event.at)
        self._place(output, event, delay)
        return output

    def _place(self, output: Output, event: Event, delay: float) -> None:
        for replaced in self.take(output.path):
            if not replaced.closed and replaced.stamp[INODE] in (0, output.stamp[INODE]):
                output.writers += replaced.writers
            if not output.result_at:
                output.versions, output.result_at = replaced.versions, replaced.result_at
            if replaced.result == STILL_WRITTEN and replaced.scope == output.scope and not output.sent:
                self.watcher.drop(replaced)  # The record already says all that is known.
                output.version, output.sent, output.result = replaced.version, True, STILL_WRITTEN
            else:
                self._retire(replaced, event)
        self.outputs.put(output)
        if event.flags & journal.LINKED and output.stamp[INODE] in self._linked:
            self._linked[output.stamp[INODE]].append(output)
        self.watcher.watch(output, delay, owed=output.result != STILL_WRITTEN)

    def _retire(self, output: Output, event: Event) -> None:
        if output.scope != event.scope and not output.before and not isinstance(output.result, bytes):
            self.watcher.drop(output)  # It was no scratch file, since it outlived its task.
            output.result = CHANGED_FIRST
            same_file = event.kind == journal.REMOVE
            output.stamp = event.stamp if same_file else output.stamp
            self.watcher.send(output, "superseded", size_known=same_file)
        else:
            self.watcher.retire(output, event.at)

    def _map(self, event: Event) -> None:
        output = self.find(event, event.name, event.stamp)
        if output:
            output.mapped, output.final = True, None
            if output.before and self.paths.is_on(b"tmpfs", event.stamp[DEVICE]):
                self.inputs.distrust(event)
            stale = isinstance(output.result, bytes)
            output.result = NOT_YET if stale else output.result
            self.watcher.watch(output, QUIET, owed=stale)

    def _remove(self, event: Event) -> None:
        self.find(event, event.name, event.stamp)
        self.vacate(event, event.name)

    def _touch(self, event: Event) -> None:
        self.inputs.file_moved(event, event.name)
        output = self.find(event, event.name, event.stamp)
        if output and output.stamp[INODE] == event.stamp[INODE]:
            self._restamp(output, event)

    def _restamp(self, output: Output, event: Event) -> None:
        """The event changed the file's times, and not its content."""
        output.final = event.stamp if output.final and output.final[CHANGED] == event.changed_before else None
        if output.before and output.before[CHANGED] == event.changed_before:
            output.before = output.stamp = event.stamp
            return
        self.watcher.confirm(output)
        if output.stamp[CHANGED] == event.changed_before and isinstance(output.result, bytes):
            output.stamp = event.stamp
            self.watcher.send(output)
        else:
            self.watcher.watch(output, QUIET)

    def _link(self, event: Event) -> None:
        self.inputs.file_moved(event, event.second)
        source = self.find(event, event.name, event.stamp) if event.name else None
        is_own = not event.name or (source is not None and self._is_own(source, event.scope, event.stamp))
        if source:
            self._restamp(source, event)
        self.arrive(event, event.name, event.second, event.stamp, is_own)
        if len(self._linked) < MAX_LINKED:
            twins = self._linked.setdefault(event.stamp[INODE], [])
            twins[:] = filter(None, {*twins[-16:], source, self.outputs.get(event.second)})

    def _rename(self, event: Event) -> None:
        if event.name == event.second:
            return
        if event.flags & (journal.DIRECTORY | journal.EXCHANGE):
            self.moves.rename(event)
        elif event.flags & journal.SPECIAL:
            self.vacate(event, event.second)
        else:
            self.find(event, event.name, event.stamp)
            self.move_file(event, self.take(event.name))

    def _moved(self, event: Event) -> None:
        self.find(event, event.name, event.stamp)

    def move_file(self, event: Event, taken: list[Output]) -> None:
        self.inputs.file_moved(event, event.second)
        output = taken[0] if taken else None
        if output and self._is_own(output, event.scope, event.stamp):
            self.watcher.confirm(output)
            if output.stamp[CHANGED] != event.changed_before and isinstance(output.result, bytes):
                output.result = NOT_YET
            output.stamp = event.stamp
            self.move(output, event, event.second)
            return
        if output and not output.before and not output.closed and self.watcher.is_same_file(output, event.stamp):
            self._hand_over(output, event.second, event.stamp)
        elif output:
            self.watcher.drop(output)
        self.arrive(event, event.name, event.second, event.stamp)

    def move(self, output: Output, event: Event, path: bytes) -> None:
        """The output has been taken from the table."""
        if self.paths.is_lineage(path, event.stamp[DEVICE]):
            output.path = path
            if output.sent:
                self.watcher.send(output)
            self._place(output, event, SOON)
        else:
            self.watcher.drop(output)
            if output.sent:
                self.watcher.send(output, "withdrawn")

    def arrive(self, event: Event, old: bytes, new: bytes, stamp: Stamp, is_own: bool = False) -> None:
        """A file that was not an output has a new name, so it is one now, and what it held is an input."""
        device = stamp[DEVICE]
        if not is_own and self.paths.is_lineage(old, device):
            before = changed_at(stamp, event.changed_before) if stamp is event.stamp else stamp
            self.inputs.add(event.scope, old, before, event.at)
        if self.paths.is_lineage(new, device) and not (old and self.paths.is_secret(old, device)):
            self._add_output(event, new, stamp, SOON)
        else:
            self.vacate(event, new)

    def vacate(self, event: Event, path: bytes) -> None:
        for output in self.take(path):
            self._retire(output, event)

    def take(self, path: bytes) -> list[Output]:
        if self._moves:
            self._moves.vacated(path)
        return self.outputs.take(path)

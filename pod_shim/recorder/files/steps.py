"""What each of the workload's steps means for its inputs and outputs."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Callable

from pod_shim.protocol import journal
from pod_shim.protocol.file_names import cached_hub_uri
from pod_shim.protocol.journal import CHANGED, DEVICE, INODE, MODIFIED, SIZE, Event, Stamp, changed_at
from pod_shim.recorder.files.hashing import CHANGED_FIRST, NOT_YET, STILL_WRITTEN, resolve
from pod_shim.recorder.files.output import Output, State
from pod_shim.recorder.files.output_table import OutputTable
from pod_shim.recorder.files.quiet import QUIET, SOON

if TYPE_CHECKING:
    from pod_shim.recorder.files.hashing import Hasher
    from pod_shim.recorder.files.inputs import Inputs
    from pod_shim.recorder.files.moves import Moves
    from pod_shim.recorder.files.paths import Paths
    from pod_shim.recorder.files.watcher import Watcher
    from pod_shim.recorder.transport.sender import Sender
    from pod_shim.recorder.workers import Workers

MAX_LINKED = 10_000
# Elsewhere the times may still move after a close, as a server gets the last of the data.
_LOCAL_DISKS = (b"ext3", b"ext4", b"xfs", b"btrfs", b"overlay", b"tmpfs")


def _name_on_hub(event: Event) -> bytes:
    """The hub's cache keeps a file under its hash. Only the link to it says which file of which revision it is."""
    return os.path.normpath(event.second) if event.second and cached_hub_uri(os.fsdecode(event.second)) else b""


class Files:
    def __init__(
        self,
        paths: Paths,
        hasher: Hasher,
        workers: Workers,
        inputs: Inputs,
        watcher: Watcher,
        sender: Sender,
        started: int,
    ) -> None:
        self.paths, self._hasher, self.workers = paths, hasher, workers
        self.inputs, self.watcher, self.sender = inputs, watcher, sender
        self._started = started
        self.outputs = OutputTable()
        self._linked: dict[int, list[Output]] = {}  # By inode: a write through one name changes them all.
        self._moves: Moves | None = None
        watcher.search = lambda visit: self.moves.search_for(visit)
        self.handlers: dict[int, Callable[[Event], None]] = {
            journal.READ: self.read,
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
            from pod_shim.recorder.files.moves import Moves

            self._moves = Moves(self)
        return self._moves

    def busy_scopes(self) -> set[str]:
        scopes = {*self.inputs.busy_scopes(), *self.watcher.busy_scopes()}
        if self._moves:
            scopes.update(event.scope for event in self._moves.arrivals.values())
        return scopes

    def find(self, event: Event, path: bytes, stamp: Stamp) -> Output | None:
        """The output at this path. It may have got there by a rename that we did not see."""
        output = self.outputs.get(path)
        if output and output.stamp[INODE] in (0, stamp[INODE]):
            return output
        moved = self.outputs.with_inode(stamp)
        has_one_name = not event.flags & journal.LINKED
        if moved and has_one_name and not moved.original and self.watcher.is_same_file(moved, stamp):
            self.outputs.take(moved.path)
            moved.forget_close()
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

    def read(self, event: Event) -> None:
        if event.flags & journal.DELETED:
            self._notice_rewrite(event)
        elif self.paths.is_lineage(event.name, event.stamp[DEVICE], event.second):
            output = self.find(event, event.name, event.stamp)
            if output and self._is_own(output, event.scope, event.stamp):
                self.watcher.confirm(output)
                return
            if event.flags & journal.AT_CLOSE:
                self._notice_rewrite(event)
            self.inputs.add(event.scope, event.name, event.stamp, event.at, _name_on_hub(event))
        elif event.name.endswith(b".pyc"):
            folder, cached, name = event.name.rpartition(b"/__pycache__/")
            source = b"%s/%s.py" % (folder, name.partition(b".")[0])
            if cached and self.paths.is_lineage(source, event.stamp[DEVICE]):
                self.workers.quick((resolve, (source,), self._read_source, event))

    def _notice_rewrite(self, event: Event) -> None:
        if self.inputs.distrust_if_rewritten(event) and not self.paths.is_log(event.name):
            self.sender.gap("InputRewritten", f"{os.fsdecode(event.name)} was rewritten while the task had it open")

    def _read_source(self, event: Event, source: tuple[bytes, Stamp] | None) -> None:
        """Python runs a module's compiled copy without opening the module, which is the input all the same."""
        if source and source[1][CHANGED] < event.at and source[0].endswith(b".py"):  # It is late to tell of a move.
            self.read(event._replace(name=source[0], second=b"", stamp=source[1], flags=journal.LINKED))

    def _is_own(self, output: Output, scope: str, stamp: Stamp) -> bool:
        """Whether this scope produced what the file holds at `stamp`."""
        return output.scope == scope and self.watcher.is_same_file(output, stamp) and not output.is_untouched_at(stamp)

    def _write(self, event: Event) -> None:
        path, stamp = event.name, event.stamp
        if not self.paths.is_lineage(path, stamp[DEVICE], event.second):
            return
        if event.flags & journal.LINKED:
            self._open_twins(event)
        if event.flags & journal.AT_CLOSE:
            self._written_unseen(event)
        elif event.flags & (journal.EMPTIED | journal.PLANNED):
            if event.flags & journal.UNREAD and (tried := self.outputs.get(path)) and tried.original:
                self.inputs.withdraw(event.scope, path, tried.original.opened)
            self._add_output(event, path, stamp, QUIET).open()
        else:
            self._open_existing(event)

    def _open_twins(self, event: Event) -> None:
        for twin in self._linked.get(event.stamp[INODE], ()):
            if twin.path != event.name and self.outputs.get(twin.path) is twin:
                twin.found_open()
                self.watcher.watch(twin, QUIET)

    def _open_existing(self, event: Event) -> None:
        path, stamp = event.name, event.stamp
        output = self.find(event, path, stamp)
        if output and not self.watcher.is_same_file(output, stamp):
            output = None
        if output and output.scope != event.scope:
            self.outputs.take(path)
            self._hand_over(output, path, stamp)
            output = None
        if not output:
            output = Output(event.scope, path, stamp, event.at, existed=True)
            self._place(output, event, QUIET)
        output.open()
        output.forget_writer()
        self.watcher.watch(output, QUIET, owed=not output.original and output.result != STILL_WRITTEN)
        if event.flags & journal.READABLE and stamp[SIZE] and output.original and output.original.stamp == stamp:
            self.inputs.add(event.scope, path, stamp, event.at)

    def _written_unseen(self, event: Event) -> None:
        """A descriptor for writing was closed. Most are copies of one whose open we saw."""
        path, stamp = event.name, event.stamp
        known = self.find(event, path, stamp)
        if known and self.watcher.is_same_file(known, stamp):
            return
        if path.startswith(b"/dev/shm/"):  # libc opens shared memory by itself.
            return
        if stamp[CHANGED] < self._started:
            self.inputs.add(event.scope, path, stamp, event.at)
            return
        self._add_output(event, path, stamp, QUIET)
        message = f"{os.fsdecode(path)} was opened for writing by an inline system call, so what it held is unknown"
        self.sender.gap("OpenNotSeen", message)

    def _closed(self, event: Event) -> None:
        output = self.outputs.with_inode(event.stamp)
        if output and output.writers and not event.flags & journal.LINKED:
            output.close(event.stamp)
            if not self.paths.is_on(_LOCAL_DISKS, event.stamp[DEVICE]):
                output.forget_close()
            if output.original and self._is_own(output, output.scope, event.stamp):
                self.watcher.confirm(output)
                self.watcher.watch(output, QUIET)

    def _hand_over(self, output: Output, path: bytes, stamp: Stamp) -> None:
        """Another scope goes on with the file, so this one's version is the one at `stamp`."""

        def hashed(_: None, result: bytes | str) -> None:
            output.end_as(stamp, result)
            self.watcher.tell(output)

        self.watcher.drop(output)
        if output.original or output.state is State.SETTLED:
            return
        refusal = self._hasher.refusal(output.path, stamp, is_output=True)
        hashed(None, refusal or NOT_YET)
        if not refusal:
            self._hasher.submit(path, stamp, hashed, None, first=True)

    def _add_output(self, event: Event, path: bytes, stamp: Stamp, delay: float) -> Output:
        output = Output(event.scope, path, stamp, event.at, writer=event.process)
        self._place(output, event, delay)
        return output

    def _place(self, output: Output, event: Event, delay: float) -> None:
        for replaced in self.take(output.path):
            if replaced.path == output.path and output.succeed(replaced):
                self.watcher.drop(replaced)
            else:
                self._retire(replaced, event)
        self.outputs.put(output)
        if event.flags & journal.LINKED and output.stamp[INODE] in self._linked:
            self._linked[output.stamp[INODE]].append(output)
        self.watcher.watch(output, delay, owed=output.result != STILL_WRITTEN)

    def _retire(self, output: Output, event: Event) -> None:
        if output.scope != event.scope and not output.original and not output.is_hashed:
            self.watcher.drop(output)  # It was no scratch file, since it outlived its task.
            same_file = event.kind == journal.REMOVE
            output.end_as(event.stamp if same_file else output.stamp, CHANGED_FIRST)
            self.watcher.tell(output, "superseded", size_known=same_file)
        else:
            self.watcher.retire(output, event.at)

    def _map(self, event: Event) -> None:
        output = self.find(event, event.name, event.stamp)
        if output:
            was_hashed = output.is_hashed
            output.map()
            if output.original and self.paths.is_on(b"tmpfs", event.stamp[DEVICE]):
                self.inputs.distrust(event)
            self.watcher.watch(output, QUIET, owed=was_hashed)

    def _remove(self, event: Event) -> None:
        self.find(event, event.name, event.stamp)
        self.vacate(event, event.name)

    def _touch(self, event: Event) -> None:
        self.inputs.file_moved(event, event.name)
        output = self.find(event, event.name, event.stamp)
        if output and output.stamp[INODE] == event.stamp[INODE]:
            self._restamp(output, event)

    def _restamp(self, output: Output, event: Event) -> None:
        if not output.touch(event.stamp, event.changed_before):
            self.watcher.confirm(output)
            self.watcher.watch(output, QUIET)
        elif output.is_hashed:
            self.watcher.tell(output)

    def _link(self, event: Event) -> None:
        self.inputs.file_moved(event, event.second)
        source = self.find(event, event.name, event.stamp) if event.name else None
        is_own = not event.name or (source is not None and self._is_own(source, event.scope, event.stamp))
        if source:
            source.forget_close()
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
            output.rename(event.stamp, event.changed_before)
            self.move(output, event, event.second)
            return
        if output and self.watcher.is_same_file(output, event.stamp):
            self._hand_over(output, event.second, event.stamp)
        elif output:
            self.watcher.drop(output)
        self.arrive(event, event.name, event.second, event.stamp)

    def move(self, output: Output, event: Event, path: bytes) -> None:
        """The output has been taken from the table."""
        if self.paths.is_lineage(path, event.stamp[DEVICE]):
            output.move_to(path)
            if output.told:
                self.watcher.tell(output)
            self._place(output, event, SOON)
        else:
            self.watcher.drop(output)
            if output.told:
                self.watcher.tell(output, "withdrawn")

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

"""The files that the workload may have written, by path."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Iterator

from pod_shim.journal import CHANGED, INODE, MODIFIED, SIZE
from pod_shim.recorder.hashing import NOT_YET

if TYPE_CHECKING:
    from pod_shim.journal import Stamp
    from pod_shim.recorder.shelf import Shelf

MAX_IN_MEMORY = 16_000


class Output:
    __slots__ = (
        "at", "before", "closed", "due", "final", "hashing", "input_at", "mapped", "open", "path", "result",
        "result_at", "scan_at", "scope", "seen_at", "sent", "stamp", "turn", "version", "versions", "writers",
    )  # fmt: skip

    def __init__(self, version: int, scope: str, path: bytes, stamp: Stamp, at: int) -> None:
        self.version, self.scope, self.path = version, scope, path
        self.stamp = stamp  # As last seen, at `seen_at`.
        self.at = self.seen_at = at
        self.before: Stamp | None = None  # Of a file that existed, until it is seen to have changed.
        self.input_at = 0  # When that file was opened.
        self.result: bytes | str = NOT_YET  # For `stamp`.
        self.result_at = 0
        self.sent = False
        self.mapped = False
        self.open = True  # As far as we know.
        self.closed = False  # And dealt with: any later change is not ours, unless the journal says so.
        self.versions = 0  # How many were hashed at this path in quick succession.
        self.due = self.scan_at = 0.0
        self.turn = 0  # Counts events, to tell when a worker's answer is out of date.
        self.hashing = False
        self.writers = 0  # Opens for writing whose close the probe has not seen.
        self.final: Stamp | None = None  # As the workload left it. A later write is someone else's.

    def was_overwritten(self, stamp: Stamp) -> bool:
        """Between the workload's last close and this stamp, which may be an old event's. Backdating is no write."""
        final = self.stamp if self.closed else self.final
        if not final or stamp[CHANGED] <= final[CHANGED]:
            return False
        if self.closed:
            return stamp[:CHANGED] != final[:CHANGED]
        return stamp[SIZE] != final[SIZE] or stamp[MODIFIED] > max(final[MODIFIED], final[CHANGED])

    def next_turn(self) -> None:
        self.turn += 1
        self.hashing = False


class OutputTable:
    """A tree of folders, so that renaming one costs no more than its own files."""

    def __init__(self) -> None:
        self._root: dict[bytes, Any] = {}
        self._by_inode: dict[int, Output] = {}
        self._size = 0
        self._shelve_at = MAX_IN_MEMORY
        self._shelf: Shelf | None = None

    def get(self, path: bytes) -> Output | None:
        node: Any = self._root
        for name in path[1:].split(b"/"):
            node = node.get(name) if type(node) is dict else None
            if node is None:
                return self._put_back(self._shelf.take(path)) if self._shelf else None
        return node if type(node) is Output else None

    def with_inode(self, stamp: Stamp) -> Output | None:
        output = self._by_inode.get(stamp[INODE])
        if not output and self._shelf:
            output = self._put_back(self._shelf.take_inode(stamp[INODE]))
        return output if output and output.stamp[:SIZE] == stamp[:SIZE] else None

    def put(self, output: Output) -> None:
        *folders, name = output.path[1:].split(b"/")
        node = self._root
        for folder in folders:
            if type(node.get(folder)) is not dict:
                node[folder] = {}
            node = node[folder]
        node[name] = self._by_inode[output.stamp[INODE]] = output
        self._size += 1

    def take(self, path: bytes) -> list[Output]:
        """Removes the file at this path, or all below it."""
        return [*self._take_from_memory(path), *(self._shelf.take(path, below=True) if self._shelf else ())]

    def shelve(self, folder: str) -> None:
        """Moves closed outputs to disk once there are very many."""
        if self._size < self._shelve_at:
            return
        closed = [output for output in _below(self._root) if output.closed]
        if not self._shelf:
            from pod_shim.recorder.shelf import open_shelf

            self._shelf = open_shelf(folder)
        if self._shelf and self._shelf.add(closed):
            for output in closed:
                self._take_from_memory(output.path)
            self._by_inode = dict(self._by_inode)  # A dictionary never shrinks.
        self._shelve_at = max(MAX_IN_MEMORY, self._size * 5 // 4)

    def __iter__(self) -> Iterator[Output]:
        yield from _below(self._root)
        yield from self._shelf or ()

    def _put_back(self, outputs: list[Output]) -> Output | None:
        for output in outputs:
            self.put(output)
        return outputs[0] if outputs else None

    def _take_from_memory(self, path: bytes) -> list[Output]:
        names = path[1:].split(b"/")
        nodes: list[Any] = [self._root]
        for name in names:
            if type(nodes[-1]) is not dict or name not in nodes[-1]:
                return []
            nodes.append(nodes[-1][name])
        for node, name in zip(nodes[-2::-1], reversed(names)):
            del node[name]
            if node:
                break
        taken = list(_below(nodes[-1]))
        for output in taken:
            if self._by_inode.get(output.stamp[INODE]) is output:
                del self._by_inode[output.stamp[INODE]]
        self._size -= len(taken)
        return taken


def _below(top: Any) -> Iterator[Output]:
    stack = [top]
    while stack:
        node = stack.pop()
        if type(node) is dict:
            stack += reversed(list(node.values()))
        else:
            yield node

"""The files that the workload may have written, by path."""

from __future__ import annotations

from typing import TYPE_CHECKING, Iterator

from pod_shim.protocol.journal import INODE, SIZE
from pod_shim.recorder.files.output import Output, State

if TYPE_CHECKING:
    from pod_shim.protocol.journal import Stamp
    from pod_shim.recorder.files.outputs_on_disk import OutputsOnDisk

MAX_IN_MEMORY = 16_000


class OutputTable:
    def __init__(self) -> None:
        self._by_path: dict[bytes, Output] = {}
        self._by_inode: dict[int, Output] = {}
        # The paths of the outputs and folders in each folder, so that renaming one costs no more than its own files.
        self._children: dict[bytes, dict[bytes, None]] = {}
        self._spill_at = MAX_IN_MEMORY
        self._on_disk: OutputsOnDisk | None = None

    def get(self, path: bytes) -> Output | None:
        output = self._by_path.get(path)
        if not output and self._on_disk:
            return self._put_back(self._on_disk.take(path))
        return output

    def with_inode(self, stamp: Stamp) -> Output | None:
        output = self._by_inode.get(stamp[INODE])
        if not output and self._on_disk:
            output = self._put_back(self._on_disk.take_inode(stamp[INODE]))
        return output if output and output.stamp[:SIZE] == stamp[:SIZE] else None

    def put(self, output: Output) -> None:
        self._by_path[output.path] = self._by_inode[output.stamp[INODE]] = output
        self._join_folder(output.path)

    def take(self, path: bytes) -> list[Output]:
        """Removes the file at this path, or all below it."""
        taken = self._on_disk.take(path, below=True) if self._on_disk else []
        if path in self._by_path or path in self._children:
            self._leave_folder(path)
            taken[:0] = self._take_below(path)
        return taken

    def spill(self, folder: str) -> None:
        """Moves settled outputs to disk once there are very many."""
        if len(self._by_path) < self._spill_at:
            return
        if not self._on_disk:
            from pod_shim.recorder.files.outputs_on_disk import open_outputs_on_disk

            self._on_disk = open_outputs_on_disk(folder)
        outputs = self._by_path.values()
        if self._on_disk and self._on_disk.add([output for output in outputs if output.state is State.SETTLED]):
            self._by_path, self._by_inode, self._children = {}, {}, {}
            self._put_back([output for output in outputs if output.state is not State.SETTLED])
        self._spill_at = max(MAX_IN_MEMORY, len(self._by_path) * 5 // 4)

    def __iter__(self) -> Iterator[Output]:
        """Those in memory. The record has all that is known of the others, and a look at each would take long.

        The table may change meanwhile.
        """
        return (output for output in list(self._by_path.values()) if self._by_path.get(output.path) is output)

    def _put_back(self, outputs: list[Output]) -> Output | None:
        for output in outputs:
            self.put(output)
        return outputs[0] if outputs else None

    def _join_folder(self, path: bytes) -> None:
        while path:
            folder = path.rpartition(b"/")[0]
            if folder in self._children:
                self._children[folder][path] = None
                return
            self._by_path.pop(folder, None)  # A file of that name is gone.
            self._children[folder] = {path: None}
            path = folder

    def _leave_folder(self, path: bytes) -> None:
        while path:
            folder = path.rpartition(b"/")[0]
            del self._children[folder][path]
            if self._children[folder]:
                return
            del self._children[folder]
            path = folder

    def _take_below(self, top: bytes) -> list[Output]:
        taken, paths = [], [top]
        while paths:
            path = paths.pop()
            paths += reversed(self._children.pop(path, {}))
            if output := self._by_path.pop(path, None):
                taken.append(output)
                if self._by_inode.get(output.stamp[INODE]) is output:
                    del self._by_inode[output.stamp[INODE]]
        return taken

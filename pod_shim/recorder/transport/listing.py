"""Decides which files get an entry of their own, and which are summed up by folder to keep to the log's budget."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pod_shim.protocol.frames import FileRow
from pod_shim.recorder.files.hashing import GONE, LEFT_TO_RANKS, OVER_BUDGET
from pod_shim.recorder.files.paths import is_lock
from pod_shim.recorder.transport.coverage import Coverage

if TYPE_CHECKING:
    from pod_shim.protocol.records import Record
    from pod_shim.recorder.transport.rollups import Rollups
    from pod_shim.recorder.transport.sender import Sender
    from pod_shim.recorder.transport.spares import Spares
    from pod_shim.recorder.workers import Workers

_ROLLED_UP = ("OutputsRolledUp", "some outputs are only summed by folder: raise --log-budget, or use a collector")
UNLISTED = 0  # The version of a row that is part of a rollup.
_ROW_COST, _ENTRY_COST = 60, 256  # Bytes of log for a file among many, and for one that is sent by itself.
_FEWEST_SPARES = 256
_USEFUL_RESERVE = 48 << 10  # Holds the fewest spares, and some sums and names.
_NAMING_TIME = 2.0  # Seconds.


class Listing:
    """Past a quarter of the budget, inputs are held back until it is known whether they all fit. If they do not, the
    rest of the budget is better spent on the names of all than on the entries of some.
    """

    def __init__(self, sender: Sender, budget: int) -> None:
        self._sender, self._budget = sender, budget
        # For rollups, their names, and the files that stand out.
        self._reserve = max(budget // 8, min(budget // 3, _USEFUL_RESERVE))
        self._room = budget - self._reserve
        self.used = 0  # Bytes of log, as of the last frame.
        self._held: dict[int, FileRow] = {}
        self._held_in_vain: set[int] = set()  # The versions of those that were then rolled up.
        self._has_too_many_inputs = False
        self._coverage = Coverage()
        self._rollups: Rollups | None = None
        self._spares: dict[str, Spares] = {}
        self._spared: dict[int, bytes] = {}  # By version, the paths of outputs that are listed past the room.

    @property
    def busy(self) -> bool:
        return bool(self._rollups and self._rollups.checking)

    def might_fill(self, unsent: int) -> bool:
        """Whether so many more bytes would take the last of the room. Only sending them shows what they really take."""
        return self.used < self._room <= self.used + unsent

    def lists(self, side: str, path: bytes, size: int) -> bool:
        """Whether a new file gets an entry of its own, and is not rolled up. Each yes past the room is one less."""
        if self._has_room(side):
            return True
        if side not in self._spares:
            from pod_shim.recorder.transport.spares import Spares

            entries = max(self._reserve // _ENTRY_COST, _FEWEST_SPARES)
            self._spares[side] = Spares(entries if side == "out" else entries // 4)
        return self._spares[side].take(path, size)

    def input(self, row: FileRow, is_listed: bool) -> bool:
        """With its first result. Returns whether it has an entry, or may yet get one."""
        self._coverage.add(row)
        if is_listed or self.used < self._budget // 4 or not self._has_room("in"):
            return self._list_or_roll_up(row, is_listed)
        self._held[row.version] = row
        self._sender.count(row.scope, row.result)
        if self.used + len(self._held) * _ROW_COST > self._room:
            self._has_too_many_inputs = True
            self._release()
        return True

    def correct_input(self, row: FileRow, told: bytes | str, is_listed: bool) -> None:
        """Says `row` in place of the result that was `told` of the same input."""
        if row.state == "withdrawn":
            self._coverage.add(row, sign=-1)
        if is_listed and row.version not in self._held_in_vain:
            self._held.pop(row.version, None)
            self._sender.file(row)
            return
        self._take_back(row._replace(result=told))
        if row.state != "withdrawn":
            self.roll_up(row)

    def output(self, row: FileRow, told: FileRow | None) -> FileRow | None:
        """Says `row` in place of what was `told` of the same output. Returns what the record says from now on."""
        version = told.version if told else UNLISTED
        if told and told.state == "current":
            self._coverage.add(told, sign=-1)
        if told and version == UNLISTED:
            self._take_back(told)
        if row.state == "withdrawn":
            self._withdraw(row.scope, version)
            return None
        if row.state == "current":
            self._coverage.add(row)
        # A spare entry serves for one path. Saying it again after each move would take the budget many times over.
        is_spare = not self._has_room("out")
        if self._spared.get(version) == row.path or self.lists("out", row.path, row.size or 0):
            row = row._replace(version=version or self._sender.new_version())
            if is_spare:
                self._spared[row.version] = row.path
            self._sender.file(row)
            return row
        self._withdraw(row.scope, version)
        if row.state != "current":
            self._sender.gap(*_ROLLED_UP)
            return None
        self.roll_up(row)
        return row

    def roll_up(self, row: FileRow) -> None:
        if is_lock(row.path, row.size or 0):
            return
        self._rolled_up().add(row)
        # No other rank's hash gets into a sum.
        self._sender.count(row.scope, OVER_BUDGET if row.result == LEFT_TO_RANKS else row.result)
        if row.side == "out":
            self._sender.gap(*_ROLLED_UP)

    def settle(self, workers: Workers) -> None:
        """No more files are expected soon."""
        self._release()
        if self._rollups:
            self._rollups.check(self._coverage, workers)

    def take_sums(self, at_once: bool) -> list[Record]:
        if at_once:
            self._release()
        return self._rollups.take_sums(at_once) if self._rollups else []

    def take_names(self, is_last: bool, longest: int) -> list[Record]:
        if not self._rollups:
            return []
        room = (self._budget - self.used) * 2 // 3  # Sealing and Base64 take the rest.
        if not is_last:
            room //= 2  # The other half is for those to come.
        return list(self._rollups.take_names(room, longest, _NAMING_TIME, self._sender.secrets))

    def _take_back(self, told: FileRow) -> None:
        if not is_lock(told.path, told.size or 0):
            self._rolled_up().add(told, sign=-1)
            self._sender.expect(told.scope)

    def _has_room(self, side: str) -> bool:
        return self.used < self._room and not (side == "in" and self._has_too_many_inputs)

    def _release(self) -> None:
        held, self._held = self._held, {}
        for version, row in held.items():
            if not self._list_or_roll_up(row, is_listed=False):
                self._held_in_vain.add(version)

    def _list_or_roll_up(self, row: FileRow, is_listed: bool) -> bool:
        if is_listed or self.lists(row.side, row.path, row.size or 0):
            self._sender.file(row)
            return True
        self.roll_up(row)
        return False

    def _withdraw(self, scope: str, version: int) -> None:
        """By a row that says nothing else, and so takes about two bytes of log."""
        if version != UNLISTED:
            self._sender.file(FileRow(scope, "out", version, b"/withdrawn", 0, 0, 0, GONE, "withdrawn"))

    def _rolled_up(self) -> Rollups:
        if not self._rollups:
            from pod_shim.recorder.transport.rollups import Rollups

            self._rollups = Rollups(self._reserve)
        return self._rollups

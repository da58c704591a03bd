"""Shares the hashing of a data set among ranks, which cannot ask each other.

Each file is in one rank's share. A rank hashes its own as they come, and at the end those of the next ranks, as far as
its budget goes: they may not have read the same files.
"""

from __future__ import annotations

import re
import zlib
from itertools import groupby
from typing import TYPE_CHECKING

from pod_shim.protocol.journal import SIZE

if TYPE_CHECKING:
    from pod_shim.recorder.files.inputs import Input

_GOLDEN = 0x9E3779B97F4A7C15  # Its multiples spread any run of numbers evenly.
_MOST_LEFT = 100_000


class Shares:
    def __init__(self, rank: int, ranks: int, budget: int) -> None:
        self._rank, self._ranks, self._budget = rank, ranks, budget
        self.fresh: list[Input] = []
        self._left: list[Input] = []
        self._seen = 0

    def add(self, item: Input) -> None:
        self.fresh.append(item)
        self._seen += item.stamp[SIZE]

    def choose(self, room: int, is_end: bool) -> tuple[list[Input], list[Input]]:
        """Those to hash now, and those that are newly left to the others."""
        fresh, self.fresh = self.fresh, []
        candidates = fresh + self._left if is_end else fresh
        takes_others = is_end or self._seen <= self._budget // 2
        chosen: dict[Input, None] = {}
        for distance, items in groupby(sorted(candidates, key=self._distance), self._distance):
            share = sorted(items, key=lambda item: item.stamp[SIZE])
            # Two ranks have had their turn at a further share, so part of one would only be a third copy.
            if (distance and not takes_others) or (distance > 1 and sum(item.stamp[SIZE] for item in share) > room):
                break
            for item in share:
                if item.stamp[SIZE] <= room:
                    room -= item.stamp[SIZE]
                    chosen[item] = None
        left = [item for item in fresh if item not in chosen]
        self._left = [] if is_end else [*self._left, *left][:_MOST_LEFT]
        return list(chosen), left

    def _distance(self, item: Input) -> int:
        """Shards are numbered, which lets their shares be more even than chance would."""
        numbers, letters = re.findall(rb"\d{1,18}", item.listed_as), re.sub(rb"\d", b"", item.listed_as)
        spread = (sum(map(int, numbers)) + zlib.crc32(letters)) * _GOLDEN % 2**64
        owner = spread * self._ranks // 2**64
        return (owner - self._rank) % self._ranks

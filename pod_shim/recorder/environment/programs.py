"""Notes the commands of the Pythons that a shell ran, since the container's own may say only `bash train.sh`."""

from __future__ import annotations

import os
import re
from typing import TYPE_CHECKING, Mapping

from pod_shim.protocol.frames import LEFT_OUT
from pod_shim.recorder.recent import remember
from pod_shim.redaction import MASK
from pod_shim.redaction.harmless import is_harmless

if TYPE_CHECKING:
    from pod_shim.recorder.transport.sender import Sender

MAX_PROGRAMS, _LONGEST = 16, 2000
_SWITCH = "[bBdEiIOPqRsSuvx]"
_INTERPRETERS_OPTION = rf"-{_SWITCH}+ |-{_SWITCH}*[WX] ?\S+ "
_INLINE_CODE = rf"-{_SWITCH}*c"
_LIBRARYS_WORKER = r"(?:[^\s-]\S*/|/)?(?:site|dist)-packages/"  # Such as Ray's.
_NO_PROGRAM_OF_THE_USERS = f"(?:{_INTERPRETERS_OPTION})*(?:{_INLINE_CODE}|{_LIBRARYS_WORKER})"


class Programs:
    def __init__(self, environment: Mapping[str, str], sender: Sender) -> None:
        self._environment, self._sender = environment, sender
        self.command = ""  # The container's own.
        self._pythons: dict[int, None] = {}  # Their processes, the oldest first.
        self._seen: list[list[str]] = []
        self._told = 0

    def add(self, process: int, parent: int, words: list[str]) -> None:
        """What one Python starts, such as a worker or a rank, follows from that one's own command."""
        is_outermost = parent not in self._pythons
        remember(self._pythons, process, None)
        if not is_outermost or len(self._seen) > MAX_PROGRAMS or not self._is_news(words):
            return
        self._seen.append(words)
        if len(self._seen) == 1 and self._is_the_command(words):
            return  # It is worth listing only beside another.
        for each in self._seen[self._told :]:
            self._told += 1
            command = _shortened(self._masked(each)) if self._told <= MAX_PROGRAMS else [LEFT_OUT]
            self._sender.record({"t": "program", "command": command})

    def _is_news(self, words: list[str]) -> bool:
        is_the_users = len(words) > 1 and not re.match(_NO_PROGRAM_OF_THE_USERS, " ".join(words[1:]))
        return is_the_users and words not in self._seen

    def _is_the_command(self, words: list[str]) -> bool:
        """A script that is the container's command has its interpreter and its folder put in front."""
        as_typed = " ".join([os.path.basename(words[1]), *words[2:]])
        return self.command.endswith(as_typed) and not re.search(r"\.sh\b", self.command)

    def _masked(self, words: list[str]) -> list[str]:
        """A shell may have put anything into them, so each must be as plainly harmless as a variable's value."""
        secrets, masked = self._sender.secrets, []
        withheld = {value.strip() for name, value in self._environment.items() if secrets.variable(name, value) == MASK}
        for word in secrets.arguments(words):
            flag, equals, value = word.partition("=")
            if word in withheld or not is_harmless(flag):
                masked.append(MASK)
            elif equals and (value in withheld or not is_harmless(value)):
                masked.append(f"{flag}={MASK}")
            else:
                masked.append(word)
        return masked


def _shortened(words: list[str]) -> list[str]:
    """So that they fit a frame."""
    size = 0
    for count, word in enumerate(words):
        size += len(word.encode(errors="replace")) + 3
        if size > _LONGEST:
            return [*words[:count], LEFT_OUT]
    return words

"""The names of a remote's entries. Each ends in a digest of its content, so two writers never disagree on one."""

from __future__ import annotations

import re
from hashlib import sha256
from typing import NamedTuple

from pod_shim.protocol.collector import EVENT_PREFIX, PART_PREFIX

ENTRY_PREFIXES = ("run.", "bigrun.", PART_PREFIX, EVENT_PREFIX)
_RUN = re.compile(r"(run|bigrun)\.([a-z0-9_-]{0,63})\.([0-9]{1,12})\.([A-Za-z0-9]{1,64})\.([0-9a-f]{32})")
_EVENT = re.compile(re.escape(EVENT_PREFIX) + "[0-9a-f]{32}")


class RunName(NamedTuple):
    """It says enough to choose among runs without reading them."""

    has_parts: bool
    namespace: str
    seconds: int  # When the run began.
    run: str
    digest: str

    def __str__(self) -> str:
        return f"{'bigrun' if self.has_parts else 'run'}.{self.namespace}.{self.seconds}.{self.run}.{self.digest}"

    @classmethod
    def parse(cls, name: str) -> RunName | None:
        found = _RUN.fullmatch(name)
        return found and cls(found[1] == "bigrun", found[2], int(found[3]), found[4], found[5])


def digest_of(content: bytes) -> str:
    return sha256(content).hexdigest()[:32]


def in_a_name(namespace: str) -> str:
    return re.sub(r"[^a-z0-9-]", "_", namespace)[:63]


def event_name(event_id: str) -> str:
    return EVENT_PREFIX + event_id


def is_event(name: str) -> bool:
    return bool(_EVENT.fullmatch(name))


def part_name(listing_digest: bytes) -> str:
    return PART_PREFIX + listing_digest.hex()


def digest_in(part: str) -> bytes:
    return bytes.fromhex(part.removeprefix(PART_PREFIX))

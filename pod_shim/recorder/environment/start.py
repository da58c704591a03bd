"""The records that open a stream."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Iterator, Mapping

from pod_shim.protocol.frames import LEFT_OUT, SHORTEST_CUT, Frame, Source, pack
from pod_shim.protocol.layout import CONFIG_VARIABLE, RecorderConfig
from pod_shim.redaction import Secrets, SecretSources, mask_fields

if TYPE_CHECKING:
    from pod_shim.protocol.records import Record, Start

_OURS = (CONFIG_VARIABLE, "LD_AUDIT")


def secrets_of(config: RecorderConfig, environment: Mapping[str, str]) -> Secrets:
    sources = SecretSources(config.secret_variables, config.plain_variables, config.secrets_in_command)
    return Secrets(_theirs(environment), sources)


def _theirs(environment: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in environment.items() if name not in _OURS}


def opening_records(
    start: Start, environment: Mapping[str, str], secrets: Secrets, source: Source, limit: int
) -> Iterator[Record]:
    """Masks secrets. What cannot fit one frame is cut short, and ends in "..."."""

    def fits(record: Any) -> bool:
        return 0 < len(pack(Frame(source, 1 << 30, [record]))) <= limit

    variables = secrets.variables(_theirs(environment))
    start = {
        **start,
        "command": secrets.arguments(start["command"]),
        "environment": variables,
        "cwd": secrets.names([start["cwd"]])[0],
        "labels": mask_fields(start["labels"]),
    }
    if fits(start):
        yield start
        return
    start["environment"] = {}
    longest, declared = 1 << 17, start.get("declared")
    while longest and not fits(start):
        longest = longest * 3 // 4
        command = [_cut(argument, max(longest, SHORTEST_CUT)) for argument in start["command"]]
        start["command"] = command if len(command) <= longest else [*command[:longest], LEFT_OUT]
        start["mounts"] = start["mounts"][:longest]
        start["declared"] = declared and declared[:longest]
        start["labels"] = dict(list(start["labels"].items())[:longest])
    yield start
    groups = [list(variables.items())]
    while groups:
        group = groups.pop()
        if len(group) == 1 and not fits({"t": "environment", "variables": dict(group)}):
            group = [(_cut(group[0][0], 200), _cut(group[0][1], 400))]
        record: Record = {"t": "environment", "variables": dict(group)}
        if len(group) <= 1 or fits(record):
            yield record
        else:
            groups += [group[len(group) // 2 :], group[: len(group) // 2]]


def _cut(text: str, longest: int) -> str:
    return text if len(text) <= longest + len(LEFT_OUT) else text[:longest] + LEFT_OUT

"""Reads the command of curl, wget or aria2c, which has one word a line."""

from __future__ import annotations

import re

_FETCHER = r"(?:.*/)?(curl|wget|aria2c)2?\n"
# With these options it writes more than what it fetched: headers, cookies, a log.
_WRITES_MORE = {
    "curl": r"-[a-zA-Z]*[iIDcwK]|--(include|show-headers|head$|dump|cookie-jar|write-out|trace|stderr|config|etag)",
    "wget": r"-[a-zA-Z]*[oak]|--(output-file|append-output|save-|convert-links)",
    "aria2c": r"-l|--(log|save-)",
}
# With these, what it fetches is not just what one URL holds.
_ASKS_MORE = {
    "curl": r"-[a-zA-Z]*[rdXFTC]|--(range|data|request|form|upload|json|url-query|continue)",
    "wget": r"-[a-zA-Z]*[rmpi]|--(recursive|mirror|page|input|post|method|body|start-pos)",
    "aria2c": r"-i|--input",
}


def is_fetcher(command: str) -> bool:
    return re.match(_FETCHER, command) is not None


def writes_only_downloads(command: str) -> bool:
    return not _has_option(command, _WRITES_MORE)


def only_url(command: str) -> str | None:
    """If all that it does is to save that. The probe cuts a long command short."""
    addresses = re.findall(r"(?m)^https?://.+$", command)
    is_plain = writes_only_downloads(command) and not _has_option(command, _ASKS_MORE)
    asks_for_a_range = re.search(r"(?im)^(\S*[=H])?range:", command)
    if len(addresses) != 1 or not is_plain or asks_for_a_range or not command.endswith("\n"):
        return None
    return None if re.search(r"[\s{}]|/[^/]+/.*\[", addresses[0]) else str(addresses[0])


def _has_option(command: str, options: dict[str, str]) -> bool:
    program = re.match(_FETCHER, command)
    return program is None or re.search(f"(?m)^({options[program[1]]})", command) is not None

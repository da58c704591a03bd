"""Hides variables that came from Kubernetes Secrets, whatever their names, and copies of any secret variable."""

from __future__ import annotations

import re
from typing import Mapping, Sequence

from pod_shim.masking import MASK
from pod_shim.secret_names import hides_nothing, is_secret

_SHORTEST_COPY = 6  # A shorter value turns up in other text by chance.
_RUN = re.compile(r"[A-Za-z0-9+/=]{8,}")
_WORDS = re.compile(r"(?:[A-Z]?[a-z]+|[A-Z]+|\d+)?(?:[+/=](?:[A-Z]?[a-z]+|[A-Z]+|\d+)?)*")
_OF_THE_PLATFORM = re.compile(r"(?:\w*_)?(?:PATH|HOME|PWD|HOSTNAME|ADDR|HOST|RANK)|JOB_COMPLETION_INDEX")


def without_secret_variables(
    command: Sequence[str], environment: Mapping[str, str], names: Sequence[str] = ()
) -> tuple[list[str], dict[str, str]]:
    """Kubernetes makes copies wherever a manifest says $(NAME), and a shell does for $NAME.

    A name that ends in "*" stands for an envFrom, whose variables cannot be told from the image's or a ConfigMap's.
    Of those, the values that look generated are hidden.
    """
    prefixes = tuple(name[:-1] for name in names if name.endswith("*"))

    def is_hidden(name: str, value: str) -> bool:
        is_from_secret = name in names or (name.startswith(prefixes) and _looks_generated(name, value))
        return (is_from_secret and not hides_nothing(value)) or is_secret(name, value)

    secrets = {name: value for name, value in environment.items() if is_hidden(name, value)}
    copied = sorted((value for value in map(str.strip, secrets.values()) if len(value) >= _SHORTEST_COPY), key=len)

    def hidden(text: str) -> str:
        for value in reversed(copied):
            text = text.replace(value, MASK)
        return text

    variables = {name: MASK if name in secrets else hidden(value) for name, value in environment.items()}
    return list(map(hidden, command)), variables


def _looks_generated(name: str, value: str) -> bool:
    is_path = value.startswith("/") and value.count("/") > 1 and "+" not in value
    return not is_path and not _OF_THE_PLATFORM.fullmatch(name) and not all(map(_WORDS.fullmatch, _RUN.findall(value)))

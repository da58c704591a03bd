"""Hides the values that came from Kubernetes Secrets, whatever their variables are called."""

from __future__ import annotations

import re
from typing import Mapping, Sequence

from pod_shim.masking import MASK
from pod_shim.secret_names import hides_nothing

_SHORTEST_COPY = 6  # A shorter value turns up in other text by chance.
_RUN = re.compile(r"[A-Za-z0-9+/=]{8,}")
_WORDS = re.compile(r"(?:[A-Z]?[a-z]+|[A-Z]+|\d+)?(?:[+/=](?:[A-Z]?[a-z]+|[A-Z]+|\d+)?)*")
_OF_THE_PLATFORM = re.compile(r"(?:\w*_)?(?:PATH|HOME|PWD|HOSTNAME|ADDR|HOST|RANK)|JOB_COMPLETION_INDEX")


def without_secret_variables(
    command: Sequence[str], environment: Mapping[str, str], names: Sequence[str]
) -> tuple[list[str], dict[str, str]]:
    """Also hides their copies, which Kubernetes makes wherever a manifest says $(NAME).

    A name that ends in "*" stands for an envFrom, whose variables cannot be told from the image's or a ConfigMap's.
    Of those, the values that look generated are hidden.
    """
    prefixes = tuple(name[:-1] for name in names if name.endswith("*"))
    secrets = {
        name: value
        for name, value in environment.items()
        if (name in names or (name.startswith(prefixes) and _looks_generated(name, value))) and not hides_nothing(value)
    }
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

"""Hides variables that came from Kubernetes Secrets, whatever their names, and copies of any secret variable."""

from __future__ import annotations

import re
from typing import Mapping, Sequence

from pod_shim.masking import MASK
from pod_shim.secret_names import hides_nothing, is_secret

_SHORTEST_COPY = 6  # A shorter value turns up in other text by chance.
# What Kubernetes, operators and base images set.
_OF_THE_PLATFORM = re.compile(
    r"(?:\w*_)?(?:PATH|HOME|PWD|HOSTNAME|ADDR|HOST|PORT|PROTO|TCP|RANK|VERSION)|JOB_COMPLETION_INDEX|WORLD_SIZE|LANG"
    r"|TERM|SHLVL|PYTHON[A-Z]+|(?:KUBERNETES|LC|PET|NVIDIA|NCCL|CUDA|OMP)_\w+"
)


def without_secret_variables(
    command: Sequence[str], environment: Mapping[str, str], names: Sequence[str] = (), plain: Sequence[str] = ()
) -> tuple[list[str], dict[str, str]]:
    """Kubernetes makes copies wherever a manifest says $(NAME), and a shell does for $NAME.

    A name that ends in "*" stands for an envFrom, whose variables cannot be told from the image's or a ConfigMap's.
    So all with that prefix are hidden, except the `plain` ones and the platform's.
    """
    prefixes = tuple(name[:-1] for name in names if name.endswith("*"))

    def is_hidden(name: str, value: str) -> bool:
        may_be_from_secret = name.startswith(prefixes) and name not in plain and not _OF_THE_PLATFORM.fullmatch(name)
        is_from_secret = name in names or may_be_from_secret
        return (is_from_secret and not hides_nothing(value)) or is_secret(name, value)

    secrets = {name: value for name, value in environment.items() if is_hidden(name, value)}
    copied = sorted((value for value in map(str.strip, secrets.values()) if len(value) >= _SHORTEST_COPY), key=len)

    def hidden(text: str) -> str:
        for value in reversed(copied):
            text = text.replace(value, MASK)
        return text

    variables = {name: MASK if name in secrets else hidden(value) for name, value in environment.items()}
    return list(map(hidden, command)), variables

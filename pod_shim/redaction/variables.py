"""Withholds every value of an environment that is not plainly harmless, and the copies of its secrets."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Collection, Mapping, NamedTuple, Sequence

from pod_shim.redaction.harmless import is_all_words, is_harmless, looks_random
from pod_shim.redaction.names import mask_name, may_need_masking
from pod_shim.redaction.suspicion import is_secret_variable
from pod_shim.redaction.text import MASK, mask_arguments, mask_text, spans_of

_SHORTEST_COPY = 6  # A shorter value turns up in other text by chance.
_MOST_COPIES = 500  # Each is searched for in everything.
_PATH_OR_URL = r"[:.~]{0,2}/|[a-z][a-z\d+.:-]{0,40}://"

# Whole names only: a Secret may well hold a DB_HOST or an API_VERSION. Their values often hold generated IDs.
_SET_BY_OPERATORS = """
    JOB_COMPLETION_INDEX RANK LOCAL_RANK NODE_RANK WORLD_SIZE MASTER_ADDR MASTER_PORT WORKER_ADDRS WORKER_PORT TF_CONFIG
    PET_MASTER_ADDR PET_MASTER_PORT PET_NNODES PET_NODE_RANK PET_NPROC_PER_NODE PET_RDZV_BACKEND PET_RDZV_ENDPOINT
    PET_RDZV_ID COORDINATOR_ADDRESS COORDINATOR_PORT NUM_PROCESSES PROCESS_ID VC_TASK_INDEX VK_TASK_INDEX RAY_ADDRESS
    RAY_IP FQ_RAY_IP RAY_PORT RAY_CLUSTER_NAME RAY_CLOUD_INSTANCE_ID RAY_NODE_TYPE_NAME RAY_JOB_SUBMISSION_ID
    POD_NAME POD_NAMESPACE POD_UID POD_IP NODE_NAME
"""
_SET_BY_NODES_AND_IMAGES = """
    HOSTNAME HOME PATH PWD LANG LC_ALL TERM SHLVL LD_LIBRARY_PATH LIBRARY_PATH DEBIAN_FRONTEND KUBERNETES_PORT
    KUBERNETES_SERVICE_HOST KUBERNETES_SERVICE_PORT KUBERNETES_SERVICE_PORT_HTTPS PYTHON_VERSION PYTHON_SHA256
    PYTHONUNBUFFERED PYTHONIOENCODING OMP_NUM_THREADS NVARCH NVIDIA_VISIBLE_DEVICES NVIDIA_DRIVER_CAPABILITIES
    NVIDIA_REQUIRE_CUDA NVIDIA_PRODUCT_NAME NVIDIA_BUILD_ID NVIDIA_PYTORCH_VERSION CUDA_VISIBLE_DEVICES CUDA_HOME
    CUDA_VERSION CUDA_DRIVER_VERSION CUDA_MODULE_LOADING CUBLAS_VERSION CUDNN_VERSION NCCL_VERSION TRT_VERSION
    PYTORCH_VERSION PYTORCH_BUILD_VERSION TORCH_CUDA_ARCH_LIST KUBERNETES_PORT_443_TCP KUBERNETES_PORT_443_TCP_ADDR
    KUBERNETES_PORT_443_TCP_PORT KUBERNETES_PORT_443_TCP_PROTO
"""
_OF_OPERATORS = frozenset(_SET_BY_OPERATORS.split())
_OF_THE_PLATFORM = _OF_OPERATORS.union(_SET_BY_NODES_AND_IMAGES.split())


class SecretSources(NamedTuple):
    """What a container's spec says of where its variables come from."""

    variables: Collection[str] = ()  # From a Secret, or built from one that is. "PREFIX*" stands for an envFrom.
    plain: Collection[str] = ()  # Set by name, and so not by an envFrom.
    in_command: Collection[str] = ()  # Secret ones that the command refers to, as $(NAME).
    is_of_pod: bool = False  # Not of a template, so `plain` has all that an operator added.

    def may_supply(self, name: str, value: str) -> bool:
        """The variables of an envFrom cannot be told from the image's or a ConfigMap's."""
        if name in self.variables:
            return True
        if name in self.plain or not any(entry[-1:] == "*" and name.startswith(entry[:-1]) for entry in self.variables):
            return False
        is_of_platform = name in _OF_THE_PLATFORM and not (self.is_of_pod and name in _OF_OPERATORS)
        return not (is_of_platform and is_harmless(value))


class Secrets:
    """The secrets of one environment. Kubernetes copies them wherever a manifest says $(NAME), as shells do."""

    def __init__(self, environment: Mapping[str, str], sources: SecretSources | None = None) -> None:
        self._sources = sources = sources or SecretSources()
        values = {name: value.strip() for name, value in environment.items() if value.strip("* \n")}
        secret = {value for name, value in values.items() if self._is_secret(name, value)}
        withheld = {value for name, value in values.items() if value not in secret and _may_be_a_key(name, value)}
        copied = _longest_first({value for value in secret | withheld if len(value) >= _SHORTEST_COPY})
        self._copies = _in_every_spelling(copied)
        self._copies_in_command = _longest_first({values[name] for name in sources.in_command if name in values})
        # A folder may be named like a weak password, or by a run's random ID, and names are what links runs.
        not_paths = (value for value in copied if value in secret and not re.match(_PATH_OR_URL, value))
        named = {
            value for name, value in values.items() if name in sources.variables or is_secret_variable(name, value)
        }
        self._copies_in_names = _in_every_spelling(
            [value for value in not_paths if looks_random(value) or (value in named and not is_all_words(value))]
        )

    def variables(self, environment: Mapping[str, str]) -> dict[str, str]:
        return {name: self.variable(name, value) for name, value in environment.items()}

    def variable(self, name: str, value: str) -> str:
        if self._is_secret(name, value):
            return MASK
        return self.text(value) if name in _OF_THE_PLATFORM else _harmless_parts(self.without_copies(value))

    def arguments(self, arguments: Sequence[str]) -> list[str]:
        return mask_arguments([_without(self._copies_in_command, self.without_copies(each)) for each in arguments])

    def text(self, text: str) -> str:
        return mask_text(self.without_copies(text))

    def names(self, names: Sequence[str]) -> list[str]:
        """Paths or URIs. Many at once are much quicker."""
        joined = "\0".join(names)
        copies = [value for value in self._copies_in_names if value in joined]
        return [mask_name(name, copies) for name in names] if copies or may_need_masking(joined) else list(names)

    def without_copies(self, text: str) -> str:
        return _without(self._copies, text)

    def copy_spans(self, text: str) -> list[tuple[int, int]]:
        return spans_of([value for value in self._copies if value in text], text)

    def _is_secret(self, name: str, value: str) -> bool:
        return self._sources.may_supply(name, value) or is_secret_variable(name, value)


@lru_cache(maxsize=1024)
def _harmless_parts(value: str) -> str:
    if _is_number_or_address(value):
        return value
    value = mask_text(value)
    if is_harmless(value):
        return value
    if not re.match(_PATH_OR_URL, value):
        return MASK
    address, question_mark, _ = value.partition("?")
    address = re.sub(r"(?<=://)[^/@:]*:(?!\$\(\w+\)@)[^/@]*@", f"{MASK}@", address)
    scheme, separator, rest = address.partition("://")
    if separator and not scheme.startswith("/"):
        address = scheme + separator + _harmless_segments(rest, "/:@")
    else:
        address = _harmless_segments(address, "/:")
    return f"{address}?{MASK}" if question_mark else address


def _harmless_segments(path: str, separators: str) -> str:
    if is_harmless(re.sub(f"[{separators}]", "/", path)):
        return path
    return re.sub(f"[^{separators}]+", lambda segment: segment[0] if is_all_words(segment[0]) else MASK, path)


def _may_be_a_key(name: str, value: str) -> bool:
    """Of a variable that nothing else points at. Commits and UUIDs are copied into image tags and folders."""
    is_an_id = name in _OF_THE_PLATFORM or not value.strip("0123456789abcdef-")
    return not is_an_id and " " not in value and _harmless_parts(value) == MASK


def _is_number_or_address(value: str) -> bool:
    """Each Service of a namespace adds seven such variables, so there may be thousands."""
    digits = value[6:] if value.startswith(("tcp://", "udp://")) else value
    return not digits.strip("0123456789.:") and (len(digits) < 8 or max(map(len, digits.split("."))) < 10)


def _longest_first(values: set[str]) -> list[str]:
    likeliest = sorted(sorted(values), key=_is_number_or_address)
    return sorted(likeliest[:_MOST_COPIES], key=len, reverse=True)


def _in_every_spelling(values: list[str]) -> list[str]:
    """As they are, and as a URL or a quoted string holds them. The longest comes first."""
    spellings = set(values)
    for value in values:
        in_url = re.sub(r"[^A-Za-z0-9_.~-]", _percent_encoded, value)
        spellings |= {
            in_url,
            in_url.replace("%2F", "/"),
            in_url.replace("%20", "+"),
            re.sub(r'["\\]', r"\\\g<0>", value),
        }
    return sorted(sorted(spellings), key=len, reverse=True)


def _percent_encoded(character: re.Match[str]) -> str:
    """Importing urllib would delay every container's start."""
    return "".join(f"%{byte:02X}" for byte in character[0].encode(errors="replace"))


def _without(values: Sequence[str], text: str) -> str:
    for value in values:
        text = text.replace(value, MASK)
    return text

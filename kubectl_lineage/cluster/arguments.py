"""kubectl's flags, parsed by kubectl's rules, so that a flag's value is never taken for a flag of ours."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

from kubectl_lineage.errors import LineageError


def _flags(with_value: str, without_value: str) -> dict[str, bool]:
    return dict.fromkeys(with_value.split(), True) | dict.fromkeys(without_value.split(), False)


# Each maps a flag's name to whether it takes the next word as its value.
GLOBAL_FLAGS = _flags(
    "as as-group as-uid as-user-extra cache-dir certificate-authority client-certificate client-key cluster context "
    "kubeconfig kuberc log-flush-frequency namespace password profile profile-output request-timeout server "
    "tls-server-name token user username v vmodule",
    "disable-compression insecure-skip-tls-verify match-server-version warnings-as-errors",
)
SUBMIT_FLAGS = GLOBAL_FLAGS | _flags(
    "applyset field-manager filename from grace-period image kustomize output port prune-allowlist raw replicas "
    "restart schedule selector subresource template timeout",
    "all allow-missing-template-keys cascade dry-run edit force force-conflicts openapi-patch overwrite prune record "
    "recursive save-config server-side show-managed-fields validate wait windows-line-endings",
)
INPUT_FLAGS = ("filename", "kustomize", "recursive")
PRUNING_FLAGS = ("prune", "prune-allowlist", "applyset", "all")
_SHORT = {"n": "namespace", "s": "server", "v": "v", "f": "filename", "k": "kustomize", "o": "output"}
_SHORT |= {"l": "selector", "r": "replicas", "R": "recursive"}


class Flag(NamedTuple):
    name: str
    value: str | None = None

    def __str__(self) -> str:
        return f"--{self.name}" if self.value is None else f"--{self.name}={self.value}"


class KubectlArguments(NamedTuple):
    """A command line less our own flags."""

    flags: tuple[Flag, ...] = ()
    words: tuple[str, ...] = ()  # Positional words, and flags that neither we nor this table know.
    command: tuple[str, ...] = ()  # What follows `--`.

    def values(self, name: str) -> list[str]:
        return ["true" if flag.value is None else flag.value for flag in self.flags if flag.name == name]

    def last(self, name: str) -> str | None:
        return next(reversed(self.values(name)), None)

    def is_on(self, switch: str) -> bool:
        return (self.last(switch) or "").lower() in ("true", "t", "1")

    @property
    def is_dry_run(self) -> bool:
        """Also for a value that kubectl refuses, such as the empty one that an unset variable leaves."""
        return self.last("dry-run") not in (None, "none", "false", "False", "FALSE", "f", "F", "0")

    def all_words(self) -> list[str]:
        return [*map(str, self.flags), *self.words, *(("--", *self.command) if self.command else ())]

    def without(self, *names: str) -> KubectlArguments:
        return self._replace(flags=tuple(flag for flag in self.flags if flag.name not in names))

    def connection(self) -> list[str]:
        """The flags that every call must repeat to reach the same cluster as the same user."""
        return [str(flag) for flag in self.flags if flag.name in GLOBAL_FLAGS]


def read_flag(words: list[str], known: dict[str, bool]) -> list[Flag]:
    """Takes one word of known flags, and its value, off the front of `words`. Takes nothing if it is not that."""
    word = words[0]
    flags = []
    if word.startswith("--"):
        name, equals, attached = word[2:].partition("=")
        flags = [Flag(name.replace("_", "-"), attached if equals else None)]
    elif word.startswith("-"):
        for position, letter in enumerate(word[1:], 2):
            name, rest = _SHORT.get(letter, ""), word[position:]
            takes_rest = rest and (known.get(name) or rest.startswith("="))
            flags.append(Flag(name, rest.removeprefix("=") if takes_rest else None))
            if takes_rest:
                break
    if not flags or any(flag.name not in known for flag in flags):
        return []
    del words[0]
    if known[flags[-1].name] and flags[-1].value is None:
        if not words:
            raise LineageError(f"flag needs an argument: {word}")
        flags[-1] = Flag(flags[-1].name, words.pop(0))
    return flags


def split(
    argv: Sequence[str], known: dict[str, bool], our_switches: Collection[str], our_options: Collection[str]
) -> tuple[list[str], KubectlArguments]:
    """Separates our flags, given with their dashes, from everything else."""
    pending, ours, flags, words = list(argv), [], [], []
    while pending and pending[0] != "--":
        word = pending[0]
        name, _, value = word.partition("=")
        if name in our_switches and value.lower() in ("true", "false"):  # As kubectl's own switches are written.
            negated = [opposite] if (opposite := f"--no-{name[2:]}") in our_switches else []
            ours += [name] if value.lower() == "true" else negated
            del pending[0]
        elif word in our_options:
            ours += pending[:2]
            del pending[:2]
        elif word in our_switches or name in our_options or word[:2] in our_options:
            ours.append(pending.pop(0))
        elif taken := read_flag(pending, known):
            flags += taken
        else:
            words.append(pending.pop(0))
    return ours, KubectlArguments(tuple(flags), tuple(words), tuple(pending[1:]))

"""The rules that `check` adds to its own, from flags or from a file."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from kubectl_lineage.answers.tags.stored import tag_named, valid_tag
from kubectl_lineage.errors import LineageError
from pod_shim.redaction import without_credentials

LISTS = ("not-from", "not-read", "not-tagged", "only-from", "allow-image", "accept-gap")
SWITCHES = ("clean-code", "pushed-code", "hashed-inputs")


class Rule(NamedTuple):
    name: str
    value: str = ""
    where: str = ""  # A policy file and a line in it.
    folder: Path = Path()  # What a relative path in it starts from.

    def __str__(self) -> str:
        return f"{self.name} {self.shown_value}".rstrip()

    @property
    def shown_value(self) -> str:
        return without_credentials(self.value)

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Makes a mistake say which rule it is in."""
        try:
            yield
        except LineageError as error:
            raise LineageError(f"{self.where or f'--{self.name}'}: {error}", error.hint) from None


class Policy:
    def __init__(self, rules: Sequence[Rule]) -> None:
        self.rules = list({(rule.name, rule.value, rule.folder): rule for rule in rules}.values())
        for rule in self.rules:
            with rule.blamed():
                _validate(rule)

    def named(self, *names: str) -> list[Rule]:
        return [rule for rule in self.rules if rule.name in names]

    def accepts(self, reason: str, message: str) -> bool:
        accepted = (rule.value.partition(":") for rule in self.named("accept-gap"))
        return any(name == reason and fnmatchcase(message, f"*{text.strip()}*") for name, _, text in accepted)


def _validate(rule: Rule) -> None:
    if rule.name in LISTS and not rule.value.strip():
        raise LineageError("the value is empty", "Give one, or leave the rule out. Is a variable unset?")
    if "\0" in rule.value:
        raise LineageError("the value has a NUL character", "Is the policy saved as UTF-8?")
    if rule.name == "not-tagged":
        valid_tag(tag_named(rule.value) or rule.value)
    if rule.name == "accept-gap" and not re.fullmatch(r"[A-Z][A-Za-z0-9]*(:.+)?", rule.value):
        hint = 'Write it as "check" prints it, such as NetworkNotRecorded, or NetworkNotRecorded:HOST for one host.'
        raise LineageError(f"{rule.value!r} is not the reason of a gap", hint)

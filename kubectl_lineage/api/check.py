"""The result of `check`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from kubectl_lineage.answers.check.policy import Policy, Rule
from kubectl_lineage.answers.check.violations import Judgement
from kubectl_lineage.api.result import Result, Row
from kubectl_lineage.views import labels
from kubectl_lineage.views.check import judgement_data, judgement_lines, violation_data


class Check(Result):
    """It is true only if the target passed. A row is a violation."""

    def __init__(self, judgement: Judgement) -> None:
        self._judgement = judgement
        self.passed: bool = not judgement.violations

    def __bool__(self) -> bool:
        return self.passed

    def lines(self, folds: bool = True) -> Iterable[str]:
        return labels.safe(judgement_lines(self._judgement, folds))

    def stream(self) -> dict[str, Any]:
        return judgement_data(self._judgement)

    def __iter__(self) -> Iterator[Row]:
        return map(violation_data, self._judgement.violations)


def policy_from(files: Sequence[str], lists: Mapping[str, Sequence[str]], switches: Mapping[str, bool]) -> Policy:
    rules = []
    for path in files:
        from kubectl_lineage.answers.check.policy_file import read_policy  # YAML is slow to import.

        rules += read_policy(Path(path))
    rules += [Rule(name, word) for name, given in lists.items() for word in given]
    return Policy([*rules, *(Rule(name) for name, is_on in switches.items() if is_on)])

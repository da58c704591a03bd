"""Hands the manifests to kubectl, and falls back to the original of a workload that the cluster definitely refuses."""

from __future__ import annotations

import contextlib
import json
import re
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial

from kubectl_lineage.cluster.api import Api
from kubectl_lineage.cluster.arguments import INPUT_FLAGS, PRUNING_FLAGS, KubectlArguments
from kubectl_lineage.cluster.login import kubectl_with_manifest
from kubectl_lineage.cluster.resources import ApiError
from kubectl_lineage.cluster.watching import Watch, in_background
from kubectl_lineage.kinds import kind_of, label_of, reference
from kubectl_lineage.kinds.labels import RUN_LABEL
from kubectl_lineage.manifest.rewrite.declared import is_unchanged
from kubectl_lineage.manifest.yaml.load import Manifest, join
from kubectl_lineage.manifest.yaml.splice import by_manifest, splice
from kubectl_lineage.model.objects import Object, name_of
from kubectl_lineage.recording.submit.last_applied import settle
from kubectl_lineage.recording.submit.plan import Plan
from kubectl_lineage.recording.submit.refused_pods import refusal_of_first_pod, withdraw

_ERROR_START = re.compile(r"^(?=Error from server|The \w+ .* is invalid|error: |Unable to connect)", re.MULTILINE)
_REFUSAL = re.compile(
    r"Error from server \((Forbidden|Invalid|BadRequest|RequestEntityTooLarge)\)"
    r"|The \w+ .* is invalid|Error from server: .* denied the request"
)
_LONGEST_NAME_PREFIX = 58


@dataclass
class Outcome:
    code: int = 0
    stdout: bytes = b""
    stderr: str = ""
    workloads: list[tuple[Plan, Object]] = field(default_factory=list)  # Those that exist now, or did a moment ago.
    withdrawn: list[Object] = field(default_factory=list)  # Deleted again before they had a pod.

    @property
    def errors(self) -> list[str]:
        """Without the warnings that come before them."""
        return _ERROR_START.split(self.stderr)[1:]

    @property
    def is_refused(self) -> bool:
        """Whether it failed in such a way that no workload can yet appear."""
        return bool(self.code and self.errors) and all(map(_is_definite, self.errors))

    @property
    def submitted(self) -> dict[Plan, Object]:
        """The workloads that kubectl is known to have created or applied."""
        return {plan: live for plan, live in self.workloads if not self.code or plan.is_new(live)}


def _is_definite(error: str) -> bool:
    return bool(_REFUSAL.match(error)) or "(AlreadyExists)" in error


def run_kubectl(verb: str, arguments: KubectlArguments, text: str) -> Outcome:
    result = kubectl_with_manifest([verb], arguments.without(*INPUT_FLAGS), text.encode(errors="surrogateescape"))
    return Outcome(result.returncode, result.stdout, result.stderr.decode(errors="replace"))


def submit_objects(verb: str, arguments: KubectlArguments, objects: Sequence[Object]) -> Outcome:
    """Submits a part of the input, which must not be taken for all that there should be."""
    return run_kubectl(verb, arguments.without(*PRUNING_FLAGS), "".join(f"{json.dumps(item)}\n" for item in objects))


def rewritten_text(manifests: Sequence[Manifest], plans: Sequence[Plan]) -> str:
    rewrites = [plan.for_kubectl for plan in plans]
    return join(splice(manifest, its_rewrites) for manifest, its_rewrites in by_manifest(manifests, rewrites))


def _correct_configured(outcome: Outcome) -> None:
    """kubectl says "configured" whenever a live list has more items than the manifest's, though it changes nothing."""
    unchanged: dict[str, bool] = {}  # By the name that is printed, which two namespaces may share.
    for plan, live in outcome.workloads:
        name = f"{plan.kind.resource}/{plan.name}"
        is_same = bool(plan.to_apply and plan.existing and is_unchanged(plan.existing, live))
        unchanged[name] = unchanged.get(name, True) and is_same
    corrected = {f"{name} configured".encode(): f"{name} unchanged".encode() for name in unchanged if unchanged[name]}
    outcome.stdout = b"\n".join(corrected.get(line, line) for line in outcome.stdout.split(b"\n"))


class Handover:
    """`appeared` hears of each new workload at once, since its pods may be gone again before kubectl returns."""

    def __init__(
        self,
        api: Api,
        verb: str,
        arguments: KubectlArguments,
        plans: Sequence[Plan],
        appeared: Callable[[Plan, Object], None],
    ) -> None:
        self._api, self._verb, self._arguments, self._plans, self._appeared = api, verb, arguments, plans, appeared
        self._seen: dict[str, Object] = {}  # By label.

    def submit(self, text: str) -> Outcome:
        new = {plan.rewrite.label: plan for plan in self._plans if plan.rewrite.changed and not plan.existing_uid}
        over = threading.Event()
        for path in {plan.path for plan in new.values()}:
            selector = {"labelSelector": f"{RUN_LABEL} in ({','.join(new)})"}
            watch = Watch(self._api, path, selector, partial(self._notice, new), lambda uid: None)
            in_background(partial(watch.run, over))
        try:
            outcome = run_kubectl(self._verb, self._arguments, text)
            with ThreadPoolExecutor(8) as pool:
                found = list(pool.map(lambda plan: (plan, self._find(plan, outcome)), self._plans))
            absent = [plan for plan, live in found if not live and plan.rewrite.label in new]
            outcome.workloads = [(plan, live) for plan, live in found if live]
        except ApiError:
            return outcome
        finally:
            over.set()
        if outcome.code and absent:
            outcome = self._fall_back(outcome, absent)
        for plan, live in list(outcome.workloads):
            if plan.pods_untried and plan.rewrite.changed and not plan.kind.is_suspended(live):
                self._replace_if_refused(plan, live, outcome)
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda pair: settle(self._api, *pair), outcome.submitted.items()))
        _correct_configured(outcome)
        return outcome

    def _notice(self, new: dict[str, Plan], workload: Object) -> None:
        plan = new.get(str(label_of(workload)))
        if plan and kind_of(workload) is plan.kind:  # Its Jobs and pods have the label too.
            self._seen[plan.rewrite.label] = workload
            self._appeared(plan, workload)

    def _find(self, plan: Plan, outcome: Outcome) -> Object | None:
        if seen := self._seen.get(plan.rewrite.label):
            return seen
        if plan.name:
            return plan.live(self._api, plan.name)
        if plan.rewrite.changed:
            return next(self._api.items(plan.path, labelSelector=f"{RUN_LABEL}={plan.rewrite.label}"), None)
        return plan.live(self._api, self._generated_name(plan, outcome.stdout.decode(errors="replace")))

    def _generated_name(self, plan: Plan, output: str) -> str:
        """Of a workload that has no label of ours to be found by. kubectl prints names in the order of its input."""
        stem = name_of(plan.rewrite.original)
        printed = re.findall(rf"(?<![\w.-]){re.escape(stem[:_LONGEST_NAME_PREFIX])}[a-z0-9]{{5}}(?![\w.-])", output)
        namesakes = [other for other in self._plans if name_of(other.rewrite.original) == stem]
        names: dict[Plan, str] = dict(zip(namesakes, dict.fromkeys(printed), strict=False))
        return names.get(plan, "")

    def _fall_back(self, first: Outcome, absent: Sequence[Plan]) -> Outcome:
        """After anything but a definite refusal, the workload may yet appear, and must not be submitted again."""
        refusals = [error for error in first.errors if _REFUSAL.match(error)]
        if len(refusals) < len(absent) or not first.is_refused:
            return first
        second = submit_objects(self._verb, self._arguments, [plan.rewrite.original for plan in absent])
        for plan, refusal in zip(absent, refusals, strict=False):
            plan.give_up(f"the cluster refuses it with our additions: {' '.join(refusal.split())}")
        second.workloads = first.workloads + [(plan, live) for plan in absent if (live := self._find(plan, second))]
        second.stdout = first.stdout + second.stdout
        if len(first.errors) > len(absent):  # Other objects failed too.
            second.code, second.stderr = first.code, first.stderr + second.stderr
        if self._arguments.is_on("prune") and not second.code:
            second.stderr += "Warning: nothing was pruned, since the first attempt failed\n"
        return second

    def _replace_if_refused(self, plan: Plan, live: Object, outcome: Outcome) -> None:
        try:
            if not (refusal := refusal_of_first_pod(self._api, live)) or not withdraw(self._api, live):
                return
        except ApiError as error:
            plan.warnings.append(
                f"the cluster refuses the pods of {reference(live)}, perhaps for our additions: {refusal}\n"
                f"Have it deleted, and submit it with plain kubectl. Deleting it failed: {error}"
            )
            return
        plan.give_up(f"the cluster refuses its pods, perhaps for our additions: {refusal}")
        self._seen.pop(str(label_of(live)), None)
        second = submit_objects(self._verb, self._arguments, [plan.rewrite.original])
        outcome.withdrawn.append(live)
        outcome.workloads.remove((plan, live))
        with contextlib.suppress(ApiError):
            if replacement := self._find(plan, second):
                outcome.workloads.append((plan, replacement))
                outcome.stdout = outcome.stdout.replace(name_of(live).encode(), name_of(replacement).encode())
        outcome.code, outcome.stderr = outcome.code or second.code, outcome.stderr + second.stderr

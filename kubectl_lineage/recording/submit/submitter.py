"""What `apply` and `create` do: rewrite the manifests, hand them to kubectl, and follow the workloads."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace

from kubectl_lineage.cluster.api import Api
from kubectl_lineage.cluster.arguments import KubectlArguments
from kubectl_lineage.cluster.connection import Connection
from kubectl_lineage.cluster.kubeconfig import NoCluster
from kubectl_lineage.errors import LineageError
from kubectl_lineage.kinds import label_of, reference, supported_kind
from kubectl_lineage.manifest.masking import mask_manifest
from kubectl_lineage.manifest.rewrite.injection import injection_for
from kubectl_lineage.manifest.rewrite.workloads import rewrite
from kubectl_lineage.manifest.selectors import matches
from kubectl_lineage.manifest.yaml.load import Manifest, Source, load
from kubectl_lineage.model import Origin, Run
from kubectl_lineage.model.objects import Object, find, mapping_at
from kubectl_lineage.recording.collector.sessions import tie_session
from kubectl_lineage.recording.follow.background import BackgroundFollower, loses_its_record
from kubectl_lineage.recording.follow.following import Following
from kubectl_lineage.recording.git import current_origin
from kubectl_lineage.recording.listener import Listener
from kubectl_lineage.recording.namespace.keys import SealingKeys
from kubectl_lineage.recording.namespace.origins import save_origin, submitter
from kubectl_lineage.recording.submit.handover import Handover, Outcome, rewritten_text, run_kubectl
from kubectl_lineage.recording.submit.namespaces import create_namespaces
from kubectl_lineage.recording.submit.plan import Plan
from kubectl_lineage.recording.submit.planning import Planner
from kubectl_lineage.recording.workloads.finding import finishes
from kubectl_lineage.settings import Settings
from pod_shim.redaction import Secrets


@dataclass(frozen=True)
class Submission:
    verb: str  # apply or create.
    arguments: KubectlArguments
    sources: Sequence[Source]
    settings: Settings
    command_line: Sequence[str]
    detach: bool = False


@dataclass
class Submitted:
    kubectl_code: int = 0  # Negative for a signal.
    runs: list[Run] = field(default_factory=list)
    lost_track: bool = False  # Whether a workload was submitted that could not be followed.


def submit(submission: Submission, connecting: Future[Connection], listener: Listener) -> Submitted:
    """Whatever fails on our side, the manifests are submitted. Raises NoCluster."""
    return _Submitter(submission, listener).run(connecting)


class _Submitter:
    def __init__(self, submission: Submission, listener: Listener) -> None:
        self._submission, self._listener = submission, listener
        self._verb, self._arguments, self._settings = submission.verb, submission.arguments, submission.settings
        with ThreadPoolExecutor() as pool:
            names = [source.name for source in submission.sources]
            self._origin = pool.submit(current_origin, submission.command_line, names)
            self._manifests = [load(source) for source in submission.sources]
        self._background: BackgroundFollower | None = None
        self._result = Submitted()

    def run(self, connecting: Future[Connection]) -> Submitted:
        if isinstance(problem := connecting.exception(), NoCluster):
            raise problem
        workloads = [(each, item) for each in self._manifests for item in each.workloads if self._is_selected(item)]
        for item in (item for each in self._manifests for item in each.unsupported if self._is_selected(item)):
            reason = rewrite(item, injection_for(self._settings)).untraceable
            self._listener.warn(f"{reference(item)} is not traced: {reason}")
        if not workloads:
            return self._only_hand_over([])
        try:
            api = Api(connecting.result())
        except Exception as error:
            if not self._only_hand_over([]).kubectl_code:
                self._lose_track(f"all is submitted unchanged and nothing is traced: {error}")
            return self._result
        if self._arguments.is_dry_run:
            planner = Planner(api, self._arguments, self._settings, self._manifests, dry_run=True)
            return self._only_hand_over(planner.plan(workloads))
        try:
            self._submit_and_follow(api, workloads)
        finally:
            if self._background:
                self._background.release()
        return self._result

    def _is_selected(self, item: Object) -> bool:
        """Whether kubectl will submit it."""
        given, own = self._arguments.last("namespace"), find(item, "metadata.namespace")
        if given and own and given != own:
            return False
        return matches(self._arguments.last("selector") or "", mapping_at(item, "metadata.labels"))

    def _only_hand_over(self, plans: list[Plan]) -> Submitted:
        self._report(run_kubectl(self._verb, self._arguments, rewritten_text(self._manifests, plans)))
        if not self._result.kubectl_code:
            self._warn_of(plans)
        return self._result

    def _submit_and_follow(self, api: Api, workloads: list[tuple[Manifest, Object]]) -> None:
        if self._submission.detach and not self._settings.bundle_dir and any(_deletes_pods(it) for _, it in workloads):
            self._start_background(api)  # Now, since it takes as long to start as the planning does.
        following = Following(api, self._settings, self._listener, own_submission=True)
        needed = {str(find(workload, "metadata.namespace") or api.namespace) for _, workload in workloads}
        early, self._manifests = create_namespaces(api, self._verb, self._arguments, self._manifests, needed)
        self._report(early)
        plans = Planner(api, self._arguments, self._settings, self._manifests, dry_run=False).plan(workloads)
        if self._background and any(loses_its_record(plan.rewrite.rewritten) for plan in plans):
            self._background.is_ready()
        try:
            self._submit(api, plans, following)
        except KeyboardInterrupt:
            self._listener.note(
                'Interrupted while submitting. "kubectl lineage attach --all" finds whatever was created.'
            )
            following.leave()
            raise
        if not self._result.kubectl_code:
            self._result.runs = following.finish()
            ended = {run.label for run in self._result.runs if run.status in ("Succeeded", "Failed")}
            _tie_sessions(api, {plan: None for plan in plans if plan.rewrite.label in ended and plan.kind.pods_exit})

    def _submit(self, api: Api, plans: list[Plan], following: Following) -> None:
        def follow(plan: Plan, workload: Object) -> None:
            if finishes(workload) and not self._submission.detach:
                following.add(workload, is_new=plan.is_new(workload))
            elif self._background and _needs_background(workload):
                self._background.follow(workload)

        handover = Handover(api, self._verb, self._arguments, plans, follow)
        outcome = handover.submit(rewritten_text(self._manifests, plans))
        for workload in outcome.withdrawn:
            following.drop(workload)
            if self._background:
                self._background.drop(workload)
        submitted = outcome.submitted
        self._report(outcome)
        self._warn_of(list(submitted) if outcome.code else plans)
        for plan, workload in submitted.items():
            try:
                follow(plan, workload)
            except LineageError as error:
                self._lose_track(f"{reference(workload)} cannot be followed: {error}")
                self._listener.left_running(workload)
        with_origins = {plan: live for plan, live in submitted.items() if plan.is_new(live) or plan.kind.starts}
        following.origins |= self._leave_origins(api, with_origins)
        is_left = outcome.code or self._submission.detach
        for plan, workload in submitted.items():
            if not plan.is_new(workload) and plan.kind.outcome(workload):
                self._note_nothing_ran(workload, is_reported=not is_left)
            elif is_left or not finishes(workload):
                self._leave_running(api, plan, workload, following)
        existing = dict(outcome.workloads)
        _tie_sessions(api, {plan: existing.get(plan) for plan in plans if plan in existing or outcome.is_refused})
        for plan in plans:
            if plan not in submitted and not outcome.code:
                self._lose_track(f"{reference(plan.rewrite.original)} was submitted, but cannot be read back")

    def _note_nothing_ran(self, workload: Object, is_reported: bool) -> None:
        name = reference(workload)
        record = "Its earlier record follows." if is_reported else "`attach` fetches its earlier record."
        self._listener.note(f"{name} had already ended, so nothing ran. To run it again, delete it first. {record}")

    def _leave_running(self, api: Api, plan: Plan, workload: Object, following: Following) -> None:
        if plan.is_new(workload) and not plan.kind.starts and label_of(workload):
            following.remember(plan.kind, workload)
        origin = following.origins.get(workload["metadata"]["uid"])
        background = self._start_background(api) if _needs_background(workload) else None
        self._listener.left_running(workload, is_followed=bool(background and background.follow(workload, origin)))

    def _start_background(self, api: Api) -> BackgroundFollower | None:
        with contextlib.suppress(OSError):
            self._background = self._background or BackgroundFollower(api.arguments, self._settings)
        return self._background

    def _leave_origins(self, api: Api, workloads: Mapping[Plan, Object]) -> dict[str, Origin]:
        """Returns them by UID."""
        if not workloads:
            return {}
        common = replace(self._origin.result(), user=submitter(api))
        secrets, keys = Secrets(os.environ), SealingKeys(api)

        def leave(plan: Plan, workload: Object) -> tuple[str, Origin]:
            origin = replace(common, manifest=mask_manifest(plan.manifest.text_of(plan.rewrite.original), secrets))
            try:
                if label_of(workload) and (key := keys.of(workload)):
                    save_origin(api, workload, origin, key)
            except LineageError as error:
                name = reference(workload)
                self._listener.warn(f"`attach` will not know the command line, manifest and commit of {name}: {error}")
            return workload["metadata"]["uid"], origin

        with ThreadPoolExecutor(8) as pool:
            return dict(pool.map(leave, workloads.keys(), workloads.values()))

    def _report(self, outcome: Outcome) -> None:
        self._result.kubectl_code = outcome.code
        self._listener.kubectl_ended(outcome, [manifest.name for manifest in self._manifests])

    def _warn_of(self, plans: Sequence[Plan]) -> None:
        warnings = []
        for plan in plans:
            name = reference(plan.rewrite.original)
            if plan.rewrite.untraceable:
                warnings.append(f"{name} is submitted unchanged and is not traced: {plan.rewrite.untraceable}")
            else:
                warnings += [*plan.warnings, *(f"{name}: {notice}" for notice in plan.rewrite.notices)]
        for warning in dict.fromkeys(warnings):
            self._listener.warn(warning)

    def _lose_track(self, warning: str) -> None:
        self._listener.warn(warning)
        self._result.lost_track = True


def _tie_sessions(api: Api, workloads: Mapping[Plan, Object | None]) -> None:
    with ThreadPoolExecutor(8) as pool:
        for plan, workload in workloads.items():
            if plan.session:
                pool.submit(tie_session, api, plan.session, plan.namespace, workload)


def _deletes_pods(workload: Object) -> bool:
    return finishes(workload) and bool(supported_kind(workload).may_delete_pods(workload))


def _needs_background(workload: Object) -> bool:
    return finishes(workload) and bool(loses_its_record(workload))

"""Decides how each workload is submitted, and creates the objects that its pods will need."""

from __future__ import annotations

import contextlib
import json
import re
import secrets
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import Any

from kubectl_lineage.cluster.api import Api
from kubectl_lineage.cluster.arguments import INPUT_FLAGS, PRUNING_FLAGS, KubectlArguments
from kubectl_lineage.cluster.kubectl import complaint
from kubectl_lineage.cluster.login import kubectl_with_manifest
from kubectl_lineage.cluster.resources import ApiError, resource_path
from kubectl_lineage.errors import LineageError
from kubectl_lineage.keys import encode_key, personal_key, personal_key_path
from kubectl_lineage.kinds import description, label_of, reference, supported_kind
from kubectl_lineage.kinds.tracer import Untraceable
from kubectl_lineage.manifest.rewrite.additions import additions_of, lacking
from kubectl_lineage.manifest.rewrite.declared import least_to_apply
from kubectl_lineage.manifest.rewrite.injection import Injection, injection_for
from kubectl_lineage.manifest.rewrite.reapplying import (
    for_edited_pods,
    leaving_values_alone,
    outdates_additions,
    restored,
)
from kubectl_lineage.manifest.rewrite.standalone import labelled_by_content
from kubectl_lineage.manifest.rewrite.support_objects import KNOWN_CONFIG_MAP, session_secret_name, shim_config_map
from kubectl_lineage.manifest.rewrite.workloads import Rewrite, has_deadline, injection_of, rewrite
from kubectl_lineage.manifest.yaml.load import Manifest, runtime_of, runtimes_in
from kubectl_lineage.model.objects import Object, find
from kubectl_lineage.recording.collector.client import Collector, CollectorError, find_collector
from kubectl_lineage.recording.collector.sessions import provide_session
from kubectl_lineage.recording.namespace.keys import namespace_key
from kubectl_lineage.recording.submit.image_trial import trial_pod, why_it_fails
from kubectl_lineage.recording.submit.known_hashes import publish_known_hashes, volumes_of
from kubectl_lineage.recording.submit.plan import Plan
from kubectl_lineage.recording.submit.preflight import admissible_rewrite
from kubectl_lineage.recording.submit.refused_pods import may_create_pods
from kubectl_lineage.settings import Settings
from kubectl_lineage.shim import shim_files, shim_name

_CHOICES = ("hash", "hash_budget", "hash_timeout", "include", "exclude", "hooks", "snapshots")
_METADATA_ONLY = {"Accept": "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"}


class Planner:
    """Round trips overlap, and what a namespace needs is set up once. Nothing that fails here stops a submission."""

    def __init__(
        self, api: Api, arguments: KubectlArguments, settings: Settings, manifests: Sequence[Manifest], dry_run: bool
    ) -> None:
        self._api, self._arguments, self._settings = api, arguments, settings
        self._runtimes, self._dry_run = runtimes_in(manifests), dry_run
        self._injection = injection_for(settings)  # But for the label, that of every workload.
        self._plans: list[Plan] = []
        self._pool = ThreadPoolExecutor(16)
        self._started: dict[tuple[object, ...], Future[Any]] = {}
        self._labels: dict[tuple[str, str], str] = {}
        self._lock = threading.Lock()

    def plan(self, workloads: Sequence[tuple[Manifest, Object]]) -> list[Plan]:
        for manifest, workload in workloads:
            namespace = str(find(workload, "metadata.namespace") or self._api.namespace)
            self._plans.append(Plan(manifest, supported_kind(workload), namespace, Rewrite(workload, workload)))
        with ThreadPoolExecutor(8) as pool:
            return list(pool.map(self._decide, self._plans))

    def _once(self, work: Callable[..., Any], *arguments: object) -> Future[Any]:
        with self._lock:
            if (work, arguments) not in self._started:
                self._started[work, arguments] = self._pool.submit(work, *arguments)
            return self._started[work, arguments]

    def _decide(self, plan: Plan) -> Plan:
        try:
            self._instrument(plan)
        except (LineageError, Untraceable, OSError) as reason:
            plan.give_up(str(reason))
        except Exception as error:  # Not even a fault of ours may keep it from running.
            plan.give_up(f"unexpected {error!r}")
        return plan

    def _instrument(self, plan: Plan) -> None:
        workload, namespace = plan.rewrite.original, plan.namespace
        collector = self._once(find_collector, self._api, namespace) if self._settings.collector == "auto" else None
        may_try_pods = self._once(may_create_pods, self._api, namespace) if plan.kind.can_be_taken_back else None
        live = plan.existing = plan.live(self._api, plan.name)
        label = secrets.token_hex(6)
        if plan.name:  # kubectl applies an object again each time that its input names it.
            label = self._labels.setdefault((plan.path, plan.name), label)
        injection = replace(self._injection, config=self._injection.config._replace(label=label))
        runtime = runtime_of(self._runtimes, workload) or plan.kind.installed_runtime(self._api, workload, namespace)
        schema = self._once(plan.kind.installed_schema, self._api).result() or injection.schema
        injection = replace(injection, runtime=runtime, schema=schema)
        plan.rewrite = rewrite(workload, injection)
        if given := injection_of(workload):
            self._provide_for(plan, given)
        if not plan.rewrite.changed:
            return
        if live and not plan.kind.starts and not self._would_be_replaced(restored(workload, live)):
            self._reapply(plan, live, injection)
            return
        shim, public_key = self._once(self._ensure_shim, namespace), self._once(self._own_public_key, namespace)
        config = injection.config._replace(public_key=public_key.result())
        if config.public_key != self._settings.public_key:
            plan.warnings.append(
                f"you may not use the key Secret of namespace {namespace}, so the record is sealed to your own key, "
                f"{personal_key_path()}; others need it as --key-file"
            )
        shim.result()
        if self._settings.hash == "auto" and not self._dry_run and (volumes := volumes_of(plan.kind, workload)):
            has_known = self._once(publish_known_hashes, self._api, namespace, volumes).result()
            injection = replace(injection, shim_parts=(KNOWN_CONFIG_MAP,) if has_known else ())
        injection = self._without_broken_images(plan, replace(injection, config=config))
        if plan.kind.starts:  # It is applied again and again, and must change only when something else does.
            injection = labelled_by_content(replace(injection, config=config._replace(label="")), workload)
        elif has_deadline(plan.rewrite.rewritten):
            injection = replace(injection, config=config._replace(submitted=self._once(self._api.clock).result()))
        if collector and collector.result():
            injection = self._with_session(plan, injection, collector.result())
        plan.rewrite = rewrite(workload, injection)
        if not _is_in_place(plan):  # Otherwise a quota would count the pods that it has now against it.
            self._rewrite(plan, injection)
        if live and _is_in_place(plan):
            self._keep_additions(plan, live)
        plan.pods_untried = bool(may_try_pods and not may_try_pods.result())

    def _rewrite(self, plan: Plan, injection: Injection) -> None:
        everyone = self._once(self._rewritten_in, plan.namespace).result() if injection.s3_proxy else {}
        neighbours = [workload for other, workload in everyone.items() if other is not plan]
        change = admissible_rewrite(self._api, plan.kind, plan.namespace, plan.rewrite.original, injection, neighbours)
        plan.rewrite = leaving_values_alone(change) if plan.kind.merges_lists and plan.name else change

    def _rewritten_in(self, namespace: str) -> dict[Plan, Object]:
        plans = [plan for plan in self._plans if plan.namespace == namespace]
        return {plan: rewrite(plan.rewrite.original, self._injection).rewritten for plan in plans}

    def _would_be_replaced(self, workload: Object) -> bool:
        """--force deletes and creates again what the cluster will not patch."""
        if not self._arguments.is_on("force"):
            return False
        flags = self._arguments.without(*INPUT_FLAGS, *PRUNING_FLAGS, "force", "dry-run")
        trial = kubectl_with_manifest(["apply", "--dry-run=server"], flags, json.dumps(workload).encode())
        return bool(trial.returncode and re.search(r"is invalid|\(Invalid\)", complaint(trial)))

    def _reapply(self, plan: Plan, live: Object, asked_for: Injection) -> None:
        workload = plan.rewrite.original
        if not (present := injection_of(live)):
            raise Untraceable("it already exists without lineage; delete it and submit it again")
        if any(getattr(present.config, name) != getattr(asked_for.config, name) for name in _CHOICES):
            plan.warnings.append(f"{reference(workload)} exists, and keeps the settings that it was submitted with")
        if outdates_additions(plan.kind, workload, live, present):
            self._once(self._ensure_shim, plan.namespace).result()
            self._rewrite(plan, for_edited_pods(present))
        else:
            self._keep_additions(plan, live)

    def _keep_additions(self, plan: Plan, live: Object) -> None:
        workload = plan.rewrite.original
        plan.rewrite = Rewrite(workload, restored(workload, live), str(label_of(live)))
        plan.to_apply = least_to_apply(plan.kind, plan.rewrite, live, self._arguments.is_on("server-side"))

    def _provide_for(self, plan: Plan, given: Injection) -> None:
        """A manifest saved from a dry run or a live object is rewritten already, but does not bring our objects."""
        try:
            if given.shim == self._injection.shim:
                self._once(self._ensure_shim, plan.namespace).result()
            if not given.config.public_key:
                self._once(namespace_key, self._api, plan.namespace, self._dry_run).result()
        except (LineageError, Untraceable) as error:
            plan.warnings.append(f"{reference(plan.rewrite.original)} may run untraced: {error}")

    def _without_broken_images(self, plan: Plan, injection: Injection) -> Injection:
        def usable(image: str, flag: str) -> str:
            templates = plan.kind.pod_templates(plan.rewrite.original) if image and not self._dry_run else []
            trials = [self._once(why_it_fails, self._api, plan.namespace, trial_pod(each, image)) for each in templates]
            if problem := next(filter(None, (trial.result() for trial in trials)), ""):
                plan.warnings.append(f"going on without {flag}, since {image} does not start: {problem}")
            return "" if problem else image

        runtime_image = usable(injection.runtime_image, "--runtime-image")
        return replace(injection, runtime_image=runtime_image, s3_proxy=usable(injection.s3_proxy, "--s3-proxy"))

    def _ensure_shim(self, namespace: str) -> None:
        with contextlib.suppress(ApiError):
            self._api.request("GET", resource_path("v1", "configmaps", namespace, shim_name()), None, _METADATA_ONLY)
            return
        try:
            config_map = shim_config_map(shim_name(), shim_files())
            self._api.ensure(resource_path("v1", "configmaps", namespace), config_map, self._dry_run)
        except ApiError as error:
            raise Untraceable(f"the recorder's ConfigMap cannot be created: {error}") from None

    def _own_public_key(self, namespace: str) -> str:
        """Empty where the namespace's key serves."""
        if self._settings.public_key:
            return self._settings.public_key
        try:
            namespace_key(self._api, namespace, self._dry_run)
        except ApiError as error:
            if not error.is_refusal:
                raise
            return encode_key(personal_key().public_key)
        return ""

    def _with_session(self, plan: Plan, injection: Injection, collector: Collector) -> Injection:
        label, workload = injection.config.label, plan.rewrite.original
        try:
            if not self._dry_run:
                secret = collector.open_session(plan.namespace, label, description(workload))
                plan.session = secret["metadata"]["name"]
                provide_session(self._api, secret, may_exist=bool(plan.kind.starts))
        except (CollectorError, ApiError) as error:
            plan.warnings.append(f"going on without the collector: {error}")
            return injection
        config = injection.config._replace(collector=collector.url)
        return replace(injection, config=config, session_secret=session_secret_name(label, plan.namespace))


def _is_in_place(plan: Plan) -> bool:
    """Whether the existing workload has the very additions that are planned."""
    live, planned = plan.existing or {}, plan.rewrite.rewritten
    wanted = [each for each in additions_of(planned) if not each.extends_a_value]
    return plan.rewrite.changed and injection_of(live) == injection_of(planned) and not lacking(live, wanted)

"""Decides how each workload is submitted, and creates the objects that its pods will need."""

from __future__ import annotations

import contextlib
import secrets
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import quote

from kubectl_lineage.cluster.api import Api, ApiError, Object, resource_path
from kubectl_lineage.cluster.collector import Collector, CollectorError, find_collector
from kubectl_lineage.cluster.image_trial import trial_pod, why_it_fails
from kubectl_lineage.cluster.keyring import namespace_key
from kubectl_lineage.cluster.preflight import refusal_of_rewrite
from kubectl_lineage.cluster.trainjobs import installed_runtime, installed_schema
from kubectl_lineage.cluster.withdrawal import may_create_pods
from kubectl_lineage.errors import LineageError
from kubectl_lineage.keys import encode_key, personal_key, personal_key_path
from kubectl_lineage.manifest.fields import find
from kubectl_lineage.manifest.injection import Injection, Untraceable, injection_for
from kubectl_lineage.manifest.kinds import CRON_JOB, JOB, TRAIN_JOB, Kind, description, kind_of, reference
from kubectl_lineage.manifest.load import Manifest, runtime_of
from kubectl_lineage.manifest.objects import session_secret_name, shim_config_map
from kubectl_lineage.manifest.rewrite import Rewrite, injection_of, rewrite
from kubectl_lineage.manifest.standalone import labelled_by_content
from kubectl_lineage.settings import Settings
from kubectl_lineage.shim import shim_files, shim_name

_CHOICES = ("hash", "hash_budget", "hash_timeout", "include", "exclude", "hooks")
_METADATA_ONLY = {"Accept": "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"}


@dataclass(eq=False)
class Plan:
    manifest: Manifest
    kind: Kind
    namespace: str
    rewrite: Rewrite
    existing_uid: str = ""  # Of the object that had its name before the submission.
    pods_untried: bool = False  # Whether a policy might yet refuse the pods of a rewritten Job.
    warnings: list[str] = field(default_factory=list)

    @property
    def path(self) -> str:
        return resource_path(self.rewrite.original["apiVersion"], self.kind.plural, self.namespace)

    @property
    def name(self) -> str:
        """Empty if the server is to generate it."""
        return str(find(self.rewrite.original, "metadata.name") or "")

    def live(self, api: Api, name: str) -> Object | None:
        """None also for a user who may create the workload but not read it."""
        try:
            return api.find(f"{self.path}/{quote(name, safe='')}") if name else None
        except ApiError as error:
            if not error.is_refusal:
                raise
            return None

    def is_new(self, live: Object) -> bool:
        return bool(live["metadata"]["uid"] != self.existing_uid)

    def give_up(self, reason: str) -> None:
        self.rewrite = Rewrite(self.rewrite.original, self.rewrite.original, untraceable=reason)


class Planner:
    """Round trips overlap, and what a namespace needs is set up once. Nothing that fails here stops a submission."""

    def __init__(self, api: Api, settings: Settings, manifests: Sequence[Manifest], dry_run: bool) -> None:
        self._api, self._settings, self._manifests, self._dry_run = api, settings, manifests, dry_run
        self._pool = ThreadPoolExecutor(16)
        self._started: dict[tuple[object, ...], Future[Any]] = {}
        self._labels: dict[tuple[str, str], str] = {}
        self._lock = threading.Lock()

    def plan(self, workloads: Sequence[tuple[Manifest, Object]]) -> list[Plan]:
        with ThreadPoolExecutor(8) as pool:
            return list(pool.map(lambda pair: self._plan(*pair), workloads))

    def _once(self, work: Callable[..., Any], *arguments: object) -> Future[Any]:
        with self._lock:
            if (work, arguments) not in self._started:
                self._started[work, arguments] = self._pool.submit(work, *arguments)
            return self._started[work, arguments]

    def _plan(self, manifest: Manifest, workload: Object) -> Plan:
        kind = kind_of(workload)
        assert kind
        namespace = str(find(workload, "metadata.namespace") or self._api.namespace)
        plan = Plan(manifest, kind, namespace, Rewrite(workload, workload))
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
        may_try_pods = self._once(may_create_pods, self._api, namespace) if plan.kind is JOB else None
        live = plan.live(self._api, plan.name)
        plan.existing_uid = find(live, "metadata.uid") or ""
        label = secrets.token_hex(6)
        if plan.name:  # kubectl applies an object again each time that its input names it.
            label = self._labels.setdefault((plan.path, plan.name), label)
        injection = injection_for(self._settings, label)
        if plan.kind is TRAIN_JOB:
            runtime = runtime_of(self._manifests, workload) or installed_runtime(self._api, workload, namespace)
            schema = self._once(installed_schema, self._api).result() or injection.trainjob_schema
            injection = replace(injection, trainjob_runtime=runtime, trainjob_schema=schema)
        plan.rewrite = rewrite(workload, injection)
        if given := injection_of(workload):
            self._provide_for(plan, given)
        if not plan.rewrite.changed:
            return
        if live and plan.kind is not CRON_JOB:  # Its pod templates cannot change any more.
            if not (present := injection_of(live)):
                raise Untraceable("it already exists without lineage; delete it and submit it again")
            if any(getattr(present.config, name) != getattr(injection.config, name) for name in _CHOICES):
                plan.warnings.append(f"{reference(workload)} exists, and keeps the settings that it was submitted with")
            plan.rewrite = rewrite(workload, replace(present, trainjob_runtime=injection.trainjob_runtime))
            return
        shim, public_key = self._once(self._ensure_shim, namespace), self._once(self._own_public_key, namespace)
        config = injection.config._replace(public_key=public_key.result())
        if config.public_key != self._settings.public_key:
            plan.warnings.append(
                f"you may not use the key Secret of namespace {namespace}, so the record is sealed to your own key, "
                f"{personal_key_path()}; others need it as --key-file"
            )
        shim.result()
        injection = self._without_broken_images(plan, replace(injection, config=config))
        if plan.kind is CRON_JOB:  # It is applied again and again, and must change only when something else does.
            injection = labelled_by_content(replace(injection, config=config._replace(label="")), workload)
        if collector and collector.result():
            injection = self._with_session(plan, injection, collector.result())
        plan.rewrite = rewrite(workload, injection)
        if reason := refusal_of_rewrite(self._api, plan.kind, namespace, plan.rewrite, injection):
            raise Untraceable(reason)
        plan.pods_untried = bool(may_try_pods and not may_try_pods.result())

    def _provide_for(self, plan: Plan, given: Injection) -> None:
        """A manifest saved from a dry run or a live object is rewritten already, but does not bring our objects."""
        try:
            if given.shim == shim_name():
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
                self._api.ensure(resource_path("v1", "secrets", plan.namespace), secret)
        except (CollectorError, ApiError) as error:
            plan.warnings.append(f"going on without the collector: {error}")
            return injection
        config = injection.config._replace(collector=collector.url)
        return replace(injection, config=config, session_secret=session_secret_name(label))

"""What `reproduce --run` does: submit or run each step again, under a new name."""

from __future__ import annotations

import json
import os
import secrets
import signal
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from kubectl_lineage.answers import manifests
from kubectl_lineage.answers.reproduction import Step
from kubectl_lineage.answers.restoring.config_maps import Configuration, Finding
from kubectl_lineage.cluster.arguments import Flag, KubectlArguments
from kubectl_lineage.cluster.connection import Connection
from kubectl_lineage.cluster.resources import ApiError, resource_path
from kubectl_lineage.errors import LineageError
from kubectl_lineage.kinds import supported_kind
from kubectl_lineage.manifest.rewrite.support_objects import owner_reference
from kubectl_lineage.manifest.yaml.load import Source
from kubectl_lineage.model import Run
from kubectl_lineage.model.objects import Object
from kubectl_lineage.recording.listener import Listener
from kubectl_lineage.recording.local.run import LocalRun
from kubectl_lineage.settings import Settings

if TYPE_CHECKING:
    from kubectl_lineage.cluster.api import Api


@dataclass
class Repeater:
    kubectl: KubectlArguments
    settings: Settings
    store_folder: Path
    command_line: Sequence[str]
    listener: Listener
    _suffix: str = field(default_factory=lambda: secrets.token_hex(3)[:5])

    def check(self, steps: Sequence[Step]) -> None:
        """The current context may have moved on to a cluster that was never meant."""
        for step in steps:
            if obstacle := step.obstacle():
                hint = "Repeat only the later steps with --depth, or name a later run."
                raise LineageError(f"run {step.run.id} cannot be repeated: {obstacle}", hint)
        if any(map(self.kubectl.last, ("context", "cluster", "server"))):
            return
        for run in (step.run for step in steps if not self._is_on_its_cluster(step.run)):
            assert run.cluster
            other = "another cluster at that address" if run.cluster.address == self._api.address else self._api.address
            message = f"the steps ran on {run.cluster}, but the current cluster is {other}"
            raise LineageError(message, "Name the cluster to use with --context.")

    def findings(self, step: Step) -> list[Finding]:
        """How the live ConfigMaps differ from what the step had."""
        if step.is_local:
            return []
        workload = manifests.resubmission(step.run, step.manifest or "", self._suffix, lambda _: "")
        return list(dict.fromkeys(self._configure(step, workload).findings))

    def prepare(self, step: Step, number: int, ask: manifests.Ask) -> Callable[[], Run]:
        """Asks for the step's secrets now, and returns what repeats it."""
        suffix = f"{(int(self._suffix, 16) + number) % 16**5:05x}"  # Two steps may have had one name.
        if not step.is_local:
            workload = manifests.resubmission(step.run, step.manifest or "", suffix, ask)
            return partial(self._submit, workload, self._configure(step, workload).copies, self._namespace(step.run))
        task = step.run.tasks[0]
        named = zip(task.command, manifests.labels_of(task.command, "command"), strict=True)
        words = [manifests.unmask(word, label, ask) for word, label in named]
        variables = {name: manifests.unmask(value, name, ask) for name, value in step.variables().items()}
        name = manifests.repeat_name(step.run.workload.name, suffix)
        return partial(self._run_here, name, words, variables, task.working_directory or ".")

    @cached_property
    def _api(self) -> Api:
        from kubectl_lineage.cluster.api import Api

        return Api.connect(self.kubectl)

    @cached_property
    def _config_map(self) -> Callable[[str, str], Object | None]:
        """Each is read once, so that what runs is what was announced."""
        return cache(lambda namespace, name: self._api.find(resource_path("v1", "configmaps", namespace, name)))

    def _namespace(self, run: Run) -> str:
        return self.kubectl.last("namespace") or run.workload.namespace

    def _is_on_its_cluster(self, run: Run) -> bool:
        return not run.cluster or run.cluster.matches(self._api.cluster(self._namespace(run)))

    def _configure(self, step: Step, workload: Object) -> Configuration:
        namespace = self._namespace(step.run)
        is_at_home = namespace == step.run.workload.namespace and self._is_on_its_cluster(step.run)
        return Configuration(step, workload, partial(self._config_map, namespace), is_at_home)

    def _submit(self, workload: Object, config_maps: Sequence[Object], namespace: str) -> Run:
        from kubectl_lineage.recording.submit.submitter import Submission, submit

        arguments = KubectlArguments((*self.kubectl.flags, Flag("namespace", namespace)))
        source = Source("STDIN", json.dumps(workload, indent=2).encode(errors="surrogateescape"))
        submission = Submission("apply", arguments, [source], self.settings, self.command_line)
        with ThreadPoolExecutor() as pool:
            connecting = pool.submit(Connection, arguments)
        with self._provided(config_maps, workload, namespace), self._environment({}):
            submitted = submit(submission, connecting, self.listener)
        if not submitted.runs:
            problem = "could not be submitted" if submitted.kubectl_code else "was submitted but not recorded"
            raise LineageError(f"the step {problem}", "The later steps were not run.")
        return submitted.runs[0]

    @contextmanager
    def _provided(self, config_maps: Sequence[Object], workload: Object, namespace: str) -> Iterator[None]:
        """Afterwards they belong to the workload, which may still be running, and are deleted with it."""
        created = []
        try:
            for config_map in config_maps:
                self._api.create(resource_path("v1", "configmaps", namespace), config_map)
                created.append(resource_path("v1", "configmaps", namespace, config_map["metadata"]["name"]))
            yield
        finally:
            try:
                self._hand_over(created, workload, namespace)
            except ApiError as error:
                self.listener.warn(f"the ConfigMaps {workload['metadata']['name']}-config-* are left behind: {error}")

    def _hand_over(self, paths: Sequence[str], workload: Object, namespace: str) -> None:
        kind, name = supported_kind(workload), workload["metadata"]["name"]
        live = self._api.find(resource_path(workload["apiVersion"], kind.plural, namespace, name)) if paths else None
        for path in paths:
            if live:
                self._api.patch(path, {"metadata": {"ownerReferences": [owner_reference(live)]}})
            else:
                self._api.delete(path)

    def _run_here(self, name: str, words: list[str], variables: dict[str, str], folder: str) -> Run:
        start = os.getcwd()
        handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
        os.chdir(folder)
        try:
            with self._environment({**variables, "PWD": folder}):
                local_run = LocalRun(words, self.settings, name, self.command_line, self.listener)
                local_run.execute()
                return local_run.save()
        finally:
            os.chdir(start)
            with suppress(ValueError, TypeError):  # Only the main thread has any, and Python knows only its own.
                for number, handler in handlers.items():
                    signal.signal(number, handler)

    @contextmanager
    def _environment(self, variables: Mapping[str, str]) -> Iterator[None]:
        """A repeat goes into the store of its original, wherever it runs."""
        before = dict(os.environ)
        os.environ.update(variables, KUBECTL_LINEAGE_STORE=str(self.store_folder))
        try:
            yield
        finally:
            os.environ.clear()
            os.environ.update(before)

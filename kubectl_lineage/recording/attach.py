"""What `attach` does: fetch the records of workloads, whether they run, have ended or are gone."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain

from kubectl_lineage.answers.runs import Scope, match_runs
from kubectl_lineage.cluster.api import Api
from kubectl_lineage.cluster.arguments import KubectlArguments
from kubectl_lineage.cluster.resources import ApiError
from kubectl_lineage.errors import LineageError
from kubectl_lineage.ingest import Ingest
from kubectl_lineage.kinds import KINDS, Kind, find_kind, kind_of, label_of, reference
from kubectl_lineage.manifest.rewrite.support_objects import KEY_SECRET
from kubectl_lineage.manifest.rewrite.workloads import injection_of
from kubectl_lineage.model import Run
from kubectl_lineage.model.gaps import WORKLOAD_GONE
from kubectl_lineage.model.objects import Object, name_of
from kubectl_lineage.model.summaries import RunSummary
from kubectl_lineage.recording.collector.client import CollectorError
from kubectl_lineage.recording.collector.runs_by_name import collected_runs
from kubectl_lineage.recording.follow.following import Following
from kubectl_lineage.recording.listener import Listener
from kubectl_lineage.recording.namespace.keys import SealingKeys
from kubectl_lineage.recording.workloads.finding import find_recorded, finishes, list_kind, parse_names, runs_of
from kubectl_lineage.recording.workloads.naming import NamedWorkload, workloads_named
from kubectl_lineage.settings import Settings


@dataclass(frozen=True)
class Attachment:
    arguments: KubectlArguments  # Its words name the workloads.
    settings: Settings
    selector: str | None = None
    every: bool = False
    all_namespaces: bool = False
    wait: bool = True


def attach(attachment: Attachment, listener: Listener) -> list[Run]:
    names = parse_names(attachment.arguments.words)
    kinds = [kind for kind, name in names if kind and not name]
    is_search = bool(attachment.selector or attachment.every or kinds or (attachment.all_namespaces and not names))
    if is_search and names and not kinds:
        raise LineageError("a name cannot be given with -l or --all", "Give one or the other.")
    attacher = _Attacher(attachment, listener)
    return attacher.search(kinds or KINDS) if is_search else attacher.named()


class _Attacher:
    def __init__(self, attachment: Attachment, listener: Listener) -> None:
        self._attachment, self._settings, self._listener = attachment, attachment.settings, listener
        self._api = Api.connect(attachment.arguments)
        self._namespace = None if attachment.all_namespaces else self._api.namespace
        self._following = Following(self._api, self._settings, listener, own_submission=False)
        self._store, self._sealing_keys = self._following.store, SealingKeys(self._api)

    def search(self, kinds: Sequence[Kind]) -> list[Run]:
        found = find_recorded(self._api, kinds, self._namespace, self._attachment.selector)
        if not found:
            self._listener.note(f"No workloads with lineage found{Scope(self._namespace)}.")
        self._close_gone(self._store.catalog.all(), found)
        return self._follow(found, waits_for_endless=False)

    def named(self) -> list[Run]:
        named = workloads_named(self._api, self._attachment.arguments, self._store, self._namespace)
        found = [workload for each in named for workload in each.workloads]
        for workload in found:
            self._check(workload)
        self._close_gone((run for each in named for run in self._store.catalog.named(each.name)), found)
        recovered = [run for each in named if not each.workloads for run in self._recover(each)]
        return recovered + self._follow(found, waits_for_endless=True)

    def _follow(self, found: list[Object], waits_for_endless: bool) -> list[Run]:
        started = [runs_of(self._api, workload) for workload in found]
        for each in chain.from_iterable(started):
            self._following.add(each, wait=self._attachment.wait and (waits_for_endless or finishes(each)))
        runs = self._following.finish()
        known = {run.id for run in runs}
        for workload, its_runs in zip(found, started, strict=True):
            earlier = self._deleted_firings(workload, known)
            known.update(run.id for run in earlier)
            if not its_runs and not earlier:
                self._listener.note(f"{reference(workload)} has no Job with lineage yet")
            runs += earlier
        return runs

    def _deleted_firings(self, workload: Object, known: set[str]) -> list[Run]:
        """Those of a schedule that only the collector still has."""
        kind, injection = kind_of(workload), injection_of(workload)
        if not (kind and kind.starts and injection and injection.config.collector):
            return []
        schedule = NamedWorkload(kind, workload["metadata"]["namespace"], name_of(workload), [])
        try:
            runs = [run for run in self._collected(schedule) if run.id not in known]
        except LineageError as error:
            self._listener.warn(f"the deleted Jobs of {schedule} are left out: {error}")
            return []
        for run in runs:
            self._following.report(run)
        return runs

    def _collected(self, gone: NamedWorkload) -> list[Run]:
        runs = collected_runs(self._api, self._following, gone, self._settings)
        return list(map(self._following.with_silent_pods, runs))

    def _check(self, workload: Object) -> None:
        """Fails now, not after hours of waiting."""
        if not label_of(workload):
            raise LineageError(
                f"{reference(workload)} was not submitted with lineage, so it has no record",
                'Submit it with "kubectl lineage apply -f FILE".',
            )
        needed = self._sealing_keys.of(workload)
        at_hand = [key.public_key for key in self._following.keys(workload["metadata"]["namespace"])]
        if needed not in at_hand and (needed or not self._settings.key_file):
            if needed:
                hint = "It is sealed to its submitter's own key: pass that with --key-file."
            else:
                hint = f"Get read access to the Secret {KEY_SECRET} in its namespace, or pass its key with --key-file."
            raise LineageError(f"no key at hand opens the record of {reference(workload)}", hint)

    def _close_gone(self, stored: Iterable[RunSummary], found: list[Object]) -> None:
        """A run must not wait for ever for a workload that no longer exists. Those in `found` do exist."""
        live_uids = {workload["metadata"]["uid"] for workload in found}
        waiting = [run for run in stored if run.status in ("Pending", "Running") and run.cluster]
        for summary in waiting:
            if summary.workload.uid in live_uids or self._namespace not in (None, summary.workload.namespace):
                continue
            run = self._store.load_run(summary.id, files=False, children=())
            workload = run.workload
            kind = find_kind(workload.api_version, workload.kind)
            if not (kind and run.cluster and run.cluster.matches(self._api.cluster(workload.namespace))):
                continue
            with contextlib.suppress(ApiError, CollectorError):
                live = list_kind(self._api, kind, workload.namespace, fieldSelector=f"metadata.name={workload.name}")
                if any(workload.uid in ("", each["metadata"]["uid"]) for each in live):
                    continue
                gone = NamedWorkload(kind, workload.namespace, workload.name, [], run.id, run.label)
                if run.id not in (each.id for each in self._collected(gone)):
                    Ingest(self._store, run).finish(replace(run, status="Unknown", tasks=[], gaps=[WORKLOAD_GONE]))
                    self._listener.note(f"{gone} is gone, so run {run.id} stays incomplete")

    def _recover(self, gone: NamedWorkload) -> list[Run]:
        """The runs of a deleted workload, from the collector or else from the store."""
        runs = self._collected(gone)
        if any(run.id == gone.run_id for run in runs):
            runs = [run for run in runs if run.id == gone.run_id]
        if not runs:
            scope = Scope(gone.namespace, self._api.cluster(gone.namespace))
            stored = match_runs(self._store, gone.run_id or str(gone), scope)
            loaded = (self._store.load_run(run.id, files=False) for run in stored if run.cluster)
            runs = [run for run in loaded if run.ended]
        if not runs:
            raise LineageError(
                f"{gone} was not found in namespace {gone.namespace}",
                'Check the name and -n, or try "kubectl lineage attach --all". '
                "The record of a deleted workload survives only in a collector or a bundle folder.",
            )
        self._listener.note(f"{gone} has been deleted; this is what was kept of it.")
        for run in runs:
            self._following.report(run)
        # Of workloads that had the name in turn, the last is the one that decides how the command ends.
        are_namesakes = all(run.workload.name == gone.name for run in runs)
        return runs[-1:] if are_namesakes else runs

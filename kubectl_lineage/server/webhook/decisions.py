"""Decides what a workload should be, as it is created, started by a schedule, or changed."""

from __future__ import annotations

import asyncio
import contextlib
import secrets
from dataclasses import replace

from kubectl_lineage.cluster.api import Api
from kubectl_lineage.cluster.resources import ApiError, resource_path
from kubectl_lineage.kinds import description, is_child
from kubectl_lineage.kinds.labels import SKIP_CONTAINERS_ANNOTATION
from kubectl_lineage.manifest.rewrite.additions import WEBHOOKS_ANNOTATIONS, additions_of, without_additions
from kubectl_lineage.manifest.rewrite.injection import Injection, injection_for
from kubectl_lineage.manifest.rewrite.pods import opts_out, skipped_containers
from kubectl_lineage.manifest.rewrite.reapplying import for_edited_pods, outdates_additions, restored
from kubectl_lineage.manifest.rewrite.support_objects import KNOWN_CONFIG_MAP, session_secret_name
from kubectl_lineage.manifest.rewrite.workloads import Rewrite, injection_of
from kubectl_lineage.model.objects import Object, ensure_mapping, find, name_of
from kubectl_lineage.recording.strip import FIELD_MANAGER
from kubectl_lineage.server.webhook.instrumenting import Instrumenter
from kubectl_lineage.server.webhook.request import Asked, is_the_webhooks
from kubectl_lineage.server.webhook.sessions import Sessions
from kubectl_lineage.settings import Settings
from pod_shim.protocol.layout import WorkloadReference


class Decider:
    """What needs no API server is decided in the event loop, so that it never waits behind what does."""

    def __init__(self, api: Api, settings: Settings, sessions: Sessions | None) -> None:
        self._api, self._settings, self._sessions = api, settings, sessions
        self._instrumenter = Instrumenter(api, sessions)

    async def decide(self, asked: Asked) -> Rewrite:
        workload, present = asked.workload, injection_of(asked.workload)
        is_stripping = find(asked.request, "options.fieldManager") == FIELD_MANAGER
        is_ending = find(workload, "metadata.deletionTimestamp")
        if is_child(workload) or is_stripping or is_ending or (present and asked.has_made(present)):
            return _becomes(workload)
        if earlier := injection_of(asked.old):
            return await self._update(asked, present, earlier)
        if asked.old and not asked.kind.starts:  # It runs untraced, and its pods cannot change.
            return _becomes(_bare(workload, present) if present and self._is_copied(asked, present) else workload)
        return await asyncio.to_thread(self._firing if asked.schedule else self._creation, asked, present)

    def _creation(self, asked: Asked, present: Injection | None) -> Rewrite:
        if present and not self._is_copied(asked, present):
            return _becomes(asked.workload)
        bare = _bare(asked.workload, present)
        if opts_out(bare):
            return _becomes(bare)
        label = secrets.token_hex(6)
        if not present or is_the_webhooks(present):
            return self._instrumenter.instrument(asked, bare, injection_for(self._settings, label), is_ours=True)
        if _is_renamed(asked, present):  # Otherwise the label stays, since a plugin may be looking for it.
            present = replace(present, config=present.config._replace(label=label))
        return self._instrumenter.instrument(asked, bare, replace(_renewed(present), annotations={}), is_ours=False)

    def _firing(self, asked: Asked, present: Injection | None) -> Rewrite:
        """Each is instrumented anew: the chart may have changed since its schedule was, or been down then."""
        if not (schedule := self._schedule_of(asked)):
            return _becomes(asked.workload)
        bare = _bare(asked.workload, present)
        if opts_out(schedule) or opts_out(bare):
            return _becomes(bare)
        if present and not is_the_webhooks(present):
            if not self._lacks_a_session(asked, present):
                return _becomes(asked.workload)
            injection, is_ours = _renewed(present), False
        else:
            label = present.config.label if present else schedule["metadata"]["uid"][-12:]
            inherited = present.annotations if present else {}
            injection, is_ours = replace(injection_for(self._settings, label), annotations=inherited), True
        if skipped_containers(schedule):
            names = ",".join(dict.fromkeys(skipped_containers(schedule, bare)))
            ensure_mapping(bare, "metadata.annotations")[SKIP_CONTAINERS_ANNOTATION] = names
        return self._instrumenter.instrument(asked, bare, replace(injection, schedule=description(schedule)), is_ours)

    async def _update(self, asked: Asked, present: Injection | None, earlier: Injection) -> Rewrite:
        """Applying the original again drops all, some or none of what we added, depending on how it is merged."""
        kind, workload, old = asked.kind, asked.workload, asked.old
        if kind.is_editable and opts_out(workload):
            return _becomes(without_additions(workload) if kind.starts else workload)
        if present and not _is_within(present, earlier):
            if not self._is_copied(asked, present):  # The plugin has instrumented it anew.
                is_taken_over = present.config.label != earlier.config.label
                return _becomes(_without_our_annotations(workload) if is_taken_over else workload)
            workload = without_additions(workload)
        whole = restored(workload, old)
        if not kind.starts and whole["spec"] == old["spec"]:
            return _becomes(whole)
        is_outdated = outdates_additions(kind, whole, old, earlier)
        # Later firings must not be given the origin of an earlier manifest.
        is_resubmitted = bool(kind.starts and earlier.annotations and kind.one_run(whole) != kind.one_run(old))
        if not (is_outdated or is_resubmitted):
            return _becomes(whole)
        return await asyncio.to_thread(self._edit, asked, without_additions(whole), for_edited_pods(earlier))

    def _edit(self, asked: Asked, bare: Object, injection: Injection) -> Rewrite:
        if injection.annotations:
            kept = {} if asked.kind.starts else injection.annotations  # A run keeps its first origin.
            is_ours = is_the_webhooks(injection)
            injection = self._instrumenter.stamped(asked, replace(injection, annotations=kept), is_ours)
        return self._instrumenter.admissible(asked, bare, injection)

    def _is_copied(self, asked: Asked, present: Injection) -> bool:
        """Whether its additions were made for another workload, as in a restored backup or a saved manifest."""
        if is_the_webhooks(present) or (self._sessions and present.config.collector and _is_renamed(asked, present)):
            return True
        is_from_here = present.session_secret == session_secret_name(present.config.label, asked.namespace)
        return not is_from_here and self._lacks_a_session(asked, present)

    def _lacks_a_session(self, asked: Asked, present: Injection) -> bool:
        """Whether it is meant to use a collector, and is not known to have a session with ours."""
        return bool(
            present.config.collector and self._sessions and not self._sessions.would_serve(present, asked.namespace)
        )

    def _schedule_of(self, asked: Asked) -> Object | None:
        assert asked.schedule
        kind, owner = asked.schedule
        with contextlib.suppress(ApiError):
            return self._api.get(resource_path(kind.api_version, kind.plural, asked.namespace, owner["name"]))
        return None


def _becomes(workload: Object) -> Rewrite:
    return Rewrite(workload, workload)


def _bare(workload: Object, present: Injection | None) -> Object:
    """A copy. What looks like ours in a workload that is not instrumented is its author's."""
    return without_additions(workload, None if present else ())


def _is_renamed(asked: Asked, present: Injection) -> bool:
    return not asked.schedule and WorkloadReference.parse(present.config.workload).name != name_of(asked.workload)


def _renewed(present: Injection) -> Injection:
    """With the settings that its submitter chose."""
    known = tuple(part for part in present.shim_parts if part == KNOWN_CONFIG_MAP)
    return replace(for_edited_pods(present), shim_parts=known)


def _is_within(present: Injection, earlier: Injection) -> bool:
    """A merge may drop annotations alone."""
    annotations, session = {**earlier.annotations, **present.annotations}, present.session or earlier.session
    return replace(present, annotations=annotations, session=session) == earlier


def _without_our_annotations(workload: Object) -> Object:
    stale = [each for each in additions_of(workload) if each.path[-1] in WEBHOOKS_ANNOTATIONS]
    return without_additions(workload, stale)

"""Gives a workload its additions, and its namespace what they need. All of this waits for the API server."""

from __future__ import annotations

import base64
import secrets
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from nacl.public import PublicKey

from kubectl_lineage.cluster.api import Api
from kubectl_lineage.errors import LineageError
from kubectl_lineage.kinds import description
from kubectl_lineage.kinds.labels import ADMISSION_ANNOTATION, ORIGIN_ANNOTATION
from kubectl_lineage.manifest.rewrite.injection import Injection
from kubectl_lineage.manifest.rewrite.support_objects import KEY_SECRET, session_files
from kubectl_lineage.manifest.rewrite.workloads import Rewrite, has_deadline, injection_of, rewrite
from kubectl_lineage.model.objects import Object
from kubectl_lineage.recording.submit.preflight import admissible_rewrite
from kubectl_lineage.server.webhook.origin import sealed_for_annotation
from kubectl_lineage.server.webhook.provisioning import Provisioner
from kubectl_lineage.server.webhook.request import Asked
from kubectl_lineage.server.webhook.sessions import Sessions

_NO_KEY = (
    f"its manifest and submitter are not kept, since the ConfigMap {KEY_SECRET} is missing: "
    f"`kubectl lineage attach` makes it from the Secret {KEY_SECRET}, if that exists and quotas have room"
)


class Instrumenter:
    def __init__(self, api: Api, sessions: Sessions | None) -> None:
        self._api, self._sessions, self._provisioner = api, sessions, Provisioner(api)

    def instrument(self, asked: Asked, bare: Object, injection: Injection, is_ours: bool) -> Rewrite:
        """For a new run, with a new session. `is_ours` says that the settings are the chart's."""
        injection = self._with_session(asked, self._with_runtime(asked, injection))
        if not (first := rewrite(bare, injection)).changed:
            return first
        now = self._api.clock() if not asked.kind.starts and has_deadline(first.rewritten) else 0
        injection = replace(injection, config=injection.config._replace(submitted=now))
        injection = self.stamped(asked, injection, is_ours)
        # The overrides of some releases of TrainJob cannot annotate pods.
        session, applied = injection.session, injection_of(first.rewritten)
        files = session_files(*session) if session and not (applied and applied.session) else {}
        part = f"lineage-shim-{secrets.token_hex(6)}"
        if files:
            injection = replace(injection, session=None, shim_parts=(part,))
        change = self.admissible(asked, bare, injection)
        if not change.changed or asked.is_dry_run:
            return change
        if files:
            self._provisioner.provide_files(asked.namespace, part, files)
        if ORIGIN_ANNOTATION not in injection.annotations:
            return replace(change, notices=(*change.notices, _NO_KEY))
        return change

    def admissible(self, asked: Asked, bare: Object, injection: Injection) -> Rewrite:
        with ThreadPoolExecutor(1) as beside:
            lacks_shim = beside.submit(lambda: not asked.is_dry_run and self._provisioner.lacks_shim(asked.namespace))
            change = admissible_rewrite(self._api, asked.kind, asked.namespace, bare, injection)
        if change.changed and lacks_shim.result():
            self._provisioner.provide_shim(asked.namespace)
        return change

    def stamped(self, asked: Asked, injection: Injection, is_ours: bool) -> Injection:
        """With this request's origin unless it has one, and with its receipt if the settings are the chart's."""
        key, annotations = self._key(asked, injection), dict(injection.annotations)
        if is_ours:
            annotations[ADMISSION_ANNOTATION] = asked.receipt(injection.config.label)
        if key and ORIGIN_ANNOTATION not in annotations:
            annotations[ORIGIN_ANNOTATION] = sealed_for_annotation(asked, key)
        return replace(injection, annotations=annotations)

    def _key(self, asked: Asked, injection: Injection) -> PublicKey | None:
        if injection.config.public_key:
            return PublicKey(base64.b64decode(injection.config.public_key))
        return self._provisioner.provide_key(asked.namespace, asked.is_dry_run)

    def _with_session(self, asked: Asked, injection: Injection) -> Injection:
        url, session = "", None
        if self._sessions:
            workload = injection.schedule or description(asked.workload)
            url, session = self._sessions.url, self._sessions.open(asked.namespace, injection.config.label, workload)
        return replace(injection, config=injection.config._replace(collector=url), session=session, session_secret="")

    def _with_runtime(self, asked: Asked, injection: Injection) -> Injection:
        """A runtime is never guessed at, as the plugin may: a wrong guess would have the workload refused."""
        if not (wanted := asked.kind.runtime_reference(asked.workload)):
            return injection
        if not (runtime := asked.kind.installed_runtime(self._api, asked.workload, asked.namespace)):
            raise LineageError(f"{' '.join(wanted)} cannot be read")
        return replace(injection, runtime=runtime, schema=asked.kind.installed_schema(self._api) or injection.schema)

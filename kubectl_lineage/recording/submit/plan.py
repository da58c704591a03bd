"""How one workload is submitted."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from urllib.parse import quote

from kubectl_lineage.cluster.api import Api
from kubectl_lineage.cluster.resources import ApiError, resource_path
from kubectl_lineage.kinds.base import Kind
from kubectl_lineage.manifest.rewrite.workloads import Rewrite, injection_of
from kubectl_lineage.manifest.yaml.load import Manifest
from kubectl_lineage.model.objects import Object, find


@dataclass(eq=False)
class Plan:
    manifest: Manifest
    kind: Kind
    namespace: str
    rewrite: Rewrite
    existing: Object | None = None  # The object that had its name before the submission.
    to_apply: Object | None = None  # Given to kubectl in the rewrite's place, where `existing` keeps its additions.
    pods_untried: bool = False  # Whether a policy might yet refuse the pods of a rewritten Job.
    session: str = ""  # The name of the Secret that was made or renewed for it.
    warnings: list[str] = field(default_factory=list)

    @property
    def path(self) -> str:
        return resource_path(self.rewrite.original["apiVersion"], self.kind.plural, self.namespace)

    @property
    def name(self) -> str:
        """Empty if the server is to generate it."""
        return str(find(self.rewrite.original, "metadata.name") or "")

    @property
    def existing_uid(self) -> str:
        return str(find(self.existing, "metadata.uid") or "")

    @property
    def for_kubectl(self) -> Rewrite:
        return replace(self.rewrite, rewritten=self.to_apply) if self.to_apply else self.rewrite

    @property
    def replaces_additions(self) -> bool:
        """Whether the existing workload's later pods get other additions than it has, or none."""
        return bool(self.kind.is_editable and not self.to_apply and injection_of(self.existing or {}))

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
        self.to_apply = None

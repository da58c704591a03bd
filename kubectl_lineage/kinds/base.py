"""All that the rest of the program may ask about a kind of workload, with the answers that most kinds give."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING

from kubectl_lineage.kinds.labels import RUN_LABEL
from kubectl_lineage.kinds.pod_groups import PodGroup, groups_at, traced_replicas
from kubectl_lineage.kinds.status import State, ended_pods, holds
from kubectl_lineage.kinds.tracer import Tracer
from kubectl_lineage.model import Status, Workload
from kubectl_lineage.model.objects import Object, all_containers, find, find_all, items_at, mapping_at

if TYPE_CHECKING:
    from kubectl_lineage.cluster.api import Api

Needed = list[tuple[int | None, Object]]  # Pod templates, each after how many of its pods must succeed, if known.


class Kind:
    # Names.
    kind: str
    group: str
    versions: tuple[str, ...]  # The likeliest first.
    short_names: tuple[str, ...] = ()
    needs_group = False  # Whether its bare name means another kind to kubectl.

    # Pods.
    templates: tuple[str, ...] = ()  # Paths to the pod templates.
    name_label = ""  # The pod labels that hold the workload's name, its UID, and the pod's role and rank.
    uid_labels: tuple[str, ...] = ()
    role_label = ""
    rank_label = ""
    address_variables: tuple[str, ...] = ()  # Patterns for the whole names of those by which its pods find each other.
    is_pod = False  # Whether the workload is its own pod.
    pods_exit = True  # False where pods go on running after the work is done.
    endless_roles: tuple[str, ...] = ()  # Roles whose pods never exit, though the others do.
    # The resources of a pod that the operator adds, and the path to a template that stands in their place.
    extra_pod: tuple[Object, str] | None = None
    runtime_kinds: tuple[str, ...] = ()  # Kinds of object that hold its pod templates for it.
    override_lists: tuple[str, ...] = ()  # Lists in its spec whose entries change those templates.
    starts: Kind | None = None  # For a schedule, the kind that it starts again and again.

    # Status.
    succeeded: tuple[State, ...] = ()
    failed: tuple[State, ...] = ()
    suspend = "spec.suspend"
    end_times: tuple[str, ...] = ("status.completionTime", "status.conditions.*.lastTransitionTime")  # The best first.
    messages: tuple[str, ...] = ("status.message",)  # What may explain a wait or a failure.
    states: tuple[str, ...] = ()  # What says where it stands, for want of a message.
    pod_counters = "status"  # Where it counts the pods that `succeeded` and `failed`.
    # Fields that, unless unset, false or None, have pods deleted as the workload ends or restarts.
    deleting_fields: tuple[str, ...] = ()
    always_deletes = ""  # What deletes pods whatever the manifest says.

    # Submitting.
    run_annotations = "metadata.annotations"  # Where to write what each of its runs must have.
    merges_lists = False  # Whether `kubectl apply` merges its lists by name. It replaces those of custom kinds.
    is_editable = False  # Whether a live one accepts edits to its pod templates.
    can_be_taken_back = False  # Whether its status shows that it never had a pod, so that deleting it loses nothing.

    def __repr__(self) -> str:
        return self.resource

    @property
    def plural(self) -> str:
        return f"{self.kind.lower()}s"

    @property
    def api_versions(self) -> list[str]:
        return [f"{self.group}/{version}".lstrip("/") for version in self.versions]

    @property
    def api_version(self) -> str:
        return self.api_versions[0]

    @property
    def resource(self) -> str:
        """As kubectl prints it: job.batch."""
        return f"{self.kind.lower()}.{self.group}".rstrip(".")

    @property
    def word(self) -> str:
        """The shortest way to name it on a command line."""
        return self.resource if self.needs_group else self.kind.lower()

    # What a manifest says.

    def pod_groups(self, workload: Object) -> list[PodGroup]:
        return [group for path in self.templates for group in groups_at(workload, path)]

    def pod_templates(self, workload: Object) -> list[Object]:
        return [group.template for group in self.pod_groups(workload)]

    def label_of(self, workload: Object) -> str | None:
        """The label of the submission that instrumented it."""
        for holder in (*self.pod_templates(workload), workload):
            if label := mapping_at(holder, "metadata.labels").get(RUN_LABEL):
                return str(label)
        return None

    def finishes(self, workload: Object) -> bool:
        """Whether it can be waited for."""
        return bool(self.succeeded)

    def is_suspended(self, workload: Object) -> bool:
        return find(workload, self.suspend) is True

    def may_have_many_pods(self, workload: Object) -> bool:
        return True

    def pods_to_succeed(self, workload: Object) -> Needed:
        """Empty if its success cannot be told from its pods alone."""
        return []

    def never_retries(self, workload: Object) -> bool:
        """Whether success shows that no pod failed and was replaced."""
        return False

    def deletes_pods(self, workload: Object) -> str:
        """What will delete this workload's pods, and so their logs, in a few words. Empty if nothing will."""
        for path in self.deleting_fields:
            name = path.rpartition(".")[2]
            for value in find_all(workload, path):
                if isinstance(value, dict):
                    return name
                if value is True:
                    return f"{name}: true"
                if value is not False and value not in ("None", "Never"):
                    return f"{name}: {value}"
        return self.always_deletes

    def deletes_on_failure(self, workload: Object) -> str:
        """What has pods deleted if one of them fails, in a few words. Empty if all are kept."""
        return ""

    def may_delete_pods(self, workload: Object) -> str:
        """Either of the two reasons above."""
        return self.deletes_pods(workload) or self.deletes_on_failure(workload)

    def _deletes_other_pods(self, workload: Object) -> str:
        """For a kind that ends the rest of its pods with the first that fails."""
        at_once = sum(group.size for group in self.pod_groups(workload))
        return "when another of them fails" if at_once > 1 else ""

    def one_run(self, workload: Object) -> Object:
        """What to submit in order to repeat one of its runs."""
        return workload

    def has_own_domain(self, workload: Object) -> bool:
        """Whether its pods find each other in a DNS domain that is named after it."""
        return False

    # Rewriting.

    def instrument(self, workload: Object, tracer: Tracer) -> bool:
        """Changes `workload` in place, and returns whether any of its containers is now traced."""
        traced = [tracer.trace(group) for group in self.pod_groups(workload)]
        return any(traced)

    def label_places(self, workload: Object) -> list[str]:
        """Where our label goes, besides the pod templates."""
        return ["metadata.labels"]

    def instrumented_parts(self, workload: Object) -> tuple[list[Object], list[Object]]:
        """Where the rewrite puts volumes, and where it puts variables."""
        pods = self.pod_templates(workload)
        return pods, [container for pod in pods for container in all_containers(pod)]

    def runtime_reference(self, workload: Object) -> tuple[str, str] | None:
        """The kind and name of the object that holds its pod templates."""
        return None

    def installed_runtime(self, api: Api, workload: Object, namespace: str) -> Object | None:
        return None

    def schema_of(self, workload: Object) -> str:
        return ""

    def installed_schema(self, api: Api) -> str:
        return ""

    def pod_maker(self, workload: Object, runtime: Object | None) -> Object | None:
        """A workload like the one that its operator will make the pods by, where it has no templates of its own."""
        return None

    # What a live workload says.

    def outcome(self, workload: Object) -> Status | None:
        """Succeeded or Failed, or None while the workload has not finished."""
        if any(holds(state, workload) for state in self.succeeded):
            return "Succeeded"
        return "Failed" if any(holds(state, workload) for state in self.failed) else None

    def pod_selectors(self, workload: Object) -> list[dict[str, str]]:
        """Queries that find its pods, and perhaps those of an earlier workload of the same name."""
        label, groups = self.label_of(workload), self.pod_groups(workload)
        # Pods that opted out have no label of ours.
        are_all_labelled = groups and all(group.is_traced for group in groups)
        if label and (are_all_labelled or not self.name_label):
            return [{"labelSelector": f"{RUN_LABEL}={label}"}]
        if self.name_label:
            return [{"labelSelector": f"{self.name_label}={workload['metadata']['name']}"}]
        return []

    def owns(self, workload: Object, pod: Object) -> bool:
        """For a pod that `pod_selectors` found."""
        metadata = pod["metadata"]
        labels = mapping_at(metadata, "labels")
        owners = [owner["uid"] for owner in items_at(metadata, "ownerReferences") if owner["kind"] == self.kind]
        if owners := owners or [labels[key] for key in self.uid_labels if key in labels]:
            return workload["metadata"]["uid"] in owners
        return bool(metadata["creationTimestamp"] >= workload["metadata"]["creationTimestamp"])

    def is_users_container(self, workload: Object, name: str) -> bool:
        """As opposed to one that an operator or a service mesh added."""
        templates = self.pod_templates(workload)
        return any(container.get("name") == name for pod in templates for container in all_containers(pod))

    def only_relays_output(self, pod: Object, name: str) -> bool:
        """Whether this container's log has the workload's output, though it does none of the work."""
        return False

    def pods_that_ran(self, api: Api, workload: Object) -> int:
        """At least this many, by the workload's own account."""
        counted = self._ended_pods(api, workload)
        # Operators delete the pods that are left when a workload ends, and count none of them.
        planned = self._pods_started_together(workload) if counted and self.outcome(workload) else 0
        has_failed_often = "BackoffLimitExceeded" in find_all(workload, "status.conditions.*.reason")
        has_run = has_failed_often or self.outcome(workload) == "Succeeded"
        return max(counted, planned, int(has_run))

    def ignores_failures(self, workload: Object) -> bool:
        """Whether pods may have failed without being counted."""
        return False

    def pods_with_replaced(self, workload: Object, creation_times: Collection[int]) -> int:
        """How many pods it had, as far as the times of the known ones show that they replaced others."""
        return 0

    def _ended_pods(self, api: Api, workload: Object) -> int:
        return ended_pods(workload, self.pod_counters)

    def _pods_started_together(self, workload: Object) -> int:
        return traced_replicas(self.pod_groups(workload))

    # What a pod says.

    def run_of_pod(self, submitted: Workload, pod: str, pod_uid: str, labels: Mapping[str, str]) -> Workload:
        """The workload that the pod's run is of. Its UID is empty where the pod does not tell."""
        uid = next((labels[key] for key in self.uid_labels if key in labels), "")
        return Workload(self.kind, submitted.namespace, submitted.name or pod, submitted.api_version, uid)

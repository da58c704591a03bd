"""The few API calls that the stand-ins make, all within one namespace."""

import json
import time
from collections.abc import Iterable
from typing import Any

from kubernetes import client, config

Object = dict[str, Any]


class Api:
    def __init__(self, namespace: str) -> None:
        self.namespace = namespace
        self._client = config.new_client_from_config()

    def call(self, method: str, path: str, body: Object | None = None) -> Object:
        """Returns {} for an object that is missing or exists already: the next pass sees how things stand."""
        media = "application/merge-patch+json" if method == "PATCH" else "application/json"
        options = {"header_params": {"Content-Type": media}, "auth_settings": ["BearerToken"], "body": body}
        try:
            return dict(json.loads(self._client.call_api(path, method, _preload_content=False, **options)[0].data))
        except client.ApiException as error:
            if error.status in (404, 409):
                return {}
            raise

    def collection(self, api_version: str, plural: str) -> str:
        return f"/{'apis' if '/' in api_version else 'api'}/{api_version}/namespaces/{self.namespace}/{plural}"

    def items(self, api_version: str, plural: str) -> list[Object]:
        listing = self.call("GET", self.collection(api_version, plural))
        header = {"apiVersion": api_version, "kind": listing["kind"].removesuffix("List")}
        return [header | item for item in listing["items"]]

    def children(self, owner: Object, api_version: str, plural: str) -> dict[str, Object]:
        return {
            name_of(item): item
            for item in self.items(api_version, plural)
            if owner["metadata"]["uid"] in (ref["uid"] for ref in item["metadata"].get("ownerReferences", []))
        }

    def create(self, owner: Object, api_version: str, kind: str, name: str, body: Object) -> None:
        reference = {"apiVersion": owner["apiVersion"], "kind": owner["kind"], "controller": True}
        reference |= {"name": name_of(owner), "uid": owner["metadata"]["uid"]}
        metadata = body.get("metadata", {}) | {"name": name, "ownerReferences": [reference]}
        body = body | {"apiVersion": api_version, "kind": kind, "metadata": metadata}
        self.call("POST", self.collection(api_version, f"{kind.lower()}s"), body)

    def create_service(self, owner: Object, name: str, selector: dict[str, str]) -> None:
        spec = {"clusterIP": "None", "selector": selector, "publishNotReadyAddresses": True}
        self.create(owner, "v1", "Service", name, {"spec": spec})

    def delete(self, *items: Object) -> None:
        for item in items:
            if "deletionTimestamp" not in item["metadata"]:
                self.call("DELETE", self._path(item), {"propagationPolicy": "Background"})

    def set_status(self, item: Object, **status: Any) -> None:
        if any(item["status"].get(key) != value for key, value in status.items()):
            self.call("PATCH", f"{self._path(item)}/status", {"status": status})

    def set_condition(self, item: Object, kind: str, message: str = "", **status: Any) -> None:
        if not has_condition(item, kind):
            condition = {"type": kind, "status": "True", "reason": kind, "message": message}
            self.set_status(item, conditions=[condition | {"lastTransitionTime": now()}], **status)

    def _path(self, item: Object) -> str:
        return f"{self.collection(item['apiVersion'], item['kind'].lower())}s/{name_of(item)}"


def now() -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())


def name_of(item: Object) -> str:
    return str(item["metadata"]["name"])


def phase_of(pod: Object | None) -> str:
    return str(pod["status"]["phase"]) if pod else "Missing"


def ended_counts(pods: Iterable[Object | None]) -> dict[str, int]:
    phases = [phase_of(pod) for pod in pods]
    return {"succeeded": phases.count("Succeeded"), "failed": phases.count("Failed")}


def has_condition(item: Object | None, *kinds: str) -> bool:
    conditions = (item or {}).get("status", {}).get("conditions", [])
    return any(condition["type"] in kinds and condition["status"] == "True" for condition in conditions)


def add_labels(template: Object, labels: dict[str, str]) -> None:
    template.setdefault("metadata", {}).setdefault("labels", {}).update(labels)


def add_variables(containers: list[Object], **variables: object) -> None:
    for container in containers:
        container.setdefault("env", []).extend({"name": name, "value": str(value)} for name, value in variables.items())


def add_volume(pod_spec: Object, name: str, path: str, **source: Object) -> None:
    pod_spec.setdefault("volumes", []).append({"name": name, **source})
    pod_spec["containers"][0].setdefault("volumeMounts", []).append({"name": name, "mountPath": path})

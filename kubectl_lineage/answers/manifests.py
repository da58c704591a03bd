"""A run's original manifest: with its images pinned, and made ready to be submitted again."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import Any

from kubectl_lineage.errors import LineageError
from kubectl_lineage.kinds import kind_of
from kubectl_lineage.manifest.yaml.load import Manifest, Source, load
from kubectl_lineage.manifest.yaml.nodes import Node
from kubectl_lineage.manifest.yaml.scalars import json_text, scalar_text
from kubectl_lineage.manifest.yaml.splice import Edit, edited
from kubectl_lineage.model import Run
from kubectl_lineage.model.objects import Object, mapping_at, name_of, unshared
from pod_shim.redaction import MASK

Ask = Callable[[str], str]  # Given what a secret is for, returns it.

_MASKED = re.compile(rf"(?<!\*){re.escape(MASK)}(?!\*)")
_LONGEST_NAME = 40  # Operators add to a name, and a pod's must fit in 63 characters.


def _load(text: str | None) -> Manifest | None:
    try:
        return load(Source("the recorded manifest", (text or "").encode(errors="surrogateescape")))
    except LineageError:  # Masking can break a manifest that could not be parsed.
        return None


def workload_object(text: str | None) -> Object:
    """Empty if the manifest has none."""
    manifest = _load(text)
    return next(iter(manifest.workloads if manifest else ()), {})


def pinned_manifest(run: Run) -> str | None:
    """The text as it was written, but for its images."""
    manifest = _load(run.origin.manifest)
    if not manifest or not manifest.workloads:
        return None
    edits = {}
    for document in manifest.documents:
        for node in document.root.walk() if document.root else ():
            if (image := _image_of(node)) and (pinned := _pin(run, image.resolved.data, node.data.get("name"))):
                spelled = json_text(pinned) if document.is_json else scalar_text(pinned)
                edits[image] = Edit(document.start + image.start, spelled, image.end - image.start)
    return edited(manifest.text, sorted(edits.values()))


def _image_of(node: Node) -> Node | None:
    image = node.fields.get("image")
    return image if image and isinstance(image.resolved.data, str) and image.style not in ("|", ">") else None


def _pin(run: Run, image: str, container: object) -> str | None:
    """Admission may have changed the image's name, and then only the container's name tells."""
    tasks = [task for task in run.tasks if task.image == image]
    if not tasks:
        tasks = [task for task in run.tasks if task.container == container]
        if len({task.image for task in tasks}) > 1:
            return None
    # An image that came from no registry has only an ID, by which the nodes that hold it can start it.
    return next((task.image_digest for task in reversed(tasks) if task.image_digest), None)


def repeat_name(name: str, suffix: str) -> str:
    original = re.sub(r"-again-[0-9a-f]{5}$", "", name)
    return f"{original[:_LONGEST_NAME].rstrip('-.')}-again-{suffix}"


def resubmission(run: Run, manifest: str, suffix: str, ask: Ask) -> Object:
    """The workload under a new name, with its secrets back. It has no namespace."""
    workload: Object = unshared(workload_object(manifest))
    kind, old_name = kind_of(workload), name_of(workload)
    assert kind
    workload = kind.one_run(workload)
    name = repeat_name(old_name, suffix)
    annotations = mapping_at(workload, "metadata.annotations")
    annotations.pop("kubectl.kubernetes.io/last-applied-configuration", None)
    metadata = {"name": name, "labels": mapping_at(workload, "metadata.labels"), "annotations": annotations}
    workload = {**workload, "metadata": {key: value for key, value in metadata.items() if value}}
    workload.pop("status", None)
    # Pods are named after their workload, and so are the addresses by which they find each other.
    peer = re.compile(
        rf"(?<![\w./-]){re.escape(old_name)}(-(?:[a-z0-9-]+-)?\d+)(?:(\.{re.escape(old_name)})\b|(?=[.:]|$))"
    )
    has_own_domain = kind.has_own_domain(workload)

    def renamed(address: re.Match[str]) -> str:
        pod_ending, domain = address.groups("")
        return name + pod_ending + (f".{name}" if domain and has_own_domain else domain)

    def restore(value: str, label: str) -> str:
        hosts = [match[0].partition(".")[0] for match in peer.finditer(value)]
        if any(host in task.pod for host in hosts for task in run.tasks):
            value = peer.sub(renamed, value)
        return unmask(value, label, ask)

    result: Object = _map_strings(workload, "", restore)
    return result


def unmask(value: str, label: str, ask: Ask) -> str:
    def secret(match: re.Match[str]) -> str:
        before = value[: match.start()].rpartition("\n")[2][-40:].lstrip()
        after = value[match.end() :].partition("\n")[0][:20].rstrip()
        return ask(f"{before}{MASK}{after}" if before else label)

    return _MASKED.sub(secret, value)


def _map_strings(value: Any, label: str, change: Callable[[str, str], str]) -> Any:
    """A string is labelled by its variable's name, its flag or its key."""
    if isinstance(value, dict):
        return {
            key: _map_strings(item, str(value.get("name", key) if key == "value" else key), change)
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [_map_strings(item, name, change) for name, item in zip(labels_of(value, label), value, strict=True)]
    return change(value, label) if isinstance(value, str) else value


def labels_of(words: list[Any], label: str) -> Iterator[str]:
    """Each word is labelled by the one before it."""
    before: object = label
    for word in words:
        yield before if isinstance(before, str) else label
        before = word

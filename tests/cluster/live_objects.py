"""Reads back what a manifest made, to tell whether a later command changed it."""

import json
import subprocess


def text(objects):
    return "".join(f"{json.dumps(item)}\n" for item in objects)


def live(namespace, objects, *flags):
    found = namespace.get(*flags, *(f"{item['kind']}/{item['metadata']['name']}" for item in objects))
    return found.get("items", [found])


def stated(namespace, objects):
    return [(item["metadata"].get("labels"), item["spec"]) for item in live(namespace, objects)]


def written(namespace, objects):
    """All but the status, which controllers write."""
    items = live(namespace, objects, "--show-managed-fields")
    for metadata in (item["metadata"] for item in items):
        metadata["managedFields"] = [entry for entry in metadata["managedFields"] if not entry.get("subresource")]
    return [(item["metadata"] | {"resourceVersion": ""}, item["spec"]) for item in items]


def assert_plain_kubectl_changes_nothing(namespace, objects, *flags):
    before = stated(namespace, objects)
    command = ["kubectl", "diff", "-f-", *flags]
    diff = subprocess.run(command, input=text(objects), env=namespace.env, text=True, capture_output=True)
    assert (diff.returncode, diff.stdout) == (0, ""), diff.stdout + diff.stderr
    namespace.kubectl("apply", "-f-", *flags, stdin=text(objects))
    assert stated(namespace, objects) == before

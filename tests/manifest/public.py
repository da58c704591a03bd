"""The public manifests, and what an API server says of them."""

import json
import subprocess
from dataclasses import replace
from functools import cache

from kubectl_lineage.manifest.rewrite.workloads import rewrite
from kubectl_lineage.manifest.yaml.load import runtime_of
from kubectl_lineage.manifest.yaml.splice import splice
from tests.support.manifests import INJECTION, read
from tests.support.plugin import shared

EVERYTHING = replace(
    INJECTION, session_secret="lineage-session-0a1b2c", runtime_image="lineage:1", s3_proxy="lineage:1"
)


@cache
def public_manifests():
    found = {path.name: read(path.read_bytes()) for path in sorted(shared("manifests").glob("*.yaml"))}
    assert len(found) >= 52
    return found


def accepted(namespace, workloads):
    """The names that the API server accepts under strict validation."""
    command = ["kubectl", "create", "--dry-run=server", "--validate=strict", "-o", "name", "-f", "-"]
    stream = "\n".join(map(json.dumps, workloads))
    result = subprocess.run(command, input=stream, env=namespace.env, capture_output=True, text=True)
    return {line.rpartition("/")[2] for line in result.stdout.split()}, result.stderr


def check_accepted_alike(namespace, is_chosen, injection):
    originals, rewritten = [], []
    for manifest in public_manifests().values():
        for workload in filter(is_chosen, manifest.workloads):
            metadata = workload["metadata"] | {"name": f"workload-{len(originals)}", "namespace": namespace.name}
            renamed = read(json.dumps(workload | {"metadata": metadata}))
            own = replace(injection, runtime=runtime_of(manifest.runtimes, workload))
            originals += renamed.workloads
            rewritten += read(splice(renamed, [rewrite(renamed.workloads[0], own)])).workloads
    expected, _ = accepted(namespace, originals)
    found, errors = accepted(namespace, rewritten)
    assert found >= expected, errors
    return len(expected)

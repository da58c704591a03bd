"""Applies `pod_shim.redaction` to a record: as it enters a store, and as an older one is loaded.

Applying it again changes nothing.
"""

from __future__ import annotations

from dataclasses import replace
from functools import lru_cache
from typing import Any

from kubectl_lineage.errors import LineageError
from kubectl_lineage.model import FileUse, Gap, Origin, Run, Task
from pod_shim.redaction import (
    UNHASHED_CREDENTIALS,
    Secrets,
    SecretSources,
    looks_like_credentials,
    mask_fields,
    mask_name,
)

REDACTION = 1  # Marks runs that were saved under today's rule on secrets. Raise it when the rule withholds more.
NO_SECRETS = Secrets({})


def redacted_run(run: Run, known: Secrets = NO_SECRETS) -> Run:
    """Its files are left as they are. Copies of the `known` secrets are masked too."""
    if run.workload.is_local and run.tasks:  # Its command line was typed in that environment.
        typed = Secrets(run.tasks[0].environment).arguments(run.origin.command)
        run = replace(run, origin=replace(run.origin, command=typed))
    return replace(
        run,
        labels=mask_fields(run.labels),
        origin=_redacted_origin(run.origin, known),
        tasks=[redacted_task(task, run.origin.manifest, known) for task in run.tasks],
        gaps=redacted_gaps(run.gaps, known),
    )


def redacted_gaps(gaps: list[Gap], known: Secrets = NO_SECRETS) -> list[Gap]:
    return [replace(gap, message=known.text(gap.message)) for gap in gaps]


def redacted_task(task: Task, manifest: str | None, known: Secrets = NO_SECRETS) -> Task:
    """`manifest` is its run's."""
    own = Secrets(task.environment, sources_in(manifest, task.container)) if task.environment else NO_SECRETS

    def masked(command: list[str]) -> list[str]:
        return own.arguments([known.without_copies(word) for word in command])

    return replace(
        task,
        name=task.name and known.text(task.name),
        command=masked(task.command),
        programs=list(map(masked, task.programs)),
        environment=own.variables(task.environment),
        working_directory=task.working_directory and own.names([task.working_directory])[0],
        mounts=[replace(each, path=mask_name(each.path), uri=mask_name(each.uri)) for each in task.mounts],
        rollups=[replace(each, path=mask_name(each.path), uri=mask_name(each.uri)) for each in task.rollups],
    )


def redacted_file(use: FileUse) -> FileUse:
    """Changes it in place, since a run may have a million."""
    if is_credentials(use.path or use.uri):
        use.sha256 = use.etag = use.checksums = None
        use.unhashed = UNHASHED_CREDENTIALS
    use.uri = mask_name(use.uri)
    use.path = use.path and mask_name(use.path)
    return use


def is_credentials(name: str) -> bool:
    return looks_like_credentials(name.encode("utf-8", "surrogateescape"))


@lru_cache(maxsize=256)
def sources_in(manifest: str | None, container: str) -> SecretSources:
    """What a run's manifest tells, for when the pod's own spec is not at hand."""
    if not manifest or not ("secretKeyRef" in manifest or "secretRef" in manifest):
        return SecretSources()
    from kubectl_lineage.manifest.secret_sources import containers_in, secret_sources
    from kubectl_lineage.manifest.yaml.load import Source, load

    try:
        objects: list[Any] = load(Source("", manifest.encode(errors="surrogateescape"))).objects
    except LineageError:
        return SecretSources(variables=("*",))
    containers = list(containers_in(objects))
    return secret_sources([each for each in containers if each.get("name", container) == container] or containers)


def _redacted_origin(origin: Origin, known: Secrets) -> Origin:
    manifest = origin.manifest
    if manifest:
        from kubectl_lineage.manifest.masking import mask_manifest

        manifest = mask_manifest(manifest, known)
    remote = origin.git_remote and known.text(origin.git_remote)
    return replace(origin, command=known.arguments(origin.command), manifest=manifest, git_remote=remote)

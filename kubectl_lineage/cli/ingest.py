from __future__ import annotations

from pathlib import Path

import typer

from kubectl_lineage.cli.options import with_settings
from kubectl_lineage.cluster.arguments import GLOBAL_FLAGS, KubectlArguments
from kubectl_lineage.errors import LineageError
from kubectl_lineage.model import Run
from kubectl_lineage.recording.ingest_paths import ingest_paths
from kubectl_lineage.settings import Settings
from kubectl_lineage.views.notes import Notes
from kubectl_lineage.views.summary import completeness, gap_section, workload_name
from kubectl_lineage.views.text import note, printable

KUBECTL_FLAGS = GLOBAL_FLAGS


@with_settings("naming", "keys")
def command(context: typer.Context, settings: Settings) -> None:
    """Read each PATH into the store: a bundle folder, a saved pod log, or an archive from `export`.

    Logs may be plain, JSON lines from a log store, or gzipped; - is stdin. Reading anything twice changes nothing.
    The cluster is asked only for the namespace's key, and only if no local key fits.

    \b
    Examples:
      kubectl lineage ingest /mnt/shared/lineage pod.log -n training
    """
    kubectl: KubectlArguments = context.obj
    for word in kubectl.words:
        if word.startswith("-") and word != "-":
            raise LineageError(f"unknown flag {word}", 'See "kubectl lineage ingest --help".')
    paths = [Path(word) for word in (*kubectl.words, *kubectl.command)]
    if not paths:
        raise LineageError("nothing to ingest", "Name a bundle folder, a saved log or an archive, or - for stdin.")
    found = False
    for stored in ingest_paths(paths, kubectl, settings, Notes()):
        if isinstance(stored, Run):
            found = True
            _print_run(stored)
        else:
            print(printable(f"{stored.on.name} tagged {stored}"))
    if not found:
        raise LineageError(
            f"no lineage record in {', '.join(map(str, paths))}",
            'Save logs with "kubectl logs": "kubectl lineage logs" leaves the record out.',
        )


def _print_run(run: Run) -> None:
    print(printable(f"run/{run.id} ingested: {workload_name(run)}, {run.status}, record {completeness(run)}"))
    for line in gap_section(run, limit=5):
        note(line)

from __future__ import annotations

from typing import Annotated

import typer

from kubectl_lineage.answers.runs import RunFilter, find_run, select_runs
from kubectl_lineage.cli.asking import asking, share
from kubectl_lineage.cli.choosing import Namespace, references
from kubectl_lineage.cli.options import with_settings
from kubectl_lineage.errors import LineageError
from kubectl_lineage.ingest.remap import remap
from kubectl_lineage.recording.git import author
from kubectl_lineage.settings import Settings
from kubectl_lineage.views.text import count, dry_run_mark


@with_settings("naming")
def command(
    context: typer.Context,
    settings: Settings,
    words: Annotated[
        list[str] | None, typer.Argument(metavar="[RUN]...", help="ID prefixes or job/NAME (default: the latest run).")
    ] = None,
    namespace: Namespace = None,
    everything: Annotated[bool, typer.Option("--all", help="Every run, or with -n every run there.")] = False,
    clear: Annotated[bool, typer.Option("--clear", help="Name the files by the pods' own mounts again.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only print what would be renamed.")] = False,
) -> None:
    """Name the files of stored runs by a corrected mount map, in place of the one they were stored with.

    \b
    Examples:
      kubectl lineage remap --all --mount-map /data=s3://bucket/prefix
    """
    if not settings.mount_map and not clear:
        raise LineageError("no mount map is set", "Pass --mount-map PATH=URI, or set mount-map in config.yaml.")
    if words and everything:
        raise LineageError("--all cannot be combined with the names of runs", "Give one or the other.")
    with asking(context, settings) as lineage, lineage.opened(namespace) as (store, scope):
        if words:
            runs = [find_run(store, reference, scope) for reference in references(words)]
        elif everything:
            runs = select_runs(store, scope, RunFilter())
        else:
            runs = [find_run(store, None, scope)]
    user = author()
    for run in runs:
        renamed = remap(store, run.id, () if clear else settings.mount_map, dry_run, user)
        outcome = f"remapped: {count(renamed, 'file')} renamed" if renamed else "unchanged"
        print(f"run/{run.id} {outcome}{dry_run_mark(dry_run)}")
    if not dry_run:
        share(store)

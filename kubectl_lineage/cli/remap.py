from __future__ import annotations

from typing import Annotated

import typer

from kubectl_lineage.cli.options import with_settings
from kubectl_lineage.cli.stored import Namespace, references, select_runs
from kubectl_lineage.errors import LineageError
from kubectl_lineage.ingest.remap import remap
from kubectl_lineage.settings import Settings
from kubectl_lineage.store import Store
from kubectl_lineage.views.text import count


@with_settings("naming")
def command(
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

    Example: kubectl lineage remap --all --mount-map /data=s3://bucket/prefix
    """
    if not settings.mount_map and not clear:
        raise LineageError("no mount map is set", "Pass --mount-map PATH=URI, or set mount-map in config.yaml.")
    store = Store.open(create=False)
    if everything and not words:
        chosen = [row.id for row in select_runs(store, namespace, None, None, None)]
    else:
        chosen = [store.find_run(reference, namespace) for reference in references(words)]
    for run_id in chosen if words or everything else [store.find_run(None, namespace)]:
        renamed = remap(store, run_id, () if clear else settings.mount_map, dry_run)
        outcome = f"remapped: {count(renamed, 'file')} renamed" if renamed else "unchanged"
        print(f"run/{run_id} {outcome}{' (dry run)' * dry_run}")

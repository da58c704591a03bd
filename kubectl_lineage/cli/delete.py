from __future__ import annotations

from typing import Annotated

import typer

from kubectl_lineage.cli.stored import Kind, Namespace, OlderThan, Selector, WithStatus, references, select_runs
from kubectl_lineage.errors import LineageError
from kubectl_lineage.store import Store
from kubectl_lineage.views.text import note, printable


def command(
    words: Annotated[
        list[str] | None, typer.Argument(metavar="[RUN]...", help="ID prefixes, or job/NAME for its latest run.")
    ] = None,
    older_than: OlderThan = None,
    namespace: Namespace = None,
    kind: Kind = None,
    status: WithStatus = None,
    selector: Selector = None,
    everything: Annotated[bool, typer.Option("--all", help="Every run, or with -n every run there.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only print what would be deleted.")] = False,
    filename: Annotated[str | None, typer.Option("--filename", "-f", hidden=True)] = None,
) -> None:
    """Delete runs from the store and free their space. Nothing in the cluster is touched.

    Example: kubectl lineage delete --older-than 90d --dry-run
    """
    if filename:
        raise LineageError("this deletes recorded runs, not workloads", f'Use "kubectl delete -f {filename}".')
    if not (words or older_than or kind or status or (selector or "").strip() or everything):
        raise LineageError("no runs were named", "Give their IDs, a filter such as --older-than 90d, or --all.")
    if words and everything:
        raise LineageError("--all cannot be combined with the names of runs", "Give one or the other.")
    store = Store.open(create=False)
    with store.transaction(write=not dry_run):
        rows = select_runs(store, namespace, kind, status, selector, older_than=older_than)
        if words:
            named = {store.find_run(reference, namespace) for reference in references(words)}
            rows = [row for row in rows if row.id in named]
        if not dry_run:
            store.delete_runs(row.id for row in rows)
    store.release_space()
    for row in rows:
        print(printable(f"run/{row.id} ({row.workload}) deleted from the store{' (dry run)' * dry_run}"))
    if not rows:
        note("No runs match.")

from __future__ import annotations

from typing import Annotated

import typer

from kubectl_lineage.answers.runs import RunFilter, find_run, select_runs
from kubectl_lineage.cli.asking import asking, share
from kubectl_lineage.cli.choosing import Namespace, OfKind, OlderThan, Selector, WithStatus, references
from kubectl_lineage.errors import LineageError
from kubectl_lineage.recording.git import author
from kubectl_lineage.subscriptions import Subscriptions
from kubectl_lineage.sync.erasing import erase
from kubectl_lineage.views.text import dry_run_mark, note, printable


def command(
    context: typer.Context,
    words: Annotated[
        list[str] | None, typer.Argument(metavar="[RUN]...", help="ID prefixes, or job/NAME for its latest run.")
    ] = None,
    older_than: OlderThan = None,
    namespace: Namespace = None,
    kind: OfKind = None,
    status: WithStatus = None,
    selector: Selector = None,
    everything: Annotated[bool, typer.Option("--all", help="Every run, or with -n every run there.")] = False,
    everywhere: Annotated[
        bool, typer.Option("--everywhere", help="Erase them for good, from the remotes and every synced store too.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only print what would be deleted.")] = False,
    filename: Annotated[str | None, typer.Option("--filename", "-f", hidden=True)] = None,
) -> None:
    """Delete runs from the store and free their space. No workload is touched.

    \b
    Examples:
      kubectl lineage delete --older-than 90d --dry-run
    """
    if filename:
        raise LineageError("this deletes recorded runs, not workloads", f'Use "kubectl delete -f {filename}".')
    if not (words or older_than or kind or status or (selector or "").strip() or everything):
        raise LineageError("no runs were named", "Give their IDs, a filter such as --older-than 90d, or --all.")
    if words and everything:
        raise LineageError("--all cannot be combined with the names of runs", "Give one or the other.")
    with asking(context) as lineage, lineage.opened(namespace, write=not dry_run) as (store, scope):
        runs = select_runs(store, scope, RunFilter(kind, status, selector, older_than=older_than))
        if words:
            named = {find_run(store, reference, scope).id for reference in references(words)}
            runs = [run for run in runs if run.id in named]
        if everywhere and not dry_run:
            erase(store, runs, author())
        elif not dry_run:
            store.delete_runs(run.id for run in runs)
    store.release_space()
    outcome = "erased" if everywhere else "deleted from the store"
    for run in runs:
        print(printable(f"run/{run.id} ({run.reference}) {outcome}{dry_run_mark(dry_run)}"))
    if not runs:
        note("No runs match.")
    elif everywhere and not dry_run:
        share(store)
    elif not everywhere and Subscriptions(store.identity).all():
        note('The team keeps its copies: "sync --restore" fetches them again, and "delete --everywhere" erases them.')

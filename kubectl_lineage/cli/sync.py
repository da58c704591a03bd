from __future__ import annotations

from contextlib import closing
from dataclasses import replace
from typing import Annotated, Any

import typer

from kubectl_lineage.cli.choosing import Namespace, Since
from kubectl_lineage.errors import LineageError
from kubectl_lineage.settings import load_settings
from kubectl_lineage.store import Store
from kubectl_lineage.sync.asked import Synced, chosen_remotes, forget, sync_each
from kubectl_lineage.views.sync import ProgressBar, from_now_on, kept_flags, outcome_line, problems
from kubectl_lineage.views.text import dry_run_mark, note, printable, warn


def command(
    context: typer.Context,
    remote: Annotated[
        str | None,
        typer.Argument(metavar="[REMOTE]", help="A folder, a URL such as s3://team/lineage, or collector."),
    ] = None,
    namespace: Namespace = None,
    since: Since = None,
    push: Annotated[bool, typer.Option("--push", help="Only send.")] = False,
    pull: Annotated[bool, typer.Option("--pull", help="Only fetch.")] = False,
    with_local: Annotated[
        bool, typer.Option("--with-local", help="Send runs of this machine to a collector too.")
    ] = False,
    with_snapshots: Annotated[
        bool, typer.Option("--with-snapshots", help="Send the masked texts of code and configuration too.")
    ] = False,
    restore: Annotated[bool, typer.Option("--restore", help="Also fetch the runs that were deleted here.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count what would be exchanged.")] = False,
    forgets: Annotated[bool, typer.Option("--forget", help="Stop syncing with the remote automatically.")] = False,
) -> None:
    """Send the runs and tags that the team's remote lacks, and fetch those that this store lacks.

    With no REMOTE, it is those of earlier syncs and the one in config.yaml, or else the cluster's collector.
    From then on, finished runs are sent and questions fetch by themselves.
    A remote keeps its flags, also for those syncs, until you name it again.

    \b
    Examples:
      kubectl lineage sync /mnt/team/lineage
      kubectl lineage sync s3://team/lineage --pull --since 90d
    """
    if push and pull:
        raise LineageError("--push cannot be combined with --pull", "Give neither, to do both.")
    if push and restore:
        raise LineageError("--push cannot be combined with --restore", "Leave out --push: restoring fetches.")
    store = Store.open(create=not (dry_run or forgets))
    remotes = chosen_remotes(store, remote, load_settings(), context.obj)
    if forgets:
        forgotten = forget(store, remotes, dry_run)
        for each in forgotten:
            print(printable(f"{each}: forgotten{dry_run_mark(dry_run)}"))
        if not forgotten:
            note("This store does not sync with that remote.")
        return
    flags = {"namespace": namespace, "since": since, "with_local": with_local, "with_snapshots": with_snapshots}
    given: dict[str, Any] = {name: value for name, value in flags.items() if value not in (None, False)}
    if push or pull:
        given |= {"sends": push, "fetches": pull}
    subscriptions = [replace(each, **given) for each in remotes]
    is_whole = True
    with closing(ProgressBar()) as bar:
        for synced in sync_each(store, subscriptions, dry_run, restore, bar.update):
            bar.close()
            is_whole &= _print(synced, dry_run)
            if not given and (reminder := kept_flags(synced.subscription)):
                note(reminder)
    raise typer.Exit(0 if is_whole else 1)


def _print(synced: Synced, dry_run: bool) -> bool:
    """Returns whether the remote was reached, and took all that it was sent."""
    subscription, outcome, is_changed = synced
    if isinstance(outcome, LineageError):
        note(f"error: {outcome}\n{outcome.hint}")
        return False
    for problem in problems(subscription, outcome):
        warn(problem)
    print(outcome_line(subscription, outcome, dry_run), flush=True)
    if is_changed:
        note(from_now_on(subscription))
    return not outcome.refused

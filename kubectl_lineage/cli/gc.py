from __future__ import annotations

from typing import Annotated

import typer

from kubectl_lineage.cli.operating import connection_flags, duration_option
from kubectl_lineage.cluster.arguments import GLOBAL_FLAGS
from kubectl_lineage.views.text import dry_run_mark, note

KUBECTL_FLAGS = GLOBAL_FLAGS | {"dry-run": False}  # For kubectl's spelling, --dry-run=client.


def command(
    context: typer.Context,
    *,
    all_namespaces: Annotated[bool, typer.Option("--all-namespaces", "-A", help="Clean every namespace.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only print what would be removed.")] = False,
    min_age: Annotated[float, duration_option("1m", "Keep newer objects: their workload may be on its way.")],
) -> None:
    """Remove the shim ConfigMaps and session Secrets that no unfinished workload or CronJob refers to.

    Keys are never removed, and every run can still be attached to afterwards.
    """
    from kubectl_lineage.cluster.api import Api
    from kubectl_lineage.recording.gc import find_unused, remove

    dry_run = dry_run or context.obj.is_dry_run
    api = Api.connect(connection_flags(context))
    unused = find_unused(api, None if all_namespaces else api.namespace, min_age)
    for leftover in unused:
        if dry_run or remove(api, leftover):
            place = f" from {leftover.namespace}" if all_namespaces else ""
            for reference in leftover.references:
                print(f"{reference} deleted{place}{dry_run_mark(dry_run)}")
    if not unused:
        note(f"Nothing to remove in {'any' if all_namespaces else api.namespace} namespace.")

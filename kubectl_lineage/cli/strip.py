from __future__ import annotations

from typing import Annotated

import typer

from kubectl_lineage.cli.operating import connection_flags
from kubectl_lineage.cluster.arguments import GLOBAL_FLAGS
from kubectl_lineage.errors import LineageError
from kubectl_lineage.views.text import dry_run_mark, note

KUBECTL_FLAGS = GLOBAL_FLAGS | {"dry-run": False}  # For kubectl's spelling, --dry-run=client.


def command(
    context: typer.Context,
    *,
    all_namespaces: Annotated[bool, typer.Option("--all-namespaces", "-A", help="In every namespace.")] = False,
    running: Annotated[
        bool, typer.Option("--running", help="Also edit Kubeflow and Ray workloads, whose pods may then restart.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only ask whether the cluster would allow it.")] = False,
) -> None:
    """Take our additions out of CronJobs, and name the unfinished workloads that keep theirs.

    Run it when you stop using lineage or uninstall the chart. Fetch the records first: `attach` no longer finds a
    workload that is stripped.
    """
    from kubectl_lineage.cluster.api import Api
    from kubectl_lineage.cluster.resources import ApiError
    from kubectl_lineage.kinds import reference
    from kubectl_lineage.recording.strip import find_instrumented, strip, why_left_alone

    dry_run = dry_run or context.obj.is_dry_run
    api = Api.connect(connection_flags(context))
    found, failures = find_instrumented(api, None if all_namespaces else api.namespace), 0
    for workload in found:
        name, place = reference(workload), f" in {workload['metadata']['namespace']}" if all_namespaces else ""
        try:
            if reason := why_left_alone(workload, running):
                note(f"{name}{place} keeps its additions until it ends: {reason}")
            elif strip(api, workload, dry_run):
                print(f"{name} stripped{place}{dry_run_mark(dry_run)}")
        except ApiError as error:
            note(f"{name}{place} cannot be stripped: {error}")
            failures += 1
    if failures:
        raise LineageError(f"{failures} could not be stripped", "Run this again as a user who may patch them.")
    if not found:
        note(f"Nothing to strip in {'any' if all_namespaces else api.namespace} namespace.")

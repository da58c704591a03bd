from __future__ import annotations

from typing import Annotated

import typer

from kubectl_lineage.cli.stored import (
    Kind,
    Namespace,
    OlderThan,
    Output,
    Selector,
    Since,
    WithStatus,
    output_form,
    select_runs,
)
from kubectl_lineage.store import Store
from kubectl_lineage.views.output import print_data, print_lines
from kubectl_lineage.views.runs import run_item, runs_table
from kubectl_lineage.views.text import note


def command(
    namespace: Namespace = None,
    all_namespaces: Annotated[bool, typer.Option("--all-namespaces", "-A", help="All namespaces (default).")] = False,
    kind: Kind = None,
    status: WithStatus = None,
    selector: Selector = None,
    since: Since = None,
    older_than: OlderThan = None,
    output: Output = "",
    no_headers: Annotated[bool, typer.Option("--no-headers", help="Leave out the table's header.")] = False,
) -> None:
    """List the runs in the store, newest first.

    Example: kubectl lineage runs --status failed --since 2d
    """
    form = output_form(output)
    store = Store.open(create=False)
    with store.transaction(write=False):
        rows = select_runs(store, None if all_namespaces else namespace, kind, status, selector, since, older_than)
        if form in ("json", "yaml"):
            print_data({"items": (run_item(store, row) for row in rows)}, form)
        elif not rows:
            note(f"No runs found in {store.folder}.")
        elif form == "name":
            print_lines(f"run/{row.id}" for row in rows)
        else:
            print_lines(runs_table(rows, wide=form == "wide", headers=not no_headers))

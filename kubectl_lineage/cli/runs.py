from __future__ import annotations

from typing import Annotated

import typer

from kubectl_lineage.cli.asking import asking
from kubectl_lineage.cli.choosing import Namespace, OfKind, OlderThan, Output, Selector, Since, WithStatus, output_form
from kubectl_lineage.views.output import print_data, print_lines
from kubectl_lineage.views.text import note


def command(
    context: typer.Context,
    namespace: Namespace = None,
    all_namespaces: Annotated[bool, typer.Option("--all-namespaces", "-A", help="All namespaces (default).")] = False,
    kind: OfKind = None,
    status: WithStatus = None,
    selector: Selector = None,
    since: Since = None,
    older_than: OlderThan = None,
    tags: Annotated[
        list[str] | None,
        typer.Option("--tag", metavar="KEY[=VALUE]", help="Only runs that have or inherit this tag. Repeatable."),
    ] = None,
    output: Output = "",
    sort_by: Annotated[
        str | None, typer.Option(metavar="FIELD", help="Sort by a column, or by a field of -o json such as .started.")
    ] = None,
    show_labels: Annotated[bool, typer.Option("--show-labels", help="Add a column with the labels.")] = False,
    show_tags: Annotated[bool, typer.Option("--show-tags", help="Add a column with the tags.")] = False,
    no_headers: Annotated[bool, typer.Option("--no-headers", help="Leave out the table's header.")] = False,
) -> None:
    """List the runs in the store, newest first.

    \b
    Examples:
      kubectl lineage runs --status failed --since 2d
    """
    form = output_form(output)
    namespace = None if all_namespaces else namespace
    with asking(context) as store:
        runs = store.runs(
            namespace=namespace,
            kind=kind,
            status=status,
            selector=selector,
            since=since,
            older_than=older_than,
            tag=tags or (),
            sort_by=sort_by,
            with_tags=show_tags or form in ("json", "yaml"),
        )
    if form in ("json", "yaml"):
        print_data(runs.stream(), form)
    elif not runs:
        note(f"No runs found in {store.folder}.")
        if not any((namespace, kind, status, selector, since, older_than, tags)):
            note('Record one with "kubectl lineage apply -f FILE", or fetch some with "kubectl lineage sync REMOTE".')
    elif form == "name":
        print_lines(f"run/{run}" for run in runs.ids)
    else:
        print_lines(runs.lines(wide=form == "wide", headers=not no_headers, labels=show_labels, tags=show_tags))

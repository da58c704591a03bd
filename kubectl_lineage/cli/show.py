from __future__ import annotations

from typing import Annotated

import typer

from kubectl_lineage.cli.stored import Namespace, Output, output_form, references
from kubectl_lineage.errors import LineageError
from kubectl_lineage.store import Store
from kubectl_lineage.views.output import print_data, print_lines
from kubectl_lineage.views.record import run_data
from kubectl_lineage.views.show import describe


def command(
    words: Annotated[
        list[str] | None, typer.Argument(metavar="[RUN]", help="An ID prefix or job/NAME (default: the latest run).")
    ] = None,
    namespace: Namespace = None,
    output: Output = "",
) -> None:
    """Show what a run read and wrote.

    Big directories are folded into one line. -o wide lists every file of every task, with its whole hash.

    Example: kubectl lineage show job/train
    """
    form = output_form(output)
    named = references(words)
    if len(named) > 1:
        raise LineageError("show takes one run", 'To see how two differ, use "kubectl lineage compare".')
    store = Store.open(create=False)
    with store.transaction(write=False):
        run_id = store.find_run(named[0] if named else None, namespace)
        run = store.load_run(run_id, files=False, children=form not in ("", "name"))
        if form == "name":
            print(f"run/{run.id}")
        elif form in ("json", "yaml"):
            print_data(run_data(run, store.files(run.id)), form)
        else:
            print_lines(describe(store, run, wide=form == "wide"))

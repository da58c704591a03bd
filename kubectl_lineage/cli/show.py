from __future__ import annotations

import os
from typing import Annotated

import typer

from kubectl_lineage.api.store import LineageStore
from kubectl_lineage.cli.asking import asking
from kubectl_lineage.cli.choosing import Namespace, Output, output_form, references
from kubectl_lineage.cli.options import with_settings
from kubectl_lineage.errors import LineageError
from kubectl_lineage.settings import Settings
from kubectl_lineage.views.output import print_data, print_lines


@with_settings("roles")
def command(
    context: typer.Context,
    settings: Settings,
    words: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[RUN]", help="An ID prefix, job/NAME, or a file that it made (default: the latest run)."
        ),
    ] = None,
    namespace: Namespace = None,
    output: Output = "",
) -> None:
    """Show what a run read and wrote.

    Big directories are folded into one line. -o wide lists every file of every task, with its whole hash.

    \b
    Examples:
      kubectl lineage show job/train
    """
    form = output_form(output)
    named = references(words)
    if len(named) > 1:
        raise LineageError("show takes one run", 'To see how two differ, use "kubectl lineage compare".')
    with asking(context, settings) as store:
        run = _run_meant(store, named[0], namespace) if named else None
        record = store.show(run, namespace=namespace, ray_tasks=form not in ("", "name"))
    if form == "name":
        print(f"run/{record.id}")
    elif form in ("json", "yaml"):
        print_data(record.stream(), form)
    else:
        print_lines(record.lines(wide=form == "wide"))


def _run_meant(store: LineageStore, word: str, namespace: str | None) -> str:
    """A run's name comes before a file's, so that a folder named like it is not hashed."""
    if "://" not in word and not word.startswith("sha256:") and not os.path.exists(word):
        return word
    from kubectl_lineage.answers.provenance import maker_id
    from kubectl_lineage.answers.runs import match_runs
    from kubectl_lineage.answers.targets import resolve

    with store.question(namespace) as question:
        if match_runs(question.store, word, question.scope):
            return word
        return f"run/{maker_id(question, resolve(question, word))}"

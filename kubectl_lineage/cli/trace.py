from __future__ import annotations

import shutil
from typing import Annotated

import typer

from kubectl_lineage.api.trace import SCREEN
from kubectl_lineage.cli.asking import Depth, OnEndpoint, Unfolded, Words, asking, one_target
from kubectl_lineage.cli.choosing import Namespace, choice
from kubectl_lineage.cli.options import with_settings
from kubectl_lineage.settings import Settings
from kubectl_lineage.views.output import print_data, print_lines
from kubectl_lineage.views.text import note, printable

_EXCLUDE_HELP = "Leave out the files that match this glob or have this role, and do not follow them. Repeatable."
_ONLY_HELP = "List only files of this role: model, data, code, config, metrics or bookkeeping. Repeatable."
_OUTPUT_HELP = "One of json, yaml or name. Names are those of the runs or, with --only, the files' URIs."


@with_settings("roles")
def command(
    context: typer.Context,
    settings: Settings,
    words: Words = None,
    down: Annotated[bool, typer.Option("--down", help="Show what used the target, not what made it.")] = False,
    depth: Depth = None,
    exclude: Annotated[list[str] | None, typer.Option(metavar="GLOB", help=_EXCLUDE_HELP)] = None,
    only: Annotated[list[str] | None, typer.Option(metavar="ROLE", help=_ONLY_HELP)] = None,
    unfolded: Unfolded = False,
    namespace: Namespace = None,
    endpoint: OnEndpoint = None,
    output: Annotated[str, typer.Option("--output", "-o", metavar="FORMAT", help=_OUTPUT_HELP)] = "",
) -> None:
    """Show what made a file, back to raw data, code and image, or with --down what was made from it.

    A local file is found by its content, so it may have been downloaded or renamed.

    \b
    Examples:
      kubectl lineage trace model.pt
      kubectl lineage trace --down s3://data/raw/ --only model -o name
    """
    form = choice(output, "", "json", "yaml", "name")
    roles = [role for given in only or () for role in given.split(",")]
    with asking(context, settings) as store:
        trace = store.trace(
            one_target(words),
            down=down,
            depth=depth,
            exclude=exclude or (),
            only=roles,
            namespace=namespace,
            endpoint=endpoint,
        )
    if form == "name":
        print_lines(map(printable, trace.uris()) if roles else (f"run/{run}" for run in trace.run_ids))
        for line in trace.warnings():
            note(line)
    elif form:
        print_data(trace.stream(), form)
    else:
        print_lines(trace.lines(None if unfolded else max(shutil.get_terminal_size().lines, SCREEN)))

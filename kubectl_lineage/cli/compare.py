from __future__ import annotations

from typing import Annotated

import typer

from kubectl_lineage.cli.asking import TARGET_HELP, DataOutput, OnEndpoint, Unfolded, asking
from kubectl_lineage.cli.choosing import Namespace, choice
from kubectl_lineage.cli.options import with_settings
from kubectl_lineage.settings import Settings
from kubectl_lineage.views.output import print_data, print_lines


@with_settings("roles")
def command(
    context: typer.Context,
    settings: Settings,
    a: Annotated[str, typer.Argument(metavar="A", help=f"{TARGET_HELP}.")],
    b: Annotated[str, typer.Argument(metavar="B", help="Another. A file stands for the run that made it.")],
    unfolded: Unfolded = False,
    namespace: Namespace = None,
    endpoint: OnEndpoint = None,
    output: DataOutput = "",
) -> None:
    """Show what differs in data, code, arguments, image and settings, likeliest cause first.

    Inputs that differ are followed upstream to where the difference began. What the record cannot tell is "unknown".

    \b
    Examples:
      kubectl lineage compare good.pt bad.pt
    """
    form = choice(output, "", "json", "yaml")
    with asking(context, settings) as store:
        comparison = store.compare(a, b, namespace=namespace, endpoint=endpoint)
    if form:
        print_data(comparison.stream(), form)
    else:
        print_lines(comparison.lines(folds=not unfolded))

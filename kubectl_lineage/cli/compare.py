from __future__ import annotations

from typing import Annotated

import typer

from kubectl_lineage.answers.comparison import compare, files_behind, run_behind
from kubectl_lineage.answers.differences import between_files
from kubectl_lineage.answers.targets import RawData, resolve
from kubectl_lineage.cli.asking import TARGET_HELP, DataOutput, Endpoint, Unfolded, choice, open_linker
from kubectl_lineage.cli.stored import Namespace
from kubectl_lineage.views.compare import comparison_data, comparison_lines, content_data, content_lines
from kubectl_lineage.views.labels import print_safely
from kubectl_lineage.views.output import print_data


def command(
    a: Annotated[str, typer.Argument(metavar="A", help=f"{TARGET_HELP}.")],
    b: Annotated[str, typer.Argument(metavar="B", help="Another. A file stands for the run that made it.")],
    unfolded: Unfolded = False,
    namespace: Namespace = None,
    endpoint: Endpoint = None,
    output: DataOutput = "",
) -> None:
    """Show what differs in data, code, arguments, image and settings, likeliest cause first.

    Inputs that differ are followed upstream to where the difference began. What the record cannot tell is "unknown".

    Example: kubectl lineage compare good.pt bad.pt
    """
    form = choice(output, "", "json", "yaml")
    with open_linker() as linker:
        asked = [resolve(linker.index, word, namespace, endpoint) for word in (a, b)]
        one, other = (run_behind(linker, target) for target in asked)
        files = files_behind(*asked)
        content = list(between_files(files[:1], files[1:]))
        if one and other:
            comparison = compare(linker, one, other)
            if one == other:  # Such as two of its checkpoints.
                comparison.outputs = content or comparison.outputs
            if form:
                print_data(comparison_data(linker.index, comparison), form)
            else:
                print_safely(comparison_lines(linker.index, comparison, folds=not unfolded))
        elif not files:
            raise RawData(asked[bool(one)])
        elif form:
            print_data(content_data(content), form)
        else:
            print_safely(content_lines(content, asked[bool(one)].name))

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from kubectl_lineage.answers.targets import resolve
from kubectl_lineage.answers.verification import verify
from kubectl_lineage.cli.asking import DataOutput, Endpoint, Unfolded, Words, choice, one_target, open_linker
from kubectl_lineage.cli.stored import Namespace
from kubectl_lineage.views.labels import print_safely
from kubectl_lineage.views.output import print_data
from kubectl_lineage.views.verify import verdict_data, verdict_lines


def command(
    words: Words = None,
    copy: Annotated[
        Path | None, typer.Option("--in", metavar="PATH", help="The local copy of a run's files, a URI or a prefix.")
    ] = None,
    unfolded: Unfolded = False,
    namespace: Namespace = None,
    endpoint: Endpoint = None,
    output: DataOutput = "",
) -> None:
    """Exit 0 if the bytes are a recorded version, and 1 if not, naming what differs.

    For a run or a folder, each file is checked. Only files on this machine can be read.

    Example: kubectl lineage verify model.pt

    Example: kubectl lineage verify job/train --in ./download
    """
    form = choice(output, "", "json", "yaml")
    with open_linker() as linker:
        verdict = verify(linker, resolve(linker.index, one_target(words), namespace, endpoint), copy)
        if form:
            print_data(verdict_data(linker.index, verdict), form)
        else:
            print_safely(verdict_lines(linker.index, verdict, None if unfolded else 20))
    raise typer.Exit(0 if verdict.passes else 1)

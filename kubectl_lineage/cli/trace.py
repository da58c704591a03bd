from __future__ import annotations

import shutil
from typing import Annotated

import typer

from kubectl_lineage.answers.lineage import Budget, Lineage
from kubectl_lineage.answers.targets import NotRecorded, resolve
from kubectl_lineage.cli.asking import DataOutput, Depth, Endpoint, Unfolded, Words, choice, one_target, open_linker
from kubectl_lineage.cli.stored import Namespace
from kubectl_lineage.views.answer_data import lineage_data
from kubectl_lineage.views.labels import print_safely
from kubectl_lineage.views.output import print_data
from kubectl_lineage.views.trace import trace_lines

_SCREEN = Budget(runs=60, links=3000, breadth=12, files=3000, every_rank=False)
_DATA = Budget(crowd=500)
_MOST_FILES = 20_000  # In a folder that is followed file by file.
_LEAST_HEIGHT = 46


def command(
    words: Words = None,
    down: Annotated[bool, typer.Option("--down", help="Show what used the target, not what made it.")] = False,
    depth: Depth = None,
    unfolded: Unfolded = False,
    namespace: Namespace = None,
    endpoint: Endpoint = None,
    output: DataOutput = "",
) -> None:
    """Show what made a file, back to raw data, code and image, or with --down what was made from it.

    A local file is found by its content, so it may have been downloaded or renamed.

    Example: kubectl lineage trace model.pt

    Example: kubectl lineage trace --down s3://data/raw/
    """
    form = choice(output, "", "json", "yaml")
    with open_linker() as linker:
        target = resolve(linker.index, one_target(words), namespace, endpoint, None if unfolded else _MOST_FILES)
        budget = Budget(every_rank=bool(form)) if unfolded else _DATA if form else _SCREEN
        lineage = Lineage(linker, target, down, depth, budget)
        if not (target.run or target.versions or (down and lineage.doubts())):
            raise NotRecorded(linker.index, target)
        if form:
            print_data(lineage_data(lineage), form)
        else:
            height = max(shutil.get_terminal_size().lines, _LEAST_HEIGHT)
            print_safely(trace_lines(lineage, None if unfolded else height))

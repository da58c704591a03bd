"""What the commands that answer questions share: their flags, and one unchanging view of the store."""

from __future__ import annotations

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated

import typer

from kubectl_lineage.answers.edges import Linker
from kubectl_lineage.cli.stored import references
from kubectl_lineage.errors import LineageError
from kubectl_lineage.store import Store
from kubectl_lineage.store.links import Index

TARGET_HELP = "A local file or folder, a URI or prefix, a hash prefix, or a run"

Words = Annotated[
    list[str] | None, typer.Argument(metavar="[TARGET]", help=f"{TARGET_HELP} (default: the latest run).")
]
Endpoint = Annotated[
    str | None, typer.Option(metavar="TEXT", help="Which server, cluster or machine, for a URI that is on several.")
]
Depth = Annotated[int | None, typer.Option(min=0, metavar="N", help="Go at most this many runs from the target.")]
Unfolded = Annotated[bool, typer.Option("--all", help="Do not shorten or fold a large answer.")]
DataOutput = Annotated[str, typer.Option("--output", "-o", metavar="FORMAT", help="One of json or yaml.")]


@contextmanager
def open_linker() -> Iterator[Linker]:
    store = Store.open(create=False)
    store.db.execute("PRAGMA cache_size = -8192")  # Reading a page again is cheaper than getting memory to keep it in.
    gc.disable()  # An answer keeps all that it builds, and looking for garbage among that takes a third of its time.
    with store.transaction(write=False):
        yield Linker(Index(store))
    gc.enable()


def one_target(words: Sequence[str] | None) -> str | None:
    first, *others = [*references(words), None]
    if others[1:]:
        raise LineageError(f"expected one target, not {len(others)}", "For several files, name their folder.")
    return first


def choice(given: str, *forms: str) -> str:
    """An empty form stands for the default text."""
    form = given.removeprefix("=")  # kubectl takes -o=json.
    if form not in forms:
        raise LineageError(f'unknown format "{form}"', f"Use one of {', '.join(filter(None, forms))}.")
    return form

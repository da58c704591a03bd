"""What the commands that answer questions share: their flags, and the store."""

from __future__ import annotations

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated

import typer

from kubectl_lineage.api.store import LineageStore
from kubectl_lineage.cli.choosing import references
from kubectl_lineage.cluster.arguments import KubectlArguments
from kubectl_lineage.errors import LineageError
from kubectl_lineage.settings import Settings, load_settings, store_directory
from kubectl_lineage.store import Store
from kubectl_lineage.subscriptions import take_failures
from kubectl_lineage.sync.keeping_up import send_now
from kubectl_lineage.views.progress import Progress
from kubectl_lineage.views.text import warn

TARGET_HELP = "A local file or folder, a URI or prefix, a hash prefix, or a run"

Words = Annotated[
    list[str] | None, typer.Argument(metavar="[TARGET]", help=f"{TARGET_HELP} (default: the latest run).")
]
OnEndpoint = Annotated[
    str | None, typer.Option(metavar="TEXT", help="Which server, cluster or machine, for a URI that is on several.")
]
Depth = Annotated[int | None, typer.Option(min=0, metavar="N", help="Go at most this many runs from the target.")]
Unfolded = Annotated[bool, typer.Option("--all", help="Do not shorten or fold a large answer.")]
DataOutput = Annotated[str, typer.Option("--output", "-o", metavar="FORMAT", help="One of json or yaml.")]


@contextmanager
def asking(context: typer.Context, settings: Settings | None = None, by_cluster: bool = True) -> Iterator[LineageStore]:
    """Shows progress on a terminal while an answer takes long."""
    gc.disable()  # An answer keeps all that it builds, and looking for garbage among that takes a third of its time.
    kubectl = context.obj if by_cluster else KubectlArguments()
    folder = store_directory()
    for failure in take_failures(folder):
        warn(failure)
    try:
        with Progress() as progress:
            yield LineageStore(folder, settings or load_settings(), kubectl, progress.reached, warn)
    finally:
        gc.freeze()
        gc.enable()


def share(store: Store) -> None:
    """Sends a new tag, remap or erasure to the store's remotes."""
    for trouble in send_now(store):
        warn(f"the team may get this only with a later sync: {trouble}")


def one_target(words: Sequence[str] | None) -> str | None:
    targets = list(references(words))
    if len(targets) > 1:
        raise LineageError(f"expected one target, not {len(targets)}", "For several files, name their folder.")
    return targets[0] if targets else None

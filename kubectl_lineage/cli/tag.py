from __future__ import annotations

from typing import Annotated

import typer

from kubectl_lineage.api.result import Result
from kubectl_lineage.cli.asking import TARGET_HELP, DataOutput, OnEndpoint, asking
from kubectl_lineage.cli.choosing import Namespace, choice
from kubectl_lineage.cli.options import with_settings
from kubectl_lineage.errors import LineageError
from kubectl_lineage.settings import Settings
from kubectl_lineage.views.output import print_data, print_lines
from kubectl_lineage.views.text import note


@with_settings("roles")
def command(
    context: typer.Context,
    settings: Settings,
    target: Annotated[str | None, typer.Argument(metavar="[TARGET]", help=f"{TARGET_HELP}.")] = None,
    words: Annotated[
        list[str] | None, typer.Argument(metavar="[KEY[=VALUE]]...", help="Tags to put on it. KEY- removes one.")
    ] = None,
    reason: Annotated[str, typer.Option("--reason", "-m", metavar="TEXT", help="Why, for whoever finds the tag.")] = "",
    namespace: Namespace = None,
    endpoint: OnEndpoint = None,
    output: DataOutput = "",
) -> None:
    """Label content, a prefix or a run. All that was or will be made from it inherits the tag.

    With no tags, it lists those of the target, or all in the store. Other commands take tag:KEY[=VALUE] as a target.

    \b
    Examples:
      kubectl lineage tag s3://data/shard-7.tar recalled --reason "holds personal data"
      kubectl lineage trace --down tag:recalled --only model
      kubectl lineage tag s3://data/shard-7.tar recalled-
    """
    form = choice(output, "", "json", "yaml")
    if reason and not words:
        raise LineageError("no tag is given", 'Name a target and then tags, as in "tag model.pt release=v3".')
    added = [word for word in words or () if not _is_removal(word)]
    removed = [word.removesuffix("-") for word in words or () if _is_removal(word)]
    result: Result
    with asking(context, settings) as store:
        if target is not None and words:
            result = store.tag(target, *added, remove=removed, reason=reason, namespace=namespace, endpoint=endpoint)
        else:
            result = store.tags(target, namespace=namespace, endpoint=endpoint)
    if form:
        print_data(result.stream(), form)
    elif result.rows():
        print_lines(result.lines())
    else:
        note(f"{target} has no tags." if target else f"No tags found in {store.folder}.")


def _is_removal(word: str) -> bool:
    """As in `kubectl label`."""
    return word.endswith("-") and "=" not in word

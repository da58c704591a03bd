from __future__ import annotations

from typing import Annotated, Any

import typer

from kubectl_lineage.cli.asking import TARGET_HELP, DataOutput, OnEndpoint, Unfolded, asking, one_target
from kubectl_lineage.cli.choosing import Namespace, choice
from kubectl_lineage.cli.options import with_settings
from kubectl_lineage.settings import Settings
from kubectl_lineage.views.output import print_data, print_lines

Many = list[str] | None


def _rule(flag: str, metavar: str, meaning: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=f"{meaning} Repeatable.")


@with_settings("roles")
def command(
    context: typer.Context,
    settings: Settings,
    words: Annotated[list[str], typer.Argument(metavar="TARGET", help=f"{TARGET_HELP}.")],
    policy: Annotated[Many, _rule("--policy", "FILE", "Rules in YAML, whose keys are the flags below.")] = None,
    not_from: Annotated[Many, _rule("--not-from", "TARGET", "No path leads from this to the target.")] = None,
    not_read: Annotated[Many, _rule("--not-read", "TARGET", "The training itself did not read this.")] = None,
    not_tagged: Annotated[Many, _rule("--not-tagged", "KEY[=VALUE]", "It neither has nor inherits this tag.")] = None,
    only_from: Annotated[Many, _rule("--only-from", "PREFIX", "All raw data and base models are below these.")] = None,
    clean_code: Annotated[bool, typer.Option("--clean-code", help="Every run's code is in a commit.")] = False,
    pushed_code: Annotated[
        bool, typer.Option("--pushed-code", help="It is clean, and on a remote of the git repository here.")
    ] = False,
    allow_image: Annotated[Many, _rule("--allow-image", "GLOB", "Every container ran in one of these.")] = None,
    hashed_inputs: Annotated[bool, typer.Option("--hashed-inputs", help="Every input has a SHA-256.")] = False,
    accept_gap: Annotated[
        Many, _rule("--accept-gap", "REASON[:TEXT]", "Let this gap pass, or only where its message has this text.")
    ] = None,
    unfolded: Unfolded = False,
    namespace: Namespace = None,
    endpoint: OnEndpoint = None,
    output: DataOutput = "",
) -> None:
    """Exit 0 if the target's whole ancestry meets the rules, and 1 if not, with the path that proves each violation.

    A recorded run must have made these bytes, and every run on the way must have succeeded and be complete. What
    cannot be known fails, and so does a store that could not be synced.

    \b
    Examples:
      kubectl lineage check model.pt --not-tagged recalled --not-read s3://data/test/
      kubectl lineage check model.pt --policy release-policy.yaml
    """
    form = choice(output, "", "json", "yaml")
    with asking(context, settings) as store:
        check = store.check(
            one_target(words) or "",
            policy=policy or (),
            not_from=not_from or (),
            not_read=not_read or (),
            not_tagged=not_tagged or (),
            only_from=only_from or (),
            clean_code=clean_code,
            pushed_code=pushed_code,
            allow_image=allow_image or (),
            hashed_inputs=hashed_inputs,
            accept_gap=accept_gap or (),
            namespace=namespace,
            endpoint=endpoint,
        )
    if form:
        print_data(check.stream(), form)
    else:
        print_lines(check.lines(folds=not unfolded))
    raise typer.Exit(0 if check.passed else 1)

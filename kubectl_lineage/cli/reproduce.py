from __future__ import annotations

import getpass
import sys
from pathlib import Path
from typing import Annotated

import typer

from kubectl_lineage.api.reproduction import Repeats, Reproduction
from kubectl_lineage.cli.asking import DataOutput, Depth, OnEndpoint, asking, one_target
from kubectl_lineage.cli.choosing import choice
from kubectl_lineage.cli.options import with_settings
from kubectl_lineage.cluster.arguments import GLOBAL_FLAGS, KubectlArguments
from kubectl_lineage.errors import LineageError
from kubectl_lineage.interrupts import stop_on_sigterm
from kubectl_lineage.settings import Settings
from kubectl_lineage.views import text
from kubectl_lineage.views.output import print_data, print_lines
from pod_shim.redaction import MASK

KUBECTL_FLAGS = GLOBAL_FLAGS
NOT_IDENTICAL = 4


@with_settings("capture", "naming", "roles", "rewrite", "keys")
def command(
    context: typer.Context,
    settings: Settings,
    run: Annotated[bool, typer.Option("--run", help="Repeat the steps and compare their outputs.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Overwrite outputs without asking.")] = False,
    require_identical: Annotated[
        bool, typer.Option("--require-identical", help=f"Exit with {NOT_IDENTICAL} unless all outputs are identical.")
    ] = False,
    allow_live_config: Annotated[
        bool, typer.Option("--allow-live-config", help="Go on with today's configuration where it cannot be restored.")
    ] = False,
    restore_code: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Write the code that ran, with uncommitted edits, here.")
    ] = None,
    depth: Depth = None,
    endpoint: OnEndpoint = None,
    output: DataOutput = "",
) -> None:
    """Show the steps that made a TARGET (a file, URI, hash prefix or run), with images pinned to their digests.

    --run submits them again under new names, with the configuration that they had, in their own namespaces unless -n
    names another. It first says which inputs have changed. It asks before it overwrites outputs, and for each masked
    secret; without a terminal, it reads the answers from stdin, one a line.

    \b
    Examples:
      kubectl lineage reproduce model.pt --run --require-identical
      kubectl lineage reproduce model.pt --restore-code ./as-it-ran
    """
    kubectl: KubectlArguments = context.obj
    form = choice(output, "", "json", "yaml")
    if unknown := [word for word in kubectl.words if word.startswith("-")]:
        raise LineageError(f"unknown flag: {unknown[0]}", 'See "kubectl lineage reproduce --help".')
    if run and form:
        hint = 'Afterwards, "kubectl lineage compare -o json" has the details.'
        raise LineageError("-o cannot be used with --run", hint)
    if run and restore_code:
        raise LineageError("--run does not run restored code", "Restore it first, and then add --run by itself.")
    if not run and (require_identical or allow_live_config):
        raise LineageError("--require-identical and --allow-live-config are about a repeat", "Add --run.")
    # With --run, the flags say where to submit, and not where the steps once ran.
    with asking(context, settings, by_cluster=not run) as store:
        target = one_target([*kubectl.words, *kubectl.command])
        reproduction = Reproduction(store, settings, kubectl, target, depth, endpoint)
    if run:
        repeats = _repeat(reproduction, kubectl, yes, allow_live_config)
        raise typer.Exit(NOT_IDENTICAL if require_identical and not repeats.identical else 0)
    result = reproduction if restore_code is None else reproduction.restore_code(restore_code)
    if form:
        print_data(result.stream(), form)
    else:
        print_lines(result.lines())


def _repeat(reproduction: Reproduction, kubectl: KubectlArguments, yes: bool, allow_live_config: bool) -> Repeats:
    from kubectl_lineage.views.terminal import Terminal

    stop_on_sigterm()
    repeats = reproduction.run(
        overwrite=yes or _confirm,
        secret=_ask_secret,
        allow_live_config=allow_live_config,
        listener=Terminal(kubectl),
        command_line=["kubectl", "lineage", *sys.argv[1:]],
    )
    print_lines(repeats.lines())
    if repeats.failed:
        rest = " The later steps were not run." if repeats.not_run else ""
        hint = f'See "kubectl lineage show {repeats.runs[-1]}".{rest}'
        raise LineageError(f"step {len(repeats.runs)} did not succeed", hint)
    return repeats


def _confirm(at_risk: list[str]) -> bool:
    text.note("\n  ".join(["Repeating these steps may overwrite:", *at_risk]))
    if _answer("Go on? [y/N] ").strip().lower() not in ("y", "yes"):
        raise LineageError("nothing was run", "To go on without being asked, add --yes.")
    return True


def _answer(prompt: str) -> str:
    print(text.printable(prompt), end="" if sys.stdin.isatty() else "\n", file=sys.stderr, flush=True)
    return sys.stdin.readline().rstrip("\r\n")


def _ask_secret(workload: str, label: str) -> str:
    prompt = text.printable(f"Secret for {label} in {workload} ({MASK} if it is just text): ")
    try:
        secret = getpass.getpass(prompt) if sys.stdin.isatty() else _answer(prompt)
    except EOFError:
        secret = ""
    if not secret:
        raise LineageError(f"no value was given for {label}, so nothing was run", "Type it, or pipe it to stdin.")
    return secret

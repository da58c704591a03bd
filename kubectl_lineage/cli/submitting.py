"""What `apply` and `create` share. It imports little, so that kubectl can connect while the rest is loaded."""

from __future__ import annotations

import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated

import typer

from kubectl_lineage.cli.options import INCOMPLETE, exit_code
from kubectl_lineage.cluster.arguments import KubectlArguments
from kubectl_lineage.cluster.connection import Connection
from kubectl_lineage.cluster.kubeconfig import NoCluster
from kubectl_lineage.cluster.kubectl import become_kubectl
from kubectl_lineage.cluster.preferences import with_preferences
from kubectl_lineage.interrupts import exit_on_interrupt, raise_on_interrupt, stop_on_sigterm
from kubectl_lineage.settings import Settings
from kubectl_lineage.views.text import warn

Detach = Annotated[
    bool,
    typer.Option(
        "--detach",
        help="Submit and return at once. `attach` fetches the record; if the pods may be deleted first, "
        "a follower in the background does.",
    ),
]
_OTHER_APPLY_COMMANDS = {"edit-last-applied", "set-last-applied", "view-last-applied"}


def run_command(
    verb: str, arguments: KubectlArguments, settings: Settings, detach: bool, require_complete: bool
) -> None:
    exit_on_interrupt()
    arguments = with_preferences(arguments, verb)
    if is_untraceable := arguments.is_on("edit") or arguments.last("raw"):
        warn("what is submitted with --edit or --raw is not traced")
    if is_untraceable or _OTHER_APPLY_COMMANDS & {*arguments.words}:
        become_kubectl([verb, *arguments.all_words()])
    with ThreadPoolExecutor() as pool:
        connecting = pool.submit(Connection, arguments)
        from kubectl_lineage.recording.submit.sources import GENERATOR_FLAGS, read_sources
        from kubectl_lineage.recording.submit.submitter import Submission, submit
        from kubectl_lineage.views.terminal import Terminal
    raise_on_interrupt()
    stop_on_sigterm()
    if not (sources := read_sources(arguments)):
        become_kubectl([verb, *arguments.all_words()])
    is_generated = not (arguments.last("filename") or arguments.last("kustomize"))
    submitted_as = KubectlArguments(arguments.without(*GENERATOR_FLAGS).flags) if is_generated else arguments
    submission = Submission(verb, submitted_as, sources, settings, ["kubectl", "lineage", *sys.argv[1:]], detach)
    try:
        submitted = submit(submission, connecting, Terminal(arguments))
    except NoCluster:
        if is_generated and arguments.last("dry-run") == "client":  # The one form that needs no cluster.
            become_kubectl([verb, *arguments.all_words()])
        raise
    if code := submitted.kubectl_code:
        raise typer.Exit(code if code > 0 else 128 - code)
    if code := exit_code(submitted.runs, require_complete):
        raise typer.Exit(code)
    if require_complete and submitted.lost_track:
        raise typer.Exit(INCOMPLETE)

"""The group of commands, which imports only the one that is run, and turns failures into one message.

A command's module has a typer function named `command`. kubectl's connection flags reach it as KubectlArguments in
`typer.Context.obj`. If the module has KUBECTL_FLAGS, a table from `cluster.arguments`, so do those flags and all words.
"""

from __future__ import annotations

import io
import os
import sys
from importlib import import_module
from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup

from kubectl_lineage.cluster.arguments import GLOBAL_FLAGS, read_flag, split
from kubectl_lineage.errors import LineageError
from kubectl_lineage.interrupts import INTERRUPTED, exit_on_interrupt, raise_on_interrupt
from kubectl_lineage.views.text import note

SECTIONS = {
    "Record": {
        "apply": "Apply a manifest with kubectl and record its workloads",
        "create": "Create objects with kubectl and record their workloads",
        "attach": "Fetch the record of a submitted workload, during or after its run",
        "run": "Record a command on this machine",
        "ingest": "Read bundle folders, saved pod logs and exported runs",
    },
    "Preview": {
        "diff": "Show what apply would add to a manifest",
        "prepare": "Print the rewritten manifest and the objects it needs",
    },
    "Ask": {
        "runs": "List recorded runs",
        "show": "Show what a run read and wrote",
        "logs": "Print a run's output, without the recorder's lines",
        "trace": "Show what made a file, or what used it",
        "graph": "Draw lineage as Mermaid, DOT or an interactive page",
        "ui": "Browse the store in a web page on this machine",
        "compare": "Show what differs between two runs or files",
        "verify": "Check that files are the recorded versions",
        "reproduce": "Show or repeat the steps that made a file",
        "export": "Write provenance, a bill of materials, a model card, events or an archive",
    },
    "Share and release": {
        "sync": "Exchange runs and tags with the team's remote",
        "tag": "Label a file, a prefix or a run, and all that is made from it",
        "check": "Judge whether a model may ship, by its whole ancestry",
    },
    "Operate": {
        "delete": "Delete runs from the store",
        "remap": "Apply a corrected mount map to stored runs",
        "gc": "Remove our unused ConfigMaps and session Secrets from the cluster",
        "strip": "Take our additions out of live workloads, as before an uninstall",
        "serve": "Run the collector",
        "webhook": "Run the admission webhook",
        "completion": "Print the script that gives kubectl shell completion for this plugin",
        "version": "Print the version",
    },
}
COMMANDS = {name: summary for section in SECTIONS.values() for name, summary in section.items()}
HABITS = {"get": "runs", "list": "runs", "ls": "runs", "describe": "show", "status": "show", "rm": "delete"}
_PARSING = {"help_option_names": ["-h", "--help"], "terminal_width": 110}


class Command(TyperCommand):
    module: Any

    @property
    def kubectl_flags(self) -> dict[str, bool] | None:
        flags: dict[str, bool] | None = getattr(self.module, "KUBECTL_FLAGS", GLOBAL_FLAGS)
        return flags

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if self.kubectl_flags:
            options = [option for option in self.get_params(ctx) if isinstance(option, typer.core.TyperOption)]
            switches = {flag for it in options if it.is_flag for flag in (*it.opts, *it.secondary_opts)}
            with_value = {flag for it in options if not it.is_flag for flag in it.opts}
            args, ctx.obj = split(args, self.kubectl_flags, switches, with_value)
            if not hasattr(self.module, "KUBECTL_FLAGS"):
                args += [*ctx.obj.words, "--", *ctx.obj.command]
        return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        raise_on_interrupt()
        return super().invoke(ctx)


def load_command(name: str) -> Command:
    if name not in COMMANDS:
        from difflib import get_close_matches

        meant = get_close_matches(HABITS.get(name, name), COMMANDS, 1)
        guess = f'Did you mean "{meant[0]}"? ' if meant else ""
        raise LineageError(f'unknown command "{name}"', f'{guess}Run "kubectl lineage --help" for a list.')
    module = import_module(f"kubectl_lineage.cli.{name}")
    app = typer.Typer(add_completion=False, rich_markup_mode=None)
    app.command(name, cls=Command, context_settings=getattr(module, "CONTEXT_SETTINGS", None))(module.command)
    command = typer.main.get_command(app)
    assert isinstance(command, Command)
    command.module = module
    return command


class _Commands(TyperGroup):
    def get_command(self, ctx: Any, cmd_name: str) -> Command:
        return load_command(cmd_name)

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for title, section in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(f"{name:10}", summary) for name, summary in section.items()])

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """As in kubectl, connection flags may come before the command, and `help` is one."""
        leading: list[str] = []
        while args and (flags := read_flag(args, GLOBAL_FLAGS)):
            leading += map(str, flags)
        first, *rest = args or ["--help"]
        if first == "help":
            return super().parse_args(ctx, [*rest[:1], "--help"])
        return super().parse_args(ctx, ["version" if first == "--version" else first, *leading, *rest])


def _dispatch(argv: list[str]) -> None:
    commands = _Commands(
        help="Record what every training pod reads and writes, by content hash, and ask about it later.",
        epilog='Use "kubectl lineage COMMAND --help" for more about a command.',
        context_settings=_PARSING,
        rich_markup_mode=None,
    )
    try:
        with commands.make_context("kubectl lineage", argv) as context:
            commands.invoke(context)
    except typer.Exit as request:
        sys.exit(request.exit_code)
    except typer.TyperException as error:
        path = getattr(getattr(error, "ctx", None), "command_path", "kubectl lineage")
        raise LineageError(error.format_message(), f'See "{path} --help".', exit_code=2) from None


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
        sys.stdout.reconfigure(errors="backslashreplace")  # The terminal may lack a name's characters.
    try:
        try:
            _dispatch(sys.argv[1:])
        finally:
            exit_on_interrupt()
            sys.stdout.flush()
    except LineageError as error:
        note(f"error: {error}\n{error.hint}")
        sys.exit(error.exit_code)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes once more as it exits.
        sys.exit(141)
    except OSError as error:
        note(f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}")
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)

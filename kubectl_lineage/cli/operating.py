"""What `serve`, `webhook` and `gc` share."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Annotated, Any

import typer

from kubectl_lineage.cluster.arguments import KubectlArguments
from kubectl_lineage.errors import LineageError
from kubectl_lineage.interrupts import exit_on_interrupt, raise_on_interrupt
from kubectl_lineage.settings import parse_duration, parse_size

FOREVER = float("inf")


def _parsed(parse: Callable[[str], float], metavar: str, default: str, about: str) -> Any:
    def parser(text: str) -> float:
        try:
            return parse(text)
        except ValueError as error:
            raise typer.BadParameter(str(error)) from None

    return typer.Option(
        parser=parser, metavar=metavar, default_factory=lambda: default, show_default=default, help=about
    )


def duration_option(default: str, about: str) -> Any:
    return _parsed(parse_duration, "DURATION", default, about)


def lasting_option(about: str) -> Any:
    return _parsed(lambda text: FOREVER if text == "forever" else parse_duration(text), "DURATION", "forever", about)


def size_option(default: str, about: str) -> Any:
    return _parsed(parse_size, "SIZE", default, about)


TLS_DIR = typer.Option(metavar="FOLDER", help="Holds tls.crt, tls.key and ca.crt. Reloaded on change.")
Address = Annotated[str, typer.Option(metavar="IP", help="The address to listen on (default all).")]
Port = Annotated[int, typer.Option("--port", min=1, max=65535, metavar="PORT", help="For HTTPS.")]
MetricsPort = Annotated[int, typer.Option(min=0, max=65535, metavar="PORT", help="For Prometheus, over HTTP.")]


def connection_flags(context: typer.Context) -> KubectlArguments:
    kubectl: KubectlArguments = context.obj
    if words := [*kubectl.words, *kubectl.command]:
        raise LineageError(f"unexpected argument: {words[0]}", f'Run "{context.command_path} --help" for the flags.')
    return kubectl


@contextlib.contextmanager
def server_extra() -> Iterator[None]:
    """Surrounds the imports of a server."""
    exit_on_interrupt()
    try:
        yield
    except ModuleNotFoundError as error:
        hint = "Install the Helm chart, which runs it, or the Python package with its `server` extra."
        raise LineageError(f"this command needs {error.name}, which the plugin does not carry", hint) from None
    raise_on_interrupt()

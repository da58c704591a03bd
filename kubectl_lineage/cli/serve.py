from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from kubectl_lineage.cli.operating import (
    FOREVER,
    TLS_DIR,
    Address,
    MetricsPort,
    Port,
    connection_flags,
    duration_option,
    lasting_option,
    server_extra,
    size_option,
)
from kubectl_lineage.cluster.arguments import GLOBAL_FLAGS
from kubectl_lineage.errors import LineageError
from pod_shim.protocol.frames import MAX_LINE

KUBECTL_FLAGS = GLOBAL_FLAGS
_DATABASE_HELP = "An SQLite file or a postgresql:// URL. Give a URL that holds a password in the variable."
_EPHEMERAL_HELP = "The database does not outlast this pod, so have pods keep their own copy of each frame."
_OBSERVE_HELP = 'Note how the workloads of this namespace end, or of all with "*". May be repeated.'


def command(
    context: typer.Context,
    *,
    tls_dir: Annotated[Path | None, TLS_DIR] = None,
    signing_key: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Holds the secret that signs tokens.")
    ] = None,
    database: Annotated[
        str, typer.Option(envvar="KUBECTL_LINEAGE_DATABASE", metavar="PATH|URL", help=_DATABASE_HELP)
    ] = "lineage-collector.db",
    ephemeral: Annotated[bool, typer.Option("--ephemeral", help=_EPHEMERAL_HELP)] = False,
    observe: Annotated[list[str] | None, typer.Option(metavar="NAMESPACE", help=_OBSERVE_HELP)] = None,
    address: Address = "",
    port: Port = 8443,
    metrics_port: MetricsPort = 9090,
    session_lifetime: Annotated[
        float, duration_option("24h", "How long a session lasts before its pods must renew it.")
    ],
    retention: Annotated[float, lasting_option("How long a run is kept after it was last heard of.")],
    max_request: Annotated[int, size_option("1Mi", "The largest batch. Pods split a larger one.")],
    max_rate: Annotated[int, typer.Option(min=1, metavar="N", help="Frames a second from one namespace.")] = 5000,
    max_storage: Annotated[int, size_option("6Gi", "Frames held in all.")],
    max_namespace_storage: Annotated[int, size_option("2Gi", "Frames held for one namespace.")],
    max_history: Annotated[int, size_option("3Gi", "History held in all.")],
    max_namespace_history: Annotated[int, size_option("1Gi", "History held for one namespace.")],
) -> None:
    """Run the collector, which keeps pods' sealed frames and the team's history. The Helm chart runs this.

    With a word, it works on the database instead, which a running collector may be using:

    \b
      serve usage              Print what each namespace holds
      serve purge NAMESPACE    Delete all that a namespace holds
      serve backup > FILE      Write everything to standard output, still sealed
      serve restore < FILE     Add what a backup has and the database lacks
    """
    if context.obj.words[:1] and not context.obj.words[0].startswith("-"):
        with server_extra():
            from kubectl_lineage.cli.upkeep import keep_up

        keep_up(database, context.obj)
        return
    from kubectl_lineage.cluster.api import Api

    with server_extra():
        from kubectl_lineage.server.collector.database import Database
        from kubectl_lineage.server.collector.service import CollectorService, Limits
        from kubectl_lineage.server.serving import serve
        from kubectl_lineage.server.tokens import Signer

    kubectl = connection_flags(context)
    if not (tls_dir and signing_key):
        raise LineageError(
            "the collector needs both --tls-dir and --signing-key", f'See "{context.command_path} --help".', 2
        )
    if max_request < MAX_LINE or min(session_lifetime, retention) < 1:
        hint = "Give at least 4Ki for --max-request, and 1s for --session-lifetime and --retention."
        raise LineageError("with these limits no frame could be stored", hint)
    limits = Limits(
        session_lifetime=session_lifetime,
        retention=None if retention == FOREVER else retention,
        max_request=max_request,
        max_rate=max_rate,
        max_storage=max_storage,
        max_namespace_storage=max_namespace_storage,
        max_history=max_history,
        max_namespace_history=max_namespace_history,
        is_ephemeral=ephemeral,
    )
    observed: list[str | None] = [None] if "*" in (observe or ()) else [*dict.fromkeys(observe or ())]
    service = CollectorService(Api.connect(kubectl), Database(database), Signer(signing_key), tls_dir, limits, observed)
    serve(service.app(), address, port, metrics_port, tls_dir)

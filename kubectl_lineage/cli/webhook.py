from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from kubectl_lineage.cli.operating import TLS_DIR, Address, MetricsPort, Port, connection_flags, server_extra
from kubectl_lineage.cli.options import with_settings
from kubectl_lineage.cluster.arguments import GLOBAL_FLAGS
from kubectl_lineage.errors import LineageError
from kubectl_lineage.settings import Settings

KUBECTL_FLAGS = GLOBAL_FLAGS


@with_settings("capture", "rewrite")
def command(
    context: typer.Context,
    *,
    tls_dir: Annotated[Path, TLS_DIR],
    path_secret: Annotated[
        Path, typer.Option(metavar="FILE", help="Holds the SECRET in /mutate/SECRET, known only to the API server.")
    ],
    collector_url: Annotated[str, typer.Option(metavar="URL", help="Where pods send frames (default their log).")] = "",
    signing_key: Annotated[Path | None, typer.Option(metavar="FILE", help="The collector's signing key.")] = None,
    address: Address = "",
    port: Port = 8443,
    metrics_port: MetricsPort = 9090,
    settings: Settings,
) -> None:
    """Run the admission webhook, which instruments workloads as they are created. The Helm chart runs this."""
    from kubectl_lineage.cluster.api import Api

    with server_extra():
        from kubectl_lineage.server.serving import serve
        from kubectl_lineage.server.tokens import Signer
        from kubectl_lineage.server.webhook.admission import Webhook
        from kubectl_lineage.server.webhook.sessions import Sessions

    sessions = None
    if collector_url and settings.collector != "none":
        if not signing_key:
            raise LineageError("--collector-url needs --signing-key", "Give the file that the collector was given.")
        sessions = Sessions(collector_url, Signer(signing_key), tls_dir)
    webhook = Webhook(Api.connect(connection_flags(context)), settings, sessions, path_secret.read_text().strip())
    serve(webhook.app(), address, port, metrics_port, tls_dir)

from __future__ import annotations

import os
import sys
from typing import Annotated

import typer

from kubectl_lineage.api.exports import FORMATS, Export
from kubectl_lineage.cli.asking import OnEndpoint, Words, asking, one_target
from kubectl_lineage.cli.choosing import Namespace, choice
from kubectl_lineage.cli.options import with_settings
from kubectl_lineage.errors import LineageError
from kubectl_lineage.settings import Settings
from kubectl_lineage.views import text


@with_settings("roles")
def command(
    context: typer.Context,
    settings: Settings,
    words: Words = None,
    format_: Annotated[
        str | None,
        typer.Option(
            "--format", "--output", "-o", metavar="FORMAT", help=f"One of {', '.join(FORMATS)} (default: the first)."
        ),
    ] = None,
    sign: Annotated[
        str | None, typer.Option(metavar="KEY", help="Sign the in-toto statement with this Ed25519 key, in PEM.")
    ] = None,
    ancestors: Annotated[
        bool, typer.Option("--ancestors", help="Write every run in the target's history, by default as one archive.")
    ] = False,
    url: Annotated[
        str | None,
        typer.Option(
            metavar="URL", help='Post the events to this OpenLineage server (default: $OPENLINEAGE_URL; "" prints).'
        ),
    ] = None,
    snapshots: Annotated[
        bool, typer.Option("--with-snapshots", help="Put the masked texts of code and configuration in the archive.")
    ] = False,
    namespace: Namespace = None,
    endpoint: OnEndpoint = None,
) -> None:
    """Write how a TARGET was made, for other tools and people.

    in-toto, cyclonedx and model-card cover its whole ancestry. openlineage, csv, and the archive that `ingest` reads,
    cover the run that made it, unless --ancestors is given.

    \b
    Examples:
      kubectl lineage export ./model --sign key.pem > model.dsse.json
      kubectl lineage export ./model --ancestors > history.lineage
    """
    form = format_ and choice(format_, *FORMATS)
    export = Export(one_target(words), form, sign, ancestors, snapshots, namespace, endpoint)
    if url and export.form != "openlineage":
        raise LineageError(f"--url posts OpenLineage events, not {export.form}", "Use --format openlineage with it.")
    if url is None and os.environ.get("OPENLINEAGE_DISABLED", "").lower() != "true":
        url = os.environ.get("OPENLINEAGE_URL")
    with asking(context, settings) as store:
        if url and export.form == "openlineage":
            from kubectl_lineage.export.posting import post

            events = export.events(store, text.warn)
            text.note(f"Posted {text.count(len(events), 'event')} to {post(events, url)}")
        else:
            export.write(store, text.warn, sys.stdout)

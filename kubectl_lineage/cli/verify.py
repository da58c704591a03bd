from __future__ import annotations

import sys
from pathlib import Path
from typing import Annotated

import typer

from kubectl_lineage.api.verification import AttestedVerification, Verification, verify_attestation
from kubectl_lineage.cli.asking import DataOutput, OnEndpoint, Unfolded, Words, asking, one_target
from kubectl_lineage.cli.choosing import Namespace, choice
from kubectl_lineage.cli.options import with_settings
from kubectl_lineage.errors import LineageError
from kubectl_lineage.settings import Settings
from kubectl_lineage.views import labels, text
from kubectl_lineage.views.output import print_data, print_lines


@with_settings("roles")
def command(
    context: typer.Context,
    settings: Settings,
    words: Words = None,
    copy: Annotated[
        Path | None, typer.Option("--in", metavar="PATH", help="The local copy of a run's files, a URI or a prefix.")
    ] = None,
    attestation: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Check against this signed export, and not against a store.")
    ] = None,
    public_key: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The Ed25519 key, in PEM, of whoever must have signed it.")
    ] = None,
    unfolded: Unfolded = False,
    namespace: Namespace = None,
    endpoint: OnEndpoint = None,
    output: DataOutput = "",
) -> None:
    """Exit 0 if the bytes are a recorded version, and 1 if not, naming what differs.

    For a run or a folder, each file is checked. Only files on this machine can be read. It warns of a run that did
    not succeed; `check` fails for one.

    \b
    Examples:
      kubectl lineage verify model.pt
      kubectl lineage verify job/train --in ./download
      kubectl lineage verify ./model --attestation model.dsse.json --public-key key.pub
    """
    form = choice(output, "", "json", "yaml")
    target = one_target(words)
    verification: Verification | AttestedVerification
    if attestation and public_key and target and not copy:
        verification = verify_attestation(target, attestation, public_key)
    elif attestation or public_key:
        hint = "Use: kubectl lineage verify PATH --attestation FILE --public-key FILE"
        raise LineageError("a signature is checked with a path, --attestation and --public-key, and no --in", hint)
    else:
        with asking(context, settings) as store:
            verification = store.verify(target, copy=copy, namespace=namespace, endpoint=endpoint)
    if form:
        print_data(verification.stream(), form)
    else:
        print_lines(verification.lines(folds=not unfolded))
    sys.stdout.flush()
    for warning in labels.capped(verification.warnings, None if unfolded else 5):
        text.warn(warning)
    raise typer.Exit(0 if verification.verified else 1)

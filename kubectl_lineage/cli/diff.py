from __future__ import annotations

import gc
import os
import shlex
import sys
from enum import Enum
from typing import Annotated

import typer

from kubectl_lineage.cli.options import with_settings
from kubectl_lineage.cli.preview import read_input, rewrite_offline
from kubectl_lineage.cluster.arguments import INPUT_FLAGS, SUBMIT_FLAGS
from kubectl_lineage.errors import LineageError
from kubectl_lineage.manifest.rewrite.injection import injection_for
from kubectl_lineage.manifest.yaml.load import load
from kubectl_lineage.manifest.yaml.splice import by_manifest, changes
from kubectl_lineage.recording.submit.sources import GENERATOR_FLAGS
from kubectl_lineage.settings import Settings
from kubectl_lineage.views.diff import unified_diff

KUBECTL_FLAGS = SUBMIT_FLAGS  # All of them, so that a command line can be previewed by changing one word.


class Colour(str, Enum):
    auto = "auto"
    always = "always"
    never = "never"


@with_settings("capture", "rewrite")
def command(
    context: typer.Context,
    settings: Settings,
    color: Annotated[Colour, typer.Option(help="Whether to colour the diff.")] = Colour.auto,
) -> None:
    """Show what apply would add to a manifest, with secrets masked. Needs no cluster, and exits 0.

    Takes kubectl's -f FILE (or a folder, a URL, or - for standard input), -R, -k FOLDER and -l SELECTOR.

    \b
    Examples:
      kubectl lineage diff -f train.yaml
    """
    words = context.obj.words
    if len(words) == 2 and not any(map(context.obj.last, (*INPUT_FLAGS, *GENERATOR_FLAGS))):
        hint = f"To see how two runs or files differ, use: kubectl lineage compare {shlex.join(words)}"
        raise LineageError("diff shows what apply would add to a manifest, which -f names", hint)
    gc.disable()  # All that is parsed is kept to the end, so looking for garbage among it only takes time.
    manifests = [load(source) for source in read_input("diff", context.obj)]
    rewrites = rewrite_offline(manifests, injection_for(settings), context.obj.last("selector") or "")
    is_coloured = color is Colour.always or (color is Colour.auto and sys.stdout.isatty() and not os.getenv("NO_COLOR"))
    for manifest, its_rewrites in by_manifest(manifests, rewrites):
        sys.stdout.write("".join(unified_diff(manifest, list(changes(manifest, its_rewrites)), is_coloured)))

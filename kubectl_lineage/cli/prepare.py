from __future__ import annotations

import codecs
import gc
import sys
from dataclasses import replace

import typer

from kubectl_lineage.cli.options import with_settings
from kubectl_lineage.cli.preview import read_input, rewrite_offline
from kubectl_lineage.cluster.arguments import SUBMIT_FLAGS
from kubectl_lineage.keys import encode_key, personal_key, personal_key_path
from kubectl_lineage.manifest.rewrite.injection import injection_for
from kubectl_lineage.manifest.rewrite.standalone import shim_in_parts, standalone_text
from kubectl_lineage.manifest.yaml.load import load
from kubectl_lineage.settings import Settings
from kubectl_lineage.shim import shim_files, shim_name
from kubectl_lineage.views.text import note

KUBECTL_FLAGS = SUBMIT_FLAGS


@with_settings("capture", "rewrite")
def command(context: typer.Context, settings: Settings) -> None:
    """Print the rewritten manifest and the ConfigMaps it needs, for plain kubectl or GitOps. Needs no cluster.

    The same input gives the same output. The record is sealed to your own key, or to --public-key.
    Your text is printed as it is, so secrets in it are not masked.

    Takes kubectl's -f FILE (or a folder, a URL, or - for standard input), -R, -k FOLDER and -l SELECTOR.

    \b
    Examples:
      kubectl lineage prepare -f train.yaml | kubectl apply -f -
    """
    gc.disable()  # As in diff.
    sources = read_input("prepare", context.obj)
    manifests = [load(source) for source in sources]
    public_key = settings.public_key or encode_key(personal_key().public_key)
    shim = shim_in_parts(shim_name(), shim_files())
    first, *others = shim
    injection = replace(injection_for(replace(settings, public_key=public_key)), shim=first, shim_parts=tuple(others))
    rewrites = rewrite_offline(manifests, injection, context.obj.last("selector") or "")
    encoding = "utf-8-sig" if sources[0].content.startswith(codecs.BOM_UTF8) else "utf-8"
    sys.stdout.buffer.write(standalone_text(manifests, rewrites, shim).encode(encoding, "surrogateescape"))
    if any(rewrite.changed for rewrite in rewrites):
        key = f"the private half of {public_key}" if settings.public_key else f"the key file {personal_key_path()}"
        note(f"Only those who have {key} can read the record.")

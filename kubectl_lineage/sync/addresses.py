"""Which remote a word means."""

from __future__ import annotations

import os
import re
from pathlib import Path

from kubectl_lineage.errors import LineageError
from kubectl_lineage.settings import Settings
from kubectl_lineage.subscriptions import COLLECTOR


def address_of(word: str, relative_to: Path) -> str:
    word = word.removeprefix("file://")
    if not word:
        raise LineageError("the remote is empty", "Name a folder, a URL such as s3://bucket/lineage, or collector.")
    if not word.isprintable():
        raise LineageError("the remote's name holds a control character", "Type it again.")
    if re.search(r"://[^/]*:.*@|://.*\?", word):
        hint = "Give credentials as its driver takes them: in variables, or in fsspec's configuration."
        raise LineageError("a remote's URL may hold no password and no query", hint)
    if re.search(r"://(/|$)", word):  # A driver would take the path's first part for the bucket.
        raise LineageError(f"{word} names no bucket or host", "Write it as in s3://bucket/lineage.")
    if word == COLLECTOR or "://" in word:
        return word.rstrip("/")
    return os.path.normpath(relative_to / os.path.expanduser(word))


def configured_address(settings: Settings, store_folder: Path) -> str:
    """A relative path starts from the folder that holds the store's."""
    return address_of(settings.remote, store_folder.parent)

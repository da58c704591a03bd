"""Makes the snapshots that a pod's log had no room for, from the git tree that we are in."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from hashlib import sha256

from kubectl_lineage.ingest.checks import Checked
from kubectl_lineage.recording.git import committed_content, project_files
from pod_shim.protocol.snapshots import text_digest
from pod_shim.redaction import Secrets
from pod_shim.redaction.snapshots import masked_snapshot

_LARGEST = 1 << 20
_MOST_NAMESAKES, _MOST_ASKED_OF_GIT = 500, 8  # Every package has an __init__.py.


def snapshots_from_git(unsent: Sequence[Checked], commit: str | None) -> dict[str, str]:
    """By the file's hash. Only a text that equals what the pod would have sent is kept."""
    wanted: dict[str, dict[str, str]] = defaultdict(dict)
    for record in unsent:
        wanted[record["name"]][record["sha256"]] = record["digest"]
    by_name = defaultdict(list)
    for path in project_files():
        by_name[os.path.basename(path)].append(path)
    secrets, texts = Secrets(os.environ), {}
    for name, digests in wanted.items():
        for content in _contents(by_name[name][:_MOST_NAMESAKES], commit):
            file_hash = sha256(content).hexdigest()
            if digest := digests.pop(file_hash, None):
                text = masked_snapshot(name, content, secrets)
                if text is not None and text_digest(text) == digest:
                    texts[file_hash] = text
            if not digests:
                break
    return texts


def _contents(paths: Sequence[str], commit: str | None) -> Iterator[bytes]:
    """As they are now, and then as they were committed, in case they were edited during the run."""
    for path in filter(os.path.isfile, paths):
        with suppress(OSError), open(path, "rb") as file:
            yield file.read(_LARGEST)
    if commit:
        yield from (committed_content(commit, path) for path in paths[:_MOST_ASKED_OF_GIT])

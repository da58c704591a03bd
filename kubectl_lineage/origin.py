"""How a run was started: the command line, the manifest and the state of the git tree, with secrets masked."""

from __future__ import annotations

import re
import subprocess
from collections.abc import Sequence

from kubectl_lineage.model import Origin
from pod_shim.masking import mask_arguments, mask_text

_GIT_PATIENCE = 5  # Seconds. A huge tree on a slow disk must not hold up the submission.


def current_origin(argv: Sequence[str], manifest: str | None = None) -> Origin:
    if manifest is not None:
        from kubectl_lineage.manifest.masking import mask_manifest

        manifest = mask_manifest(manifest)
    status = _git("status", "--porcelain=v2", "--branch", "--untracked-files=no", "--no-ahead-behind")
    commit = re.search(r"^# branch\.oid ([0-9a-f]+)$", status, re.MULTILINE)
    if not commit:
        return Origin(mask_arguments(list(argv)), manifest)
    dirty = any(not line.startswith("#") for line in status.splitlines())
    remote = re.sub(r"(?<=://)[^/]*@", "", _git("config", "--get", "remote.origin.url").strip())
    return Origin(mask_arguments(list(argv)), manifest, commit[1], dirty, mask_text(remote) or None)


def _git(*arguments: str) -> str:
    """Empty where there is no git or no repository."""
    command = ["git", "--no-optional-locks", *arguments]
    try:
        result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_GIT_PATIENCE)
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return result.stdout.decode(errors="replace")

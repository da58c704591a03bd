"""How a run was started: the command line and the state of the git tree, with secrets masked."""

from __future__ import annotations

import getpass
import os
import re
import subprocess
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from kubectl_lineage.model import Origin
from pod_shim.redaction import Secrets

_GIT_PATIENCE = 5  # Seconds. A huge tree on a slow disk must not hold up the submission.
_MANIFEST_SUFFIXES = (".yaml", ".yml", ".json")


def current_origin(argv: Sequence[str], manifests: Iterable[str] = ()) -> Origin:
    """`manifests` names what is submitted: files, a kustomization's folder, or something that is not on disk."""
    secrets = Secrets(os.environ)
    origin = Origin(secrets.arguments(argv))
    status = git_says("status", "--porcelain=v2", "--branch", "--untracked-files=no", "--no-ahead-behind")
    commit = re.search(r"^# branch\.oid ([0-9a-f]+)$", status, re.MULTILINE)
    if not commit:
        return origin
    dirty = any(not line.startswith("#") for line in status.split("\n")[:-1])
    if not dirty and (files := [file for name in manifests for file in _manifest_files(Path(name))]):
        dirty = not all(map(WorkTree().tracks, files))
    remote = re.sub(r"(?<=://)[^/]*@", "", _remote_url(status))
    return replace(origin, git_commit=commit[1], git_dirty=dirty, git_remote=secrets.text(remote) or None)


def _remote_url(status: str) -> str:
    """Of the branch's upstream, else of `origin`, else of the only remote."""
    listing = git_says("config", "--get-regexp", r"^remote\..*\.url$")
    urls: dict[str, str] = {}
    for name, url in re.findall(r"^remote\.([^ ]+)\.url (.*)$", listing, re.MULTILINE):
        urls.setdefault(name, url)  # Of several, the first is the one that is fetched from.
    for name, url in urls.items():
        if len(urls) == 1 or f"# branch.upstream {name}/" in status:
            return url
    return urls.get("origin", "")


def login_name() -> str | None:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        return None


def author() -> str | None:
    """Whom to name for a tag, a remap or an erasure."""
    return git_says("config", "--get", "user.email").strip() or login_name()


class WorkTree:
    """The files that git vouches for now. It says nothing of one that is untracked, ignored or assumed unchanged."""

    def __init__(self) -> None:
        self.root = git_says("rev-parse", "--show-toplevel").removesuffix("\n")
        listing = git_says("-C", self.root, "ls-files", "-z", "-v", "--recurse-submodules")
        self._tracked = {entry[2:] for entry in listing.split("\0") if entry.startswith("H ")}

    def contains(self, real_path: str) -> bool:
        return real_path.startswith(f"{self.root}/")

    def tracks(self, path: str | Path) -> bool:
        return os.path.realpath(path).removeprefix(f"{self.root}/") in self._tracked


def project_files() -> list[str]:
    """Relative to the working folder. Those that git ignores are left out."""
    return git_says("ls-files", "-z", "--cached", "--others", "--exclude-standard", ":/").split("\0")[:-1]


def committed_content(commit: str, path: str) -> bytes:
    return os.fsencode(git_says("cat-file", "blob", "--", f"{commit}:./{path}"))


def _manifest_files(path: Path) -> list[Path]:
    if os.path.isdir(path):
        return [file for file in path.iterdir() if file.suffix in _MANIFEST_SUFFIXES]
    return [path] if os.path.isfile(path) else []


def git_says(*arguments: str, patience: float | None = _GIT_PATIENCE) -> str:
    """Empty where there is no git or no repository."""
    command = ["git", "--no-optional-locks", *arguments]
    try:
        result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=patience)
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return os.fsdecode(result.stdout)

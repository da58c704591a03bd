"""Fetches the page's libraries, as front_end.lock names them, into kubectl_lineage/web/libraries.

npm does the fetching, so the user's registry, proxy and credentials apply. It runs no script of theirs.
"""

from __future__ import annotations

import base64
import hashlib
import io
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
LOCK = ROOT / "release" / "front_end.lock"
CACHE = ROOT / "build" / "npm"
TARGET = ROOT / "kubectl_lineage" / "web" / "libraries"


def checksum(data: bytes) -> str:
    return f"sha512-{base64.b64encode(hashlib.sha512(data).digest()).decode()}"


def tarball(package: str, version: str, locked: str) -> bytes:
    cached = CACHE / f"{package.rpartition('/')[2]}-{version}.tgz"
    if cached.exists() and checksum(cached.read_bytes()) == locked:
        return cached.read_bytes()
    release = f"{package}@{version}"
    by_hand = f"Or run `npm pack {release}` elsewhere, and save its file as {cached}."
    if not shutil.which("npm"):
        sys.exit(f"error: npm is needed to fetch {release} for the web UI.\nInstall npm. {by_hand}")
    with tempfile.TemporaryDirectory() as folder:
        command = ["npm", "pack", release, "--ignore-scripts", "--loglevel=error", "--pack-destination", folder]
        if subprocess.run(command, cwd=ROOT, stdout=subprocess.DEVNULL).returncode:
            sys.exit(f"error: npm cannot fetch {release}.\nCheck `npm config get registry`. {by_hand}")
        data = next(Path(folder).glob("*.tgz")).read_bytes()
    if checksum(data) != locked:
        sys.exit(f"error: {release} from the registry does not have the checksum in {LOCK.name}")
    save(cached, data)
    return data


def save(path: Path, data: bytes) -> None:
    """In one step, since a wheel and the zipapp may be built at once."""
    for folder in (CACHE, path.parent):
        folder.mkdir(parents=True, exist_ok=True)
    draft = CACHE / f"draft-{os.getpid()}"
    draft.write_bytes(data)
    shutil.move(draft, path)


def member(archive: tarfile.TarFile, name: str) -> bytes:
    file = archive.extractfile(f"package/{name}")
    assert file, f"{name} is not a file"
    return file.read()


def main() -> None:
    files = {"LICENSES.txt": b""}
    for line in LOCK.read_text().splitlines():
        if line.startswith("#"):
            continue
        package, version, locked, *modules = line.split()
        with tarfile.open(fileobj=io.BytesIO(tarball(package, version, locked))) as archive:
            files["LICENSES.txt"] += f"{package} {version}\n\n".encode() + member(archive, "LICENSE") + b"\n\n"
            for name, path in (module.split("=") for module in modules):
                files[f"{name}.js"] = re.sub(rb"//# sourceMappingURL=.*", b"", member(archive, path))
    for name, data in files.items():
        save(TARGET / name, data)
    for former in TARGET.iterdir():
        if former.name not in files:
            former.unlink(missing_ok=True)


if __name__ == "__main__":
    main()

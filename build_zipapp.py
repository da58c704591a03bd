"""Builds dist/kubectl-lineage, its krew archive and krew-manifest.yaml. The same sources give the same bytes."""

from __future__ import annotations

import argparse
import gzip
import hashlib
import io
import re
import struct
import subprocess
import sys
import tarfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from kubectl_lineage import __version__

Files = dict[str, bytes]

ROOT = Path(__file__).resolve().parent
LOCK = ROOT / "requirements" / "zipapp.txt"
MAX_SIZE = 15_000_000
PYTHONS = ("3.10", "3.11", "3.12", "3.13", "3.14")
PLATFORMS = {  # Our name for a platform, and the newest wheel tags that we accept for it.
    "linux-x86_64": ("manylinux2014_x86_64",),
    "linux-aarch64": ("manylinux2014_aarch64",),
    "darwin-x86_64": ("macosx_11_0_x86_64",),
    "darwin-aarch64": ("macosx_11_0_arm64",),
}
# Other packages' compiled modules are optional speed-ups, and are left out.
PER_PLATFORM, PER_PYTHON = "pynacl", ("cffi", "pyyaml")

KREW_MANIFEST = """\
# Written by build_zipapp.py.
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: lineage
spec:
  version: v{version}
  shortDescription: Record what training pods read and wrote
  description: |
    Records which files and objects every pod of a training workload read and
    wrote, by content hash, with no change to its code or image. Answers what
    made a model, who used a data set, and what changed between two runs.
  caveats: |
    Needs Python 3.10 to 3.14 as python3 on PATH.
  platforms:
  - selector:
      matchExpressions:
      - {{key: os, operator: In, values: [linux, darwin]}}
      - {{key: arch, operator: In, values: [amd64, arm64]}}
    uri: {uri}
    sha256: {sha256}
    bin: kubectl-lineage
"""


def wheel_files(pins: list[str], platform: str, python: str) -> Files:
    """The contents of these packages' wheels, which are kept in build/ for the next time."""
    folder = ROOT / "build" / "wheels" / hashlib.sha256(repr((pins, platform, python)).encode()).hexdigest()[:16]
    if len(list(folder.glob("*.whl"))) < len(pins):
        tags = [f"--platform={tag}" for tag in PLATFORMS[platform]]
        options = ["--no-deps", "--only-binary=:all:", f"--python-version={python}", f"--dest={folder}", *tags]
        subprocess.run([sys.executable, "-m", "pip", "download", "-qq", *options, *pins], check=True)
    files: Files = {}
    for path in sorted(folder.glob("*.whl")):
        with zipfile.ZipFile(path) as wheel:
            files |= {name: wheel.read(name) for name in wheel.namelist() if not name.endswith("/")}
    return files


def stripped(data: bytes) -> bytes:
    """Cuts a 64-bit ELF file off after its last segment. What follows is for debuggers, and is most of its size."""
    if not data.startswith(b"\x7fELF"):
        return data
    table, entry_size, entries = struct.unpack_from("<Q14xHH", data, 32)
    segments = [struct.unpack_from("<8xQ16xQ", data, table + index * entry_size) for index in range(entries)]
    kept = bytearray(data[: max(offset + size for offset, size in segments)])
    kept[40:48] = bytes(8)  # Where the table of sections was.
    kept[60:64] = bytes(4)  # How many it had, and which held their names.
    return bytes(kept)


def without_generated_classes(files: Files) -> Files:
    """Importing `kubernetes` loads a class for every API type, which takes 0.2 s. We send and read plain data."""
    generated = tuple(f"kubernetes/client/{folder}/" for folder in ("api", "apis", "models"))
    lines = files["kubernetes/client/__init__.py"].splitlines(keepends=True)
    kept = {name: data for name, data in files.items() if not name.startswith(generated)}
    kept["kubernetes/client/__init__.py"] = b"".join(
        line for line in lines if not re.search(rb"\.(api|models)\.", line)
    )
    kept["kubernetes/__init__.py"] = kept["kubernetes/client/models/__init__.py"] = b""
    return kept


def plugin_files() -> Files:
    subprocess.run([sys.executable, "-m", "pod_shim.native.build"], cwd=ROOT, check=True)
    subprocess.run([sys.executable, "release/front_end.py"], cwd=ROOT, check=True)
    paths = (path for package in ("kubectl_lineage", "pod_shim") for path in (ROOT / package).rglob("*"))
    return {
        path.relative_to(ROOT).as_posix(): path.read_bytes()
        for path in paths
        if path.is_file() and "__pycache__" not in path.parts and ROOT / "kubectl_lineage/server" not in path.parents
    }


def layers() -> dict[str, Files]:
    pins = {line.partition("==")[0]: line for line in LOCK.read_text().splitlines() if not line.startswith("#")}
    libraries = [pin for name, pin in pins.items() if name not in (PER_PLATFORM, "pyyaml")]
    wanted = {"libraries": (libraries, "linux-x86_64", PYTHONS[0])}
    for platform in PLATFORMS:
        wanted[platform] = [pins[PER_PLATFORM]], platform, PYTHONS[0]
        for python in PYTHONS:
            wanted[f"{platform}-{python}"] = [pins[name] for name in PER_PYTHON], platform, python
    with ThreadPoolExecutor(4) as pool:
        found = dict(zip(wanted, pool.map(lambda request: wheel_files(*request), wanted.values()), strict=True))
    for layer, files in found.items():
        if layer not in PLATFORMS:
            keep_compiled = layer != "libraries"
            found[layer] = {name: data for name, data in files.items() if name.endswith(".so") == keep_compiled}
            # PyYAML's compiled module is inside its package, and a package cannot span two layers.
            found[layer] |= {name: stripped(data) for name, data in files.items() if name.startswith("yaml/")}
    found["libraries"] = without_generated_classes(found["libraries"])
    return {"plugin": plugin_files(), **found}


def zipped(files: Files, compression: int, prefix: bytes = b"") -> bytes:
    buffer = io.BytesIO()
    buffer.write(prefix)
    with zipfile.ZipFile(buffer, "w") as archive:
        for name in sorted(files):
            entry = zipfile.ZipInfo(name)  # Dated 1980.
            entry.external_attr = 0o644 << 16
            archive.writestr(entry, files[name], compression)
    return buffer.getvalue()


def zipapp() -> bytes:
    """Layers are nested zips: each compresses as a whole, and Python reads only a short index at every start."""
    packed = {name: zipped(files, zipfile.ZIP_STORED) for name, files in layers().items()}
    names = {name: f"{name}-{hashlib.sha256(data).hexdigest()[:16]}" for name, data in packed.items()}
    launcher = (ROOT / "release" / "launcher.py").read_text().replace(" = {}", f" = {names}", 1)
    members = {"__main__.py": launcher.encode()} | {f"{name}.zip": data for name, data in packed.items()}
    return zipped(members, zipfile.ZIP_DEFLATED, b"#!/usr/bin/env python3\n")


def krew_archive(app: bytes) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, data, mode in [("LICENSE", (ROOT / "LICENSE").read_bytes(), 0o644), ("kubectl-lineage", app, 0o755)]:
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(data), mode
            archive.addfile(entry, io.BytesIO(data))
    return gzip.compress(buffer.getvalue(), compresslevel=1, mtime=0)


def write(path: Path, data: bytes, mode: int = 0o644) -> None:
    """Replaces the file in one step, since the old one may be running."""
    draft = path.with_name(f".{path.name}")
    draft.write_bytes(data)
    draft.chmod(mode)
    draft.replace(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--release-url", default="dist", help="the folder that the archive will be downloaded from")
    release_url = parser.parse_args().release_url
    app = zipapp()
    if len(app) > MAX_SIZE:
        sys.exit(f"error: the zipapp has {len(app):,} bytes, over the limit of {MAX_SIZE:,}")
    archive = krew_archive(app)
    manifest = KREW_MANIFEST.format(
        version=__version__, uri=f"{release_url}/kubectl-lineage.tar.gz", sha256=hashlib.sha256(archive).hexdigest()
    )
    (ROOT / "dist").mkdir(exist_ok=True)
    write(ROOT / "dist" / "kubectl-lineage", app, 0o755)
    write(ROOT / "dist" / "kubectl-lineage.tar.gz", archive)
    write(ROOT / "krew-manifest.yaml", manifest.encode())
    print(f"built dist/kubectl-lineage ({len(app) / 1e6:.1f} MB)")


if __name__ == "__main__":
    main()

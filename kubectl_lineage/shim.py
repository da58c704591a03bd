"""The files of the shim's ConfigMap."""

from __future__ import annotations

import io
import zipfile
from functools import cache
from hashlib import sha256
from pathlib import Path

import pod_shim
from kubectl_lineage.errors import LineageError
from pod_shim.layout import SHIM_DIR

PACKAGE = Path(pod_shim.__file__).parent
HOOKS_DIR = PACKAGE / "hooks" / "site"
MACHINES = ("x86_64", "aarch64")
# What glibc may put for ${PLATFORM} on x86-64.
_X86_ALIASES = ("haswell", "xeon_phi")


def native_library(name: str, machine: str) -> Path:
    path = PACKAGE / "native" / "built" / f"{name}-{machine}.so"
    if not path.exists():
        raise LineageError(f"{path} has not been built", "Run: python -m pod_shim.native.build")
    return path


@cache
def shim_files() -> dict[str, bytes]:
    libraries = [native_library(name, machine) for name in ("boot", "probe", "seal") for machine in MACHINES]
    files = {path.name: path.read_bytes() for path in libraries}
    return {
        "LD_AUDIT": f"{SHIM_DIR}/boot-${{PLATFORM}}.so".encode(),
        "sitecustomize.py": (HOOKS_DIR / "sitecustomize.py").read_bytes(),
        "pod_shim.zip": _source_archive(),
        **files,
        **{f"boot-{alias}.so": files["boot-x86_64.so"] for alias in _X86_ALIASES},
    }


def shim_name() -> str:
    digest = sha256()
    for name, content in sorted(shim_files().items()):
        digest.update(f"{name} {len(content)} ".encode() + content)
    return f"lineage-shim-{digest.hexdigest()[:12]}"


def _source_archive() -> bytes:
    """Not compressed, since zlib's output differs between machines and the shim's name must not."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path in sorted(PACKAGE.rglob("*.py")):
            if path.parent not in (HOOKS_DIR, PACKAGE / "native"):
                archive.writestr(zipfile.ZipInfo(path.relative_to(PACKAGE.parent).as_posix()), path.read_bytes())
    return buffer.getvalue()

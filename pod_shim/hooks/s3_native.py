"""Shows a gap when a program turns to an S3 client that is not written in Python."""

from __future__ import annotations

import os

from pod_shim.hooks import note, patch_when_imported
from pod_shim.protocol.proxy_address import PROXY_URL_START, PROXY_VARIABLE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_PATCHES = {
    "pyarrow._s3fs": ("s3_native", "watch_pyarrow"),
    "s3torchconnector": ("s3_native", "admit_library"),
    "obstore": ("s3_native", "admit_library"),
}


def install() -> None:
    has_proxy = os.environ.get(PROXY_VARIABLE, "").startswith(PROXY_URL_START)
    if not has_proxy:  # With one, these clients are recorded.
        patch_when_imported(_PATCHES)


def admit_library(module: Any) -> None:
    _admit(module.__name__)


def watch_pyarrow(module: Any) -> None:
    """Most programs that import this never use S3. Those that do, call this function first."""
    initialize = module.ensure_s3_initialized

    def ensure_s3_initialized() -> None:
        _admit("pyarrow")
        initialize()

    module.ensure_s3_initialized = ensure_s3_initialized


def _admit(client: str) -> None:
    message = f"{client} reaches object stores natively, out of the hooks' sight; in a pod, --s3-proxy records S3"
    note("s3", b'{"gap":"%s"}' % message.encode())

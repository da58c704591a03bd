"""The one place that decides what is secret, in pods and on the user's machine alike.

A variable's value is kept only if it is plainly harmless. Commands, text and file names are masked by pattern.
Every container start compiles this package, so its patterns are compiled on first use. All run in linear time.
"""

from pod_shim.redaction.files import (
    UNHASHED_CREDENTIALS,
    is_secret_file,
    is_secret_folder,
    looks_like_credentials,
    secret_paths,
)
from pod_shim.redaction.names import mask_name, tagged_mask, visible_parts, without_credentials
from pod_shim.redaction.suspicion import is_secret, names_a_secret
from pod_shim.redaction.text import MASK, mask_arguments, mask_fields, mask_spans, mask_text, secret_spans
from pod_shim.redaction.variables import Secrets, SecretSources

__all__ = [
    "MASK",
    "UNHASHED_CREDENTIALS",
    "SecretSources",
    "Secrets",
    "is_secret",
    "is_secret_file",
    "is_secret_folder",
    "looks_like_credentials",
    "mask_arguments",
    "mask_fields",
    "mask_name",
    "mask_spans",
    "mask_text",
    "names_a_secret",
    "secret_paths",
    "secret_spans",
    "tagged_mask",
    "visible_parts",
    "without_credentials",
]

"""Masks secrets in paths and URIs, such as page?token=SECRET, and keeps different names different."""

from __future__ import annotations

import os
import re
from typing import Iterator, Sequence

from pod_shim.redaction.harmless import has_long_run
from pod_shim.redaction.text import (
    MASK,
    mask_spans,
    merged,
    named_values,
    query_values,
    shaped_values,
    spans_of,
    url_credentials,
)

# It never leaves this process, so a tag tells nothing of its secret, nor whether another record has the same.
_TAG_KEY = os.urandom(32)
_ANY_MASK = r"\*\*\*(?:~[0-9a-f]{12})?"
_SMALL_NUMBER = r"\d{1,5}(?![^\W_])"  # As in pass=2-step=100.ckpt.


def mask_name(name: str, copies: Sequence[str] = ()) -> str:
    """Each secret, and each of `copies`, becomes a mask with a tag of its own."""
    if not copies and not may_need_masking(name):
        return name
    spans = [*shaped_values(name), *query_values(name), *url_credentials(name), *_named_in_segments(name)]
    spans += spans_of(copies, name)
    pieces, done = [], 0
    for start, end in merged(spans):
        if not name.startswith(f"{MASK}~", start):
            pieces += [name[done:start], tagged_mask(name[start:end])]
            done = end
    return "".join([*pieces, name[done:]])


def without_credentials(uri: str) -> str:
    """For a name that the user gives, which must stay the same from run to run and so can have no tag."""
    return mask_spans(uri, [*url_credentials(uri), *query_values(uri)]).replace(f"://{MASK}@", "://")


def may_need_masking(name: str) -> bool:
    """Quick enough for each of a million files."""
    return "=" in name or "@" in name or has_long_run(name)


def tagged_mask(secret: str) -> str:
    from hashlib import sha256

    return f"{MASK}~{sha256(_TAG_KEY + secret.encode(errors='surrogatepass')).hexdigest()[:12]}"


def visible_parts(text: str) -> list[str]:
    """What stands before, between and after its masks."""
    return re.split(_ANY_MASK, text)


def _named_in_segments(name: str) -> Iterator[tuple[int, int]]:
    if "=" not in name:
        return
    for segment in re.finditer(r"[^/]+", name):
        for start, end in named_values(segment[0]):
            if not re.match(_SMALL_NUMBER, segment[0][start:end]):
                yield segment.start() + start, segment.start() + end

"""Sends OpenLineage events to a server, as the OpenLineage clients' variables say."""

from __future__ import annotations

import os
from typing import Any

import requests

from kubectl_lineage.errors import LineageError
from pod_shim.redaction import mask_text

_PATIENCE = 30  # Seconds.


def post(events: list[dict[str, Any]], url: str) -> str:
    """Returns the address, masked."""
    endpoint = os.environ.get("OPENLINEAGE_ENDPOINT", "api/v1/lineage").strip("/")
    base, mark, query = url.partition("?")
    address = f"{base.rstrip('/').removesuffix(f'/{endpoint}')}/{endpoint}{mark}{query}"
    key = os.environ.get("OPENLINEAGE_API_KEY", "").strip()
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    shown = mask_text(address)
    hint = "Check the URL, OPENLINEAGE_ENDPOINT and OPENLINEAGE_API_KEY. Posting again is safe."
    for event in events:
        try:
            # A redirect would turn the POST into a GET, whose success would mean nothing.
            response = requests.post(address, json=event, headers=headers, timeout=_PATIENCE, allow_redirects=False)
        except (requests.RequestException, ValueError) as error:
            # The error's own text can quote the key.
            raise LineageError(f"cannot post to {shown}: {type(error).__name__}", hint) from None
        if response.status_code // 100 != 2:
            raise LineageError(f"{shown} answered {response.status_code} {response.reason}", hint)
    return shown

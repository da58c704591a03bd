"""The mutating admission webhook. It allows everything, and patches what it can trace."""

from __future__ import annotations

import asyncio
import base64
import hmac
import json
import logging

from prometheus_client import Counter, Histogram
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from kubectl_lineage.cluster.api import Api
from kubectl_lineage.errors import LineageError
from kubectl_lineage.kinds import kind_of, reference
from kubectl_lineage.manifest.rewrite.patch import json_patch, replacing_patch
from kubectl_lineage.manifest.rewrite.workloads import Rewrite
from kubectl_lineage.model.objects import Object
from kubectl_lineage.server.limits import read_body
from kubectl_lineage.server.serving import HEALTH_ROUTE
from kubectl_lineage.server.webhook.decisions import Decider
from kubectl_lineage.server.webhook.request import Asked
from kubectl_lineage.server.webhook.sessions import Sessions
from kubectl_lineage.settings import Settings

_PATIENCE = 3  # Seconds. The chart gives the API server 5, so that it hears our warning before it gives up.
_MAX_REVIEW = 8 << 20  # An object and its old version, each within the API server's 3 MiB.
_ADMISSIONS = Counter("lineage_webhook_admissions", "Admissions, by outcome.", ["outcome"])
_SECONDS = Histogram("lineage_webhook_seconds", "Time to decide.", buckets=(0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1))


class Webhook:
    def __init__(self, api: Api, settings: Settings, sessions: Sessions | None, path_secret: str) -> None:
        self._decider, self._path_secret = Decider(api, settings, sessions), path_secret

    def app(self) -> Starlette:
        return Starlette(routes=[Route("/mutate/{secret}", self._review, methods=["POST"]), HEALTH_ROUTE])

    async def _review(self, request: Request) -> Response:
        # The API server shows no identity of its own, and any pod could otherwise make us create objects.
        if not hmac.compare_digest(request.path_params["secret"].encode(), self._path_secret.encode()):
            raise HTTPException(404)
        try:
            asked = json.loads(await read_body(request, _MAX_REVIEW))["request"]
            allowed = {"uid": asked["uid"], "allowed": True}
        except (ValueError, KeyError, TypeError, RecursionError):
            raise HTTPException(400, "expected an AdmissionReview") from None
        try:
            with _SECONDS.time():
                answer = await asyncio.wait_for(self._decide(asked), _PATIENCE)
            _ADMISSIONS.labels("patched" if "patch" in answer else "unchanged").inc()
        except Exception as error:
            is_expected = isinstance(error, LineageError | asyncio.TimeoutError)
            reason = (str(error) or "the API server was too slow") if is_expected else "the webhook failed"
            logging.warning("allowed untraced in %s: %s", asked.get("namespace"), reason, exc_info=not is_expected)
            _ADMISSIONS.labels("failed").inc()
            answer = {"warnings": [f"lineage: not traced: {reason}"]}
        return JSONResponse(
            {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": allowed | answer}
        )

    async def _decide(self, request: Object) -> Object:
        workload = request["object"]
        if not (kind := kind_of(workload)):
            return {}
        result = await self._decider.decide(Asked(kind, request))
        if result.original == workload:  # Nothing was taken out first.
            patch = json_patch(workload, result.rewritten)
        else:
            patch = replacing_patch(workload, result.rewritten)
        return _patching(patch) | _warning(result)


def _patching(patch: list[Object]) -> Object:
    return {"patchType": "JSONPatch", "patch": base64.b64encode(json.dumps(patch).encode()).decode()} if patch else {}


def _warning(result: Rewrite) -> Object:
    name = reference(result.original)
    if result.untraceable:
        return {"warnings": [f"lineage: {name} is not traced: {result.untraceable}"]}
    return {"warnings": [f"lineage: {name}: {notice}" for notice in result.notices]}

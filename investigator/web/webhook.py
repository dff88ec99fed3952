"""The receivers of alerts. Input that can never succeed gets a 4xx, because Alertmanager sends again after a 5xx."""

import logging
from datetime import UTC, datetime

from fastapi import APIRouter, Depends, HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse
from tenacity import AsyncRetrying, retry_if_exception_type, stop_after_delay, wait_fixed

from connectors.core.errors import InputError
from investigator.domain import wording
from investigator.intake.grafana import is_test, signature_fault
from investigator.intake.webhook import MAX_BODY_BYTES, parse_delivery
from investigator.web.bodies import read_body
from investigator.web.guards import Guards
from investigator.worker.durable import DATABASE_OUTAGES
from investigator.worker.service import Service

_log = logging.getLogger(__name__)

_TOO_LARGE = f"the body is over {MAX_BODY_BYTES // 2**20} MB; set "
GRAFANA_PATIENCE_SECONDS = 20  # It waits for 30.


def webhook_routes(service: Service, guards: Guards) -> APIRouter:
    router = APIRouter(prefix="/webhooks")

    def accept(body: bytes) -> JSONResponse:
        delivery = parse_delivery(body, service.settings.masker)
        if is_test(delivery):
            _log.info("Grafana's test notification arrived. It opens no incident.")
            return JSONResponse({"incidents": []}, 202)
        return JSONResponse({"incidents": service.accept(delivery)}, 202)

    @router.post("/alertmanager", status_code=202, dependencies=[Depends(guards.token)])
    async def alertmanager(request: Request) -> JSONResponse:
        body = await read_body(request, MAX_BODY_BYTES, _TOO_LARGE + "max_alerts in Alertmanager's webhook_config")
        return await run_in_threadpool(accept, body)

    async def body_from_grafana(request: Request) -> bytes:
        """The signature takes the token's place, so that Grafana need not hold a token that reads every report."""
        signing = service.settings.grafana
        if signing is None:
            await guards.token(request)
        body = await read_body(request, MAX_BODY_BYTES, _TOO_LARGE + "Max Alerts in Grafana's contact point")
        if signing and (fault := signature_fault(signing, request.headers, body, datetime.now(UTC))):
            raise HTTPException(401, fault)
        return body

    @router.api_route("/grafana", methods=["POST", "PUT"], status_code=202)
    async def grafana(request: Request) -> JSONResponse:
        """Grafana does not retry a failed send. So a short outage is waited out here, and a refusal is logged."""
        patiently = AsyncRetrying(
            retry=retry_if_exception_type(DATABASE_OUTAGES),
            stop=stop_after_delay(GRAFANA_PATIENCE_SECONDS),
            wait=wait_fixed(0.5),
            reraise=True,
        )
        try:
            return await patiently(run_in_threadpool, accept, await body_from_grafana(request))
        except (HTTPException, InputError) as error:
            cause = error.detail if isinstance(error, HTTPException) else str(error)
            _log.warning("A webhook from Grafana was refused: %s", wording.one_line(cause, 300))
            raise

    return router

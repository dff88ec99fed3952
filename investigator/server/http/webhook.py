"""The receivers of alerts. Input that can never succeed gets a 4xx, because Alertmanager sends again after a 5xx."""

import logging
import time
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from functools import partial

from fastapi import HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse
from starlette.routing import Route
from tenacity import stop_after_delay, wait_fixed

from connectors.core.errors import InputError
from investigator.domain import wording
from investigator.domain.alert import Delivery
from investigator.incidents.intake.grafana import is_test, signature_fault
from investigator.incidents.intake.linking import Keyed, keyed
from investigator.incidents.intake.webhook import MAX_BODY_BYTES, parse_delivery
from investigator.infra.db.outages import outlasting_outages
from investigator.server.http.authorization import Authorizer
from investigator.server.http.bodies import read_body
from investigator.server.http.errors import status_of
from investigator.server.http.loop_bridge import LoopBridge
from investigator.server.service import Service

_log = logging.getLogger(__name__)

_TOO_LARGE = f"the body is over {MAX_BODY_BYTES // 2**20} MB; set "
_QUICK_BYTES = 8 * 2**10  # Reading so few takes less time than handing them to a thread.
GRAFANA_PATIENCE_SECONDS = 20  # It waits for 30.


def webhook_routes(service: Service, authorizer: Authorizer) -> list[Route]:
    """Plain routes. FastAPI's own would add nothing here but time."""
    masker, bridge = service.settings.masker, LoopBridge()

    def read(body: bytes) -> tuple[Delivery, Keyed]:
        delivery = parse_delivery(body, masker)
        return delivery, keyed(delivery)

    async def accept(body: bytes, will_retry: bool) -> list[str]:
        delivery, alerts = read(body) if len(body) <= _QUICK_BYTES else await run_in_threadpool(read, body)
        if is_test(delivery):
            _log.info("Grafana's test notification arrived. It opens no incident.")
            return []
        return await bridge.result(service.ingestor.take(alerts, will_retry and delivery.version != "1"))

    async def counted(sender: str, store: Callable[[Request], Awaitable[list[str]]], request: Request) -> JSONResponse:
        began = time.monotonic()
        try:
            incidents = await store(request)
        except Exception as error:
            service.metrics.webhook(sender, status_of(error), time.monotonic() - began)
            raise
        service.metrics.webhook(sender, 202, time.monotonic() - began)
        return JSONResponse({"incidents": incidents}, 202)

    async def from_alertmanager(request: Request) -> list[str]:
        await authorizer.sender(request)
        body = await read_body(request, MAX_BODY_BYTES, _TOO_LARGE + "max_alerts in Alertmanager's webhook_config")
        return await accept(body, will_retry=True)

    async def body_from_grafana(request: Request) -> bytes:
        """The signature takes the token's place, so that Grafana need not hold a token that reads every report."""
        signing, too_large = service.settings.grafana, _TOO_LARGE + "Max Alerts in Grafana's contact point"
        if signing is None:
            await authorizer.sender(request)
            return await read_body(request, MAX_BODY_BYTES, too_large)
        return await authorizer.signed_body(
            request,
            MAX_BODY_BYTES,
            too_large,
            lambda body: signature_fault(signing, request.headers, body, datetime.now(UTC)),
        )

    async def from_grafana(request: Request) -> list[str]:
        """Grafana does not retry a failed send. So a short outage is waited out here, and a refusal is logged."""
        retried = outlasting_outages(accept, wait_fixed(0.5), stop_after_delay(GRAFANA_PATIENCE_SECONDS))
        try:
            return await retried(await body_from_grafana(request), will_retry=False)
        except (HTTPException, InputError) as error:
            cause = error.detail if isinstance(error, HTTPException) else str(error)
            _log.warning("A webhook from Grafana was refused: %s", wording.one_line(cause, 300))
            raise

    return [
        Route("/webhooks/alertmanager", partial(counted, "alertmanager", from_alertmanager), methods=["POST"]),
        Route("/webhooks/grafana", partial(counted, "grafana", from_grafana), methods=["POST", "PUT"]),
    ]

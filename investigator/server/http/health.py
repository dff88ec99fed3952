"""The routes that are open without a token: for probes, and for Prometheus."""

import asyncio
import time
from concurrent.futures import Future

import sqlalchemy as sa
from fastapi import APIRouter, HTTPException, Response

from investigator.analysis.gather.background import in_background
from investigator.infra.observability.metrics import CONTENT_TYPE
from investigator.server.service import Service

_READ_SECONDS, _POLL_SECONDS = 0.5, 0.005  # Kubernetes gives a probe one second, unless it is told otherwise.


def health_routes(service: Service) -> APIRouter:
    """None needs a thread of the server's, since requests that wait for the database may hold them all."""
    router = APIRouter()
    reading: Future[None] | None = None

    def read() -> None:
        with service.database.reading() as connection:
            connection.execute(sa.select(1))

    @router.get("/healthz")
    async def healthz() -> dict[str, str]:
        return {"status": "ok"}

    @router.get("/readyz")
    async def readyz() -> dict[str, str]:
        """A read that fails tells of an outage at once. One that is only slow tells nothing."""
        nonlocal reading
        if service.heartbeat.takes_writes:
            own = reading = reading if reading and not reading.done() else in_background([read])[0]
            end = time.monotonic() + _READ_SECONDS
            while not own.done() and time.monotonic() < end:
                await asyncio.sleep(_POLL_SECONDS)
            if own.done():
                own.result()
        if not service.heartbeat.takes_writes:
            raise HTTPException(503, "the database takes no writes", {"Retry-After": "5"})
        return {"status": "ok"}

    @router.get("/metrics")
    async def metrics() -> Response:
        """It asks the database nothing, so it answers during any outage."""
        service.metrics.set_gauge("database_up", service.heartbeat.takes_writes)
        return Response(service.metrics.exposition(), media_type=CONTENT_TYPE)

    return router

"""The routes that are open without a token: for probes, and for Prometheus."""

import sqlalchemy as sa
from fastapi import APIRouter, HTTPException, Response

from investigator.observe.metrics import CONTENT_TYPE
from investigator.worker.service import Service


def health_routes(service: Service) -> APIRouter:
    router = APIRouter()

    @router.get("/healthz")
    async def healthz() -> dict[str, str]:
        return {"status": "ok"}

    @router.get("/readyz")
    def readyz() -> dict[str, str]:
        with service.database.reading() as connection:
            connection.execute(sa.select(1))
        if service.pulse.trouble:
            raise HTTPException(503, "the database takes no writes", {"Retry-After": "5"})
        return {"status": "ok"}

    @router.get("/metrics")
    async def metrics() -> Response:
        """It asks the database nothing, and needs no thread, so it answers during any outage."""
        return Response(service.metrics.exposition(), media_type=CONTENT_TYPE)

    return router

"""The application: its routes and its errors."""

import logging

import sqlalchemy as sa
from fastapi import Depends, FastAPI, Request
from fastapi.responses import JSONResponse

from connectors.core.errors import InputError
from investigator.intake.webhook import BadField
from investigator.web.changes import change_routes
from investigator.web.draining import Draining
from investigator.web.guards import Guards
from investigator.web.incidents import incident_routes
from investigator.web.rollbacks import rollback_routes
from investigator.web.webhook import webhook_routes
from investigator.worker.service import Service

_log = logging.getLogger(__name__)


def create_app(service: Service) -> FastAPI:
    guards = Guards(service.settings)
    # FastAPI's own pages load scripts from a CDN, and would be open without the token.
    app = FastAPI(title="Incident Investigator", openapi_url=None)
    app.add_middleware(Draining)
    app.include_router(webhook_routes(service, guards))
    for routes in (change_routes(service), incident_routes(service.database)):
        app.include_router(routes, dependencies=[Depends(guards.token)])
    app.include_router(rollback_routes(service), dependencies=[Depends(guards.approver)])

    @app.get("/healthz")
    async def healthz() -> dict[str, str]:
        return {"status": "ok"}

    @app.get("/readyz")
    def readyz() -> dict[str, str]:
        with service.database.reading() as connection:
            connection.execute(sa.select(1))
        return {"status": "ok"}

    @app.exception_handler(InputError)
    async def bad_body(_: Request, error: InputError) -> JSONResponse:
        field, status = (error.field, 422) if isinstance(error, BadField) else ("body", 400)
        return JSONResponse({"detail": str(error), "field": field}, status)

    @app.exception_handler(sa.exc.OperationalError)
    @app.exception_handler(sa.exc.TimeoutError)
    async def database_unavailable(_: Request, error: Exception) -> JSONResponse:
        """Alertmanager sends again after a 5xx."""
        _log.error("The database is not available: %s", getattr(error, "orig", error))
        return JSONResponse({"detail": "the database is not available"}, 503, {"Retry-After": "5"})

    return app

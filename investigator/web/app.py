"""The application: which routes there are, and who may use them."""

from fastapi import Depends, FastAPI
from starlette.middleware.sessions import SessionMiddleware

from connectors.core.addresses import host_of
from investigator.web.changes import change_routes
from investigator.web.draining import Draining
from investigator.web.errors import handle_errors
from investigator.web.fixes import fix_pages, fix_routes, github_routes
from investigator.web.forms import form_routes
from investigator.web.guards import Guards
from investigator.web.health import health_routes
from investigator.web.hosts import OwnHost
from investigator.web.incidents import incident_routes
from investigator.web.mcp import mcp_routes
from investigator.web.origins import SameOrigin
from investigator.web.pages import page_routes
from investigator.web.rollbacks import rollback_routes
from investigator.web.slack import slack_routes
from investigator.web.visits import SESSION_SECONDS, Visits, session_key
from investigator.web.webhook import webhook_routes
from investigator.worker.service import Service
from investigator.worker.slack_desk import SlackDesk


def create_app(service: Service, desk: SlackDesk | None = None, host: str = "localhost") -> FastAPI:
    """`host` is the name that it listens on."""
    settings = service.settings
    guards = Guards(settings)
    visits = Visits(service.database, guards)
    # FastAPI's own pages load scripts from a CDN, and would be open without the token.
    app = FastAPI(
        title="Incident Investigator", openapi_url=None, telemetry={"tracing": False, "metrics": False, "logs": False}
    )
    # Lax, so that a link from Slack finds the visitor signed in. The cookie opens the pages, and never the API.
    app.add_middleware(
        SessionMiddleware,
        secret_key=session_key(service.secret, settings),
        session_cookie="investigator",
        max_age=SESSION_SECONDS,
        same_site="lax",
        https_only=(settings.external_url or "").startswith("https://"),
    )
    app.add_middleware(SameOrigin, external_url=settings.links.base)
    if not settings.has_token:
        app.add_middleware(OwnHost, names=(host, host_of(settings.links.base or host)))
    app.add_middleware(Draining)
    app.router.routes += webhook_routes(service, guards)
    app.include_router(change_routes(service), dependencies=[Depends(guards.sender)])
    app.include_router(incident_routes(service), dependencies=[Depends(guards.token)])
    app.include_router(fix_routes(service), dependencies=[Depends(guards.token)])
    app.include_router(mcp_routes(service), dependencies=[Depends(guards.reader)])
    app.include_router(rollback_routes(service), dependencies=[Depends(guards.approver)])
    for routes in (
        page_routes(service, visits),
        form_routes(service, visits, guards),
        fix_pages(service, visits),
        visits.routes(),
    ):
        app.include_router(routes)
    if desk and settings.slack and settings.slack.signing_secret:
        app.include_router(slack_routes(desk, guards, settings.slack.signing_secret))
    if settings.github and settings.github.webhook_secret:
        app.include_router(github_routes(service, guards, settings.github.webhook_secret))

    app.include_router(health_routes(service))
    handle_errors(app, visits)
    return app

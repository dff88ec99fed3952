"""Refusing what another site's page makes a browser send. Programs send neither header, and pass."""

from urllib.parse import urlsplit

from fastapi.responses import JSONResponse
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send


class SameOrigin:
    def __init__(self, app: ASGIApp, external_url: str | None) -> None:
        self._app, self._external = app, urlsplit(external_url or "").netloc

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if (
            scope["type"] == "http"
            and scope["method"] not in ("GET", "HEAD")
            and self._is_foreign(Headers(scope=scope))
        ):
            refusal = "a request from another site is refused; if this is the service's own page, set external_url"
            await JSONResponse({"detail": refusal}, 403)(scope, receive, send)
        else:
            await self._app(scope, receive, send)

    def _is_foreign(self, headers: Headers) -> bool:
        if site := headers.get("Sec-Fetch-Site"):
            return site not in ("same-origin", "none")
        origin = headers.get("Origin")  # Over plain HTTP, a browser sends only this one.
        return origin is not None and (origin.partition("://")[2] or origin) not in (
            headers.get("Host"),
            self._external,
        )

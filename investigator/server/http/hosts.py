"""Refusing a foreign Host header. A web page that points its own name at this machine passes for the same origin."""

import re
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache

from fastapi.responses import JSONResponse
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from connectors.core.telemetry.addresses import is_loopback

_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([\w.-]+?)\.?)(?::\d*)?", re.ASCII)
_REFUSAL = "with no token, the service answers only at localhost and at external_url; set a token, or external_url"


class OwnHost:
    """For a service with no token. With one, such a page has neither the token nor the cookie."""

    def __init__(self, app: ASGIApp, names: Iterable[str]) -> None:
        self._app, self._names = app, frozenset(map(_as_sent, names))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # A load balancer's check may send no Host, but a browser always does.
        if scope["type"] == "http" and not _is_own(Headers(scope=scope).get("Host", "localhost"), self._names):
            await JSONResponse({"detail": _REFUSAL}, 403)(scope, receive, send)
        else:
            await self._app(scope, receive, send)


@lru_cache(maxsize=16)  # It runs for each webhook.
def _is_own(header: str, names: frozenset[str]) -> bool:
    found = _HOST.fullmatch(header.lower())
    return found is not None and ((host := found[1] or found[2]) in names or is_loopback(host))


def _as_sent(name: str) -> str:
    with suppress(UnicodeError):
        name = name.encode("idna").decode()
    return name.lower()

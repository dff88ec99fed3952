"""A person's visit to the pages: the signed cookie, signing in, and the key that each form must bring back."""

import hmac
import re
import secrets
from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from pydantic import BaseModel

from connectors.core.errors import BadField
from investigator.domain.typed import Person, validated
from investigator.page.incident import Visit
from investigator.page.render import render, security_policy
from investigator.settings import Settings
from investigator.web.bodies import read_form
from investigator.web.guards import REFUSALS, Guards, Holder, bearer_in, is_token

SESSION_SECONDS = 30 * 86_400
_OWN_PAGE = re.compile(r"((incidents|runbooks|fixes)(/[\w%~-][\w%.~-]*)+)?(\?[\w%.~=&+-]*)?", re.ASCII)


class NotSignedIn(Exception):
    pass


class _Visitor(BaseModel):
    by: Person


def session_key(secret: str, settings: Settings) -> str:
    """A new token signs everyone out, and a stolen cookie gives no hint of the token."""
    token = settings.token.get_secret_value() if settings.token else ""
    return hmac.new(secret.encode(), token.encode(), "sha256").hexdigest()


def page(content: str, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    guarding = {
        "Content-Security-Policy": f"{security_policy()}; frame-ancestors 'none'",
        "X-Content-Type-Options": "nosniff",
        "Cache-Control": "private, no-cache",
    }
    return HTMLResponse(content, status, guarding | (headers or {}))


def root_of(request: Request) -> str:
    return "../" * (request.scope["raw_path"].count(b"/") - 1) or "./"


class Visits:
    def __init__(self, settings: Settings, guards: Guards, secret: str) -> None:
        self._guards, self._token, self._approver = guards, settings.token, settings.rollback.approver_token
        # A reader's cookie holds this in place of `signed_in`, so a new read_token signs out only the readers.
        read_token = settings.read_token.get_secret_value() if settings.read_token else None
        self._reader = read_token and hmac.new(f"reader {secret}".encode(), read_token.encode(), "sha256").hexdigest()

    def visit(self, request: Request, **told: Any) -> Visit:
        session = request.session
        return Visit(
            root=root_of(request),
            form_key=session.setdefault("form_key", secrets.token_urlsafe(24)),
            name=session.get("name", ""),
            signed_in=self._signed_in_with(request) is not None,
            may_change=self._holder(request) == "token",
            needs_approver_token=self._approver is not None,
            **told,
        )

    async def admitted(self, request: Request) -> None:
        holder = self._holder(request)
        if holder is None:
            raise NotSignedIn
        if holder == "send_token" or (holder == "read_token" and request.method != "GET"):
            raise HTTPException(403, REFUSALS[holder])

    def _holder(self, request: Request) -> Holder | None:
        """The better of the cookie and the header."""
        signed, borne = self._signed_in_with(request), self._guards.holder(bearer_in(request))
        return borne if borne == "token" else signed or borne

    def _signed_in_with(self, request: Request) -> Holder | None:
        if self._token and request.session.get("signed_in"):
            return "token"
        return "read_token" if self._reader and request.session.get("reader") == self._reader else None

    async def own_form(self, request: Request) -> dict[str, str]:
        fields = await read_form(request)
        given, expected = fields.pop("form_key", ""), request.session.get("form_key", "")
        if not expected or not hmac.compare_digest(given.encode(), expected.encode()):
            raise HTTPException(403, "this form is not from a page of this visit; go back, reload, and send it again")
        return fields

    def name_in(self, request: Request, fields: dict[str, str]) -> str:
        """A name is asked for once. Raises BadField."""
        if not request.session.get("name"):
            request.session["name"] = validated(_Visitor, fields).by
        return str(request.session["name"])

    def may_approve(self, fields: dict[str, str]) -> bool:
        return self._approver is None or is_token(fields.get("approver_token", ""), self._approver)

    def sign_in_page(self, request: Request, following: str | None = None, status: int = 401, **told: Any) -> Response:
        """In place of the page that was asked for, so that a program still gets its 401."""
        asked = request.scope["raw_path"].decode(errors="replace")[1:] + (
            f"?{request.url.query}" if request.url.query else ""
        )
        content = render(
            "login.html", visit=self.visit(request, **told), next=asked if following is None else following
        )
        return page(content, status, {"WWW-Authenticate": "Bearer"})

    def routes(self) -> APIRouter:
        router = APIRouter()

        @router.get("/login")
        def signed_in_already() -> Response:
            return RedirectResponse("./", 303)

        @router.post("/login")
        def sign_in(request: Request, fields: Annotated[dict[str, str], Depends(self.own_form)]) -> Response:
            following = fields.get("next", "") if _OWN_PAGE.fullmatch(fields.get("next", "")) else ""
            holder = self._guards.holder(fields.get("token", ""))
            if holder == "send_token":
                return self.sign_in_page(request, following, 403, error=f"{REFUSALS[holder]}.", typed=fields)
            try:
                name = validated(_Visitor, fields).by
                if holder is None:
                    raise BadField("token", "that is not the service's token")
            except BadField as error:
                return self.sign_in_page(request, following, error=f"{error.cause.capitalize()}.", typed=fields)
            request.session.clear()
            request.session.update(name=name, signed_in=self._token is not None and holder == "token")
            if holder == "read_token":
                request.session["reader"] = self._reader
            return RedirectResponse(f"./{following}", 303)

        @router.post("/logout", dependencies=[Depends(self.own_form)])
        def sign_out(request: Request) -> Response:
            request.session.clear()
            return RedirectResponse("./", 303)

        return router

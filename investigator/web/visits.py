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
from investigator.web.guards import bears, is_token

SESSION_SECONDS = 30 * 86_400
_OWN_PAGE = re.compile(r"((incidents|runbooks)(/[\w%~-][\w%.~-]*)+)?(\?[\w%.~=&+-]*)?", re.ASCII)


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
    def __init__(self, settings: Settings) -> None:
        self._token, self._approver = settings.token, settings.rollback.approver_token

    def visit(self, request: Request, **told: Any) -> Visit:
        session = request.session
        return Visit(
            root=root_of(request),
            form_key=session.setdefault("form_key", secrets.token_urlsafe(24)),
            name=session.get("name", ""),
            signed_in=session.get("signed_in", False),
            needs_approver_token=self._approver is not None,
            **told,
        )

    async def admitted(self, request: Request) -> None:
        if self._token and not (request.session.get("signed_in") or bears(request, self._token)):
            raise NotSignedIn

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

    def sign_in_page(self, request: Request, following: str | None = None, **told: Any) -> Response:
        """In place of the page that was asked for, so that a program still gets its 401."""
        asked = request.scope["raw_path"].decode(errors="replace")[1:] + (
            f"?{request.url.query}" if request.url.query else ""
        )
        content = render(
            "login.html", visit=self.visit(request, **told), next=asked if following is None else following
        )
        return page(content, 401, {"WWW-Authenticate": "Bearer"})

    def routes(self) -> APIRouter:
        router = APIRouter()

        @router.get("/login")
        def signed_in_already() -> Response:
            return RedirectResponse("./", 303)

        @router.post("/login")
        def sign_in(request: Request, fields: Annotated[dict[str, str], Depends(self.own_form)]) -> Response:
            following = fields.get("next", "") if _OWN_PAGE.fullmatch(fields.get("next", "")) else ""
            try:
                name = validated(_Visitor, fields).by
                if self._token and not is_token(fields.get("token", ""), self._token):
                    raise BadField("token", "that is not the service's token")
            except BadField as error:
                return self.sign_in_page(request, following, error=f"{error.cause.capitalize()}.", typed=fields)
            request.session.clear()
            request.session.update(name=name, signed_in=self._token is not None)
            return RedirectResponse(f"./{following}", 303)

        @router.post("/logout", dependencies=[Depends(self.own_form)])
        def sign_out(request: Request) -> Response:
            request.session.clear()
            return RedirectResponse("./", 303)

        return router

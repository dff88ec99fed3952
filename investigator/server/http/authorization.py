"""Who may use which routes."""

import hmac
from collections.abc import Callable
from typing import Literal

from fastapi import HTTPException, Request
from pydantic import SecretStr

from investigator.domain.settings import Settings
from investigator.server.http.bodies import read_body
from investigator.server.http.throttle import Throttle

Holder = Literal["token", "send_token", "read_token", "approver_token"]

REFUSALS: dict[Holder, str] = {
    "send_token": "send_token only sends alerts and changes",
    "read_token": "read_token only reads",
}
_NOT_THE_APPROVER = (
    "a decision needs rollback.approver_token (INVESTIGATOR_ROLLBACK__APPROVER_TOKEN), and no other token"
)
NO_APPROVER = (
    "a decision needs rollback.approver_token, and the service has none that differs from what sends alerts; "
    "make one with `openssl rand -hex 32`, set INVESTIGATOR_ROLLBACK__APPROVER_TOKEN, and restart the service"
)


class Authorizer:
    def __init__(self, settings: Settings) -> None:
        tokens: dict[Holder, SecretStr | None] = {
            "token": settings.token,
            "send_token": settings.send_token,
            "read_token": settings.read_token,
            "approver_token": settings.approver_token,
        }
        self.tokens = {name: token for name, token in tokens.items() if token}
        self._senders = [token for token in (settings.send_token, settings.token) if token]
        self._is_open, self._throttle = not settings.has_token, Throttle()

    async def sender(self, request: Request) -> None:
        """Alerts and changes. A right token never waits, and no other kind of token is compared out of turn."""
        given = bearer_in(request)
        for token in self._senders:
            if _is_token(given, token):
                return
        _admit(await self.holder(request, given), "token")

    async def token(self, request: Request) -> None:
        """The API, where only a GET changes nothing."""
        if request.method == "GET":
            await self.reader(request)
        else:
            _admit(await self.holder(request, bearer_in(request)), "token")

    async def reader(self, request: Request) -> None:
        """MCP too, which only reads, though by POST."""
        _admit(await self.holder(request, bearer_in(request)), "token", "read_token")

    async def approver(self, request: Request) -> None:
        holder = await self._identify(request, bearer_in(request))
        if holder == "approver_token":
            return
        _admit("token" if self._is_open else holder, "token", "read_token")
        if request.method != "GET":
            raise HTTPException(403, _NOT_THE_APPROVER if self.has_approver else NO_APPROVER)

    @property
    def has_approver(self) -> bool:
        return "approver_token" in self.tokens

    async def is_approver(self, request: Request, given: str) -> bool:
        return await self._identify(request, given) == "approver_token"

    async def holder(self, request: Request, given: str) -> Holder | None:
        """Which token this is, other than the approver's. With none set, everyone has the rights of `token`."""
        if self._is_open:
            return "token"
        holder = await self._identify(request, given)
        return None if holder == "approver_token" else holder

    async def signed_body(
        self, request: Request, limit: int, too_large: str, fault_in: Callable[[bytes], str | None]
    ) -> bytes:
        """The body of a webhook whose signature takes the token's place."""
        body = await read_body(request, limit, too_large)
        if fault := fault_in(body):
            del body  # Many refusals may wait at once.
            await self._throttle.delay_refusal()
            raise HTTPException(401, fault)
        return body

    async def _identify(self, request: Request, given: str) -> Holder | None:
        if not (given.strip() and self.tokens):
            return None
        return await self._throttle.check(request.client.host if request.client else "", given, self._match)

    def _match(self, given: str) -> Holder | None:
        return next((name for name, token in self.tokens.items() if _is_token(given, token)), None)


def _admit(holder: Holder | None, *admitted: Holder) -> None:
    if holder is None:
        raise HTTPException(401, "send the header `Authorization: Bearer TOKEN`", {"WWW-Authenticate": "Bearer"})
    if holder not in admitted:
        raise HTTPException(403, REFUSALS[holder])


def bearer_in(request: Request) -> str:
    scheme, _, given = request.headers.get("Authorization", "").partition(" ")
    return given if scheme.lower() == "bearer" else ""


def _is_token(given: str, token: SecretStr) -> bool:
    secret = token.get_secret_value().encode()
    return bool(secret) and hmac.compare_digest(given.strip().encode(), secret)

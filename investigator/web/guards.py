"""Who may use which routes."""

import hmac
from typing import Literal

from fastapi import HTTPException, Request
from pydantic import SecretStr

from investigator.settings import Settings

Holder = Literal["token", "send_token", "read_token"]

REFUSALS: dict[Holder, str] = {
    "send_token": "send_token only sends alerts and changes",
    "read_token": "read_token only reads",
}


class Guards:
    def __init__(self, settings: Settings) -> None:
        tokens: dict[Holder, SecretStr | None] = {
            "token": settings.token,
            "send_token": settings.send_token,
            "read_token": settings.read_token,
        }
        self._tokens = {name: token for name, token in tokens.items() if token}
        self._approver = settings.rollback.approver_token

    async def sender(self, request: Request) -> None:
        """Alerts and changes."""
        self._admit(request, "token", "send_token")

    async def token(self, request: Request) -> None:
        """The API, where only a GET changes nothing."""
        if request.method == "GET":
            self._admit(request, "token", "read_token")
        else:
            self._admit(request, "token")

    async def reader(self, request: Request) -> None:
        """MCP, which only reads, though by POST."""
        self._admit(request, "token", "read_token")

    async def approver(self, request: Request) -> None:
        if self._approver and is_token(bearer_in(request), self._approver):
            return
        await self.token(request)
        if self._approver and request.method != "GET":
            raise HTTPException(403, "a decision needs rollback.approver_token")

    def holder(self, given: str) -> Holder | None:
        """Which token this is. With none set, everyone has the rights of `token`."""
        if not self._tokens:
            return "token"
        return next((name for name, token in self._tokens.items() if is_token(given, token)), None)

    def _admit(self, request: Request, *admitted: Holder) -> None:
        holder = self.holder(bearer_in(request))
        if holder is None:
            raise HTTPException(401, "send the header `Authorization: Bearer TOKEN`", {"WWW-Authenticate": "Bearer"})
        if holder not in admitted:
            raise HTTPException(403, REFUSALS[holder])


def bearer_in(request: Request) -> str:
    scheme, _, given = request.headers.get("Authorization", "").partition(" ")
    return given if scheme.lower() == "bearer" else ""


def is_token(given: str, token: SecretStr) -> bool:
    secret = token.get_secret_value().encode()
    return bool(secret) and hmac.compare_digest(given.strip().encode(), secret)

"""Who may use which routes."""

import hmac

from fastapi import HTTPException, Request
from pydantic import SecretStr

from investigator.settings import Settings


class Guards:
    def __init__(self, settings: Settings) -> None:
        self._token, self._approver = settings.token, settings.rollback.approver_token

    async def token(self, request: Request) -> None:
        if self._token and not bears(request, self._token):
            raise HTTPException(401, "send the header `Authorization: Bearer TOKEN`", {"WWW-Authenticate": "Bearer"})

    async def approver(self, request: Request) -> None:
        if self._approver and bears(request, self._approver):
            return
        await self.token(request)
        if self._approver and request.method != "GET":
            raise HTTPException(403, "a decision needs rollback.approver_token")


def bears(request: Request, token: SecretStr) -> bool:
    scheme, _, given = request.headers.get("Authorization", "").partition(" ")
    return scheme.lower() == "bearer" and is_token(given, token)


def is_token(given: str, token: SecretStr) -> bool:
    secret = token.get_secret_value().encode()
    return bool(secret) and hmac.compare_digest(given.strip().encode(), secret)

"""Slack's buttons, forms, command and mentions, over HTTP. Slack's signature takes the token's place."""

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse
from pydantic import SecretStr

from connectors.slack.interactions import is_signed, payload_in
from investigator.server.http.authorization import Authorizer
from investigator.server.slack_handler import DuplicateInteraction, SlackHandler

_MAX_BYTES = 2**20  # A click comes with the whole message.
_UNSIGNED = "Slack's signature is missing, wrong, or more than five minutes old"


def slack_routes(handler: SlackHandler, authorizer: Authorizer, secret: SecretStr) -> APIRouter:
    router = APIRouter()

    @router.post("/webhooks/slack")
    async def slack(request: Request) -> Response:
        def fault_in(body: bytes) -> str | None:
            return None if is_signed(secret, body, request.headers) else _UNSIGNED

        body = await authorizer.signed_body(request, _MAX_BYTES, "the body is over 1 MiB", fault_in)
        try:
            answer = await run_in_threadpool(handler.handle, payload_in(body))
        except DuplicateInteraction:
            raise HTTPException(409, "this request was received before") from None
        return Response() if answer is None else JSONResponse(answer)

    return router

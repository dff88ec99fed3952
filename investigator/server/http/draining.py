"""Reading a request to its end before refusing it."""

import asyncio
from contextlib import suppress

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_TIMEOUT_SECONDS = 5


class Draining:
    """A client that is still sending when the connection closes sees a broken pipe, and not our 401 or 413."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # A client that asks before it sends has sent nothing, until we first read.
        sending = scope["type"] == "http" and Headers(scope=scope).get("Expect", "").lower() != "100-continue"

        async def read() -> Message:
            nonlocal sending
            message = await receive()
            sending = message.get("more_body", False)
            return message

        async def answer(message: Message) -> None:
            if message["type"] == "http.response.start":
                with suppress(TimeoutError):
                    async with asyncio.timeout(_TIMEOUT_SECONDS):
                        while sending:
                            await read()
            await send(message)

        await self._app(scope, read, answer)

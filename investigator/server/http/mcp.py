"""MCP's streamable HTTP. No request leaves a session behind, so any replica takes the next one."""

import threading
from typing import TYPE_CHECKING, Any

from fastapi import APIRouter, Response
from fastapi.concurrency import run_in_threadpool
from starlette.types import Receive, Scope, Send

from investigator.server.service import Service

if TYPE_CHECKING:
    from mcp.server.lowlevel import Server

_MAX_BYTES = 2**16


def mcp_routes(service: Service) -> APIRouter:
    router, loading = APIRouter(), threading.Lock()
    servers: list[Server[Any]] = []

    def loaded() -> "Server[Any]":
        """The SDK and the tools take a second to import, and most services never need them."""
        with loading:
            if not servers:
                from investigator.server.mcp.incidents import IncidentsBackend
                from investigator.server.mcp.server import server_for

                servers.append(server_for(IncidentsBackend(service)))
        return servers[0]

    @router.post("/mcp")
    async def mcp() -> Response:
        return _Served(await run_in_threadpool(loaded))

    return router


class _Served(Response):
    def __init__(self, server: "Server[Any]") -> None:
        super().__init__()
        self._server = server

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

        manager = StreamableHTTPSessionManager(
            self._server, json_response=True, stateless=True, max_request_body_size=_MAX_BYTES
        )
        async with manager.run():
            await manager.handle_request(scope, receive, send)

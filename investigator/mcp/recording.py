"""One recording, for one client, over standard input and output. Here the server keeps the cursor."""

import threading
from collections.abc import Mapping, Sequence

import anyio
from mcp import stdio_server, types

from connectors.core.errors import InputError
from investigator.domain.bookmark import Position
from investigator.domain.report import Report
from investigator.mcp.server import MARKDOWN, server_for
from investigator.report.markdown import to_markdown
from investigator.tools.catalog import Tool
from investigator.tools.reply import Reply
from investigator.tools.sights import Sights
from investigator.tools.tape import Tape

_REPORT, _ALERT = "investigator://report", "alert"


class OneRecording:
    at = f"A bookmark to start from, or `{_ALERT}`. With none, the cursor."
    keeps_the_cursor = True
    templates: Sequence[types.ResourceTemplate] = ()

    def __init__(self, report: Report, tape: Tape) -> None:
        self._report, self._sights, self._cursor = report, Sights(tape), tape.start
        self._turn = threading.Lock()

    def use(self, tool: Tool, at: str, arguments: Mapping[str, object]) -> Reply:
        with self._turn:
            start = self._sights.tape.start if at == _ALERT else Position.parse(at) if at else self._cursor
            reply = tool.use(self._sights, start, arguments)
            self._cursor = Position.parse(reply.at)
            return reply

    def resources(self, cursor: str | None) -> types.ListResourcesResult:
        report = types.Resource(uri=_REPORT, name="report", title=self._report.title, mime_type=MARKDOWN)
        return types.ListResourcesResult(resources=[report])

    def read(self, uri: str) -> types.TextResourceContents:
        if uri != _REPORT:
            raise InputError(f"the only resource is {_REPORT}")
        return types.TextResourceContents(uri=uri, mime_type=MARKDOWN, text=to_markdown(self._report))


def serve_over_stdio(report: Report, tape: Tape) -> None:
    server = server_for(OneRecording(report, tape))

    async def serve() -> None:
        async with stdio_server() as (reading, writing):
            await server.run(reading, writing, server.create_initialization_options())

    anyio.run(serve)

"""One recording, for one client, over standard input and output. Here the server keeps the cursor."""

import threading
from collections.abc import Mapping, Sequence

import anyio
from mcp import stdio_server, types

from connectors.core.errors import InputError
from investigator.domain.bookmark import Position
from investigator.domain.report import Report
from investigator.engine.tools.bookmarks import BookmarkResolver
from investigator.engine.tools.catalog import Tool
from investigator.engine.tools.recording_index import RecordingIndex
from investigator.engine.tools.reply import ToolReply
from investigator.render.markdown import to_markdown
from investigator.server.mcp.server import MARKDOWN, server_for

_REPORT, _ALERT = "investigator://report", "alert"


class RecordingBackend:
    at = f"A bookmark to start from, or `{_ALERT}`. With none, the cursor."
    keeps_the_cursor = True
    templates: Sequence[types.ResourceTemplate] = ()

    def __init__(self, report: Report, recording_index: RecordingIndex) -> None:
        self._report, self._resolver, self._cursor = report, BookmarkResolver(recording_index), recording_index.start
        self._turn = threading.Lock()

    def use(self, tool: Tool, at: str, arguments: Mapping[str, object]) -> ToolReply:
        with self._turn:
            start = self._resolver.recording.start if at == _ALERT else Position.parse(at) if at else self._cursor
            reply = tool.use(self._resolver, start, arguments)
            self._cursor = Position.parse(reply.at)
            return reply

    def resources(self, cursor: str | None) -> types.ListResourcesResult:
        report = types.Resource(uri=_REPORT, name="report", title=self._report.title, mime_type=MARKDOWN)
        return types.ListResourcesResult(resources=[report])

    def read(self, uri: str) -> types.TextResourceContents:
        if uri != _REPORT:
            raise InputError(f"the only resource is {_REPORT}")
        return types.TextResourceContents(uri=uri, mime_type=MARKDOWN, text=to_markdown(self._report))


def serve_over_stdio(report: Report, recording_index: RecordingIndex) -> None:
    server = server_for(RecordingBackend(report, recording_index))

    async def serve() -> None:
        async with stdio_server() as (reading, writing):
            await server.run(reading, writing, server.create_initialization_options())

    anyio.run(serve)

"""The Loki connector."""

import time
from collections.abc import Sequence

from connectors.core.errors import SourceError
from connectors.core.http.links import grafana_link
from connectors.core.http.settings import HttpSettings
from connectors.core.http.store import HttpStore
from connectors.core.parsing.logs.filter import lines_for
from connectors.core.telemetry.queries import LogQuery, QueryResult, Window
from connectors.core.telemetry.survey import SourceSurvey
from connectors.core.telemetry.tables import LOGS
from connectors.loki.api import LokiApi
from connectors.loki.discovery import Discovery
from connectors.loki.layouts import StreamLayout
from connectors.loki.logql import expressions
from connectors.loki.naming import StreamNaming, table_of
from connectors.loki.paging import TOO_SLOW, Pager
from connectors.loki.survey import survey, unnamed


class Loki(HttpStore[HttpSettings, LogQuery]):
    def __init__(self, settings: HttpSettings, layouts: Sequence[StreamLayout]) -> None:
        super().__init__(settings, "loki")
        self._api = LokiApi(self._client)
        self._discovery = Discovery(self._api, layouts)
        self._naming = StreamNaming(layouts)

    def _fetch(self, query: LogQuery) -> QueryResult:
        self._naming.asked.note(query.services)
        text, budget, names = None, self._splitter.next_slice(), {service.name for service in query.services}
        if time.monotonic() >= budget.last:
            return QueryResult(LOGS.to_frame(), str(query), capped=True, problem=TOO_SLOW)
        try:
            found = self._discovery.around(query.window)
            if found.indexed and not found.named:
                gap = unnamed(found.indexed)
                raise SourceError(f"{gap.problem}; {gap.fix}")
            asked = [
                expression
                for streams in found.containing(query.services)
                for expression in expressions(query, streams, self._naming.labels, found.indexed)
            ]
            if not asked:
                return QueryResult(LOGS.to_frame(), str(query))
            text = "\n".join(asked)
            pager = Pager(self._api, self._settings, query, asked, budget)
            table, capped, problem = pager.read(lambda page: lines_for(query, table_of(page, self._naming, names)))
        except SourceError as error:
            return QueryResult.failure(query, error, text)
        fullest = max(pager.cursors, key=lambda cursor: cursor.lines).expression
        model = {"expr": fullest, "queryType": "range", "editorMode": "code"}
        link = grafana_link(self._settings, "loki", model, query.window)
        text = "\n".join(cursor.expression for cursor in pager.cursors if cursor.lines) or text
        return QueryResult(table, text, link, capped, problem)

    def _survey(self, window: Window) -> SourceSurvey:
        return survey(self._api, self._discovery.within(window), self._naming)

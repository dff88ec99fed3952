"""The Loki connector."""

from collections.abc import Sequence

import polars as pl

from connectors.core.errors import SourceError
from connectors.core.http import HttpSettings
from connectors.core.links import grafana_link
from connectors.core.log_text.reading import holds_any
from connectors.core.queries import LogQuery, Result, Window
from connectors.core.replies import hiding_credentials
from connectors.core.survey import Survey
from connectors.core.tables import LOGS, Severity, of_services
from connectors.loki.api import LokiApi
from connectors.loki.discovery import Discovery
from connectors.loki.layouts import StreamLayout, pooled
from connectors.loki.lines import table_of
from connectors.loki.logql import expressions
from connectors.loki.paging import Pager
from connectors.loki.survey import survey, unnamed


class Loki:
    def __init__(self, settings: HttpSettings, layouts: Sequence[StreamLayout]) -> None:
        self._settings = settings
        self._api = LokiApi(settings)
        self._discovery = Discovery(self._api, layouts)
        self._labels = pooled(layouts)

    def fetch(self, query: LogQuery) -> Result:
        text = None
        try:
            found = self._discovery.around(query.window)
            if not found.streams:
                if found.indexed:
                    hole = unnamed(found.indexed)
                    raise SourceError(f"{hole.problem}; {hole.fix}")
                return Result(LOGS.to_frame(), str(query))
            asked = [
                (streams, expression)
                for streams in found.streams
                for expression in expressions(query, streams, self._labels, found.indexed)
            ]
            text = "\n".join(expression for _, expression in asked)
            pager = Pager(self._api, self._settings, query, asked)
            read = pager.read(lambda entries: table_of(entries, self._labels).filter(_wanted(query)))
        except SourceError as error:
            return Result.failure(query, error, text).without_credentials(self._settings)
        fullest = max(pager.cursors, key=lambda each: each.lines).expression
        model = {"expr": fullest, "queryType": "range", "editorMode": "code"}
        link = grafana_link(self._settings, "loki", model, query.window)
        text = "\n".join(each.expression for each in pager.cursors if each.lines) or text
        return Result(read.table, text, link, read.capped, read.problem).without_credentials(self._settings)

    def survey(self, window: Window) -> Survey:
        """Raises SourceError."""
        with hiding_credentials(self._settings):
            return survey(self._api, self._discovery.within(window), self._labels)

    def close(self) -> None:
        self._api.close()


def _wanted(query: LogQuery) -> pl.Expr:
    wanted = of_services(query.services)
    if query.errors_only:
        wanted &= pl.col("severity") >= Severity.ERROR
    if query.trace_ids:
        wanted &= pl.col("trace_id").is_in(query.trace_ids)
    if query.phrases:
        wanted &= holds_any(query.phrases)
    return wanted

"""The Tempo connector."""

import time
from dataclasses import replace

from connectors.core.errors import SourceError
from connectors.core.exchange import Exchange
from connectors.core.http import HttpSettings
from connectors.core.links import grafana_link
from connectors.core.otlp_tables import spans_table
from connectors.core.pace import Pace
from connectors.core.queries import Result, TraceQuery, Window
from connectors.core.replies import hiding_credentials
from connectors.core.survey import Hole, Survey
from connectors.core.tables import SPANS
from connectors.core.tracing import survey_of
from connectors.tempo.search import Search, traceql
from connectors.tempo.traces import Traces

MAX_TRACES = 30  # For one query. Each costs a request, and with 24 the lab's short surge is missed.

_WITHHELD = "withholds its latest traces from searches (query_end_cutoff), so the last seconds were not seen"
_UNLISTED = Hole(
    "did not list its services, so only those of a sample of traces are shown",
    "let /api/v2/search/tag/ through the proxy; investigations do not need it",
)


class Tempo:
    def __init__(self, settings: HttpSettings) -> None:
        self._settings = settings
        self._exchange = Exchange(settings, "tempo.url")
        self._search = Search(self._exchange, settings)
        self._traces = Traces(self._exchange, settings)
        self._pace = Pace(settings.timeout_seconds)

    def expect(self, queries: int, at_once: int, seconds: float) -> None:
        """Announce a batch, so that its queries share the time evenly and all answer within it."""
        self._pace.expect(queries, at_once, seconds)

    def fetch(self, query: TraceQuery) -> Result:
        count, turn = min(query.limit, MAX_TRACES), self._pace.turn()
        if time.monotonic() >= turn.last:
            reason = "was too slow with the earlier queries to be asked this one"
            return Result(SPANS.to_frame(), traceql(query, {}), capped=True, problem=reason)
        try:
            found = self._search.newest(query, count, turn.last)
            traces, problem = self._traces.fetch(found.hits[:count], turn)
        except SourceError as error:
            return Result.failure(query, error, traceql(query, {})).without_credentials(self._settings)
        table = spans_table(group for trace in traces for group in trace.groups)
        model = {"queryType": "traceql", "query": found.expression, "limit": count, "filters": []}
        link = grafana_link(self._settings, "tempo", model, query.window)
        capped = found.more or len(traces) < len(found.hits) or len(traces) >= query.limit
        problem = "; ".join(filter(None, (found.problem, problem))) or None
        result = Result(table, found.expression, link, capped, problem)
        if found.withheld and not problem:
            result = replace(result, problem=_WITHHELD, withheld=True)
        return result.without_credentials(self._settings)

    def survey(self, window: Window) -> Survey:
        """Raises SourceError."""
        with hiding_credentials(self._settings):
            if (names := self._search.services(window)) is not None:
                return survey_of("traces", names)
            return survey_of("traces", self._search.sampled_services(window), [_UNLISTED])

    def close(self) -> None:
        self._exchange.close()

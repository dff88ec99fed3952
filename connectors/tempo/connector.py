"""The Tempo connector."""

import time
from dataclasses import replace

from connectors.core.errors import SourceError
from connectors.core.http.links import grafana_link
from connectors.core.http.settings import HttpSettings
from connectors.core.http.store import HttpStore
from connectors.core.parsing.otlp_tables import spans_table
from connectors.core.parsing.tracing import survey_of
from connectors.core.telemetry.queries import QueryResult, TraceQuery, Window
from connectors.core.telemetry.survey import CoverageGap, SourceSurvey
from connectors.core.telemetry.tables import SPANS
from connectors.tempo.search import TempoSearch, traceql
from connectors.tempo.traces import Traces

MAX_TRACES = 30  # For one query. Each costs a request, and with 24 the lab's short surge is missed.

_WITHHELD = "withholds its latest traces from searches (query_end_cutoff), so the last seconds were not seen"
_UNLISTED = CoverageGap(
    "did not list its services, so only those of a sample of traces are shown",
    "let /api/v2/search/tag/ through the proxy; investigations do not need it",
)


class Tempo(HttpStore[HttpSettings, TraceQuery]):
    def __init__(self, settings: HttpSettings) -> None:
        super().__init__(settings, "tempo")
        self._search = TempoSearch(self._client)
        self._traces = Traces(self._client)

    def _fetch(self, query: TraceQuery) -> QueryResult:
        count, budget = min(query.limit, MAX_TRACES), self._splitter.next_slice()
        if time.monotonic() >= budget.last:
            reason = "was too slow with the earlier queries to be asked this one"
            return QueryResult(SPANS.to_frame(), traceql(query, {}), capped=True, problem=reason)
        try:
            found = self._search.newest(query, count, budget.last)
            traces, problem = self._traces.fetch(found.hits[:count], budget)
        except SourceError as error:
            return QueryResult.failure(query, error, traceql(query, {}))
        table = spans_table(group for trace in traces for group in trace.groups)
        model = {"queryType": "traceql", "query": found.expression, "limit": count, "filters": []}
        link = grafana_link(self._settings, "tempo", model, query.window)
        capped = found.more or len(traces) < len(found.hits) or len(traces) >= query.limit
        problem = "; ".join(filter(None, (found.problem, problem))) or None
        result = QueryResult(table, found.expression, link, capped, problem)
        return replace(result, problem=_WITHHELD, withheld=True) if found.withheld and not problem else result

    def _survey(self, window: Window) -> SourceSurvey:
        if (names := self._search.services(window)) is not None:
            return survey_of("traces", names)
        return survey_of("traces", self._search.sampled_services(window), [_UNLISTED])

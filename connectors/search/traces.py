"""The connector for traces in Elasticsearch and OpenSearch."""

import threading
from collections.abc import Sequence
from datetime import timedelta

import polars as pl

from connectors.core.errors import SourceError
from connectors.core.http.store import HttpStore
from connectors.core.parsing.otlp_tables import spans_table
from connectors.core.telemetry.identity import Identity
from connectors.core.telemetry.queries import QueryResult, TraceQuery, Window
from connectors.core.telemetry.survey import CoverageGap, SourceSurvey
from connectors.core.telemetry.tables import IDENTITY_COLUMNS
from connectors.search.clauses import EVERYTHING, NOTHING, Fields, all_of, any_of, newest_first, none_of
from connectors.search.clients import SearchError
from connectors.search.documents import Json, nanoseconds, text_of
from connectors.search.indices import MAX_RESULT_WINDOW, Indices, NoIndex, SearchLog, answered
from connectors.search.jaeger_layout import JAEGER
from connectors.search.links import SearchLinks
from connectors.search.service_list import SAMPLE, families, list_services
from connectors.search.settings import SearchSettings
from connectors.search.span_layouts import DATA_PREPPER, OTEL_MODE, SS4O, SpanLayout
from connectors.search.whole_traces import WholeTraces

_LAYOUTS: tuple[SpanLayout, ...] = (OTEL_MODE, SS4O, DATA_PREPPER, JAEGER)
_TRACE_LENGTH = timedelta(hours=1)  # How far outside the window the other spans of a trace are looked for.
_SPANS_A_TRACE = 10  # A first guess at how many spans of one service a trace has.
_MAX_PAGES = 5
_EVENT_NAMES = ("event_name", "attributes.event.name")
_EVENT_FIELDS = ("@timestamp", "trace_id", "body.text", *_EVENT_NAMES)


class TraceSearch(HttpStore[SearchSettings, TraceQuery]):
    def __init__(self, settings: SearchSettings) -> None:
        super().__init__(settings, "elasticsearch")
        searched = (name for layout in _LAYOUTS for name in layout.searched)
        self._indices = Indices(self._client, settings.trace_index, [layout.indices for layout in _LAYOUTS], searched)
        self._events = Indices(self._client, settings.index, ["logs-*"], _EVENT_FIELDS)
        self._links = SearchLinks(settings, self._indices, settings.trace_data_view)
        self._layouts: list[SpanLayout] = []
        self._absence: str | None = None
        self._lock = threading.Lock()

    def _fetch(self, query: TraceQuery) -> QueryResult:
        return answered(query, lambda log: self._traces(query, log))

    def _stored(self) -> list[SpanLayout]:
        """The layouts that the indices hold spans of."""
        with self._lock:
            if not self._layouts and not self._absence:
                try:
                    self._layouts = self._recognise()
                except (NoIndex, SearchError) as error:
                    # A proxy that serves only the logs' indices answers 404.
                    if self._settings.trace_index or (
                        isinstance(error, SearchError) and error.status not in (403, 404)
                    ):
                        raise
                    self._absence = str(error)
            if self._absence:
                raise SourceError(self._absence, down=True, absent=True)
            return self._layouts

    def _recognise(self) -> list[SpanLayout]:
        fields = self._indices.fields()
        marks = {layout: layout.fits(fields) for layout in _LAYOUTS}
        if found := [layout for layout, mark in marks.items() if mark != NOTHING and self._indices.has_any(mark)]:
            return found
        if self._indices.has_any(EVERYTHING) or not self._settings.trace_index:
            known = ", ".join(layout.name for layout in _LAYOUTS)
            raise NoIndex(f"holds no spans of a known layout ({known}) in {self._indices}", down=True)
        return []

    def _traces(self, query: TraceQuery, log: SearchLog) -> QueryResult:
        layouts, fields = self._stored(), self._indices.fields()
        wanted = {layout: _wanted(layout, fields, query) for layout in layouts}
        newest: dict[str, int] = {}
        more = [self._find(layout, fields, clause, query, newest, log) for layout, clause in wanted.items()]
        trace_ids = sorted(newest, key=lambda trace_id: -newest[trace_id])[: query.limit]
        around = Window(start=query.window.start - _TRACE_LENGTH, end=query.window.end + _TRACE_LENGTH)
        documents, cut = WholeTraces(self._indices, fields, layouts, around, log).fetch(trace_ids)
        self._add_events([document for document in documents if OTEL_MODE.wrote(document)], around, log)
        link = self._links.to(any_of(*wanted.values()), layouts[0].time, query.window) if layouts else None
        capped = any(more) or cut or len(newest) >= query.limit
        # A writer that retries, or Jaeger's archive, stores a span twice. Zipkin's two ends of a call share an id.
        table = _table(documents).unique(["trace_id", "span_id", "service", "kind"], keep="first", maintain_order=True)
        return QueryResult(table, log.text or str(query), link, capped, log.problem)

    def _find(
        self,
        layout: SpanLayout,
        fields: Fields,
        clause: Json,
        query: TraceQuery,
        newest: dict[str, int],
        log: SearchLog,
    ) -> bool:
        """Add the newest traces that match, with their times. Says whether more may match."""
        size, found = min(query.limit * _SPANS_A_TRACE, MAX_RESULT_WINDOW), set[str]()
        for _ in range(_MAX_PAGES):
            others = all_of(clause, none_of(fields.one_of([layout.trace_id], found)))
            body = layout.newest(fields, others, query.window, size, [layout.trace_id, layout.time])
            hits = self._indices.search(body, log).hits
            for hit in hits:
                if trace_id := text_of(hit.document, [layout.trace_id]):
                    found.add(trace_id)
                    newest[trace_id] = max(nanoseconds(hit.document.get(layout.time)), newest.get(trace_id, 0))
            if len(hits) < size or len(found) >= query.limit:
                return len(hits) >= size
            size = min(size * 4, MAX_RESULT_WINDOW)
        return True

    def _add_events(self, spans: Sequence[Json], window: Window, log: SearchLog) -> None:
        if not spans:
            return
        owners = {(text_of(span, ["trace_id"]), text_of(span, ["span_id"])): span for span in spans}
        try:
            fields = self._events.fields()
            events = all_of(fields.present(_EVENT_NAMES), fields.absent(["body.text"]))
            ours = fields.one_of(["trace_id"], (trace_id for trace_id, _ in owners))
            clause = all_of(fields.within("@timestamp", window), ours, events)
            source = ["@timestamp", "trace_id", "span_id", "event_name", "attributes"]
            body = {"query": clause, "sort": newest_first("@timestamp"), "size": MAX_RESULT_WINDOW, "_source": source}
            hits = self._events.search(body, log).hits if clause != NOTHING else []
        except NoIndex:
            return
        except SourceError as error:
            log.problems.append(f"the spans lack their events, since the search of {self._events} {error}")
            return
        if len(hits) >= MAX_RESULT_WINDOW:
            log.problems.append(f"only the newest {MAX_RESULT_WINDOW:,} span events were fetched")
        for event in (hit.document for hit in reversed(hits)):
            if span := owners.get((text_of(event, ["trace_id"]), text_of(event, ["span_id"]))):
                span.setdefault("events", []).append(event)

    def _survey(self, window: Window) -> SourceSurvey:
        layouts, fields, log = self._stored(), self._indices.fields(), SearchLog()
        seen: dict[str, set[str]] = {}

        def sample(known: Sequence[Identity]) -> list[Identity]:
            documents: list[Json] = []
            for layout in layouts:
                others = none_of(layout.of_services(fields, known))
                body = layout.newest(fields, others, window, SAMPLE, layout.origin)
                for hit in self._indices.search(body, log).hits:
                    seen.setdefault(layout.name, set()).add(hit.index)
                    documents.append(hit.document)
            return [Identity(*row) for row in _table(documents).select(IDENTITY_COLUMNS).iter_rows()]

        services, gaps = list_services(sample)
        if not seen:
            fix = "check the collector, or set elasticsearch.trace_index"
            gaps.append(CoverageGap(f"no recent span is in {self._indices}", fix))
        gaps += [*self._indices.gaps("trace_index"), *self._links.gaps("trace_data_view"), *log.gaps]
        found = "; ".join(f"{name} spans in {families(indices)}" for name, indices in seen.items())
        return SourceSurvey(found or f"no recent spans in {self._indices}", services, tuple(gaps))


def _wanted(layout: SpanLayout, fields: Fields, query: TraceQuery) -> Json:
    return all_of(
        layout.of_services(fields, [query.service]),
        layout.failing(fields) if query.failing else EVERYTHING,
        layout.with_error_events(fields) if query.error_events else EVERYTHING,
        layout.slower_than(fields, query.slower_than_seconds) if query.slower_than_seconds else EVERYTHING,
    )


def _table(documents: Sequence[Json]) -> pl.DataFrame:
    by_layout = ((layout, list(filter(layout.wrote, documents))) for layout in _LAYOUTS)
    return spans_table(group for layout, own in by_layout for group in layout.to_otlp(own))

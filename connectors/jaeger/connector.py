"""The Jaeger connector."""

import json
import threading
from collections.abc import Mapping
from dataclasses import replace
from urllib.parse import urlencode

import msgspec
import polars as pl

from connectors.core.errors import SourceError
from connectors.core.http.links import grafana_link
from connectors.core.http.replies import decoded, unexpected_reply
from connectors.core.http.store import HttpStore
from connectors.core.parsing.otlp_tables import spans_table
from connectors.core.parsing.span_tags import ERROR_EVENTS
from connectors.core.parsing.tracing import resources_of, sort_out, survey_of
from connectors.core.telemetry.deadline_splitter import TimeSlice
from connectors.core.telemetry.queries import QueryResult, TraceQuery, Window
from connectors.core.telemetry.survey import SourceSurvey
from connectors.core.text import repair_json
from connectors.jaeger import legacy, v3
from connectors.jaeger.failing import FailingSearch
from connectors.jaeger.newest import NewestSearch, newest_of
from connectors.jaeger.settings import JaegerSettings

_OWN_NAMES = {"jaeger", "jaeger-query", "jaeger-all-in-one"}  # Jaeger traces its own queries.


class Jaeger(HttpStore[JaegerSettings, TraceQuery]):
    def __init__(self, settings: JaegerSettings) -> None:
        super().__init__(settings, "jaeger")
        self._legacy = None if settings.api == "auto" else settings.api == "legacy"
        self._detecting = threading.Lock()
        self._newest = NewestSearch(self._search)
        self._failing = FailingSearch(self._search, self._newest)

    def _survey(self, window: Window) -> SourceSurvey:
        """Jaeger lists every service that it still holds spans of, whatever the window."""
        is_legacy = self._has_legacy_api()
        api = legacy if is_legacy else v3
        names = decoded(self._client.get_with_retries(api.SERVICES_PATH), api.ServiceList, "Jaeger").names or []
        return survey_of(f"traces, through the {'legacy' if is_legacy else 'version 3'} API", set(names) - _OWN_NAMES)

    def _fetch(self, query: TraceQuery) -> QueryResult:
        """Drops a same-named service's traces only if ours has some: sources may name a namespace differently."""
        by_status = self._failing.find if query.failing else self._newest.find
        find, budget = self._with_error_events if query.error_events else by_status, self._splitter.next_slice()
        first = find(query, {}, budget)
        if not any(query.service.place):
            return first
        own, scope = sort_out(query.service, resources_of(query.service.name, first.table))
        if not scope:
            return first
        result, spans = first, first.table.filter(pl.col("trace_id").is_in(own))
        if first.capped and len(own) < query.limit:
            try:
                scoped = find(query, scope, budget)
            except SourceError as error:  # Cassandra cannot search by tags and duration at once, nor early v3 by tags.
                result = replace(first, problem=f"a namesake used up the limit, and a narrower search failed: {error}")
            else:
                if not scoped.table.is_empty():
                    result = replace(scoped, capped=scoped.capped or not own <= set(scoped.table["trace_id"]))
                    spans = pl.concat([spans, scoped.table.filter(~pl.col("trace_id").is_in(own))])
        return result if spans.is_empty() else replace(result, table=newest_of(spans, query.limit))

    def _with_error_events(self, query: TraceQuery, scope: Mapping[str, str], _: TimeSlice) -> QueryResult:
        """A search by tag also looks in a span's logs, where `event` is the name. It takes one value at a time."""
        results = [self._search(query, {"event": name, **scope}) for name in ERROR_EVENTS]
        spans = pl.concat(result.table for result in results).unique(["trace_id", "span_id"])
        return replace(
            max(results, key=lambda result: len(result.table)),
            table=newest_of(spans, query.limit),
            capped=spans["trace_id"].n_unique() >= query.limit,
            problem=next(filter(None, (result.problem for result in results)), None),
        )

    def _search(self, query: TraceQuery, tags: Mapping[str, str]) -> QueryResult:
        api = legacy if self._has_legacy_api() else v3
        target = f"{api.PATH}?{urlencode(api.parameters(query, tags))}"
        reply = self._client.get_with_retries(target)
        try:
            groups, problem = api.parse(reply.status, repair_json(reply.body))
        except (msgspec.DecodeError, ValueError, RecursionError):
            raise unexpected_reply("Jaeger") from None
        table = spans_table(groups)
        capped = table["trace_id"].n_unique() >= query.limit
        return QueryResult(table, f"GET {target}", self._link(query, tags), capped, problem)

    def _link(self, query: TraceQuery, tags: Mapping[str, str]) -> str:
        params = legacy.parameters(query, tags)
        model: dict[str, object] = {"queryType": "search", "service": query.service.name, "limit": query.limit}
        if tags:  # Grafana takes them in logfmt.
            model["tags"] = " ".join(f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in tags.items())
        if "minDuration" in params:
            model["minDuration"] = params["minDuration"]
        own_page = f"{self._settings.page_url}/search?{urlencode({**params, 'lookback': 'custom'})}"
        return grafana_link(self._settings, "jaeger", model, query.window) or own_page

    def _has_legacy_api(self) -> bool:
        """Where both exist the legacy API wins: before 2.19, version 3 cannot search for failing spans."""
        with self._detecting:
            if self._legacy is None:
                reply = self._client.get_with_retries(legacy.SERVICES_PATH)
                if reply.status not in (200, 404, 405, 410, 501):
                    raise reply.refusal()
                # Jaeger answers a path that it does not know with its web page.
                self._legacy = reply.status == 200 and reply.body.lstrip().startswith(b"{")
            return self._legacy

"""Finding failing traces. Most of Jaeger's stores take `error=true` for a span's status, but ClickHouse does not."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import timedelta

import polars as pl

from connectors.core.telemetry.deadline_splitter import TimeSlice
from connectors.core.telemetry.queries import QueryResult, TraceQuery, Window
from connectors.jaeger.newest import NewestSearch, Search, matching, newest_of

_ERROR_TAG = {"error": "true"}
_AROUND = timedelta(hours=6)  # As far as an investigation's window reaches.
_SCANNED = 300
_STATUS_KEYS = ("http.response.status_code", "http.status_code")
_SERVER_ERRORS = ("500", "502", "503", "504")


class FailingSearch:
    """Everything here raises SourceError."""

    def __init__(self, search: Search, newest: NewestSearch) -> None:
        self._search, self._newest = search, newest
        self._tag_works = False

    def find(self, query: TraceQuery, scope: Mapping[str, str], budget: TimeSlice) -> QueryResult:
        """A search by the tag that finds nothing counts only on a store where it has found something."""
        tagged = self._search(query, {**_ERROR_TAG, **scope})
        if not tagged.table.is_empty() or self._tag_works or self._tag_works_near(query):
            return tagged
        any_outcome = query.model_copy(update={"failing": False})
        scanned = self._newest.find(any_outcome.model_copy(update={"limit": _SCANNED}), scope, budget)
        results = [scanned]
        if scanned.capped and len(_failing_ids(query, scanned.table)) < query.limit:
            results += (self._search(any_outcome, {**tag, **scope}) for tag in _status_tags(query, scanned.table))
        spans = pl.concat(result.table for result in results).unique(["trace_id", "span_id"])
        failing = _failing_ids(query, spans)
        table = newest_of(spans.filter(pl.col("trace_id").is_in(failing)), query.limit)
        fullest = max(results, key=lambda result: len(_failing_ids(query, result.table)))
        capped = scanned.capped or len(failing) >= query.limit
        return replace(fullest if failing else tagged, table=table, capped=capped, problem=scanned.problem)

    def _tag_works_near(self, query: TraceQuery) -> bool:
        window = Window(start=query.window.start - _AROUND, end=query.window.end + _AROUND)
        found = self._search(TraceQuery(service=query.service, window=window, limit=1, failing=True), _ERROR_TAG)
        self._tag_works |= not found.table.is_empty()
        return self._tag_works


def _failing_ids(query: TraceQuery, spans: pl.DataFrame) -> set[str]:
    return set(matching(query, spans)["trace_id"])


def _status_tags(query: TraceQuery, spans: pl.DataFrame) -> Iterator[dict[str, str]]:
    """For failures too rare to be among the newest traces, by the attributes that the service is seen to use."""
    own = spans.filter(pl.col("service") == query.service.name)["attributes"].drop_nulls().unique()
    used = {key for attributes in own for key in json.loads(attributes)}
    return ({key: status} for key in _STATUS_KEYS if key in used for status in _SERVER_ERRORS)

"""Finding the newest traces. Most of Jaeger's stores give those, but ClickHouse gives the first rows that it reads.

Those are of one operation, and from the start of the range. So there, the range is narrowed until all of it fits.
"""

import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import timedelta

import polars as pl

from connectors.core.telemetry.deadline_splitter import TimeSlice
from connectors.core.telemetry.queries import QueryResult, TraceQuery, Window
from connectors.core.telemetry.tables import SECOND, SPANS, to_datetime, to_nanoseconds

Search = Callable[[TraceQuery, Mapping[str, str]], QueryResult]

_CONFIRMATIONS = 3  # An arbitrary sample may hold the newest traces by chance.
_LIMIT_FACTOR = 3  # Times the limit, for a narrowed search. A range that gave too few can grow by as much.
_NARROWING = 4
_MAX_SEARCHES = 12
_INGEST_DELAY = 60 * SECOND
_SHORTEST = timedelta(milliseconds=1)


class NewestSearch:
    """Everything here raises SourceError."""

    def __init__(self, search: Search) -> None:
        self._search = search
        self._confirmed, self._unordered = 0, False

    def find(self, query: TraceQuery, tags: Mapping[str, str], budget: TimeSlice) -> QueryResult:
        first = self._search(query, tags)
        if not first.capped or (self._confirmed >= _CONFIRMATIONS and not self._unordered):
            return first
        seen = _extent(query, first.table)
        if seen is None or not (self._unordered or self._skipped_newer(query, tags, first.table)):
            return first
        spans = self._narrowed(query, tags, seen, budget)
        if not spans.is_empty():
            return replace(first, table=newest_of(spans, query.limit))
        problem = None if query.picked else "too many traces matched to be sure of having the newest"
        return replace(first, problem=first.problem or problem)

    def _skipped_newer(self, query: TraceQuery, tags: Mapping[str, str], sample: pl.DataFrame) -> bool:
        """Whether the time of the sample's newer half holds other traces. Stores order its far edge in other ways."""
        times = matching(query, sample)["time"].sort()
        middle = to_datetime(times[len(times) // 2])
        if middle >= query.window.end:
            return False
        later = query.model_copy(update={"window": Window(start=middle, end=query.window.end)})
        skipped = matching(later, self._search(later, tags).table).join(sample, on="trace_id", how="anti")
        # A span of the last minute may have arrived between the two searches.
        self._unordered |= bool((skipped["time"] < time.time_ns() - _INGEST_DELAY).any())
        self._confirmed += skipped.is_empty()
        return not skipped.is_empty()

    def _narrowed(self, query: TraceQuery, tags: Mapping[str, str], seen: Window, budget: TimeSlice) -> pl.DataFrame:
        """Every trace from some time to the end of the window, read backwards. Empty if a short range overflows."""
        spans, end, width = SPANS.to_frame(), query.window.end, max(seen.end - seen.start, _SHORTEST)
        latest_known = seen.end
        for _ in range(_MAX_SEARCHES):
            if time.monotonic() > (budget.last if spans.is_empty() else budget.fair):
                break
            window = Window(start=max(query.window.start, end - width), end=end)
            part = query.model_copy(update={"window": window, "limit": query.limit * _LIMIT_FACTOR})
            page = self._search(part, tags)
            if page.capped:
                latest_known = max(latest_known, (_extent(part, page.table) or seen).end)
                width = max((end - window.start) / _NARROWING, _SHORTEST)
                continue
            spans, end = pl.concat([spans, page.table]).unique(["trace_id", "span_id"]), window.start
            if spans["trace_id"].n_unique() >= query.limit or end == query.window.start:
                break
            # A service may have stopped long before the end of the window.
            width = max((end - latest_known) / 2, width) if spans.is_empty() else width * _LIMIT_FACTOR
        return spans


def newest_of(spans: pl.DataFrame, limit: int) -> pl.DataFrame:
    ids = spans.sort("time", "trace_id", descending=True)["trace_id"].unique(maintain_order=True).head(limit)
    return spans.filter(pl.col("trace_id").is_in(ids.implode())).sort("time", "trace_id", "span_id")


def matching(query: TraceQuery, spans: pl.DataFrame) -> pl.DataFrame:
    """Of whole traces, the spans that the query is about."""
    return spans.filter(
        pl.col("service") == query.service.name,
        pl.col("time").is_between(to_nanoseconds(query.window.start), to_nanoseconds(query.window.end)),
        pl.col("duration") >= (query.slower_than_seconds or 0) * SECOND,
        pl.col("failed") | (not query.failing),
    )


def _extent(query: TraceQuery, spans: pl.DataFrame) -> Window | None:
    times = matching(query, spans)["time"].sort()
    return Window(start=to_datetime(times[0]), end=to_datetime(times[-1])) if len(times) else None

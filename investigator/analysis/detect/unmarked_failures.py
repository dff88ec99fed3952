"""Spans that failed with no status to say so, and only an error among their events.

Such an error may as well have been handled or retried. It counts only if the request failed, and went no further.
"""

from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from connectors.core.parsing.logs.stacks import ParsedException
from investigator.analysis.detect.change_points import Flags, Ints
from investigator.analysis.detect.span_errors import (
    ERROR_COLUMNS,
    MAY_LOG_AN_ERROR,
    error_in,
    logged_errors,
    whole_text,
)
from investigator.domain.error_words import CONNECTION_ERRORS, ErrorClass, is_of_class

if TYPE_CHECKING:
    from investigator.analysis.detect.spans import Spans

_SUCCEEDED = r'"otel\.status_code":"OK"|"error":"?[Ff]alse\b'
_MAX_DEPTH = 64
_FATAL_SHARE = 0.5  # An error that most requests survive, such as a cache's miss, is not why the others failed.
_LAST_PART = 0.25  # Of a span. An error that ends one is logged just before its end.


def unmarked_failures(spans: "Spans", broken: Flags, has_status: Flags) -> Flags:
    """`broken` and `has_status` are what the spans state themselves."""
    none = np.zeros(len(spans), dtype=np.bool_)
    if spans.table["events"].null_count() == len(spans.table):
        return none
    logs = ~has_status & _matching(spans, "events", MAY_LOG_AN_ERROR)
    if not logs.any():
        return none
    end, has_parent = spans.time + spans.column("duration"), spans.parent >= 0
    went_on = np.zeros(len(spans), dtype=np.int64)  # When each span began its last step that has no error.
    clean = has_parent & ~logs & ~broken
    np.maximum.at(went_on, spans.parent[clean], spans.time[clean])
    may_fail = (
        ~has_status & ~_matching(spans, "attributes", _SUCCEEDED) & ~(has_parent & (went_on[spans.parent] >= end))
    )
    logs &= may_fail

    # Nothing above a root shows how it ended. Where a service marks its failures, an unmarked root is a success.
    roots = logs & ~has_parent & ~np.isin(spans.service, spans.service[broken])
    roots[roots] = _ends_in_an_error(spans, np.flatnonzero(roots), end)
    reached = broken | roots
    failed_above = np.arange(len(spans))
    for _ in range(_MAX_DEPTH):
        below = may_fail & has_parent & reached[spans.parent] & ~reached
        if not below.any():
            break
        reached = reached | below
        failed_above[below] = failed_above[spans.parent[below]]

    failed = logs & reached
    fatal, logged = (np.bincount(spans.operation, flags) for flags in (failed, logs))
    failed &= roots | (fatal > _FATAL_SHARE * logged)[spans.operation]
    rows = np.flatnonzero(failed)
    for row, events in zip(rows.tolist(), spans.details(rows, "events").to_series(), strict=True):
        last = [entry.error for entry in logged_errors(events) if not 0 < entry.time < went_on[row]]
        failed[row] = any(roots[row] or _may_have_caused(error, spans, int(failed_above[row])) for error in last)
    return np.asarray(failed)


def _may_have_caused(error: ParsedException | None, spans: "Spans", row: int) -> bool:
    """A stack trace tells of its causes, though a client may drop a connection's error and raise its own."""
    if error is None or is_of_class(whole_text(None, error), ErrorClass.DNS, *CONNECTION_ERRORS):
        return True
    thrown = error_in(*(spans.value(column, row) for column in ERROR_COLUMNS))
    if not (thrown and thrown.stack_trace):
        return True
    marks = (error.type.rpartition(".")[2], error.message.strip().partition("\n")[0])
    return not any(marks) or any(mark in f"{thrown} {thrown.stack_trace}" for mark in marks if mark)


def _matching(spans: "Spans", column: str, pattern: str) -> Flags:
    return spans.column(pl.col(column).str.contains(pattern).fill_null(False))


def _ends_in_an_error(spans: "Spans", rows: Ints, end: Ints) -> list[bool]:
    """An exception does not count, since OpenTelemetry sets the status when one ends a span."""
    late = end[rows] - ((end[rows] - spans.time[rows]) * _LAST_PART).astype(np.int64)
    return [
        any(entry.time >= since and not (entry.is_exception or entry.is_minor) for entry in logged_errors(events))
        for since, events in zip(late.tolist(), spans.details(rows, "events").to_series(), strict=True)
    ]
